"""A file as people really save it gives the same events as a clean one, or a clear message."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfattnrec as ta
from tfattnrec.config import DataConfig
from tfattnrec.data import tables
from tfattnrec.data.log import Log

CLEAN = """\
user_id,item_id,timestamp,label,price
007,NA,1710331200,1,1.5
7,1234567890123456789,1710417600,0,
雪,"a,b",1710504000,1,20.25
"""


def read(source, **settings):
    log = Log.open({"data": source}, DataConfig.parse(settings))
    batches = [events for table in range(len(log.tables)) for _, events in log.read(table)]
    events = pd.concat(batches, ignore_index=True).drop(columns=["row", "part"])
    return events.astype(dict.fromkeys(events.select_dtypes(["category", "object"]), object))


def read_text(tmp_path, text, name="log.csv", **settings):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(tmp_path / name, **settings)


def test_ids_stay_as_typed(tmp_path):
    events = read_text(tmp_path, CLEAN, features=["price"])
    assert events["user"].tolist() == ["007", "7", "雪"]
    assert events["item"].tolist() == ["NA", "1234567890123456789", "a,b"]
    assert events["time"].tolist() == [1710331200_000000, 1710417600_000000, 1710504000_000000]
    np.testing.assert_array_equal(events["price"], [1.5, np.nan, 20.25])


def with_times(*times):
    text = CLEAN
    for old, new in zip(("1710331200", "1710417600", "1710504000"), times, strict=True):
        text = text.replace(old, new)
    return text


SEMICOLONS = CLEAN.replace(",", ";").replace("a;b", "a,b")
VARIANTS = {
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Clicks, March 2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n,,,,\n   \n7,") + "\n\n",
    "spaces": SEMICOLONS.replace(";", " ; ").replace('" ;', '";'),
    "capitals": CLEAN.replace("user_id,item_id", "USER_ID,Item_Id").replace("price", "Price"),
    "words as labels": CLEAN.replace("00,1,", "00,Yes,").replace("00,0,", "00,FALSE,"),
    "signed labels": CLEAN.replace("00,1,", "00,+1,").replace("00,0,", "00,-1,"),
    "milliseconds": with_times("1710331200000", "1710417600000", "1710504000000"),
    "ISO": with_times("2024-03-13T12:00:00Z", "2024-03-14 12:00", "2024-03-15T12:00:00.000"),
    "zones": with_times("2024-03-13T13:00+01:00", "2024-03-14T12:00Z", "2024-03-15 07:00-05:00"),
    "UTC": with_times("13 Mar 2024 12:00 UTC", "14 Mar 2024 12:00 GMT", "15 Mar 2024 12:00"),
    "day first": with_times("13/03/2024 12:00", "14/03/2024 12:00", "15/03/2024 12:00"),
    "month names": with_times("13 Mar 2024 12:00", "March 14 2024 12:00 PM", "15-Mar-2024 12:00"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(tmp_path, variant):
    expected = read_text(tmp_path, CLEAN, features=["price"])
    pd.testing.assert_frame_equal(
        read_text(tmp_path, VARIANTS[variant], features=["price"]), expected
    )


def test_frames_parquet_gzip_and_folders_agree(tmp_path, log, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 1000)
    settings = {"features": ["device", "battery", "look", "tags"]}
    typed = log.assign(
        item_id=log["item_id"].astype(int),
        timestamp=pd.to_datetime(log["timestamp"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo"),
        label=log["label"].astype(bool),
        device=log["device"].astype("category"),
        tags=[[tag for tag in tags.split("|") if tag] for tags in log["tags"]],
        look=[[float(x) for x in look.split("|")] for look in log["look"]],
    )
    typed.to_parquet(tmp_path / "log.parquet")
    as_text = pa.Table.from_pandas(log.astype(str), preserve_index=False)
    as_polars_saves = pa.schema((name, pa.large_string()) for name in as_text.column_names)
    pq.write_table(as_text.cast(as_polars_saves), tmp_path / "large.parquet")
    (tmp_path / "days").mkdir()
    log[:3000].to_csv(tmp_path / "days/1.csv.gz", index=False)
    log[3000:].to_csv(tmp_path / "days/2.csv", index=False)
    expected = read(log, **settings)
    paths = [tmp_path / name for name in ("log.parquet", "large.parquet", "days", "days/*.csv*")]
    for source in (typed, *paths):
        pd.testing.assert_frame_equal(read(source, **settings), expected)


@pytest.mark.parametrize("typed", ["12.0", "12 ", "\xa012", "12\n", "12"])
def test_arrows_text_gives_the_same_ids(typed):
    frame = pd.DataFrame({"item_id": pd.array(["7", typed], "string[pyarrow]"), "label": 1})
    assert read(frame)["item"].tolist() == ["7", "12"]


def test_a_zone_that_has_only_a_name_is_refused(tmp_path):
    text = with_times("13 Mar 2024 12:00", "14 Mar 2024 12:00 CST", "15 Mar 2024 12:00")
    with pytest.raises(ta.InputError, match=r"row 3, column 'timestamp': found .* CST"):
        read_text(tmp_path, text)


def test_periods_are_times(log):
    days = pd.to_datetime(log["timestamp"], unit="s").dt.floor("D")
    periods = days.dt.to_period("D")
    assert read(log.assign(timestamp=periods)).equals(read(log.assign(timestamp=days)))


def test_a_whole_number_is_one_id_however_it_is_typed():
    frame = pd.DataFrame({"item_id": [12, "12.0", 12.0], "tab": [1.0, None, 2.0], "label": 1})
    events = read(frame, features=["tab"])
    assert events["item"].tolist() == ["12"] * 3
    assert events["tab"].tolist() == ["1", "", "2"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("rating>=4", [0, 1, 1]), ("rating < 4.5", [1, 1, 0]), ("event==Click", [0, 1, 0])],
)
def test_derived_labels(rule, expected):
    frame = pd.DataFrame({"item_id": 1, "rating": [3.5, 4, 5], "event": ["view", "click", "buy"]})
    assert read(frame, label=rule)["label"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("tab", [1, 2, 3], "categorical"),
        ("city", ["Oslo", "1.5", "Rome"], "categorical"),
        ("price", ["1", "2.5", "N/A"], "numeric"),
        ("genres", ["a", "a|b", ""], "multi"),
        ("look", ["[0.5, 1.0, -2.0]", "", "[0.1, 0.2, 0.3]"], "vector"),
        ("place", ["52.5|13.4", "48.1|11.6"], "vector"),
        ("tags", ["['a', 'b']", "[]"], "multi"),
        ("range", ["[100,1k)", "(0,10]"], "categorical"),
        ("version", ["1.2.3", "1.10.0"], "categorical"),
        ("price", ["$1.50", "$20.00"], "numeric"),
        ("price", ["1,932.12", "1.932,12", "1 932,12"], "numeric"),
        ("shop_id", range(2000), "categorical"),
    ],
)
def test_feature_types_are_worked_out(name, values, kind):
    frame = pd.DataFrame({name: values, "item_id": 1, "label": 1})
    assert Log.open({"data": frame}, DataConfig(features=[name])).features[-1].kind == kind


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace("item_id", "iten_id"), "no column 'item_id'. Did you mean 'iten_id'"),
        (CLEAN.replace("price", "label"), "more than one column called 'label'"),
        (CLEAN.replace("00,0,", "00,3,"), "row 3, column 'label': found '3'"),
        (CLEAN.replace("00,0,", "00,,"), "row 3, column 'label': the cell is empty"),
        ("Title\n" + CLEAN.replace("\n7,", "\n\n ,"), "row 5, column 'user_id'"),
        (CLEAN.replace("1710417600", "noon"), "row 3, column 'timestamp': found 'noon'"),
        (CLEAN.replace("1710331200", "noon"), "row 2, column 'timestamp': found 'noon'"),
        (with_times("2024-03-13", "2024-02-30", "2024-03-15"), "row 3, column 'timestamp'"),
        (with_times("12:00", "12:01", "12:02"), "row 2, column 'timestamp'"),
        (with_times("03/04/2024", "04/04/2024", "05/04/2024"), "days or months come first"),
        (CLEAN.replace("1.5", "1.5,extra"), "Expected 5 fields in line 2, saw 6"),
        (CLEAN.replace("雪", "é").encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_file_gets_a_message_that_says_where(tmp_path, text, message):
    with pytest.raises(ta.InputError, match=message):
        read_text(tmp_path, text)


def test_a_cut_off_archive_is_refused(tmp_path, log):
    with pytest.raises(ta.InputError, match="Cannot read"):
        read_text(tmp_path, gzip.compress(log.to_csv().encode())[:-2000], name="log.csv.gz")


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda log: log[:0], {}, "no rows"),
        (lambda log: log.assign(label=log.index % 3 - 1), {}, "row 0.*a label has two values"),
        (lambda log: log.assign(device=[{"a": 1}] * len(log)), {"features": "device"}, "single"),
        (lambda log: log, {"items": pd.DataFrame({"item_id": ["x"], "size": [1]})}, "none of"),
        (lambda log: log.assign(label=0), {}, "'label' gives the label 0 in every row"),
        (lambda log: log.assign(label=log.index < 99), {}, "rows of the validation part"),
        (lambda log: log.assign(timestamp=5), {}, "'timestamp' has too few different values"),
        (lambda log: log.rename(columns={"label": "hit"}), {}, "--label hit .* or --label none"),
        (lambda log: log, {"label": "hit"}, "no column 'hit'"),
        (lambda log: log, {"label": "price=>4"}, "Cannot read the label"),
        (lambda log: log, {"label": "price>9", "features": ["price"]}, "give the answer away"),
        (
            lambda log: log,
            {"features": ["timestamp"]},
            "timestamp:numeric or timestamp:categorical",
        ),
        (lambda log: log, {"features": ["device:numeric"]}, "row 0, column 'device'"),
        (lambda log: log, {"features": ["slot"], "candidate_features": ["slot"]}, "more than one"),
        (lambda log: log, {"item_features": ["device"]}, "use --candidate-feature device"),
        (lambda log: log, {"label": "none", "candidate_features": ["slot"]}, "need a log with"),
        (lambda log: log, {"hash_buckets": {"item": 9}}, "no categorical column 'item'"),
        (lambda log: log.assign(item_id=2.0**60), {}, "lost digits"),
        (
            lambda log: log.assign(look=log["look"].mask(log.index == 9, "1|2")),
            {"features": ["look"]},
            "row 9, column 'look'.*3 numbers",
        ),
        (lambda log: log.assign(tags="a|" * 300), {"features": ["tags"]}, "the limit is 256"),
    ],
)
def test_a_bad_log_is_refused_before_training(log, change, settings, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(change(log), **settings).split()


def test_lists_that_pandas_wrote_as_text_are_lists(tmp_path):
    frame = pd.DataFrame({"item_id": 1, "label": 1, "tags": [["a b", "it's"], [], [3, 4]]})
    events = read_text(tmp_path, frame.to_csv(), features=["tags"])
    assert events["tags"].tolist() == ["a b|it's", "", "3|4"]


def test_a_counter_keeps_its_order_across_the_sizes_that_tell_unix_units_apart():
    frame = pd.DataFrame({"item_id": 1, "label": 1, "timestamp": [9e10, 1.1e11, 2e14]})
    assert read(frame)["time"].tolist() == [9e10, 1.1e11, 2e14]


def test_one_file_settles_the_order_of_day_and_month_for_a_nested_folder(tmp_path):
    (tmp_path / "april").mkdir()
    for name, date in (("a.csv", "25/03/2024"), ("april/b.csv", "03/04/2024"), ("_SUCCESS", "")):
        (tmp_path / name).write_text(f"item_id,timestamp,label\n1,{date},1\n")
    dates = pd.to_datetime(read(tmp_path)["time"], unit="us").astype(str)
    assert dates.tolist() == ["2024-03-25", "2024-04-03"]


def test_original_rows_survive_a_repeated_column(tmp_path):
    (tmp_path / "log.csv").write_text("item_id,label,note,note\n1,1,a,b\n2,0,c,d\n")
    (rows,) = Log.open({"data": tmp_path / "log.csv"}, DataConfig()).original_rows(np.array([3]))
    assert rows.to_dict("records") == [{"item_id": "2", "label": "0", "note": "c", "note.1": "d"}]
