"""A development server with TensorFlow Serving's Predict and GetModelMetadata calls."""

import gc
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    model_pb2,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path, versions
from tfattnrec.protocol import MAX_MESSAGE_BYTES
from tfattnrec.serving.servable import RequestError, Servable

log = logging.getLogger(__name__)

HOST = "127.0.0.1"


class Server(prediction_service_pb2_grpc.PredictionServiceServicer):
    """Serves the highest version in a folder on loopback, and follows it as versions come and go.

    Use it in a `with` block, or call `stop`.

    Args:
        base_path: The folder that holds numbered SavedModels.
        name: The model's name in requests.
        port: 0 picks a free one, which `address` then shows.
        poll_seconds: How often to look for another version.
    """

    def __init__(
        self, base_path: PathLike, name: str, port: int = 8500, poll_seconds: float = 1.0
    ) -> None:
        self._base, self._name = local_path(base_path), name
        self._failed: set[int] = set()
        if not (found := versions(self._base)):
            nested = (p for up in ("*", "*/*") for p in self._base.glob(f"{up}/*/saved_model.pb"))
            hint = next((f" Did you mean {path.parents[1]}?" for path in nested), "")
            raise InputError(f"{base_path} holds no numbered version of a model.{hint}")
        self._servable = Servable(found[max(found)])

        self._server = grpc.server(
            ThreadPoolExecutor(max_workers=8),
            # By default gRPC shares a busy port, and two servers would then take turns to answer.
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ],
        )
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self._server)
        try:
            self.address = f"{HOST}:{self._server.add_insecure_port(f'{HOST}:{port}')}"
        except RuntimeError:
            raise InputError(f"Cannot listen on port {port}. Choose another with --port.") from None
        self._server.start()
        self._stopping = threading.Event()
        self._poller = threading.Thread(target=self._poll, args=[poll_seconds], daemon=True)
        self._poller.start()

    @property
    def version(self) -> int:
        return self._servable.version or 0

    def wait(self) -> None:
        self._server.wait_for_termination()

    def stop(self) -> None:
        self._stopping.set()
        self._server.stop(grace=5).wait()
        self._poller.join()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def Predict(
        self, request: predict_pb2.PredictRequest, context: grpc.ServicerContext
    ) -> predict_pb2.PredictResponse:
        with _reporting(context):
            return self._find(request.model_spec).predict(request, context.time_remaining())

    def GetModelMetadata(
        self, request: get_model_metadata_pb2.GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> get_model_metadata_pb2.GetModelMetadataResponse:
        with _reporting(context):
            if set(request.metadata_field) != {"signature_def"}:
                message = "metadata_field must be signature_def."
                raise RequestError(message, grpc.StatusCode.INVALID_ARGUMENT)
            servable = self._find(request.model_spec)
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.model_spec.name, response.model_spec.version.value = self._name, servable.version
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signatures)
        response.metadata["signature_def"].Pack(signatures)
        return response

    def _find(self, spec: model_pb2.ModelSpec) -> Servable:
        servable = self._servable
        if not spec.name or spec.version_label:
            problem = (
                f"Unknown version label {spec.version_label!r}" if spec.name else "No model name"
            )
            raise RequestError(f"{problem} in model_spec.", grpc.StatusCode.INVALID_ARGUMENT)
        other_version = spec.HasField("version") and spec.version.value != servable.version
        if spec.name != self._name or other_version:
            message = f"This server has only version {servable.version} of {self._name!r}."
            raise RequestError(message, grpc.StatusCode.NOT_FOUND)
        return servable

    def _poll(self, seconds: float) -> None:
        while not self._stopping.wait(seconds):
            found = {n: path for n, path in versions(self._base).items() if n not in self._failed}
            newest = max(found, default=self.version)
            if newest == self.version:
                continue
            try:
                # Requests in flight keep the old version alive until they finish.
                self._servable = Servable(found[newest])
                log.info("Serving version %d.", newest)
            except Exception as error:
                self._failed.add(newest)
                log.warning(
                    "Version %d failed to load, so %d stays: %s", newest, self.version, error
                )
            gc.collect()  # A graph is full of reference cycles.


@contextmanager
def _reporting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        context.abort(error.code, str(error))
