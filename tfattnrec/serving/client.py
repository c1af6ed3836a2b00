"""Asking a served model, in the development server or in TensorFlow Serving."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from time import monotonic
from typing import Any, overload

import grpc
import pandas as pd
import tensorflow as tf
from tensorflow_serving.apis import model_pb2, predict_pb2, prediction_service_pb2_grpc

from tfattnrec.errors import InputError
from tfattnrec.protocol import DEFAULT_K, MANIFEST_SIGNATURE, broken_rule
from tfattnrec.serving.arguments import Time, as_list, as_mapping
from tfattnrec.serving.channels import TLS, open_channel
from tfattnrec.serving.explanations import Explanation, explanation
from tfattnrec.serving.frames import Frames, Parts
from tfattnrec.serving.requests import Arrays, Recommendation, Requests, recommendations, stacked
from tfattnrec.serving.text_explanations import text_explanation
from tfattnrec.serving.texts import TextRequests


class ServingError(RuntimeError):
    """The server did not answer, or refused. `code` is the gRPC status."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class _Served:
    """What one version of the model says about itself."""

    version: int
    text: bytes

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return json.loads(self.text)

    @cached_property
    def inputs(self) -> dict[str, dict[str, tf.TensorSpec]]:
        return {
            name: {k: tf.TensorSpec(x["shape"], x["type"]) for k, x in signature["inputs"].items()}
            for name, signature in self.manifest["signatures"].items()
        }

    def check_ranks(self) -> None:
        if self.texts:
            raise InputError(
                f"A {self.manifest['task']} model ranks no items. Use predict or explain."
            )

    @property
    def rank_inputs(self) -> dict[str, tf.TensorSpec]:
        self.check_ranks()
        return self.inputs["rank"]

    @cached_property
    def texts(self) -> TextRequests | None:
        """For a model that reads text."""
        if "text" not in self.manifest:
            return None
        manifest = self.manifest
        return TextRequests(manifest["model"], manifest["text"], self.inputs["serving_default"])

    def kind_of(self, name: str) -> str:
        return self.manifest["signatures"]["rank"]["inputs"][name]["kind"]


class Client:
    """Calls a tfattnrec export with plain Python values or DataFrames. Threads may share it.

    A bad argument raises `InputError` and is not sent. A failed call raises `ServingError`.

    Args:
        address: The server's `host:port`.
        model: The model's name on the server.
        timeout: Seconds for each method call, with all its retries. Each method takes one too.
        version: The number of the version to ask. By default it is the newest.
        label: Or the label of that version in the server's model config, such as "stable".
        retries: How often to try again while the server is UNAVAILABLE, at most 4.
        tls: True to verify the server by the public authorities, or a `TLS`.
    """

    def __init__(
        self,
        address: str,
        model: str,
        timeout: float = 10.0,
        *,
        version: int | None = None,
        label: str | None = None,
        retries: int = 3,
        tls: TLS | bool = False,
    ) -> None:
        self.address, self.model, self.timeout = address, model, _seconds(timeout)
        self._spec = _model_spec(model, version, label)
        self._channel = open_channel(address, tls, retries)
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)
        self._served: _Served | None = None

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
        item_features: Mapping[Any, Mapping[str, Any]] | pd.DataFrame | None = None,
        above: Iterable[Any] | None = None,
        members: Iterable[Any] | None = None,
        timeout: float | None = None,
    ) -> list[float]:
        """The score of each candidate, in the order given.

        Args:
            candidates: Item ids, or a DataFrame with the log's columns for the item and for any
                of its item and candidate features. It may also give the user, the time and the
                request's features, each with one value in all rows.
            history: The user's earlier items, oldest first. Or their rows of the log as a
                DataFrame, which then gives the user, labels, times and features too.
            user: The user's id, if known.
            history_labels: 1 or 0 for each item of `history`. Without them, `history` lists
                clicks, and the non-clicks are unknown.
            history_times: Unix times or datetimes, for each item of `history`.
            time: When the request is made.
            features: By column name: one value for a feature of the request, and a list with
                one for each candidate for a candidate feature.
            history_features: By column name, a list with one value for each item of `history`.
            item_features: For items that the model does not know, wherever the request names
                them: by id and then by column name, or as rows of an item table. A known item
                keeps the values that it was exported with.
            above: For a model trained with slots, the items already placed on this page, from
                the top down.
            members: For a model of groups, the people to recommend to. Without them, `user` names
                a group of the table that the model was trained with.
        """
        deadline = self._deadline(timeout)
        parts = {
            "candidates": candidates,
            "history": history,
            "user": user,
            "history_labels": history_labels,
            "history_times": history_times,
            "time": time,
            "features": features,
            "history_features": history_features,
            "item_features": item_features,
            "above": above,
            "members": members,
        }
        request = self._requests(deadline).rank(**self._plain(parts, deadline))
        if not (count := request["candidate_count"][0]):
            return []
        return self._ask("rank", request, deadline)["scores"][0, :count].tolist()

    def recommend(
        self,
        *,
        history: Iterable[Any] = (),
        user: Any = None,
        k: int = DEFAULT_K,
        exclude_seen: bool | None = None,
        timeout: float | None = None,
        **more: Any,
    ) -> list[Recommendation]:
        """The best items of the whole catalogue, best first, each as `{"item", "score"}`.

        Args:
            history, user, **more: As for `rank`.
            k: How many are wanted. There are fewer only if the catalogue runs out.
            exclude_seen: Whether to leave out the items of `history`. It defaults to what the
                model was trained and tested with.
        """
        deadline = self._deadline(timeout)
        parts = self._plain({"history": history, "user": user, **more}, deadline)
        request = self._requests(deadline).top_k(k, exclude_seen, **parts)
        return recommendations(self._ask("top_k", request, deadline))

    def explain(
        self,
        *,
        history: Iterable[Any] = (),
        item: Any = None,
        timeout: float | None = None,
        **more: Any,
    ) -> Explanation:
        """The item's `score`, and as `events` the history's `{"item", "attention", "effect"}`.

        `attention` is the model's weight for the event, or None if it weighs no events. `effect`
        is the score less the score without the event. Some models say more, such as the weights
        of heads or of pairs of fields, and `docs/explanations.md` lists it all.

        Args:
            history, **more: As for `rank`, but a candidate feature is one value. A text model
                takes the parts of a row of `predict` instead, and the `label` to explain.
        """
        deadline = self._deadline(timeout)
        if texts := self._describe(deadline).texts:
            request = texts.explain(history=history, item=item, **more)
            return text_explanation(request, self._ask("explain", request, deadline))
        parts = self._plain({"history": history, **more}, deadline)
        request = self._requests(deadline).explain(item, **parts)
        return explanation(request, self._ask("explain", request, deadline))

    @overload
    def predict(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        batch_size: int = ...,
        timeout: float | None = ...,
    ) -> list[Any]: ...

    @overload
    def predict(
        self, rows: pd.DataFrame, *, batch_size: int = ..., timeout: float | None = ...
    ) -> pd.DataFrame: ...

    def predict(self, rows: Any, *, batch_size: int = 32, timeout: float | None = None) -> Any:
        """A score for each row: as a `score` column beside a DataFrame's, or else as a list.

        Args:
            rows: A DataFrame or dicts. Each row is a request of its own, with the log's columns
                for the item, and any for the user, the time and features. `history` holds a
                list, as may `history_labels`, `history_times`, `history_feature_NAME`,
                `items_above` and `members`. Other columns are ignored. For ratings a row has a
                `user` and an `item`. A post has a `text`, and gets its labels: see `docs/text.md`.
            batch_size: Rows in one call. A batching server refuses more than its `max_batch_size`.
        """
        if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
            raise InputError(f"batch_size must be a whole number above 0, not {batch_size!r}.")
        if isinstance(rows, pd.DataFrame):
            answers, texts = self._predict(rows, batch_size, self._deadline(timeout))
            return rows.assign(**(texts.as_columns(answers) if texts else {"score": answers}))
        # As objects, whole numbers do not become floats beside a gap.
        frame = pd.DataFrame(
            [as_mapping("A row", row) for row in as_list("rows", rows)], dtype=object
        )
        return self._predict(frame, batch_size, self._deadline(timeout))[0]

    def manifest(self, timeout: float | None = None) -> dict[str, Any]:
        """The export's manifest, which says whether scores are probabilities, and much else."""
        return json.loads(self._describe(self._deadline(timeout), afresh=True).text)

    def served_version(self, timeout: float | None = None) -> int:
        """The number of the version that answers now, as after a push or a rollback."""
        return self._describe(self._deadline(timeout), afresh=True).version

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predict(
        self, frame: pd.DataFrame, batch_size: int, deadline: float
    ) -> tuple[list[Any], TextRequests | None]:
        # Such a request names every input, so it must know of a new version.
        served = self._describe(deadline, afresh=True)
        if texts := served.texts:
            ask = partial(self._ask, "serving_default", deadline=deadline)
            return texts.predicted(frame, batch_size, ask) if len(frame) else [], texts
        if not len(frame):
            return [], None
        requests, rows = Requests(self.model, lambda _: served.inputs["rank"], served.kind_of), []
        for label, parts in zip(frame.index, Frames(served.manifest).rows(frame), strict=True):
            try:
                rows.append(requests.row(**parts))
            except InputError as error:
                raise InputError(f"Row {label!r}: {error}") from None
        scores = []
        for start in range(0, len(rows), batch_size):
            request = stacked(rows[start : start + batch_size], served.inputs["serving_default"])
            scores += self._ask("serving_default", request, deadline)["score"].tolist()
        return scores, None

    def _deadline(self, timeout: float | None) -> float:
        return monotonic() + _seconds(self.timeout if timeout is None else timeout)

    def _plain(self, parts: Parts, deadline: float) -> Parts:
        if not any(isinstance(part, pd.DataFrame) for part in parts.values()):
            return parts
        return Frames(self._describe(deadline).manifest).unpacked(parts)

    def _requests(self, deadline: float) -> Requests:
        def inputs_with(name: str) -> dict[str, tf.TensorSpec]:
            # A newer version may have gained the input.
            known = self._served
            lacks = known is not None and name not in known.rank_inputs
            return self._describe(deadline, afresh=lacks).rank_inputs

        return Requests(
            self.model, inputs_with, lambda name: self._describe(deadline).kind_of(name)
        )

    def _describe(self, deadline: float, afresh: bool = False) -> _Served:
        served = self._served
        if served is None or afresh:
            response = self._call(MANIFEST_SIGNATURE, {}, deadline)
            text = tf.make_ndarray(response.outputs["manifest"])[0]
            self._served = served = _Served(response.model_spec.version.value, text)
        return served

    def _ask(self, signature: str, inputs: Arrays, deadline: float) -> Arrays:
        try:
            response, served = self._call(signature, inputs, deadline), self._served
        except ServingError as error:
            if error.code == grpc.StatusCode.FAILED_PRECONDITION:  # There is no such signature.
                self._describe(deadline).check_ranks()
            raise
        if served and served.version != response.model_spec.version.value:
            self._served = None
        return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}

    def _call(self, signature: str, inputs: Arrays, deadline: float) -> predict_pb2.PredictResponse:
        request = predict_pb2.PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature
        for name, values in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
        try:
            return self._stub.Predict(request, timeout=deadline - monotonic())
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                self._served = None  # A newer version may take other inputs.
            problem = f"{error.code().name}: {broken_rule(error.details() or '')}"
            raise ServingError(f"{self.model} at {self.address}: {problem}", error.code()) from None


def _seconds(timeout: Any) -> float:
    if not isinstance(timeout, numbers.Real) or not 0 < float(timeout) < math.inf:
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    return float(timeout)


def _model_spec(model: str, version: int | None, label: str | None) -> model_pb2.ModelSpec:
    spec = model_pb2.ModelSpec(name=model)
    if version is not None and label is not None:
        raise InputError("Give a version or a label, not both.")
    if version is not None:
        if not isinstance(version, numbers.Integral) or version < 0:
            raise InputError(f"version must be a whole number, not {version!r}.")
        spec.version.value = int(version)
    if label is not None:
        if not isinstance(label, str) or not label:
            raise InputError(f"label must be text, such as 'stable', not {label!r}.")
        spec.version_label = label
    return spec
