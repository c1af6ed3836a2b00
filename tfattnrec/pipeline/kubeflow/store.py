"""Where the tasks keep ML Metadata."""

import os
from urllib.parse import unquote, urlsplit

from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata

from tfattnrec.errors import InputError

PASSWORD = "MYSQL_PWD"


def remote_store(address: str) -> metadata.ConnectionConfigType | None:
    """None for SQLite in the root. No message quotes the address, which may hold a password."""
    if address == "sqlite":
        return None
    unknown = InputError(
        "Give the metadata store as sqlite, mysql://USER@HOST[:PORT]/DATABASE or grpc://HOST:PORT."
    )
    try:
        url = urlsplit(address)
        host, port, database = url.hostname, url.port, url.path.strip("/")
    except ValueError:
        raise unknown from None
    if url.password is not None:
        raise InputError(
            "The metadata store's address must hold no password, as anyone can read a spec. "
            f"Put it in a Kubernetes secret, and give --secret {PASSWORD}=SECRET/KEY."
        )
    if not host or url.query or url.fragment:
        raise unknown
    if url.scheme == "grpc" and port and not (url.username or database):
        return metadata_store_pb2.MetadataStoreClientConfig(host=host, port=port)
    if url.scheme == "mysql" and url.username and database:
        return metadata.mysql_metadata_connection_config(
            host, port or 3306, database, unquote(url.username), os.environ.get(PASSWORD, "")
        )
    raise unknown
