import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.data.records import to_example
from tfattnrec.export import saved_model
from tfattnrec.export.manifest import MANIFEST_FILE, manifest
from tfattnrec.serving import Client, Server
from tfattnrec.serving.requests import stacked
from tfattnrec.serving.servable import RequestError, Servable
from tfattnrec.tasks.candidates.raw_inputs import requests_for, row_specs
from tfattnrec.tasks.candidates.slices import by_pairs
from tfattnrec.testing.batching import assert_batching_changes_nothing
from tfattnrec.testing.checks import assert_differ, assert_same
from tfattnrec.testing.subject import answer, call

HISTORY = {"history": [["3", "4"]], "history_length": [2]}


@pytest.fixture(scope="module")
def servable(run_folder):
    return Servable(run_folder / "export/1")


@pytest.fixture(scope="module")
def rank(servable):
    inputs = {"candidates": [["1", "2"]], "candidate_count": [2], **HISTORY}
    return lambda **changes: call(servable, "rank", **inputs | changes)


def test_optional_inputs_may_be_left_out_for_any_number_of_rows(rank):
    both = {"candidates": [["1", "2"]] * 2, "candidate_count": [2, 1]}
    scores = rank(history=[["3", "4"]] * 2, history_length=[2, 2], **both)
    np.testing.assert_allclose(scores, [rank()[0], [rank()[0, 0], 0]], rtol=1e-5)


def test_a_history_without_width_is_empty(rank):
    np.testing.assert_allclose(rank(history=[[]], history_length=[0]), rank(history_length=[0]))


@pytest.mark.parametrize("value", [np.inf, -1e38])
def test_an_extreme_number_gives_a_finite_score(rank, value):
    assert np.isfinite(rank(battery=[value])).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"history_length": [3]}, "history_length must be between"),
        ({"history_length": [-1]}, "history_length must be between"),
        ({"candidate_count": [3]}, "candidate_count must be between"),
        ({"history_labels": [[1]]}, "a 0 or a 1 for each event"),
        ({"history_labels": [[1, 5]]}, "a 0 or a 1 for each event"),
        ({"history_labels": [[1, 0, 1]]}, "shape of history_labels"),
        ({"history_times": [[20, 10]]}, "oldest first"),
        ({"history_feature_dwell": [[1.0]]}, "dwell must have a value for each of history"),
        ({"slot": [["1"]]}, "slot must have a value for each of candidates"),
        ({"new_items": [["x"]]}, "new_items_count must say how many"),
        ({"new_items": [["x"]], "new_items_count": [2]}, "new_items_count must say how many"),
        ({"new_items_feature_price": [[1.0, 2.0]]}, "shape of new_items_feature_price"),
        ({"user": ["u1", "u2"]}, "shape of user"),
        ({"candidates": [["1"] * 20_001]}, "at most 20000 ids in candidates"),
        ({"history": [["1"] * 100_001]}, "at most 100000 ids in history"),
        ({"new_items": [["x"] * 25_001]}, "at most 25000 ids in new_items"),
    ],
)
def test_a_request_whose_parts_do_not_fit_is_refused(rank, changes, message):
    with pytest.raises(RequestError, match=message):
        rank(**changes)


def test_the_limit_on_candidates_is_for_each_request_of_a_merged_batch(servable):
    many = {"candidates": [["1", "2"] * 6000], "candidate_count": [12_000], **HISTORY}
    few = {"candidates": [["5", "6", "7"]], "candidate_count": [3], **HISTORY}
    assert_batching_changes_nothing(servable, "rank", [many, few])


def test_the_padding_beside_a_long_list_is_not_scored():
    scored = []

    def score(part):
        scored.append(int(tf.size(part["candidates"])))
        return part["candidates"]

    inputs = {"candidates": tf.ones([3, 40]), "candidate_count": tf.constant([2, 40, 11])}
    scores = by_pairs(score, inputs, ["candidates"], pairs=10)
    assert scores.numpy()[tf.sequence_mask([2, 40, 11])].all()
    assert scored == [2, 1, 1, 1, 10, 10, 10, 10, 10, 1, 1, 1]


def test_a_request_of_several_rows_is_padded_with_values_of_its_first_row(servable, estimator):
    """So the second row must get neither the first one's labels, nor its new item."""
    specs = row_specs(estimator.model.schema)
    requests = requests_for(estimator.model.schema, "din")
    full = requests.row(
        "x",
        history=[1],
        history_labels=[0],
        history_times=[5],
        history_features={"dwell": [80]},
        item_features={"x": {"price": 90}},
    )
    bare = requests.row("x", history=[2, 3])
    wide = requests.row("y", history=range(9), item_features={n: {"price": 1} for n in "yz"})
    merged = [stacked([full, bare], specs), stacked([wide], specs)]
    for signature in ("serving_default", "explain"):
        assert_batching_changes_nothing(servable, signature, merged)
    alone = [call(servable, "serving_default", **row)[0] for row in (full, bare)]
    assert_same(call(servable, "serving_default", **merged[0]), alone)


@pytest.mark.slow
def test_items_above_are_merged_like_the_other_lists(log, tmp_path):
    schema = ta.Events(log[:2400], slot="slot").split()[0].schema
    tf.keras.utils.set_random_seed(0)
    servable = Servable(ta.publish(ta.models.DSTN(schema), tmp_path))
    specs = row_specs(schema)
    requests = requests_for(schema, "dstn")
    rows = [requests.row(1, above=above) for above in ([2], None, [3, 4, 5])]
    merged = [stacked(rows[:2], specs), rows[2], rows[1]]
    assert_batching_changes_nothing(servable, "serving_default", merged)
    assert_differ(*call(servable, "serving_default", **merged[0]))


def test_an_example_brings_a_new_item_as_tensors_do(servable):
    new = {"new_items": ["y", "x"], "new_items_feature_look": [[0.0] * 3, [1.0, 2.0, 3.0]]}
    row = {"item": "x", "history": ["3", "4"], **new}
    example = to_example({name: np.array(value) for name, value in row.items()})
    tensors = {name: [value] for name, value in row.items()} | HISTORY
    expected = call(servable, "serving_default", **tensors, new_items_count=[2])
    assert_same(call(servable, "examples", examples=[example])[0], expected)
    assert_differ(call(servable, "serving_default", **tensors, new_items_count=[1]), expected)


def test_removing_the_first_event_does_not_give_labels_to_a_row_without(servable):
    row = {"item": ["5"], **HISTORY}
    absent = {"history_labels": [[-1, 0]], "history_times": [[-1, 7]]}
    effects = [answer(servable, "explain", **row | more)["effect"] for more in ({}, absent)]
    assert_same(*effects)


def test_a_history_too_long_to_explain_is_refused(servable):
    with pytest.raises(RequestError, match="at most 1000 events"):
        answer(servable, "explain", item=["1"], history=[["2"] * 1001], history_length=[1001])


def test_the_manifest_describes_every_signature_as_the_server_sees_it(run_folder, servable):
    text = (run_folder / "export/1" / MANIFEST_FILE).read_text()
    assert call(servable, "manifest").tolist() == [text.encode()]
    described = json.loads(text, parse_constant=pytest.fail)["signatures"]
    assert described.keys() == servable.signatures.keys() - {"__saved_model_init_op"}
    for name, signature in described.items():
        served = servable.signatures[name]
        for side in ("inputs", "outputs"):
            assert {key: (x["type"], x["shape"]) for key, x in signature[side].items()} == {
                key: (tf.as_dtype(x.dtype).name, tf.TensorShape(x.tensor_shape).as_list())
                for key, x in getattr(served, side).items()
            }
        for key, each in signature["inputs"].items():
            assert each["required"] == (key not in served.defaults) == ("default" not in each)
            if not each["required"]:
                default = tf.make_ndarray(served.defaults[key]).astype(str)
                assert set(default.flat) == {str(each["default"]).lower()}


def test_the_manifest_names_the_users_columns(run_folder):
    described = json.loads((run_folder / "export/1" / MANIFEST_FILE).read_text())
    assert (described["version"], described["model"]) == (1, "din")
    inputs = described["signatures"]["rank"]["inputs"]
    assert {name: each["column"] for name, each in inputs.items() if each["column"]} == {
        **dict.fromkeys(["candidates", "history", "new_items"], "item_id"),
        **dict.fromkeys(["time", "history_times"], "timestamp"),
        **{name: name for name in ("device", "battery", "slot")},
        **{f"new_items_feature_{name}": name for name in ("category", "tags", "price", "look")},
        "user": "user_id",
        "history_labels": "label",
        "history_feature_dwell": "dwell",
    }
    assert inputs["new_items_feature_look"]["shape"] == [None, None, 3]


@pytest.mark.parametrize(
    ("model", "label", "why_not"),
    [
        ("DIN", "dwell>=5", None),
        ("DIN", "none", "against 4 sampled items"),
        ("STAMP", "label", "A next-item model learns only to order items"),
        ("BPRMF", "label", "A pairwise model learns only to order items"),
    ],
)
def test_the_manifest_says_when_scores_are_no_probabilities(log, model, label, why_not):
    model = getattr(ta.models, model)
    schema = ta.Events(log[:480], label=label).split(model.task_name)[0].schema
    described = manifest(model(schema), {})
    scores = described["scores"]
    assert scores["are_click_probabilities"] == (why_not is None)
    assert why_not in scores["why_not"] if why_not else scores["why_not"] is None
    assert described["columns"]["label_rule"] == (label if ">" in label else None)


def test_an_unbuilt_model_exports_with_odd_column_names_and_the_whole_catalogue(log, tmp_path):
    odd = log.assign(**{"Geräte Typ": log["device"], "time": log["tags"], "look 2": log["look"]})
    items = odd[["item_id", "category"]].drop_duplicates()
    items.loc[-1], items.loc[-2] = ["new c0", "c0"], ["new c1", "c1"]
    settings = {"features": ["Geräte Typ", "time"], "history_features": ["look 2", "tags"]}
    train, _, _ = ta.Events(odd, items=items, hash_buckets={"time": 8}, **settings).split()
    tf.keras.utils.set_random_seed(0)
    ta.publish(ta.models.DIN(train.schema), tmp_path)
    with Server(tmp_path, "m", port=0) as server, Client(server.address, "m") as client:
        request = {"candidates": ["new c0", "new c1", "not listed"], "history": [1]}
        scores = [
            client.rank(**request),
            client.rank(**request, features={"Geräte Typ": "phone"}),
            client.rank(**request, features={"time": ["t2", "t3"]}),
            client.rank(**request, history_features={"look 2": [[1, 2, 3]]}),
            client.rank(**request, history_features={"tags": [["t2", "t3"]]}),
        ]
    assert len(set(scores[0])) == 3
    assert all(with_feature != scores[0] for with_feature in scores[1:])


def test_an_export_that_stops_halfway_leaves_no_version(
    estimator, run_folder, tmp_path, monkeypatch
):
    shutil.copytree(run_folder / "export/1", tmp_path / "1")

    def fail(*_):
        assert [path.name for path in tmp_path.iterdir() if path.name.isdigit()] == ["1"]
        raise OSError("No space left on device")

    monkeypatch.setattr(saved_model, "_write_warmup", fail)
    with pytest.raises(OSError, match="No space"):
        ta.publish(estimator.model, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    with Server(tmp_path, "m", port=0) as server, Client(server.address, "m") as client:
        assert len(client.rank(candidates=[1, 2])) == 2


def test_publishers_at_once_get_different_versions(publish_copy, run_folder, tmp_path):
    (tmp_path / "007").mkdir()
    with ThreadPoolExecutor(6) as pool:
        folders = list(
            pool.map(lambda _: publish_copy(run_folder / "export/1", tmp_path), range(6))
        )
    assert sorted(int(folder.name) for folder in folders) == [8, 9, 10, 11, 12, 13]
