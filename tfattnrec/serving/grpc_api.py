"""The development server's gRPC port."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from tfattnrec.protocol import MAX_MESSAGE_BYTES
from tfattnrec.serving.servable import RequestError
from tfattnrec.serving.service import Service

THREADS = 8


class GrpcApi(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    """Listens from the start. The base classes answer other calls with UNIMPLEMENTED."""

    def __init__(self, service: Service, host: str, port: int) -> None:
        self._service = service
        self._server = grpc.server(
            ThreadPoolExecutor(THREADS),
            # By default gRPC shares a busy port, and two servers would then take turns to answer.
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ],
        )
        self._health = health.HealthServicer()
        for name in ("", "ModelService", "PredictionService"):
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, self._server)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self._server)
        self.port: int = self._server.add_insecure_port(f"{host}:{port}")
        self._server.start()

    def stop(self, grace_seconds: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_seconds).wait()

    def Predict(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            return self._service.find(request.model_spec).predict(request, context.time_remaining())

    def GetModelMetadata(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            return self._service.metadata(request)

    def GetModelStatus(self, request: Message, context: grpc.ServicerContext) -> Message:
        with _reporting(context):
            return self._service.status(request)


@contextmanager
def _reporting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        context.abort(error.code, str(error))
