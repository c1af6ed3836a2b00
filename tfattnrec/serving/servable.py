"""One version of a SavedModel, run as TensorFlow Serving runs it: in a graph session."""

import math
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import TensorInfo
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from tfattnrec.protocol import WARMUP_FILE

MAX_ELEMENTS = 10_000_000

_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "int32": "int_val",
    "int64": "int64_val",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class RequestError(Exception):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Servable:
    """Loading includes the replay of warm-up requests, and fails if any of them does."""

    def __init__(self, folder: Path) -> None:
        self.version = int(folder.name)
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        self.signatures = dict(graph.signature_def)
        if (folder / WARMUP_FILE).exists():
            for record in tf.data.TFRecordDataset(str(folder / WARMUP_FILE)).as_numpy_iterator():
                self.predict(
                    prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
                )

    def predict(
        self, request: predict_pb2.PredictRequest, seconds: float | None = None
    ) -> predict_pb2.PredictResponse:
        name = request.model_spec.signature_name or "serving_default"
        if name not in self.signatures:
            message = f"Serving signature key {name!r} not found."
            raise RequestError(grpc.StatusCode.FAILED_PRECONDITION, message)
        signature = self.signatures[name]
        tensors = {**signature.defaults, **request.inputs}
        wanted = list(request.output_filter) or list(signature.outputs)
        problems = {
            "Unknown inputs": tensors.keys() - signature.inputs.keys(),
            "Missing inputs": signature.inputs.keys() - tensors.keys(),
            "Unknown outputs": set(wanted) - signature.outputs.keys(),
            "Repeated outputs": {key for key in wanted if wanted.count(key) > 1},
        }
        for problem, keys in problems.items():
            if keys:
                raise _invalid(f"{problem}: {', '.join(sorted(keys))}")

        feeds = {
            info.name: _to_array(key, tensors[key], info) for key, info in signature.inputs.items()
        }
        fetches = {key: signature.outputs[key].name for key in wanted}
        # A call without a deadline reports centuries, which overflow a timeout.
        timeout = 0 if seconds is None or seconds > 86_400 else max(1, int(seconds * 1000))
        options = tf.compat.v1.RunOptions(timeout_in_ms=timeout)
        try:
            outputs = self._session.run(fetches, feeds, options)
        except tf.errors.OpError as error:
            raise RequestError(_CODES[int(error.error_code)], _cause(error)) from None

        response = predict_pb2.PredictResponse()
        response.model_spec.name, response.model_spec.signature_name = request.model_spec.name, name
        response.model_spec.version.value = self.version
        for key, array in outputs.items():
            response.outputs[key].CopyFrom(_to_proto(np.asarray(array)))
        return response


def _invalid(message: str) -> RequestError:
    return RequestError(grpc.StatusCode.INVALID_ARGUMENT, message)


def _to_array(key: str, tensor: TensorProto, info: TensorInfo) -> np.ndarray:
    if tensor.dtype != info.dtype:
        raise _invalid(f"Input {key} must have the type {tf.as_dtype(info.dtype).name}.")
    shape, expected = (
        [dim.size for dim in tensor.tensor_shape.dim],
        tf.TensorShape(info.tensor_shape),
    )
    # A few bytes can declare a huge tensor, since its last value stands for all the rest.
    if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise _invalid(f"Input {key} may have at most {MAX_ELEMENTS:,} values.")
    if not expected.is_compatible_with(shape):
        raise _invalid(f"Input {key} must have the shape {expected}, not {tuple(shape)}.")
    try:
        return tf.make_ndarray(tensor)
    except ValueError as error:
        raise _invalid(f"Input {key} cannot be parsed: {error}") from None


def _to_proto(array: np.ndarray) -> TensorProto:
    """Like the real server, put values in the typed fields, which many clients read directly."""
    proto = tf.make_tensor_proto(array)
    if field := _FIELDS.get(array.dtype.name):
        proto.ClearField("tensor_content")
        getattr(proto, field)[:] = array.ravel().tolist()
    return proto


def _cause(error: tf.errors.OpError) -> str:
    """Python puts the failed node's traceback before the message. The real server has none."""
    message = (
        error.__context__.message
        if isinstance(error.__context__, tf.errors.OpError)
        else error.message
    )
    return message[:1024]
