"""One version of a SavedModel, run as TensorFlow Serving runs it: in a graph session."""

from collections import Counter
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from tfattnrec.errors import InputError
from tfattnrec.protocol import WARMUP_FILE
from tfattnrec.serving.tensors import to_array, to_proto

DEFAULT_SIGNATURE = "serving_default"
MAX_WARMUP_RECORDS = 1000
MAX_ERROR_BYTES = 1024

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class RequestError(Exception):
    """A refusal, with the status that TensorFlow Serving gives it."""

    def __init__(
        self, message: str, code: grpc.StatusCode = grpc.StatusCode.INVALID_ARGUMENT
    ) -> None:
        # gRPC sends the message in a header, and clients drop an answer whose headers are long.
        super().__init__(message.encode()[:MAX_ERROR_BYTES].decode(errors="ignore"))
        self.code = code


class LoadError(InputError):
    """A folder holds no model that can be served."""


class Servable:
    """Loads a SavedModel and replays its warm-up requests.

    `version` is the folder's name if that is a number, and otherwise None.

    Raises:
        LoadError: The graph or the variables are missing or broken, or a warm-up request fails.
    """

    def __init__(self, folder: Path) -> None:
        self.version = int(folder.name) if folder.name.isdecimal() else None
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        try:
            with self._session.graph.as_default():
                graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
            self.signatures: dict[str, SignatureDef] = dict(graph.signature_def)
            if (folder / WARMUP_FILE).exists():
                self._warm_up(folder / WARMUP_FILE)
        except Exception as error:  # TensorFlow has a different type for each kind of damage.
            self._session.close()
            raise LoadError(f"Cannot load {folder}: {_cause(error)}") from error

    def signature(self, name: str) -> SignatureDef:
        name = name or DEFAULT_SIGNATURE
        if name not in self.signatures:
            known = ", ".join(sorted(key for key in self.signatures if not key.startswith("__")))
            message = f"There is no signature {name!r}. The model has: {known}."
            raise RequestError(message, grpc.StatusCode.FAILED_PRECONDITION)
        return self.signatures[name]

    def predict(
        self, request: predict_pb2.PredictRequest, seconds: float | None = None
    ) -> predict_pb2.PredictResponse:
        signature = self.signature(request.model_spec.signature_name)
        tensors = {**signature.defaults, **request.inputs}
        wanted = Counter(list(request.output_filter or signature.outputs))
        problems = {
            "Unknown inputs": tensors.keys() - signature.inputs.keys(),
            "Missing inputs": signature.inputs.keys() - tensors.keys(),
            "Unknown outputs": wanted.keys() - signature.outputs.keys(),
            "Repeated outputs": {key for key, count in wanted.items() if count > 1},
        }
        for problem, keys in problems.items():
            if keys:
                raise RequestError(f"{problem}: {', '.join(sorted(keys))}")

        feeds = dict(self._feed(key, info, tensors[key]) for key, info in signature.inputs.items())
        fetches = {key: self._tensor(key, signature.outputs[key]) for key in wanted}
        # A call without a deadline reports centuries, which overflow a timeout.
        timeout = 0 if seconds is None or seconds > 86_400 else max(1, int(seconds * 1000))
        options = tf.compat.v1.RunOptions(timeout_in_ms=timeout)
        try:
            outputs = self._session.run(fetches, feeds, options)
        except tf.errors.OpError as error:
            raise RequestError(_cause(error), _CODES[int(error.error_code)]) from None

        response = predict_pb2.PredictResponse()
        response.model_spec.name = request.model_spec.name
        response.model_spec.signature_name = request.model_spec.signature_name or DEFAULT_SIGNATURE
        if self.version is not None:
            response.model_spec.version.value = self.version
        for key, values in outputs.items():
            response.outputs[key].CopyFrom(to_proto(values, fetches[key].dtype.base_dtype))
        return response

    def _tensor(self, key: str, info: TensorInfo) -> tf.Tensor:
        try:
            return self._session.graph.get_tensor_by_name(info.name)
        except (KeyError, ValueError):
            raise RequestError(f"{key} is not a dense tensor, so it cannot be served.") from None

    def _feed(self, key: str, info: TensorInfo, value: TensorProto) -> tuple[tf.Tensor, np.ndarray]:
        tensor = self._tensor(key, info)
        if value.dtype != info.dtype:
            raise RequestError(f"Input {key} must have the type {tf.as_dtype(info.dtype).name}.")
        # TensorFlow Serving leaves shapes to the graph. Python compares them with this private
        # copy, and has no public way not to.
        tensor._shape_val = tf.TensorShape(None)
        try:
            return tensor, to_array(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise RequestError(f"Input {key} cannot be read: {error}.") from None

    def _warm_up(self, path: Path) -> None:
        for number, record in enumerate(tf.data.TFRecordDataset(str(path)).as_numpy_iterator(), 1):
            if number > MAX_WARMUP_RECORDS:
                raise ValueError(f"it has more than {MAX_WARMUP_RECORDS:,} warm-up requests")
            log = prediction_log_pb2.PredictionLog.FromString(record)
            if not log.HasField("predict_log"):  # Classify and Regress are not implemented.
                continue
            try:
                self.predict(log.predict_log.request)
            except RequestError as error:
                raise ValueError(f"warm-up request {number} failed: {error}") from None


def _cause(error: BaseException) -> str:
    """Python wraps the runtime's message in tracebacks and advice. The real server has none."""
    cause = error
    while isinstance(cause.__context__, tf.errors.OpError) and not cause.__suppress_context__:
        cause = cause.__context__
    return cause.message if isinstance(cause, tf.errors.OpError) else str(cause)
