"""Asking a served model, in the development server or in TensorFlow Serving."""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import (
    ABOVE,
    ABOVE_COUNT,
    ABSENT,
    MAX_MESSAGE_BYTES,
    PAGE_INPUTS,
    RANK_INPUTS,
    as_id,
    input_name,
    join_values,
    microseconds_per_unit,
)

Time = int | float | datetime | np.datetime64


class ServingError(RuntimeError):
    """The server did not answer, or refused. `code` is the gRPC status."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Calls a tfattnrec export with plain Python values. It is safe to share between threads.

    Args:
        address: The server's `host:port`.
        model: The model's name on the server.
        timeout: The deadline of each call, in seconds.
    """

    def __init__(self, address: str, model: str, timeout: float = 10.0) -> None:
        self.address, self.model, self.timeout = address, model, timeout
        self._channel = grpc.insecure_channel(
            address, [("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
        )
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def rank(
        self,
        *,
        candidates: Iterable[Any],
        history: Iterable[Any] = (),
        user: Any = None,
        history_labels: Iterable[int] | None = None,
        history_times: Iterable[Time] | None = None,
        time: Time | None = None,
        features: Mapping[str, Any] | None = None,
        history_features: Mapping[str, Iterable[Any]] | None = None,
        above: Iterable[Any] | None = None,
    ) -> list[float]:
        """The click probability of each candidate, in the order given.

        Args:
            candidates: Item ids.
            history: The user's earlier items, oldest first.
            user: The user's id, if known.
            history_labels: 1 or 0 for each item of `history`. Without them, `history` lists
                clicks, and the non-clicks are unknown.
            history_times: Unix seconds or datetimes, for each item of `history`.
            time: When the request is made.
            features: By column name: one value for a feature of the request, and a list with
                one for each candidate for a candidate feature.
            history_features: By column name, a list with one value for each item of `history`.
            above: For a model trained with slots, the items already placed on this page, from
                the top down.
        """
        candidates, history = _as_list("candidates", candidates), _as_list("history", history)
        if not candidates:
            return []
        inputs: dict[str, Any] = {
            "candidates": [as_id(item) for item in candidates],
            "candidate_count": len(candidates),
            "history_length": len(history),
            "user": as_id(user),
            "time": ABSENT if time is None else _seconds(time),
        }

        def add_per_event(name: str, values: Any, read: Callable[[Any], Any], filler: Any) -> None:
            # The server cannot batch an empty tensor, so an empty history is sent one step wide.
            values = _as_list(name, values, len(history), "history")
            inputs[name] = [read(value) for value in values] or [filler]

        add_per_event("history", history, as_id, "")
        if history_labels is not None:
            add_per_event("history_labels", history_labels, _label, 0)
        if history_times is not None:
            add_per_event("history_times", history_times, _seconds, 0)
        if above is not None:
            if not self._takes(ABOVE):
                raise InputError(
                    f"{self.model} was trained without --slot, so it takes no `above`."
                )
            above = [as_id(item) for item in _as_list("above", above)]
            inputs |= {ABOVE: above or [""], ABOVE_COUNT: len(above)}
        for column, values in (history_features or {}).items():
            name, spec = self._feature(column, per_event=True)
            read = _reader(column, spec, axes=2)
            add_per_event(name, values, read, read(None))
        for column, value in (features or {}).items():
            name, spec = self._feature(column, per_event=False)
            if spec.shape.rank == 1 or spec.shape[1] is not None:
                inputs[name] = _reader(column, spec, axes=1)(value)
            else:
                values = _as_list(column, value, len(candidates), "candidates")
                inputs[name] = list(map(_reader(column, spec, axes=2), values))
        return self._predict("rank", inputs)["scores"][0, : len(candidates)].tolist()

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _inputs(self) -> dict[str, tf.TensorSpec]:
        """What `rank` takes. Only the server knows whether a 3 is an amount or a category."""
        request = get_model_metadata_pb2.GetModelMetadataRequest(metadata_field=["signature_def"])
        request.model_spec.name = self.model
        signatures = get_model_metadata_pb2.SignatureDefMap()
        self._call(self._stub.GetModelMetadata, request).metadata["signature_def"].Unpack(
            signatures
        )
        return {
            name: tf.TensorSpec(tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype))
            for name, info in signatures.signature_def["rank"].inputs.items()
        }

    def _takes(self, name: str) -> bool:
        if name not in self._inputs:
            self.__dict__.pop("_inputs", None)  # A newer version may have gained the input.
        return name in self._inputs

    def _feature(self, column: str, per_event: bool) -> tuple[str, tf.TensorSpec]:
        name = input_name(column, per_event)
        if not self._takes(name):
            known = [key for key in self._inputs if key not in RANK_INPUTS | PAGE_INPUTS]
            hint = suggest(name, known) if known else "It takes none."
            raise InputError(f"{self.model} takes no feature {column!r} in requests. {hint}")
        return name, self._inputs[name]

    def _predict(self, signature: str, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        request = predict_pb2.PredictRequest()
        request.model_spec.name, request.model_spec.signature_name = self.model, signature
        for name, value in inputs.items():
            dtype = RANK_INPUTS[name][0] if name in RANK_INPUTS else self._inputs[name].dtype
            request.inputs[name].CopyFrom(tf.make_tensor_proto([value], dtype))
        outputs = self._call(self._stub.Predict, request).outputs
        return {name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}

    def _call(self, method: Callable[..., Any], request: Any) -> Any:
        try:
            return method(request, timeout=self.timeout)
        except grpc.RpcError as error:
            check = re.search(r"assertion failed: \[(.*?)\]", error.details())
            problem = f"{error.code().name}: {check[1] if check else error.details()}"
            raise ServingError(f"{self.model} at {self.address}: {problem}", error.code()) from None


def _as_list(name: str, values: Any, length: int | None = None, beside: str = "") -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {values!r}.")
    values = list(values)
    if length is not None and len(values) != length:
        raise InputError(f"{name} has {len(values)} values, but {beside} has {length}.")
    return values


def _label(value: Any) -> int:
    if value not in (0, 1):
        raise InputError(f"history_labels must be 0 or 1, not {value!r}.")
    return int(value)


def _seconds(time: Time) -> int:
    if isinstance(time, datetime):
        return int(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp())
    if isinstance(time, np.datetime64):
        return int(time.astype("datetime64[s]").astype(np.int64))
    if not isinstance(time, numbers.Real) or not math.isfinite(time):
        raise InputError(f"A time must be a Unix time or a datetime, not {time!r}.")
    return int(float(time) * microseconds_per_unit(time) // 1_000_000)


def _reader(column: str, spec: tf.TensorSpec, axes: int) -> Callable[[Any], Any]:
    """Turns one value of a feature into what its input holds."""
    shape = tuple(spec.shape[axes:])

    def read(value: Any) -> Any:
        if spec.dtype == tf.string:
            return join_values(value)
        try:
            array = np.full(shape, np.nan) if value is None else np.array(value, np.float32)
            return array.reshape(shape).tolist()
        except (TypeError, ValueError):
            expected = f"{shape[0]} numbers" if shape else "a number"
            raise InputError(f"Feature {column!r} must be {expected}, not {value!r}.") from None

    return read
