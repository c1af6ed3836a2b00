"""Tensors on the wire, to arrays and back."""

import math

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfattnrec.protocol import MAX_MESSAGE_BYTES

MAX_ELEMENTS = 10_000_000

_FIELDS = {
    tf.bool: "bool_val",
    tf.string: "string_val",
    tf.float32: "float_val",
    tf.float64: "double_val",
    tf.float16: "half_val",
    tf.bfloat16: "half_val",
    tf.complex64: "scomplex_val",
    tf.complex128: "dcomplex_val",
    tf.int64: "int64_val",
    tf.uint32: "uint32_val",
    tf.uint64: "uint64_val",
    **dict.fromkeys([tf.int8, tf.int16, tf.int32, tf.uint8, tf.uint16], "int_val"),
}


def to_array(tensor: TensorProto) -> np.ndarray:
    """Raises ValueError if the tensor is malformed or too large."""
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.tensor_shape.unknown_rank or min(shape, default=0) < 0:
        raise ValueError("its shape is not fully known")
    # A few bytes can declare a huge tensor, since its last value stands for all the rest.
    if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise ValueError(f"it may have at most {MAX_ELEMENTS:,} values")
    if texts := tensor.string_val:
        repeats = math.prod(shape) - len(texts)
        if repeats * len(texts[-1]) > MAX_MESSAGE_BYTES:
            raise ValueError(f"it may have at most {MAX_MESSAGE_BYTES:,} bytes")
    return tf.make_ndarray(tensor)


def to_proto(values: np.ndarray | np.generic | bytes, dtype: tf.DType) -> TensorProto:
    """Like TensorFlow Serving, use the typed fields, which many clients read directly."""
    if dtype not in _FIELDS:
        return tf.make_tensor_proto(values, dtype)
    array = np.asarray(values, dtype.as_numpy_dtype)
    flat = np.ascontiguousarray(array).ravel()
    if _FIELDS[dtype] == "half_val":
        flat = flat.view(np.uint16)
    elif dtype.is_complex:
        flat = flat.view(dtype.real_dtype.as_numpy_dtype)
    shape = tf.TensorShape(array.shape).as_proto()
    proto = TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape)
    getattr(proto, _FIELDS[dtype]).extend(flat.tolist())
    return proto
