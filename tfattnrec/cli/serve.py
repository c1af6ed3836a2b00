"""The command that runs the development server."""

import signal
from contextlib import suppress

import click


@click.command()
@click.argument("base_path")
@click.option("--name", required=True, help="The model's name in requests.")
@click.option("--port", type=click.IntRange(0, 65535), default=8500, show_default=True)
def serve(base_path: str, name: str, port: int) -> None:
    """Serve the newest version in BASE_PATH over gRPC, on loopback."""
    from tfattnrec.serving import Server

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Server(base_path, name, port) as server:
        click.echo(f"Serving version {server.version} of {name} at {server.address}", err=True)
        server.wait()
