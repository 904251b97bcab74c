"""`crwctl web`."""

import os
import secrets
import socket

import click

from crwctl.client import Client, Refusal
from crwctl.commands import pass_client
from crwctl.terminal import completers
from crwctl.terminal.output import Output

# Lazy because `crwctl --help` imports this module, and uvicorn and Starlette are slow to import.
lazy from crwctl.web.server import run_server

HOST = "127.0.0.1"


@click.command()
@click.argument("run", required=False, shell_complete=completers.complete_runs)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.", metavar="PORT")
@pass_client
def web(client: Client, output: Output, run: str | None, port: int) -> None:
    """Serve a live, read-only page of the runs, until Ctrl-C.

    It listens on 127.0.0.1 only. The printed URL contains a token that is generated at each start. With
    RUN, the page opens at that run.

    \b
    Examples:
      crwctl web
      crwctl web search --port 8377
    """
    with _create_listener(port) as listener:
        client.start()
        fragment = f"#run={client.show(run)['run']}" if run else ""
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        address = {"url": f"http://{HOST}:{port}/{token}/{fragment}", "port": port}

        def print_url() -> None:
            output.print_result(address, lambda address: [str(address["url"])])
            output.print_diagnostic(
                "Open this URL in a browser. Ctrl-C stops the web server; runs are not affected."
            )

        run_server(listener, token, on_ready=print_url)


def _create_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        message = f"Cannot listen on {HOST}:{port}: {cause}. Omit --port to use a free port."
        raise Refusal("port_unavailable", message) from None
