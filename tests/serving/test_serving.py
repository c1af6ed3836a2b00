import resource
import shutil
import threading
import time
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

import tfattnrec as ta
from tfattnrec.export import publish_copy
from tfattnrec.serving import Client, Server, ServingError


@pytest.fixture(scope="module")
def server(run_folder):
    with Server(run_folder / "export", "din", port=0) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address, "din") as client:
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_python_and_grpc_give_the_same_scores(estimator, client, log):
    rows = log[log["user_id"].isin(["u3", "u299"])]
    served = []
    for row in rows.itertuples():
        past = rows[(rows["user_id"] == row.user_id) & (rows["timestamp"] < row.timestamp)]
        served += client.rank(
            user=row.user_id,
            candidates=[int(row.item_id)],
            history=past["item_id"],
            history_labels=past["label"],
            history_times=pd.to_datetime(past["timestamp"], unit="s"),
            time=row.timestamp * 1000,
            features={"device": row.device, "battery": row.battery, "slot": [row.slot]},
            history_features={"dwell": past["dwell"]},
        )
    np.testing.assert_allclose(served, estimator.predict(rows)["score"], rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": "a,b"}, "history must be a list"),
        ({"history": [1], "history_labels": [1, 0]}, "has 2 values, but history has 1"),
        ({"history": [1], "history_labels": [4]}, "must be 0 or 1"),
        ({"time": "noon"}, "Unix time or a datetime"),
        ({"features": {"devise": "phone"}}, "Did you mean 'device'"),
        ({"features": {"battery": "full"}}, "'battery' must be a number"),
        ({"features": {"slot": [1, 2]}}, "but candidates has 1"),
    ],
)
def test_the_client_names_the_bad_argument(client, arguments, message):
    with pytest.raises(ta.InputError, match=message):
        client.rank(candidates=[1], **arguments)


def test_the_client_reports_a_refusal_and_the_server_goes_on(client, server):
    with pytest.raises(
        ServingError, match=r"INVALID_ARGUMENT: A request may have at most 20000 \w+$"
    ):
        client.rank(candidates=range(20_001))
    with pytest.raises(ServingError, match="NOT_FOUND"):
        Client(server.address, "other").rank(candidates=[1])
    assert client.rank(candidates=[]) == []
    assert len(client.rank(candidates=range(500), history=range(5000))) == 500


def stock_request():
    request = predict_pb2.PredictRequest(model_spec={"name": "din"})
    for name, value in {
        "item": ["1", "2"],
        "history": [["3"], ["4"]],
        "history_length": [1, 1],
    }.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
    return request


def predict(server, request):
    with grpc.insecure_channel(server.address) as channel:
        return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request)


def test_the_stock_stub_gets_the_same_scores(server, client):
    response = predict(server, stock_request())
    assert response.model_spec.version.value == 1
    assert response.model_spec.signature_name == "serving_default"
    expected = client.rank(candidates=[1], history=[3]) + client.rank(candidates=[2], history=[4])
    assert list(response.outputs["score"].float_val) == pytest.approx(expected, rel=1e-5)


def test_a_whole_number_written_as_a_float_is_the_same_id(server):
    request = stock_request()
    put("item", ["1.0", "2.0"])(request)
    assert predict(server, request) == predict(server, stock_request())


def put(name, value, **options):
    return lambda request: request.inputs[name].CopyFrom(tf.make_tensor_proto(value, **options))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda r: r.ClearField("model_spec"), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "version_label", "stable"), "INVALID_ARGUMENT"),
        (lambda r: setattr(r.model_spec, "name", "other"), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec.version, "value", 9), "NOT_FOUND"),
        (lambda r: setattr(r.model_spec, "signature_name", "other"), "FAILED_PRECONDITION"),
        (lambda r: r.inputs.pop("item"), "INVALID_ARGUMENT"),
        (lambda r: r.output_filter.append("other"), "INVALID_ARGUMENT"),
        (put("label", [1, 0]), "INVALID_ARGUMENT"),
        (put("item", [1, 2]), "INVALID_ARGUMENT"),
        (put("history", ["3", "4"]), "INVALID_ARGUMENT"),
        (put("history_length", [1, 2]), "INVALID_ARGUMENT"),
        (put("history_length", [1], shape=[10**9]), "INVALID_ARGUMENT"),
    ],
)
def test_status_codes_are_those_of_tensorflow_serving(server, change, code):
    request = stock_request()
    change(request)
    with pytest.raises(grpc.RpcError) as error:
        predict(server, request)
    assert error.value.code().name == code


def test_it_listens_on_loopback_and_does_not_share_its_port(server, run_folder):
    host, port = server.address.split(":")
    assert host == "127.0.0.1"
    with pytest.raises(ta.InputError, match=f"Cannot listen on port {port}"):
        Server(run_folder / "export", "din", int(port))


def test_a_run_folder_is_pointed_to_its_export(run_folder):
    with pytest.raises(ta.InputError, match=r"Did you mean .*export\?"):
        Server(run_folder, "din", 0)


@pytest.mark.parametrize("swaps", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_versions_swap_under_load_and_a_broken_one_is_passed_over(
    run_folder, tmp_path, swaps, caplog
):
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20

    publish_copy(run_folder / "export/1", tmp_path)
    answers, done, memory = [], threading.Event(), []
    with Server(tmp_path, "din", 0, poll_seconds=0.02) as server:

        def ask():
            with Client(server.address, "din", timeout=60) as client:
                while not done.wait(0.01):
                    try:
                        answers.append(client.rank(candidates=[1])[0])
                    except ServingError as error:
                        answers.append(error)

        asker = threading.Thread(target=ask)
        asker.start()
        try:
            (tmp_path / "2").mkdir()
            wait_until(lambda: "Version 2 failed to load" in caplog.text)
            for _ in range(swaps):
                newest = int(publish_copy(run_folder / "export/1", tmp_path).name)
                wait_until(lambda newest=newest: server.version == newest)
                memory.append(resident_megabytes())
            shutil.rmtree(tmp_path / str(newest))
            wait_until(lambda: server.version == newest - 1)
        finally:
            done.set()
            asker.join()
    assert len(answers) > swaps
    assert len(set(answers)) == 1
    assert memory[-1] - memory[len(memory) // 2 - 1] < 100


def test_the_model_config_for_tensorflow_serving_parses():
    text = (Path(__file__).parents[2] / "serving/models.config").read_text()
    config = text_format.Parse(text, model_server_config_pb2.ModelServerConfig())
    assert [model.name for model in config.model_config_list.config] == ["din"]


def test_items_above_need_a_model_with_slots(client):
    with pytest.raises(ta.InputError, match="trained without --slot"):
        client.rank(candidates=[1], above=[2])
