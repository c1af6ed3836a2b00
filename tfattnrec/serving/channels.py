"""The connection to a server: TLS, and which calls gRPC tries again."""

import json
from dataclasses import dataclass
from pathlib import Path

import grpc

from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike
from tfattnrec.protocol import MAX_MESSAGE_BYTES

MAX_RETRIES = 4
"""gRPC makes no more than five attempts."""


@dataclass(frozen=True)
class TLS:
    """Paths of PEM files. The server's certificate is always verified.

    Args:
        ca: The authority that signed the server's certificate, if it is not a public one.
        certificate: The client's own, for a server that asks for one.
        key: The private key of `certificate`.
        server_name: The name in the server's certificate, if it is not the address's host.
    """

    ca: PathLike | None = None
    certificate: PathLike | None = None
    key: PathLike | None = None
    server_name: str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.certificate is None) != (self.key is None):
            raise InputError("TLS needs both `certificate` and `key`, or neither.")
        return grpc.ssl_channel_credentials(
            root_certificates=_pem("ca", self.ca, "CERTIFICATE"),
            private_key=_pem("key", self.key, "PRIVATE KEY"),
            certificate_chain=_pem("certificate", self.certificate, "CERTIFICATE"),
        )


def open_channel(address: str, tls: TLS | bool, retries: int) -> grpc.Channel:
    """It connects at the first call."""
    if not isinstance(retries, int) or not 0 <= retries <= MAX_RETRIES:
        raise InputError(f"retries must be from 0 to {MAX_RETRIES}, not {retries!r}.")
    if not isinstance(tls, TLS | bool):
        raise InputError(f"tls must be True, False or a TLS(ca=...), not {tls!r}.")
    options = [
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.service_config", _service_config(retries)),
        ("grpc.service_config_disable_resolution", 1),
        # gRPC tries again only a request that it could keep, by default one of 256 KiB.
        ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),
        # By default, a server that is back is noticed up to two minutes later.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 2000),
    ]
    if tls is False:
        return grpc.insecure_channel(address, options)
    tls = tls if isinstance(tls, TLS) else TLS()
    if tls.server_name:
        options.append(("grpc.ssl_target_name_override", tls.server_name))
    return grpc.secure_channel(address, tls.credentials(), options)


def _service_config(retries: int) -> str:
    """No call changes anything, but only UNAVAILABLE may pass: a lost connection or a full queue.

    To repeat a call that was too slow or too large would only add to the server's load.
    """
    policy = {
        "maxAttempts": 1 + retries,
        "initialBackoff": "0.1s",
        "maxBackoff": "2s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    return json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}] if retries else []})


def _pem(name: str, path: PathLike | None, kind: str) -> bytes | None:
    if path is None:
        return None
    if "-----BEGIN" in str(path):  # Quoting it in a message could put a key in a log.
        raise InputError(f"The TLS {name} must be the path of a file, not its content.")
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the TLS {name} {path}: {error.strerror}.") from None
    if f"{kind}-----".encode() not in content:
        raise InputError(f"The TLS {name} {path} holds no {kind.lower()} in PEM form.")
    return content
