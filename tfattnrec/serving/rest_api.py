"""The development server's REST port."""

import json
import logging
import re
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfattnrec.protocol import MAX_MESSAGE_BYTES
from tfattnrec.serving import rest_json
from tfattnrec.serving.servable import RequestError
from tfattnrec.serving.service import METADATA_FIELD, Service

log = logging.getLogger(__name__)

_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<call>|/metadata|:predict|:classify|:regress)",
    re.IGNORECASE,
)
_HTTP_CODES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class RestApi(ThreadingTCPServer):
    """Listens from the start. It is no `HTTPServer`, since that looks its own name up in DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, service: Service, host: str, port: int) -> None:
        super().__init__((host, port), _Handler)
        self.service, self.port = service, self.server_address[1]
        self._connections: dict[threading.Thread, socket.socket] = {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._connections[threading.current_thread()] = request
        try:
            with suppress(ConnectionError):  # The client has gone.
                super().finish_request(request, client_address)
        finally:
            del self._connections[threading.current_thread()]

    def stop(self, grace_seconds: float) -> None:
        self.shutdown()
        self.server_close()
        deadline = time.monotonic() + grace_seconds
        for thread, connection in self._connections.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)  # An answer under way can still be sent.
            thread.join(deadline - time.monotonic())


class _Handler(BaseHTTPRequestHandler):
    server: RestApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # Else the body waits 40 ms for the headers' acknowledgement.
    timeout = 60

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not re.fullmatch("[0-9]{1,18}", length):
            self.send_error(411, "Send the body with a Content-Length, and not in chunks.")
        elif int(length) > MAX_MESSAGE_BYTES:
            self.send_error(413, f"A body may have at most {MAX_MESSAGE_BYTES:,} bytes.")
        else:
            body = self.rfile.read(int(length))
            try:
                code, answer = 200, _answer(self.server.service, self.command, self.path, body)
            except RequestError as error:
                code, answer = _HTTP_CODES.get(error.code, 500), {"error": str(error)}
            except Exception as error:  # As gRPC does. Else the client would only see a hang-up.
                log.exception("%s %r failed.", self.command, self.path)
                code, answer = 500, {"error": f"{type(error).__name__}: {error}"}
            self._send(code, answer)

    do_POST = do_GET

    def send_error(self, code: int, message: str | None = None, explain: Any = None) -> None:
        """The rest of the request is unread, so the connection is of no more use."""
        self.close_connection = True
        self._send(code, {"error": message or HTTPStatus(code).phrase})

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)

    def _send(self, code: int, document: dict[str, Any]) -> None:
        body = f"{json.dumps(document)}\n".encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def _answer(service: Service, method: str, path: str, body: bytes) -> dict[str, Any]:
    match = _PATH.fullmatch(path)
    if not match or (method == "POST") != match["call"].startswith(":"):
        is_api = path.lower().startswith("/v1/")
        raise RequestError(
            f"There is no {method} {path}. Use GET /v1/models/NAME, GET /v1/models/NAME/metadata "
            "or POST /v1/models/NAME:predict.",
            StatusCode.INVALID_ARGUMENT if is_api else StatusCode.NOT_FOUND,
        )
    spec, call = ModelSpec(name=unquote(match["name"])), match["call"].lower()
    if match["version"]:
        spec.version.value = int(match["version"])
    if match["label"]:
        spec.version_label = unquote(match["label"])

    if call == ":predict":
        return rest_json.predict(service.find(spec), spec, body)
    if call == "/metadata":
        request = GetModelMetadataRequest(model_spec=spec, metadata_field=[METADATA_FIELD])
        response, signatures = service.metadata(request), SignatureDefMap()
        response.metadata[METADATA_FIELD].Unpack(signatures)
        metadata = {METADATA_FIELD: _to_dict(signatures)}
        return {"model_spec": _to_dict(response.model_spec), "metadata": metadata}
    if not call:
        return _to_dict(service.status(GetModelStatusRequest(model_spec=spec)))
    raise RequestError(f"This server has no {call[1:]}. Use predict.", StatusCode.UNIMPLEMENTED)


def _to_dict(message: Message) -> dict[str, Any]:
    # The second argument writes empty fields too. Its name differs between protobuf's versions.
    return MessageToDict(message, True, preserving_proto_field_name=True)
