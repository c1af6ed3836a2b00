"""One log in every ordinary form gives the same run, and the same scores."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.data.numbers import read_numbers
from tfattnrec.data.records import to_example
from tfattnrec.testing import synthetic_log
from tfattnrec.testing.checks import assert_same

IDS = ["007", "7", "NA", "1234567890123456789", "1234567890123456788", "雪", "é", "null", "12", "-"]
SETTINGS = {"item_features": ["tags"], "features": ["battery", "device"]}


@pytest.fixture(scope="module")
def clean():
    log = synthetic_log(users=30, events=10, items=10)
    log = log[["user_id", "item_id", "timestamp", "label", "tags", "battery", "device"]]
    return log.assign(
        item_id=np.array(IDS)[log["item_id"].astype(int)],
        timestamp=log["timestamp"] + 86_400 * (log.index // 10),
        device=np.where(log.index % 7, log.index % 3, None),
    )


@pytest.fixture(scope="module")
def fitted(clean):
    estimator = ta.Estimator("bst", epochs=1, **SETTINGS).fit(clean)
    estimator.model.run_eagerly = True
    return estimator, fingerprint(clean), estimator.predict(clean)["score"]


def fingerprint(source, **settings):
    """Of all that training reads."""
    parts = ta.Events(source, **SETTINGS, **settings).split()
    schema = parts[0].schema
    return (
        schema.items.ids,
        schema.users.ids,
        [*schema.tables.values()],
        [part.digest() for part in parts],
    )


def text(name, write, **settings):
    def save(log, folder):
        content = write(log).encode(settings.get("encoding", "utf-8"))
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return folder / name, settings

    return save


def frame(change):
    return lambda log, folder: (change(log), {})


def csv(log, **options):
    return log.to_csv(index=False, **options)


def dates(log, form, zone="UTC"):
    moments = pd.to_datetime(log["timestamp"], unit="s", utc=True).dt.tz_convert(zone)
    return log.assign(timestamp=moments.dt.strftime(form))


def with_lists(log):
    return log.assign(tags=log["tags"].map(lambda tags: list(filter(None, tags.split("|")))))


def json_lines(log):
    records = with_lists(log).to_dict("records")
    for record in records:
        if re.fullmatch(r"[1-9]\d*", record["item_id"]):
            record["item_id"] = int(record["item_id"])
    return "\n\n".join(json.dumps({k: x for k, x in r.items() if x is not None}) for r in records)


def atomic(log):
    kinds = ["token", "token", "float", "float", "token_seq", "float", "token"]
    typed = log.assign(tags=log["tags"].str.replace("|", " ", regex=False))
    return csv(typed, sep="\t", header=[f"{n}:{k}" for n, k in zip(log, kinds, strict=True)])


def tfrecords(log, folder):
    for shard, rows in enumerate((log[:100], log[100:])):
        with tf.io.TFRecordWriter(str(folder / f"log.tfrecord-{shard}-of-2.gz"), "GZIP") as writer:
            for row in with_lists(rows).to_dict("records"):
                given = {name: np.array(x) for name, x in row.items() if x not in (None, [])}
                writer.write(to_example(given))
    return folder, {}


def parquet(log, folder):
    with_lists(log).astype({"device": "Int64"}).set_index("user_id").to_parquet(
        folder / "log.parquet"
    )
    return folder / "*.parquet", {}


FULL_WIDTH = str.maketrans("0123456789.", "".join(map(chr, [*range(0xFF10, 0xFF1A), 0xFF0E])))
FORMS = {
    "gzip": text("log.tsv.gz", lambda log: csv(log, sep="\t")),
    "a spreadsheet's": text(
        "log.csv",
        lambda log: (
            "\ufeffsep=;\r\nClicks\r\n;;\r\n"
            + csv(log, sep=";", decimal=",").replace("\n", " \r\n")
        ),
    ),
    "headers in words": text(
        "log.csv", lambda log: csv(log, header=[n.replace("_", " ").title() for n in log])
    ),
    "headers in camel case": text("log.csv", lambda log: csv(log).replace("_id", "Id")),
    "no header": text(
        "u.data",
        lambda log: csv(log, sep="\t", header=False),
        header="user_id,item_id,timestamp,label,tags,battery,device",
    ),
    "UTF-16": text("log.txt", lambda log: csv(log, sep="\t"), encoding="utf-16"),
    "Shift JIS": text("log.csv", csv, encoding="shift_jis_2004"),
    "a column with a gap": text("log.csv", lambda log: csv(log.astype({"device": float}))),
    "full-width digits": text(
        "log.csv",
        lambda log: csv(log.assign(battery=log["battery"].astype(str).str.translate(FULL_WIDTH))),
    ),
    "compact dates": text("log.csv", lambda log: csv(dates(log, "%Y%m%d%H%M%S"))),
    "a spreadsheet's dates": text(
        "log.csv",
        lambda log: csv(log.assign(timestamp=25_569 + log["timestamp"] / 86_400)),
        time_format="spreadsheet",
    ),
    "years first": text(
        "log.csv", lambda log: csv(dates(log, "%y/%m/%d %H:%M:%S")), date_order="year-first"
    ),
    "a byte-order mark by name": text("log.csv", csv, encoding="utf-8-sig"),
    "months first": text("log.csv", lambda log: csv(dates(log, "%m/%d/%Y %I:%M:%S %p"))),
    "another zone": text(
        "log.csv", lambda log: csv(dates(log, "%d %B %Y %H:%M:%S %z", "Asia/Kolkata"))
    ),
    "nanoseconds": text("log.csv", lambda log: csv(log.assign(timestamp=log["timestamp"] * 10**9))),
    "JSON Lines": text("log.jsonl.gz", json_lines),
    "double colons": text("log.dat", lambda log: csv(log, sep="\t").replace("\t", "::")),
    "RecBole's": text("log.inter", atomic),
    "TFRecords": tfrecords,
    "Parquet": parquet,
    "categoricals": frame(lambda log: log.astype("category")),
    "nullable types": frame(lambda log: log.astype({"label": bool}).convert_dtypes()),
    "an index": frame(lambda log: log.set_index(["user_id", "timestamp"])),
    "categorical datetimes": frame(
        lambda log: log.assign(timestamp=pd.Categorical(pd.to_datetime(log["timestamp"], unit="s")))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_trains_and_scores_as_the_clean_log(form, clean, fitted, tmp_path):
    estimator, expected, scores = fitted
    source, settings = FORMS[form](clean, tmp_path)
    assert set(expected[0]) == set(IDS)
    assert fingerprint(source, **settings) == expected
    assert_same(estimator.predict(source, **settings)["score"], scores)


def test_movielens_files_need_no_header(tmp_path):
    ratings = "".join(f"{n % 3}::{n % 4}::{1 + n % 5}::{978300000 + n}\n" for n in range(50))
    (tmp_path / "ratings.dat").write_text(ratings)
    (tmp_path / "movies.dat").write_bytes(
        '1::"Léon": a, b::Crime|Drama\n2::Up::Drama\n'.encode("cp1252")
    )
    (tmp_path / "users.dat").write_text("1::F::1::10::01002\n")
    tables = {"items": tmp_path / "movies.dat", "users": tmp_path / "users.dat"}
    with pytest.raises(ta.InputError, match=r"movies.dat is not UTF-8 text.*--encoding cp1252"):
        ta.Events(tmp_path / "ratings.dat", **tables)
    survey = ta.Events(
        tmp_path / "ratings.dat", label="rating>=4", encoding="cp1252", **tables
    ).survey
    assert survey.items.titles == ("", '"Léon": a, b', "Up", "")
    assert survey.items.text["genres"][1] == "Crime|Drama"
    assert survey.users.text["zip_code"] == ("", "01002", "")


def test_recboles_folder_and_types_are_taken(tmp_path):
    rows = "".join(f"{n % 3}\t{n % 4}\t{n}\n" for n in range(30))
    (tmp_path / "a.inter").write_text(f"user_id:token\titem_id:token\ttimestamp:float\n{rows}")
    (tmp_path / "a.item").write_text(
        'item_id:token\tyear:float\tlook:float_seq\tname:token_seq\n1\t1999\t1 2\t"A B\n'
    )
    survey = ta.Events(tmp_path, items=tmp_path / "a.item").survey
    assert [f.kind for f in survey.features[2:]] == ["numeric", "vector", "multi"]
    assert survey.items.text["name"][1] == '"A|B'


def test_an_ambiguous_date_names_the_option_that_settles_it():
    log = pd.DataFrame({"item_id": 1, "timestamp": ["01/02/2024", "02/03/2024", "03/01/2024"]})
    with pytest.raises(ta.InputError, match="--date-order day-first, month-first or year-first"):
        ta.Events(log)
    firsts = [
        ta.inspect(log, date_order=each)["first_time"] for each in ("day-first", "month-first")
    ]
    assert firsts == ["2024-01-03 00:00:00 UTC", "2024-01-02 00:00:00 UTC"]
    with pytest.raises(ta.InputError, match=r"row 0.*months are to come first"):
        ta.Events(log.replace("01/02/2024", "13/02/2024"), date_order="month-first")


@pytest.mark.parametrize(
    "number", ["-1,234,567.5", "-1.234.567,5", "\u22121\xa0234\xa0567,5", "-1'234'567.5"]
)
def test_thousands_are_read_where_there_is_no_doubt(number):
    assert read_numbers(pd.Series([number, "12"])).tolist() == [-1234567.5, 12]


def test_other_cells_settle_a_decimal_comma():
    assert read_numbers(pd.Series(["2,5", "1,531"])).tolist() == [2.5, 1.531]


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M"])
def test_dates_written_as_numbers(clean, form, tmp_path):
    assert ta.inspect(dates(clean, form))["first_time"].startswith("2023-11-14")
    clean[:150].to_csv(tmp_path / "a.csv")
    dates(clean[150:], "%Y%m%d").to_csv(tmp_path / "b.csv")
    with pytest.raises(ta.InputError, match="some files have Unix times and others dates"):
        ta.Events(tmp_path)


def test_a_cell_that_reads_like_a_column_is_no_header(tmp_path):
    (tmp_path / "log.csv").write_text("1,a\n2,label\n3,b\n" * 20)
    assert ta.inspect(tmp_path / "log.csv", header="item_id,note")["rows"] == 60


def test_values_that_look_like_one_are_pointed_out(clean, caplog):
    ta.Events(clean.assign(device=["café", "cafe\u0301", "desk"] * 100), features="device").split()
    assert r"several: 'cafe\u0301', 'caf\xe9'" in caplog.text


def test_a_float32_rating_meets_its_threshold():
    log = pd.DataFrame({"item_id": 1, "rating": np.float32([3.3, 1] * 30)})
    assert ta.inspect(log, label="rating>=3.3")["click_rate"] == 0.5


HEAD = "user_id,item_id,timestamp,price\n"


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.csv", "u,1,5,2\n", {}, "name its columns with --header"),
        ("a.csv", "u,1,5,2\n", {"header": "item_id,x"}, "row 1 has 4 cells, but --header names 2"),
        ("a.csv", HEAD.encode("utf-16-le"), {}, "--encoding utf-16"),
        ("a.csv", HEAD, {"encoding": "rot13"}, "the name of an encoding"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\xe9\xff", {}, "save it as CSV or Parquet"),
        ("a.csv", HEAD + "u,1.23457E+18,5,2\n", {}, "row 2.*a spreadsheet has rounded this id"),
        ("a.csv", HEAD + 'u,1,5,"2,5"\nu,1,6,1.234\n', {"features": "price"}, "row 3.*thousands"),
        (
            "a.jsonl",
            '{"item_id": 1}\n{"item_id": 2',
            {},
            "row 2: each line must be one JSON object",
        ),
        ("a.json", '[{"item_id": 1}]', {}, "it is a list.*lines=True"),
        ("a.jsonl", '{"item_id": 1}\n{"id": 2}', {}, "row 2, column 'item_id': the cell is empty"),
        ("a.jsonl", '{"item_id": 1}\n{"item_id": 1.2e18}', {}, "row 2.*lost digits"),
        ("a.jsonl", '{"item_id": "a"}\n{"item_id": ["b"]}', {}, "row 2.*not a list"),
        (
            "a.csv",
            HEAD + "u,1,45352.5,2\n",
            {},
            "--time-format spreadsheet or --time-format seconds",
        ),
        ("a.csv", HEAD + "u,1,5,2\n" * 9999 + "u,1\0 2,5,2\n", {}, "NUL"),
        ("a.csv", HEAD + "u,1,23-11-14,2\n", {}, "or year-first"),
        ("a.csv", HEAD + "é,1,5,2\n", {"encoding": "cp1252"}, "is UTF-8, and would be garbled"),
        ("a.jsonl", "\n", {}, "is empty"),
        ("a.dat", "1::2::3::4\n1::2::3\n", {}, "row 2: it has 3 cells, but there are 4 columns"),
        ("a.tfrecord", "item_id\n1\n2\n3\n4\n5\n", {}, "holds no TFRecords"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, name, content, settings, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ta.InputError, match=message):
        ta.Events(tmp_path / name, **settings)
