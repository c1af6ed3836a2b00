"""The commands for a folder of versions: `serve` and `rollback`."""

import signal
from contextlib import suppress

import click

PORT = click.IntRange(0, 65535)


@click.command()
@click.argument("base_path")
@click.option("--name", required=True, help="The model's name in requests.")
@click.option("--port", type=PORT, default=8500, show_default=True, help="For gRPC; 0 picks one.")
@click.option("--rest-port", type=PORT, help="Answer REST too, on this port.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. There is no authentication.",
)
def serve(base_path: str, name: str, port: int, rest_port: int | None, host: str) -> None:
    """Serve the newest SavedModel in BASE_PATH as TensorFlow Serving would, for development."""
    from tfattnrec.serving import Server

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        Server(base_path, name, port, rest_port=rest_port, host=host) as server,
    ):
        click.echo(f"Serving version {server.version} of {name} at {server.address}", err=True)
        if server.rest_address:
            click.echo(f"REST is at http://{server.rest_address}/v1/models/{name}", err=True)
        server.wait()


@click.command()
@click.argument("base_path")
@click.option("--to", type=int, metavar="VERSION", help="[default: the one before the newest]")
def rollback(base_path: str, to: int | None) -> None:
    """Make the servers of BASE_PATH go back to an earlier version."""
    from tfattnrec.export import roll_back

    click.echo(f"Rolled back to {roll_back(base_path, to)}")
