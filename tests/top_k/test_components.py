"""Item tables with regions or frames, and making them from images and videos."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tfattnrec as ta
from tfattnrec.data import components
from tfattnrec.testing import synthetic_log

LOG = synthetic_log(users=20, items=4)[["user_id", "item_id", "timestamp"]]
TABLE = pd.DataFrame(
    [("0", 7, 2.0, 20.0, "x"), ("1", 0, 3.0, 30.0, "y"), ("0", 1, 1.0, 10.0, "x")],
    columns=["item_id", "Frame", "f2", "f10", "genre"],
)


def test_rows_become_each_items_components_in_order():
    table = TABLE[["f10", "genre", "f2", "item_id", "Frame"]]
    schema = ta.Events(LOG, items=table).split("pairwise")[0].schema
    _, genre, frames = schema.of("item")
    assert (genre.column, frames.shape) == ("genre", (2, 2))
    none = [np.nan, np.nan]
    expected = [[[1, 10], [2, 20]], [[3, 30], none], [none, none], [none, none]]
    assert_array_equal(schema.items.values(frames), expected)


def test_other_models_take_the_mean_of_the_components():
    train, _, _ = ta.Events(LOG, items=TABLE).split("pairwise")
    model = ta.models.BPRMF(train.schema)
    model.build()
    feature = train.schema.features[-1]
    raw = np.arcsinh((train.schema.items.values(feature)[0] - feature.mean) / feature.std)
    expected = model.embeddings.projections["frame"](np.array([[*raw.mean(0), 0], [0, 0, 1]]))
    assert_allclose(
        model.embeddings.look_up(np.array([2, 4]), "item")["frame"], expected, atol=1e-6
    )


def test_one_component_for_each_item_is_still_a_vector(tmp_path):
    TABLE[:2].assign(Frame=0).to_csv(tmp_path / "items.csv", index=False)
    assert ta.Events(LOG, items=tmp_path / "items.csv").log.features[-1].shape == (1, 2)


def test_a_region_on_a_map_is_an_ordinary_feature():
    table = pd.DataFrame({"item_id": [0, 1], "region": [1, 2], "score1": [0.5, 0.7]})
    assert [f.kind for f in ta.Events(LOG, items=table).log.features[2:]] == [
        "categorical",
        "numeric",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Frame": [1, 0, 1]}, "row 2: item '0' has this Frame twice"),
        ({"Frame": [1, "top", 2]}, "row 1, column 'Frame'.*whole number"),
        ({"f2": [1, 2, "many"]}, "row 2, column 'f2'"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(LOG, items=TABLE.assign(**change))


def test_the_limit_counts_the_items_of_the_log_too(monkeypatch):
    monkeypatch.setattr(components, "MAX_NUMBERS", 10)
    with pytest.raises(ta.InputError, match="4 items with 2 components of 2 numbers"):
        ta.Events(LOG, items=TABLE)


def picture(left, right):
    from PIL import Image

    image = Image.new("RGB", (96, 64), left)
    image.paste(right, (48, 0, 96, 64))
    return image


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    av = pytest.importorskip("av")
    folder = tmp_path_factory.mktemp("media")
    picture("red", "blue").save(folder / "0.png")
    picture("red", "blue").convert("RGBA").save(folder / "1.WEBP", lossless=True)
    picture("green", "blue").save(folder / "-2.jpg")
    (folder / "._0.png").write_text("a file manager's")
    (folder / ".thumbnails").mkdir()
    picture("red", "red").save(folder / ".thumbnails/0.png")
    (folder / "notes.txt").write_text("no picture")
    with av.open(str(folder / "3.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", 10, width=96, height=64)
        for colour in ["red"] * 10 + ["blue"] * 10:
            video.mux(stream.encode(av.VideoFrame.from_image(picture(colour, colour))))
        video.mux(stream.encode())
    return folder


@pytest.fixture(scope="module")
def small_network(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("network")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    model = transformers.TFResNetModel(config)
    model(np.zeros((1, 3, 64, 64), np.float32))
    model.save_pretrained(folder, safe_serialization=True)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 64}).save_pretrained(folder)
    return folder


def check_table(table):
    """Equal pictures get equal features, and a change on the left shows mostly on the left."""
    of = {item: rows.filter(like="f").to_numpy() for item, rows in table.groupby("item_id")}
    assert {item: each.shape for item, each in of.items()} == dict.fromkeys(
        ["-2", "0", "1", "3"], (4, 6)
    )
    assert_allclose(of["0"], of["1"], atol=1e-4)
    changes = np.linalg.norm(of["0"] - of["-2"], axis=1).reshape(2, 2)
    assert changes[:, 0].sum() > changes[:, 1].sum()
    steps = np.linalg.norm(np.diff(of["3"], axis=0), axis=1)
    assert steps[1] > 3 * max(steps[0], steps[2])


def test_a_folder_becomes_a_table_that_acf_takes(folder, small_network):
    from tfattnrec import media

    table = media.components(folder, small_network, grid=2, frames=4, width=6)
    check_table(table)
    assert ta.Events(LOG, items=table).log.features[-1].shape == (4, 6)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no file"),
        ({"a.png": "", "a.jpg": ""}, "both for the item 'a'"),
        ({"a.png": "text"}, "Cannot read the image .*a.png"),
        ({"a.mp4": "ffconcat version 1.0\nfile b.txt\n"}, "Cannot read the video .*a.mp4"),
    ],
)
def test_a_bad_folder_is_refused(files, message, small_network, tmp_path):
    from tfattnrec import media

    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ta.InputError, match=message):
        media.components(tmp_path, small_network)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_the_command_with_a_pretrained_network(network, folder, python, tmp_path):
    """It downloads the network."""
    flags = ["--network", network, "--grid", 2, "--frames", 4, "--width", 6]
    result = python(
        "-m", "tfattnrec", "components", folder, *flags, "--out", tmp_path / "t.parquet"
    )
    assert result.returncode == 0, result.stderr
    check_table(pd.read_parquet(tmp_path / "t.parquet"))
