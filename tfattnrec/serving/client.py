"""Asking a served model, in the development server or in TensorFlow Serving."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from tfattnrec.protocol import DEFAULT_K, MAX_MESSAGE_BYTES, broken_rule
from tfattnrec.serving.requests import Recommendation, Requests, Time, recommendations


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
        self._requests = Requests(model, self._inputs_with)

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
        """The score of each candidate, in the order given. A ranking model's is a probability.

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
        request = self._requests.rank(
            candidates,
            history=history,
            user=user,
            history_labels=history_labels,
            history_times=history_times,
            time=time,
            features=features,
            history_features=history_features,
            above=above,
        )
        count = request["candidates"].shape[1]
        return self._predict("rank", request)["scores"][0, :count].tolist() if count else []

    def recommend(
        self,
        *,
        history: Iterable[Any] = (),
        user: Any = None,
        k: int = DEFAULT_K,
        exclude_seen: bool | None = None,
        **more: Any,
    ) -> list[Recommendation]:
        """The best items of the whole catalogue, best first, each as `{"item", "score"}`.

        Args:
            history, user, **more: As for `rank`.
            k: How many are wanted. There are fewer only if the catalogue runs out.
            exclude_seen: Whether to leave out the items of `history`. It defaults to what the
                model was trained and tested with.
        """
        request = self._requests.top_k(k, exclude_seen, history=history, user=user, **more)
        return recommendations(self._predict("top_k", request))

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _inputs(self) -> dict[str, tf.TensorSpec]:
        """What `rank` takes."""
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

    def _inputs_with(self, name: str) -> dict[str, tf.TensorSpec]:
        if name not in self._inputs:
            self.__dict__.pop("_inputs", None)  # A newer version may have gained the input.
        return self._inputs

    def _predict(self, signature: str, inputs: Mapping[str, tf.Tensor]) -> dict[str, np.ndarray]:
        request = predict_pb2.PredictRequest()
        request.model_spec.name, request.model_spec.signature_name = self.model, signature
        for name, tensor in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor))
        outputs = self._call(self._stub.Predict, request).outputs
        return {name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}

    def _call(self, method: Callable[..., Any], request: Any) -> Any:
        try:
            return method(request, timeout=self.timeout)
        except grpc.RpcError as error:
            problem = f"{error.code().name}: {broken_rule(error.details())}"
            raise ServingError(f"{self.model} at {self.address}: {problem}", error.code()) from None
