"""What a client sees, through the stock stubs, plain HTTP and grpcurl.

Every test here also runs against `tensorflow_model_server` if that is on PATH. It cannot be told
to listen on loopback alone, so its gRPC goes over a Unix socket, and its REST port is opened only
with OPEN_REST_PORT=1.
"""

import base64
import json
import math
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfattnrec.protocol import WARMUP_FILE
from tfattnrec.serving import Server

CONFIGS = Path(__file__).parents[2] / "serving/config"
SECONDS = 120


class Caller:
    """Calls the model "m" of a server, with none of our own client's code."""

    def __init__(self, address, rest_address):
        self.address, self.rest_address = address, rest_address
        self.channel = grpc.insecure_channel(address)
        self.predictions = PredictionServiceStub(self.channel)
        self.models = ModelServiceStub(self.channel)

    def predict(self, request, seconds=SECONDS):
        return self.predictions.Predict(request, timeout=seconds)

    def outputs(self, request):
        return {key: tf.make_ndarray(x) for key, x in self.predict(request).outputs.items()}

    def signatures(self):
        ask = GetModelMetadataRequest(model_spec={"name": "m"}, metadata_field=["signature_def"])
        response, signatures = self.predictions.GetModelMetadata(ask), SignatureDefMap()
        assert response.metadata["signature_def"].Unpack(signatures)
        return response.model_spec, signatures.signature_def

    def statuses(self, **spec):
        ask = GetModelStatusRequest(model_spec={"name": "m", **spec})
        return self.models.GetModelStatus(ask).model_version_status

    def states(self, **spec):
        return {s.version: ModelVersionStatus.State.Name(s.state) for s in self.statuses(**spec)}

    def http(self, path, body=None):
        if not self.rest_address:
            pytest.skip("Its REST port would listen on every interface. Set OPEN_REST_PORT=1.")
        text = body if isinstance(body, str | None) else json.dumps(body)
        with closing(HTTPConnection(self.rest_address, timeout=SECONDS)) as connection:
            connection.request("GET" if body is None else "POST", f"/v1/models/{path}", text)
            response = connection.getresponse()
            assert response.getheader("Content-Type") == "application/json"
            return response.status, json.load(response)


@contextmanager
def development_server(base, *_):
    with Server(base, "m", port=0, poll_seconds=0.02, rest_port=0) as server:
        yield server.address, server.rest_address


@contextmanager
def tensorflow_model_server(base, wait_until, flags):
    rest_port = 0
    if os.environ.get("OPEN_REST_PORT") == "1":
        with socket.create_server(("127.0.0.1", 0)) as free:
            rest_port = free.getsockname()[1]

    def listens(family, address):
        assert process.poll() is None, "tensorflow_model_server has ended."
        with socket.socket(family) as probe:
            return probe.connect_ex(address) == 0

    with tempfile.TemporaryDirectory() as short:  # A socket's path is limited to 107 bytes.
        path = f"{short}/grpc"
        command = [
            *("tensorflow_model_server", "--model_name=m", f"--model_base_path={base}"),
            *("--port=0", f"--grpc_socket_path={path}", f"--rest_api_port={rest_port}"),
            *("--enable_grpc_healthcheck_service=true", "--max_num_load_retries=0", *flags),
        ]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: listens(socket.AF_UNIX, path))
                if rest_port:
                    wait_until(lambda: listens(socket.AF_INET, ("127.0.0.1", rest_port)))
                yield f"unix://{path}", f"127.0.0.1:{rest_port}" if rest_port else None
            finally:
                process.kill()


NOT_ON_PATH = pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on PATH."
)


@pytest.fixture(
    scope="module",
    params=[
        development_server,
        pytest.param(tensorflow_model_server, marks=[pytest.mark.slow, NOT_ON_PATH]),
    ],
)
def serve(request, wait_until):
    @contextmanager
    def start(base, *flags):
        with request.param(base, wait_until, flags) as addresses:
            caller = Caller(*addresses)
            with caller.channel:
                yield caller

    return start


@pytest.fixture(scope="module")
def server(serve, plain, tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    plain(base / "2", factor=3.0)
    plain(base / "00000012")
    plain(base / "99.rolled-back", factor=3.0)
    plain(base / str(2**63), factor=3.0)
    with serve(base) as caller:
        yield caller


@pytest.fixture(scope="module")
def export(serve, run_folder):
    batching = ["--enable_batching=true", f"--batching_parameters_file={CONFIGS}/batching.config"]
    monitoring = f"--monitoring_config_file={CONFIGS}/monitoring.config"
    with serve(run_folder / "export", *batching, monitoring) as caller:
        yield caller


def ask(signature="", **inputs):
    tensors = {
        key: value if isinstance(value, TensorProto) else tf.make_tensor_proto(value)
        for key, value in inputs.items()
    }
    return PredictRequest(model_spec={"name": "m", "signature_name": signature}, inputs=tensors)


def mix(**changes):
    return ask("mix", **{"text": ["a", "b"], "count": np.array([1, 2])} | changes)


def edited(request, output_filter=(), **spec):
    request.MergeFrom(PredictRequest(model_spec=spec, output_filter=output_filter))
    return request


def code_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


class TestGrpc:
    @pytest.mark.parametrize("spec", [{}, {"version": {"value": 12}}])
    def test_the_highest_number_answers_and_says_so(self, server, spec):
        response = server.predict(edited(ask(x=[[1.0], [4.0]]), **spec))
        said = response.model_spec
        assert (said.name, said.version.value, said.signature_name) == ("m", 12, "serving_default")
        assert response.outputs["y"].float_val == [2.0, 8.0]
        assert [dim.size for dim in response.outputs["y"].tensor_shape.dim] == [2, 1]

    @pytest.mark.parametrize(
        ("dtype", "values", "field", "expected"),
        [
            ("bool", [True, False], "bool_val", None),
            ("string", [b"\xff\0", b""], "string_val", None),
            ("string", b"scalar\0", "string_val", [b"scalar\0"]),
            ("float16", [1.0, -2.0], "half_val", [0x3C00, 0xC000]),
            ("float32", 0.5, "float_val", [0.5]),
            ("float32", [[], []], "float_val", []),
            ("float64", [0.1, math.inf], "double_val", None),
            ("complex64", [1 + 2j, 3j], "scomplex_val", [1, 2, 0, 3]),
            ("int8", [-128, 127], "int_val", None),
            ("uint8", [0, 255], "int_val", None),
            ("int64", [-(2**63), 2**53 + 1], "int64_val", None),
            ("uint32", [0, 2**32 - 1], "uint32_val", None),
            ("uint64", [0, 2**64 - 1], "uint64_val", None),
        ],
    )
    def test_values_come_back_in_typed_fields(self, server, dtype, values, field, expected):
        sent = tf.make_tensor_proto(np.array(values, tf.as_dtype(dtype).as_numpy_dtype))
        y = server.predict(ask(f"echo_{dtype}", x=sent)).outputs["y"]
        assert getattr(y, field) == (values if expected is None else expected)
        assert (y.dtype, y.tensor_shape, y.tensor_content) == (sent.dtype, sent.tensor_shape, b"")

    def test_a_default_stands_for_an_input_left_out(self, server):
        assert server.outputs(mix())["total"].tolist() == [11, 12]
        assert server.outputs(mix(shift=[0, 5]))["total"].tolist() == [1, 7]

    def test_outputs_can_be_filtered(self, server):
        assert server.outputs(mix()).keys() == {"text", "text_bytes", "total"}
        assert server.outputs(edited(mix(), ["total"])).keys() == {"total"}

    def test_shapes_are_not_compared_with_the_signature(self, server):
        assert server.outputs(ask(x=[1.0, 2.0]))["y"].tolist() == [2.0, 4.0]

    def test_the_last_value_fills_a_tensor(self, server):
        x = TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 3}]}, float_val=[1, 2])
        assert server.outputs(ask("echo_float32", x=x))["y"].tolist() == [1, 2, 2]

    @pytest.mark.parametrize(
        ("request_", "code"),
        [
            (PredictRequest(), "INVALID_ARGUMENT"),
            (PredictRequest(model_spec={"signature_name": "mix"}), "INVALID_ARGUMENT"),
            (edited(mix(), version_label="stable"), "INVALID_ARGUMENT"),
            (edited(mix(), name="other"), "NOT_FOUND"),
            (edited(mix(), version={"value": 2}), "NOT_FOUND"),
            (edited(mix(), version={"value": 0}), "NOT_FOUND"),
            (edited(ask("other"), name="other"), "NOT_FOUND"),
            (ask("other"), "FAILED_PRECONDITION"),
            (ask("s" * 100_000), "FAILED_PRECONDITION"),
            (ask("mix", text=["a"]), "INVALID_ARGUMENT"),
            (mix(extra=[1], shift=[1]), "INVALID_ARGUMENT"),
            (mix(count=[1.0, 2.0]), "INVALID_ARGUMENT"),
            (mix(count=TensorProto(dtype="DT_INT64", tensor_content=b"123")), "INVALID_ARGUMENT"),
            (mix(shift=[1, 2, 3]), "INVALID_ARGUMENT"),
            (edited(mix(), ["other"]), "INVALID_ARGUMENT"),
            (edited(mix(), ["total", "total"]), "INVALID_ARGUMENT"),
            (ask("ragged", x=[2]), "INVALID_ARGUMENT"),
        ],
    )
    def test_predict_refuses_with_the_right_code(self, server, request_, code):
        assert code_of(server.predict, request_) == code

    def test_a_check_in_the_graph_keeps_its_code_and_message(self, server):
        with pytest.raises(grpc.RpcError) as error:
            server.predict(mix(count=np.array([-1, 0])))
        assert error.value.code().name == "INVALID_ARGUMENT"
        assert "count is negative" in error.value.details()

    def test_a_deadline_ends_the_run_and_the_server_goes_on(self, server):
        assert code_of(server.predict, ask("spin", x=0.0), seconds=0.2) == "DEADLINE_EXCEEDED"
        assert server.outputs(ask("spin", x=-1.0))["y"] == -1

    def test_a_message_may_be_larger_than_grpc_usually_allows(self, server):
        request = edited(mix(text=[b"x" * 2**23]), ["total"])
        assert server.outputs(request)["total"].tolist() == [11, 12]

    def test_metadata_holds_every_signature(self, server):
        spec, signatures = server.signatures()
        assert (spec.name, spec.version.value) == ("m", 12)
        assert {"serving_default", "mix", "__saved_model_init_op"} <= signatures.keys()
        x = signatures["serving_default"].inputs["x"]
        assert (tf.as_dtype(x.dtype), tf.TensorShape(x.tensor_shape)) == (tf.float32, [None, 1])

    @pytest.mark.parametrize(
        ("spec", "fields", "code"),
        [
            ({"name": "m"}, [], "INVALID_ARGUMENT"),
            ({"name": "m"}, ["signature_def", "other"], "INVALID_ARGUMENT"),
            (None, ["signature_def"], "INVALID_ARGUMENT"),
            ({"name": "other"}, ["signature_def"], "NOT_FOUND"),
            ({"name": "m", "version": {"value": 2}}, ["signature_def"], "NOT_FOUND"),
        ],
    )
    def test_metadata_refuses_with_the_right_code(self, server, spec, fields, code):
        request = GetModelMetadataRequest(model_spec=spec, metadata_field=fields)
        assert code_of(server.predictions.GetModelMetadata, request) == code

    @pytest.mark.parametrize("spec", [{}, {"version": {"value": 12}}, {"version_label": "any"}])
    def test_status_lists_the_loaded_version_and_ignores_labels(self, server, spec):
        assert server.states(**spec) == {12: "AVAILABLE"}

    @pytest.mark.parametrize(
        ("spec", "code"),
        [
            (None, "INVALID_ARGUMENT"),
            ({"name": "other"}, "NOT_FOUND"),
            ({"name": "m", "version": {"value": 2}}, "NOT_FOUND"),
        ],
    )
    def test_status_refuses_with_the_right_code(self, server, spec, code):
        assert code_of(server.models.GetModelStatus, GetModelStatusRequest(model_spec=spec)) == code

    def test_health_is_reported_for_the_server_and_both_services(self, server):
        def check(name):
            stub = health_pb2_grpc.HealthStub(server.channel)
            return stub.Check(health_pb2.HealthCheckRequest(service=name)).status

        for name in ("", "PredictionService", "ModelService"):
            assert check(name) == health_pb2.HealthCheckResponse.SERVING
        assert code_of(check, "other") == "NOT_FOUND"


ROW = {"text": "a", "count": 1, "shift": 0}
COLUMNS = {"text": ["a"], "count": [1], "shift": [0]}


def body(signature, **form):
    return {"signature_name": signature, **form}


class TestRest:
    @pytest.mark.parametrize("path", ["m:predict", "m/versions/12:predict", "%6D:PREDICT"])
    @pytest.mark.parametrize(
        ("sent", "answer"),
        [
            ({"instances": [[1], [0.1]]}, "predictions"),
            ({"instances": [{"x": [1]}, {"x": [0.1]}]}, "predictions"),
            ({"inputs": [[1], [0.1]]}, "outputs"),
            ({"inputs": {"x": [[1], [0.1]], "spare": 1}}, "outputs"),
        ],
    )
    def test_a_lone_input_needs_no_name_and_a_lone_output_has_none(
        self, server, path, sent, answer
    ):
        assert server.http(path, sent) == (200, {answer: [[2.0], [0.2]]})

    def test_rows_of_several_inputs_give_rows_of_several_outputs(self, server):
        rows = [ROW | {"text": "é"}, {"text": b64(b"b"), "count": 2**53, "shift": 1}]
        assert server.http("m:predict", body("mix", instances=rows))[1]["predictions"] == [
            {"text": "é", "text_bytes": b64("é".encode()), "total": 1},
            {"text": "b", "text_bytes": b64(b"b"), "total": 2**53 + 1},
        ]

    def test_each_column_has_its_own_shape(self, server):
        columns = {"text": "a", "count": [1, 2], "shift": [5]}
        outputs = {"text": "a", "text_bytes": b64(b"a"), "total": [6, 7]}
        assert server.http("m:predict", body("mix", inputs=columns)) == (200, {"outputs": outputs})

    @pytest.mark.parametrize(
        ("dtype", "sent", "expected"),
        [
            ("bool", [[True], [False]], None),
            ("float32", [math.inf, -math.inf, 1e-7], None),
            ("float32", 1_700_000_001, 1.7e9),
            ("float64", [[0.1, 1e300]], None),
            ("int32", [[], []], None),
            ("uint64", [2**64 - 1], None),
            ("string", b64(b"alone"), "alone"),
            ("string", [{"b64": "YQ"}], ["a"]),
        ],
    )
    def test_values_survive_json(self, server, dtype, sent, expected):
        answer = server.http("m:predict", body(f"echo_{dtype}", inputs=sent))
        assert answer == (200, {"outputs": expected or sent})

    def test_nan_is_a_bare_word(self, server):
        assert math.isnan(server.http("m:predict", '{"inputs": [[NaN]]}')[1]["outputs"][0][0])

    @pytest.mark.parametrize(
        "sent",
        [
            "",
            "{",
            "[1]",
            {},
            {"instances": [[1]], "inputs": [[1]]},
            {"instances": []},
            {"instances": 1},
            {"instances": [[1], [1, 2]]},
            {"instances": [[1], 1]},
            {"instances": [1, [1]]},
            {"instances": [{"x": [1]}, [1]]},
            {"instances": [[1], {"x": [1]}]},
            {"inputs": [["1"]]},
            {"inputs": [[True]]},
            {"inputs": [[None]]},
            body(1, inputs=[[1]]),
            body("other", inputs=[[1]]),
            body("mix", inputs=["a"]),
            body("mix", instances=["a"]),
            body("mix", instances=[ROW | {"spare": 1}]),
            body("mix", instances=[{"text": "a", "count": 1}]),
            body("mix", inputs={"text": ["a"], "count": [1]}),
            body("mix", inputs=COLUMNS | {"count": [1.0]}),
            body("mix", inputs=COLUMNS | {"count": [-1]}),
            body("mix", inputs=COLUMNS | {"shift": [2**31]}),
            body("mix", inputs=COLUMNS | {"text": [1]}),
            body("mix", inputs=COLUMNS | {"text": [{"b64": "?"}]}),
            body("mix", inputs=COLUMNS | {"text": [{"b32": "a"}]}),
            body("echo_uint32", inputs=[-1]),
        ],
        ids=str,
    )
    def test_a_bad_body_gives_400_and_an_error(self, server, sent):
        status, answer = server.http("m:predict", sent)
        assert (status, list(answer)) == (400, ["error"])

    @pytest.mark.parametrize(
        ("path", "sent", "status"),
        [
            ("other:predict", {"inputs": [[1]]}, 404),
            ("m/versions/2:predict", {"inputs": [[1]]}, 404),
            ("m/labels/stable:predict", {"inputs": [[1]]}, 400),
            ("m:other", {"inputs": [[1]]}, 400),
            ("m", {"inputs": [[1]]}, 400),
            ("m:predict", body("echo_float16", inputs=[1]), 501),
            ("m:predict", None, 400),
            ("other", None, 404),
            ("m/versions/2", None, 404),
            (f"m/versions/{2**63}", None, 400),
            ("other/metadata", None, 404),
        ],
    )
    def test_other_refusals_have_the_right_code(self, server, path, sent, status):
        got, answer = server.http(path, sent)
        assert (got, list(answer)) == (status, ["error"])

    @pytest.mark.parametrize("path", ["m", "m/versions/12"])
    def test_status(self, server, path):
        health = {"error_code": "OK", "error_message": ""}
        version = {"version": "12", "state": "AVAILABLE", "status": health}
        assert server.http(path) == (200, {"model_version_status": [version]})

    def test_metadata(self, server):
        _, answer = server.http("m/metadata")
        assert answer["model_spec"] == {"name": "m", "signature_name": "", "version": "12"}
        x = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"]
        assert x["dtype"] == "DT_FLOAT"
        assert [dim["size"] for dim in x["tensor_shape"]["dim"]] == ["-1", "1"]


@pytest.fixture(scope="module")
def grpcurl(program, tmp_path_factory):
    executable, files = program("grpcurl"), {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files[file.name] = file.serialized_pb

    for message in (PredictRequest, GetModelMetadataRequest, GetModelStatusRequest):
        add(message.DESCRIPTOR.file)
    add(health_pb2.DESCRIPTOR)
    descriptors = FileDescriptorSet()
    for serialized in files.values():
        descriptors.file.add().ParseFromString(serialized)
    # The package's own descriptors of its services cannot be imported beside a current protobuf.
    services = descriptors.file.add(
        name="s.proto", package="tensorflow.serving", dependency=[*files]
    )
    calls = {"Prediction": ["Predict", "GetModelMetadata"], "Model": ["GetModelStatus"]}
    for service, names in calls.items():
        methods = [
            {"name": name, "input_type": f"{name}Request", "output_type": f"{name}Response"}
            for name in names
        ]
        services.service.add(name=f"{service}Service", method=methods)
    protoset = tmp_path_factory.mktemp("grpcurl") / "serving.protoset"
    protoset.write_bytes(descriptors.SerializeToString())

    def call(server, method, request):
        flags = ["-plaintext", "-protoset", protoset, "-d", json.dumps(request)]
        command = [executable, *flags, server.address, method]
        done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
        return done.stderr if done.returncode else json.loads(done.stdout)

    return call


class TestGrpcurl:
    PREDICT = "tensorflow.serving.PredictionService/Predict"

    def test_predict(self, server, grpcurl):
        x = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1}] * 2}, "float_val": [4]}
        answer = grpcurl(server, self.PREDICT, {"model_spec": {"name": "m"}, "inputs": {"x": x}})
        assert answer["outputs"]["y"]["float_val"] == [8]
        assert "Code: NotFound" in grpcurl(server, self.PREDICT, {"model_spec": {"name": "other"}})

    def test_metadata_status_and_health(self, server, grpcurl):
        spec, method = (
            {"model_spec": {"name": "m"}},
            "tensorflow.serving.{}Service/GetModel{}".format,
        )
        fields = {"metadata_field": ["signature_def"]}
        metadata = grpcurl(server, method("Prediction", "Metadata"), spec | fields)["metadata"]
        assert "mix" in metadata["signature_def"]["signature_def"]
        (status,) = grpcurl(server, method("Model", "Status"), spec)["model_version_status"]
        assert (status["version"], status["state"]) == ("12", "AVAILABLE")
        assert grpcurl(server, "grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}

    def test_an_export_scores(self, export, grpcurl):
        def tensor(dtype, axes, **values):
            return {"dtype": dtype, "tensor_shape": {"dim": [{"size": 1}] * axes}, **values}

        inputs = {
            "item": tensor("DT_STRING", 1, string_val=[b64(b"1")["b64"]]),
            "history": tensor("DT_STRING", 2, string_val=[b64(b"3")["b64"]]),
            "history_length": tensor("DT_INT32", 1, int_val=[1]),
        }
        answer = grpcurl(export, self.PREDICT, {"model_spec": {"name": "m"}, "inputs": inputs})
        expected = export.outputs(ask(item=["1"], history=[["3"]], history_length=[1]))["score"]
        assert answer["outputs"]["score"]["float_val"] == pytest.approx(expected)


class TestVersions:
    def test_pushes_and_rollbacks_under_load_fail_no_request(
        self, serve, plain, tmp_path, wait_until
    ):
        factors = {6: 2.0, 7: 3.0, 8: 4.0}
        done = threading.Event()
        plain(tmp_path / "6")
        with serve(tmp_path) as server, ThreadPoolExecutor() as pool:

            def by_grpc():
                response = server.predict(ask(x=[[1.0]]))
                (y,) = response.outputs["y"].float_val
                assert y == factors[response.model_spec.version.value]
                return y

            def by_rest():
                return server.http("m:predict", {"inputs": 1})[1]["outputs"]

            def keep_asking(call, seen):
                while not done.wait(0.002):
                    if [answer := call()] != seen[-1:]:
                        seen.append(answer)

            def wait_for(number):
                wait_until(
                    lambda: (
                        any(asker.done() for asker in askers)
                        or all(seen[-1:] == [factors[number]] for seen in answers)
                    )
                )

            calls = [by_grpc, by_grpc, by_rest if server.rest_address else by_grpc]
            answers = [[] for _ in calls]
            askers = [pool.submit(keep_asking, *each) for each in zip(calls, answers, strict=True)]
            try:
                wait_for(6)
                plain(tmp_path / "7", factors[7])
                wait_for(7)
                (tmp_path / "7").rename(tmp_path / "7.rolled-back")
                wait_for(6)
                plain(tmp_path / "8", factors[8])
                wait_for(8)
            finally:
                done.set()
            for asker in askers:
                asker.result()
            assert answers == [[2.0, 3.0, 2.0, 4.0]] * 3
            wait_until(lambda: server.states() == {8: "AVAILABLE", 7: "END", 6: "END"})
            assert list(server.states()) == [8, 7, 6]

    @pytest.mark.parametrize("fault", ["no graph", "failing warm-up"])
    def test_a_version_that_fails_to_load_is_reported_and_the_old_one_stays(
        self, serve, plain, tmp_path, wait_until, fault
    ):
        plain(tmp_path / "1")
        broken = plain(tmp_path / "staged", 3.0)
        if fault == "no graph":
            (broken / "saved_model.pb").unlink()
        else:
            (broken / WARMUP_FILE).parent.mkdir()
            with tf.io.TFRecordWriter(str(broken / WARMUP_FILE)) as writer:
                writer.write(PredictionLog(predict_log={"request": ask()}).SerializeToString())
        with serve(tmp_path) as server:
            broken.rename(tmp_path / "2")
            wait_until(lambda: server.states() == {2: "END", 1: "AVAILABLE"})
            (failed,) = server.statuses(version={"value": 2})
            assert failed.status.error_code
            assert failed.status.error_message
            assert server.outputs(ask(x=[[1.0]]))["y"] == 2
            plain(tmp_path / "3", 4.0)
            wait_until(lambda: server.outputs(ask(x=[[1.0]]))["y"] == 4)

    def test_without_a_version_the_model_is_not_found(self, serve, plain, tmp_path, wait_until):
        plain(tmp_path / "1")
        with serve(tmp_path) as server:
            (tmp_path / "1").rename(tmp_path / "1.rolled-back")
            wait_until(lambda: server.states() == {1: "END"})
            assert code_of(server.predict, ask(x=[[1.0]])) == "NOT_FOUND"
            plain(tmp_path / "2")
            wait_until(lambda: code_of(server.predict, ask(x=[[1.0]])) == "OK")


class TestOurExport:
    """TensorFlow Serving runs these with the batching of `serving/`."""

    @staticmethod
    def rank(history, candidates):
        return {
            "history": [history],
            "history_length": [len(history)],
            "candidates": [candidates],
            "candidate_count": [len(candidates)],
        }

    def test_the_stock_stub_gets_the_estimators_score(self, export, estimator, log):
        row = log.iloc[:1]  # A user's first event, which has no history.
        request = ask(
            user=row["user_id"].tolist(),
            item=row["item_id"].tolist(),
            time=row["timestamp"].to_numpy(),
            device=row["device"].tolist(),
            battery=row["battery"].to_numpy(np.float32),
            slot=row["slot"].astype(str).tolist(),
            history=[[""]],
            history_length=[0],
            history_labels=[[0]],
        )
        expected = estimator.predict(row)["score"]
        np.testing.assert_allclose(export.outputs(request)["score"], expected, rtol=1e-4)

    def test_a_whole_number_written_as_a_float_is_the_same_id(self, export):
        first, second, unknown = export.outputs(
            ask("rank", **self.rank(["3"], ["1", "1.0", "1.5"]))
        )["scores"][0]
        assert first == pytest.approx(second, rel=1e-6)
        assert first != pytest.approx(unknown, rel=1e-6)

    def test_requests_of_any_size_at_once_get_the_scores_that_they_get_alone(self, export):
        def scores(size):
            items = [str(item) for item in range(size + 1)]
            request = self.rank(items[: 1 + size % 5], items)
            if size % 2:
                request["history_labels"] = [[0] * request["history_length"][0]]
            return export.outputs(ask("rank", **request))["scores"][0, : len(items)]

        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(scores, range(24)))
        for size, answer in enumerate(together):
            np.testing.assert_allclose(answer, scores(size), rtol=1e-4)

    @pytest.mark.parametrize(
        "change", [{"history": ["3"]}, {"history": [[["3"]]]}, {"history_length": [2]}]
    )
    def test_the_graph_refuses_a_wrong_shape_or_length(self, export, change):
        request = ask("rank", **self.rank(["3"], ["1"]) | change)
        assert code_of(export.predict, request) == "INVALID_ARGUMENT"

    def test_rest_gives_the_scores_of_grpc_in_both_forms(self, export):
        given = self.rank(["3", "4"], ["1", "2", "5"])
        expected = export.outputs(ask("rank", **given))["scores"]
        defaults = export.signatures()[1]["rank"].defaults
        columns = {}
        for name, tensor in defaults.items():
            array = tf.make_ndarray(tensor)
            columns[name] = (array.astype(str) if array.dtype == object else array).tolist()
        columns |= given
        row = {name: column[0] for name, column in columns.items()}
        _, by_columns = export.http("m:predict", body("rank", inputs=columns))
        _, by_rows = export.http("m:predict", body("rank", instances=[row]))
        np.testing.assert_allclose(by_columns["outputs"], expected, rtol=1e-5)
        np.testing.assert_allclose(by_rows["predictions"], expected, rtol=1e-5)
