"""A client for TensorFlow Serving's gRPC protocol, and a development server that speaks it."""

from tfattnrec.serving.channels import TLS
from tfattnrec.serving.client import Client, ServingError
from tfattnrec.serving.server import Server

__all__ = ["TLS", "Client", "Server", "ServingError"]
