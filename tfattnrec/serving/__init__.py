"""A client for TensorFlow Serving's gRPC protocol, and a development server that speaks it."""

from tfattnrec.serving.client import Client, ServingError
from tfattnrec.serving.server import Server

__all__ = ["Client", "Server", "ServingError"]
