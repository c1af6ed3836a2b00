"""A development server that answers as TensorFlow Serving does."""

import ipaddress
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack

from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path
from tfattnrec.serving.grpc_api import GrpcApi
from tfattnrec.serving.rest_api import RestApi
from tfattnrec.serving.service import Service
from tfattnrec.serving.watcher import Watcher

log = logging.getLogger(__name__)

GRACE_SECONDS = 5


class Server:
    """Serves the highest version in a folder, and follows it as versions come and go.

    Use it in a `with` block, or call `stop`.

    Args:
        base_path: The folder that holds numbered SavedModels.
        name: The model's name in requests.
        port: For gRPC. 0 picks a free one, which `address` then shows.
        poll_seconds: How often to look for another version.
        rest_port: For REST, which is off without it. 0 picks a free one for `rest_address`.
        host: The IPv4 address to listen on. There is no authentication.
    """

    def __init__(
        self,
        base_path: PathLike,
        name: str,
        port: int = 8500,
        poll_seconds: float = 1.0,
        *,
        rest_port: int | None = None,
        host: str = "127.0.0.1",
    ) -> None:
        _check(name, poll_seconds, host, port, rest_port or 0)
        self._watcher = Watcher(local_path(base_path))
        self._stopping = threading.Event()
        service = Service(name, self._watcher)

        def listen(api: Callable[..., GrpcApi | RestApi], port: int, flag: str) -> str:
            try:
                listener = api(service, host, port)
            except (OSError, RuntimeError):
                message = f"Cannot listen on port {port} of {host}. Choose another with {flag}."
                raise InputError(message) from None
            started.callback(listener.stop, GRACE_SECONDS)
            return f"{host}:{listener.port}"

        with ExitStack() as started:
            poller = threading.Thread(target=self._poll, args=[poll_seconds], daemon=True)
            poller.start()
            started.callback(poller.join)
            started.callback(self._stopping.set)
            self.address = listen(GrpcApi, port, "--port")
            self.rest_address = (
                None if rest_port is None else listen(RestApi, rest_port, "--rest-port")
            )
            self._started = started.pop_all()
        if not ipaddress.IPv4Address(host).is_loopback:
            log.warning("Anyone who can reach %s can call the model.", host)

    @property
    def version(self) -> int | None:
        """The one being served, or None if every version has been removed."""
        return self._watcher.version

    def wait(self) -> None:
        self._stopping.wait()

    def stop(self) -> None:
        """Take no more requests, and give those under way a few seconds to finish."""
        self._started.close()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _poll(self, seconds: float) -> None:
        while not self._stopping.wait(seconds):
            self._watcher.poll()


def _check(name: str, poll_seconds: float, host: str, *ports: int) -> None:
    if not name:
        raise InputError("The model's name must not be empty.")
    if not 0 < poll_seconds <= threading.TIMEOUT_MAX:
        raise InputError(f"poll_seconds must be above 0, not {poll_seconds}.")
    for port in ports:
        if not 0 <= port <= 65535:
            raise InputError(f"A port must be from 0 to 65535, not {port}.")
    try:
        ipaddress.IPv4Address(host)
    except ValueError:
        raise InputError(f"host must be an IPv4 address such as 127.0.0.1, not {host!r}.") from None
