"""TensorFlow Serving's JSON for predictions: rows of `instances`, or columns of `inputs`."""

import base64
import json
import reprlib
from collections.abc import Mapping
from itertools import chain
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from tfattnrec.serving.servable import RequestError, Servable
from tfattnrec.serving.tensors import to_proto

TIMEOUT_SECONDS = 30

_INTEGERS = (tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint32, tf.uint64)
_JSON_TYPES: dict[tf.DType, tuple[type, ...]] = {
    tf.bool: (bool,),
    tf.string: (str, dict),
    tf.float32: (float, int),
    tf.float64: (float, int),
    **dict.fromkeys(_INTEGERS, (int,)),
}


def predict(servable: Servable, spec: ModelSpec, body: bytes) -> dict[str, Any]:
    """The answer to a request, in the request's own form."""
    document = _parse(body)
    name = document.get("signature_name", "")
    inputs = servable.signature(name).inputs
    by_rows = "instances" in document
    names = set(inputs)
    columns = _of_rows(document["instances"], names) if by_rows else document["inputs"]
    if not _is_named(columns):
        if len(names) != 1:
            raise RequestError(f"Give each input by its name: {', '.join(sorted(names))}")
        columns = dict.fromkeys(names, columns)
    # Over REST, TensorFlow Serving does not fill in defaults, and it ignores spare columns.
    if missing := names - columns.keys():
        listed = ", ".join(sorted(missing))
        raise RequestError(f"Missing inputs: {listed}. REST needs even those that have defaults.")
    tensors = {key: _to_tensor(key, columns[key], tf.as_dtype(inputs[key].dtype)) for key in names}
    request = PredictRequest(model_spec=spec, inputs=tensors)
    request.model_spec.signature_name = name
    answer = servable.predict(request, TIMEOUT_SECONDS).outputs
    outputs = {key: _to_json(key, answer[key]) for key in sorted(answer)}
    return {"predictions": _to_rows(outputs)} if by_rows else {"outputs": _lone_or_all(outputs)}


def _parse(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The body is not JSON: {error}") from None
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise RequestError("The body must be an object with either 'instances' or 'inputs'.")
    if not isinstance(document.get("signature_name", ""), str):
        raise RequestError("signature_name must be a string.")
    return document


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not (len(value) == 1 and isinstance(value.get("b64"), str))


def _of_rows(rows: Any, names: set[str]) -> Any:
    if not isinstance(rows, list) or not rows:
        raise RequestError("'instances' must be a list of one or more rows.")
    if not _is_named(rows[0]):
        return rows
    for number, row in enumerate(rows):
        if not _is_named(row) or row.keys() != names:
            wrong = names.symmetric_difference(row if _is_named(row) else ())
            raise RequestError(
                f"Row {number} must name every input, even those that have defaults, and nothing "
                f"else. It differs by: {', '.join(sorted(wrong))}"
            )
    return {name: [row[name] for row in rows] for name in names}


def _to_tensor(name: str, value: Any, dtype: tf.DType) -> TensorProto:
    if dtype not in _JSON_TYPES:
        message = f"Input {name} has the type {dtype.name}, which JSON cannot carry."
        raise RequestError(message, grpc.StatusCode.UNIMPLEMENTED)
    values, shape = [value], []
    while values and isinstance(values[0], list):
        shape.append(len(values[0]))
        if not all(isinstance(each, list) and len(each) == shape[-1] for each in values):
            raise RequestError(f"Input {name} has lists of unequal lengths.")
        values = list(chain.from_iterable(values))
    low, high = (dtype.min, dtype.max) if dtype.is_integer else (None, None)
    for each in values:
        fits = type(each) in _JSON_TYPES[dtype] and not _is_named(each)
        if not fits or (low is not None and not low <= each <= high):
            raise RequestError(f"Input {name} takes {dtype.name}, not {reprlib.repr(each)}.")
    try:
        if dtype == tf.string:
            values = [_to_bytes(each) for each in values]
        with np.errstate(over="ignore"):
            return to_proto(np.array(values, dtype.as_numpy_dtype).reshape(shape), dtype)
    except (ValueError, OverflowError) as error:
        raise RequestError(f"Input {name} cannot be read: {error}.") from None


def _to_bytes(value: str | dict[str, str]) -> bytes:
    if isinstance(value, str):
        return value.encode()
    text = "".join(value["b64"].split())  # Tools wrap its lines, and some drop its padding.
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def _to_json(name: str, tensor: TensorProto) -> Any:
    dtype = tf.as_dtype(tensor.dtype)
    if dtype not in _JSON_TYPES:
        raise RequestError(f"Output {name} has the type {dtype.name}, which JSON cannot carry.")
    array = tf.make_ndarray(tensor)
    if dtype == tf.float32:
        return array.astype(str).astype(float).tolist()  # 0.2, and not 0.20000000298.
    if dtype != tf.string:
        return array.tolist()
    values: list[Any]
    if name.endswith("_bytes"):
        values = [{"b64": base64.b64encode(each).decode()} for each in array.flat]
    else:
        values = [each.decode(errors="replace") for each in array.flat]
    return np.array(values, object).reshape(array.shape).tolist()


def _to_rows(outputs: Mapping[str, Any]) -> list[Any]:
    sizes = {len(value) if isinstance(value, list) else None for value in outputs.values()}
    if len(sizes) != 1 or None in sizes:
        raise RequestError("The outputs do not share a first axis. Use 'inputs', not 'instances'.")
    rows = zip(*outputs.values(), strict=True)
    return [_lone_or_all(dict(zip(outputs, row, strict=True))) for row in rows]


def _lone_or_all(outputs: dict[str, Any]) -> Any:
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs
