import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest

import tfattnrec as ta
from tfattnrec.export import publish_copy, saved_model
from tfattnrec.serving import Client, Server
from tfattnrec.serving.servable import RequestError, Servable


@pytest.fixture(scope="module")
def rank(run_folder):
    servable = Servable(run_folder / "export/1")

    def call(**changes):
        inputs = {
            "candidates": [["1", "2"]],
            "candidate_count": [2],
            "history": [["3", "4"]],
            "history_length": [2],
        }
        types = servable.signatures["rank"].inputs
        tensors = {
            k: tf.make_tensor_proto(v, types[k].dtype) for k, v in (inputs | changes).items()
        }
        request = PredictRequest(model_spec={"signature_name": "rank"}, inputs=tensors)
        return tf.make_ndarray(servable.predict(request).outputs["scores"])

    return call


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
        ({"user": ["u1", "u2"]}, "shape of user"),
        ({"candidates": [["1"] * 20_001]}, "at most 20000 candidates"),
    ],
)
def test_a_request_whose_parts_do_not_fit_is_refused(rank, changes, message):
    with pytest.raises(RequestError, match=message):
        rank(**changes)


def test_the_manifest_describes_the_inputs(run_folder):
    manifest = json.loads((run_folder / "export/1" / saved_model.MANIFEST_FILE).read_text())
    assert (manifest["version"], manifest["model"], manifest["sampled_negatives"]) == (1, "din", 0)
    inputs = [feature["input"] for feature in manifest["features"]]
    assert inputs == ["device", "battery", "slot", "history_feature_dwell"]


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


def test_publishers_at_once_get_different_versions(run_folder, tmp_path):
    (tmp_path / "007").mkdir()
    with ThreadPoolExecutor(6) as pool:
        folders = list(
            pool.map(lambda _: publish_copy(run_folder / "export/1", tmp_path), range(6))
        )
    assert sorted(int(folder.name) for folder in folders) == [8, 9, 10, 11, 12, 13]
