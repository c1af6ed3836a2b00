"""What is the development server's own: its limits, its messages, and starting and stopping."""

import json
import re
import resource
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import grpc
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import tfattnrec as ta
from tfattnrec.protocol import MAX_MESSAGE_BYTES
from tfattnrec.serving import Server, rest_json
from tfattnrec.serving.watcher import Watcher


@pytest.fixture(scope="module")
def base(plain, tmp_path_factory):
    return plain(tmp_path_factory.mktemp("base") / "1").parent


@pytest.fixture(scope="module")
def server(base):
    with Server(base, "m", port=0, rest_port=0) as server:
        yield server


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield PredictionServiceStub(channel)


@pytest.fixture
def connection(server):
    with closing(HTTPConnection(server.rest_address, timeout=60)) as connection:
        yield connection


def post(connection, body, headers=None, path="/v1/models/m:predict", method="POST"):
    connection.request(method, path, body, headers or {})
    response = connection.getresponse()
    return response.status, json.load(response)


def port_of(address):
    return int(address.rpartition(":")[2])


def is_open(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def test_it_listens_on_loopback_and_rest_is_off_unless_asked_for(server, base):
    assert server.address.startswith("127.0.0.1:")
    assert server.rest_address.startswith("127.0.0.1:")
    with Server(base, "m", 0) as other:
        assert other.rest_address is None


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, loopback has one address.")
def test_it_listens_only_on_the_address_given(server, base):
    with Server(base, "m", 0, rest_port=0, host="127.0.0.2") as other:
        for address in (other.address, other.rest_address):
            assert is_open("127.0.0.2", port_of(address))
    for address in (server.address, server.rest_address):
        assert not is_open("127.0.0.2", port_of(address))


def test_a_busy_port_is_not_shared_and_the_other_port_is_freed(server, base):
    with pytest.raises(ta.InputError, match=f"port {port_of(server.address)} .* with --port"):
        Server(base, "m", port_of(server.address))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        free = listener.getsockname()[1]
    with pytest.raises(ta.InputError, match="with --rest-port"):
        Server(base, "m", free, rest_port=port_of(server.rest_address))
    assert not is_open("127.0.0.1", free)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": ""}, "must not be empty"),
        ({"port": 70_000}, "from 0 to 65535, not 70000"),
        ({"rest_port": -1}, "from 0 to 65535, not -1"),
        ({"poll_seconds": 0}, "above 0"),
        ({"host": "my laptop"}, "IPv4 address"),
    ],
)
def test_a_bad_setting_is_named(base, settings, message):
    with pytest.raises(ta.InputError, match=message):
        Server(base, **{"name": "m", "port": 0} | settings)


def test_a_folder_too_high_or_too_low_is_pointed_to_the_right_one(plain, tmp_path):
    plain(tmp_path / "run/export/1")
    for folder in ("run", "run/export/1"):
        with pytest.raises(ta.InputError, match=r"Did you mean \S+run/export\?$"):
            Server(tmp_path / folder, "m", 0)
    with pytest.raises(ta.InputError, match="a model itself: give it a name such as BASE/1"):
        Server(plain(tmp_path / "model"), "m", 0)
    (tmp_path / "run/export/2").mkdir()
    with pytest.raises(ta.InputError, match=r"Cannot load \S+export/2"):
        Server(tmp_path / "run/export", "m", 0)


@pytest.mark.parametrize(
    ("size", "text", "code", "message"),
    [
        (10**9, b"", "INVALID_ARGUMENT", "at most 10,000,000 values"),
        (10**4, b"x" * 10**4, "INVALID_ARGUMENT", "at most 67,108,864 bytes"),
        (-1, b"", "INVALID_ARGUMENT", "not fully known"),
        (1, MAX_MESSAGE_BYTES, "RESOURCE_EXHAUSTED", "larger than max"),
    ],
    ids=["values", "repeated bytes", "negative", "message"],
)
def test_the_size_of_a_request_is_bounded(stub, size, text, code, message):
    x = TensorProto(
        dtype="DT_STRING", tensor_shape={"dim": [{"size": size}]}, string_val=[bytes(text)]
    )
    spec = {"name": "m", "signature_name": "echo_string"}
    with pytest.raises(grpc.RpcError, match=message) as error:
        stub.Predict(PredictRequest(model_spec=spec, inputs={"x": x}))
    assert error.value.code().name == code


def test_classify_is_unimplemented(stub, connection):
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        stub.Classify(ClassificationRequest(model_spec={"name": "m"}))
    assert post(connection, "{}", path="/v1/models/m:classify")[0] == 501


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"headers": {"Content-Length": str(MAX_MESSAGE_BYTES + 1)}}, 413, "at most 67,108,864"),
        ({"headers": {"Content-Length": "-1"}}, 411, "Content-Length"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, 411, "Content-Length"),
        ({"body": "[" * 100_000}, 400, "not JSON"),
        ({"body": b"\xff\xfe\xfd"}, 400, "not JSON"),
        ({"body": '{"inputs": %s}' % ("[" * 99 + "]" * 99)}, 400, "Input x cannot be read"),
        ({"body": '{"inputs": 1%s}' % ("0" * 400)}, 400, "Input x cannot be read"),
        ({"body": '{"inputs": [["a"]]}'}, 400, "Input x takes float32, not 'a'"),
        ({"body": r'{"signature_name": "echo_string", "inputs": "\ud800"}'}, 400, "Input x"),
        ({"body": r'{"signature_name": "\ud800", "inputs": 1}'}, 400, "The model has: echo_bool"),
        ({"body": '{"signature_name": "mix", "inputs": {}}'}, 400, "count, shift, text. REST"),
        ({"body": '{"signature_name": "__saved_model_init_op", "inputs": {}}'}, 400, "not a dense"),
        ({"path": "/", "method": "GET"}, 404, "Use GET /v1/models/NAME"),
        ({"method": "PUT"}, 501, "Unsupported method"),
    ],
)
def test_rest_says_what_is_wrong_and_goes_on(connection, options, status, message):
    got, answer = post(connection, **{"body": None} | options)
    assert got == status
    assert message in answer["error"]
    assert post(connection, '{"inputs": 1}') == (200, {"outputs": 2.0})


def test_a_rest_call_ends_at_its_timeout(connection, monkeypatch):
    monkeypatch.setattr(rest_json, "TIMEOUT_SECONDS", 0.05)
    assert post(connection, '{"signature_name": "spin", "inputs": 0}')[0] == 504


def test_a_fault_of_the_server_gives_500(connection, monkeypatch):
    monkeypatch.setattr(rest_json, "TIMEOUT_SECONDS", "not a number")
    status, answer = post(connection, '{"inputs": 1}')
    assert (status, answer["error"].partition(":")[0]) == (500, "TypeError")


def test_rows_need_outputs_with_a_common_first_axis(tmp_path):
    module = tf.Module()
    total = tf.function(tf.reduce_sum).get_concrete_function(tf.TensorSpec([None]))
    tf.saved_model.save(module, str(tmp_path / "1"), total)
    with (
        Server(tmp_path, "m", 0, rest_port=0) as server,
        closing(HTTPConnection(server.rest_address)) as connection,
    ):
        assert "Use 'inputs'" in post(connection, '{"instances": [1, 2]}')[1]["error"]
        assert post(connection, '{"inputs": [1, 2]}') == (200, {"outputs": 3.0})


def test_a_connection_is_kept_until_the_server_stops(base):
    with Server(base, "m", 0, rest_port=0) as server:
        connection = HTTPConnection(server.rest_address, timeout=30)
        post(connection, '{"inputs": 1}')
        first = connection.sock
        post(connection, "refused")
        assert connection.sock is first is not None
    with closing(connection):
        assert first.recv(1) == b""
    assert not is_open("127.0.0.1", port_of(server.address))
    assert not is_open("127.0.0.1", port_of(server.rest_address))


def test_a_failed_version_is_tried_again_only_when_its_files_change(plain, tmp_path):
    watcher = Watcher(plain(tmp_path / "1").parent)
    (tmp_path / "2").mkdir()
    shutil.copy(tmp_path / "1/saved_model.pb", tmp_path / "2")
    watcher.poll()
    failure = watcher.statuses[2]
    watcher.poll()
    assert watcher.version == 1
    assert watcher.statuses[2] is failure
    assert "variables" in failure.status.error_message
    shutil.copytree(tmp_path / "1/variables", tmp_path / "2/variables")
    watcher.poll()
    assert watcher.version == 2
    assert not watcher.statuses[2].status.error_message


def test_the_model_stays_while_its_folder_is_gone(plain, tmp_path):
    watcher = Watcher(plain(tmp_path / "base/1").parent)
    shutil.rmtree(tmp_path / "base")
    watcher.poll()
    assert watcher.version == 1


@pytest.mark.slow
def test_the_rest_example_in_the_manual_gets_two_scores(log, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/servers.md").read_text()
    path, body = re.search(r"curl http://[\d.:]+(\S+) -d '(.*?)'", manual, re.DOTALL).groups()
    train, *_ = ta.Events(log[["user_id", "item_id", "timestamp", "label"]]).split()
    ta.publish(ta.models.DIN(train.schema), tmp_path)
    with (
        Server(tmp_path, "din", 0, rest_port=0) as server,
        closing(HTTPConnection(server.rest_address)) as connection,
    ):
        status, answer = post(connection, body, path=path)
    assert status == 200, answer
    assert [len(row) for row in answer["predictions"]] == [2]


@pytest.mark.slow
def test_the_load_benchmark_counts_requests_across_a_swap(python):
    script = Path(__file__).parents[2] / "benchmarks/load.py"
    done = python(script, "--seconds=1", "--swaps=1", "--clients=1", "--candidates=5")
    assert done.returncode == 0, done.stderr
    assert "Serving version 2." in done.stderr
    assert len(re.findall(r"\| 0 of [1-9]", done.stdout)) == 2


@pytest.mark.slow
def test_the_command_serves_rest_and_ends_cleanly(base):
    command = [sys.executable, "-m", "tfattnrec", "serve", base, "--name=m"]
    flags = ["--port=0", "--rest-port=0"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Serving version 1 of m at 127.0.0.1:")
            with closing(HTTPConnection(process.stderr.readline().split("/")[2])) as connection:
                assert post(connection, '{"inputs": 4}') == (200, {"outputs": 8.0})
        finally:
            process.terminate()
        assert process.stderr.read() == ""
    assert process.returncode == 0


@pytest.mark.slow
def test_twenty_swaps_of_an_export_fail_no_request_and_keep_memory_flat(
    publish_copy, run_folder, tmp_path, wait_until
):
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20

    def swap():
        for _ in range(20):
            newest = int(publish_copy(run_folder / "export/1", tmp_path).name)
            wait_until(lambda newest=newest: server.version == newest)
            yield resident_megabytes()

    publish_copy(run_folder / "export/1", tmp_path)
    with (
        Server(tmp_path, "din", 0, poll_seconds=0.02) as server,
        grpc.insecure_channel(server.address) as channel,
        ThreadPoolExecutor() as pool,
    ):
        inputs = {"item": ["1"], "history": [["3"]], "history_length": [1]}
        tensors = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
        request = PredictRequest(model_spec={"name": "din"}, inputs=tensors)
        swapping, scores = pool.submit(list, swap()), set()
        while not wait([swapping], timeout=0.05).done:
            scores.update(
                PredictionServiceStub(channel).Predict(request).outputs["score"].float_val
            )
    memory = swapping.result()
    assert len(scores) == 1
    assert memory[-1] - memory[9] < 100


@pytest.mark.slow
def test_requests_past_the_limits_are_refused_under_a_cap_and_serving_goes_on(run_folder):
    def ask(text="1", **shapes):
        shapes = {"history": [1, 1], "candidates": [1, 1], **shapes}
        request = PredictRequest(model_spec={"name": "m", "signature_name": "rank"})
        for name, shape in shapes.items():
            dims = {"dim": [{"size": size} for size in shape]}
            request.inputs[name].CopyFrom(
                TensorProto(dtype="DT_STRING", tensor_shape=dims, string_val=[text.encode()])
            )
        for name in ("history_length", "candidate_count"):
            request.inputs[name].CopyFrom(tf.make_tensor_proto(1, shape=shapes["history"][:1]))
        return stub.Predict(request, timeout=60)

    command = [
        sys.executable,
        "-m",
        "tfattnrec",
        "serve",
        run_folder / "export",
        "--name=m",
        "--port=0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            stub = PredictionServiceStub(
                grpc.insecure_channel(process.stderr.readline().split()[-1].rstrip("."))
            )
            expected = ask().outputs["scores"]
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[5])
            cap = pages * resource.getpagesize() + 2**31
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
            for parts, message in [
                ({"candidates": [1, 20_001]}, "at most 20000 ids in candidates"),
                ({"history": [1, 10**7]}, "at most 100000 ids in history"),
                ({"history": [10**6, 1], "candidates": [1, 20_000]}, "candidates does not fit"),
                (
                    {"history": [10**6, 1], "candidates": [10**6, 1], "new_items": [1, 25_000]},
                    "new_items does not fit",
                ),
                ({"history": [10**6, 10**6]}, "at most 10,000,000 values"),
                ({"text": "x" * 2**25}, "larger than max"),
            ]:
                with pytest.raises(grpc.RpcError, match=message):
                    ask(**parts)
                assert ask().outputs["scores"] == expected
        finally:
            process.terminate()
