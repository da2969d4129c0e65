"""The HTTP server's life: its socket and its thread."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import uvicorn
from starlette.applications import Starlette

from unflip.options.serving import Serving
from unflip.runtime.snapshot import Snapshot
from unflip.serve.app import make_app
from unflip.serve.connections import Connection, admit
from unflip.serve.contents import is_loopback
from unflip.serve.predict import Predict
from unflip.serve.review_page import ReviewPage
from unflip_records.errors import InputError

SHUTDOWN_SECONDS = 2  # how long a request under way may delay the end of a job
_DEFAULTS = Serving()
_BACKLOG = 2048  # clients that wait in the kernel's queue, where they cost no descriptor


@contextmanager
def serving(
    host: str,
    port: int,
    snapshot: Callable[[], Snapshot],
    predict: Predict,
    options: Serving = _DEFAULTS,
    page: ReviewPage | None = None,
) -> Iterator[str]:
    """Serve in the background, and yield the URL. Port 0 takes any free port.

    `snapshot` must return at once. `predict` may block, and is called from several threads.
    """
    with _listen(host, port) as listener:
        bound_host, bound_port = listener.getsockname()[:2]
        server = _server(make_app(snapshot, predict, options_at(bound_host, options), page))
        # Off the main thread, Uvicorn leaves the signal handlers alone.
        thread = threading.Thread(
            target=lambda: asyncio.run(_serve(server, listener)), name="http", daemon=True
        )
        thread.start()
        try:
            yield f"http://{_address(host, bound_port)}"
        finally:
            server.should_exit = True
            thread.join(SHUTDOWN_SECONDS + 1)


def options_at(host: str, options: Serving) -> Serving:
    """Beyond loopback, event contents are shown only on request."""
    is_exposed = options.show_events == "auto" and not is_loopback(host)
    return replace(options, show_events="off") if is_exposed else options


def _server(app: Starlette) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


async def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    state = server.server_state
    admitting = asyncio.create_task(
        admit(listener, lambda: Connection(server.config, state, {}), state.connections)
    )
    await server.serve(sockets=[])
    admitting.cancel()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).split(" (while")[0].rstrip(".")
        raise InputError(
            f"cannot listen on {_address(host, port)}: {cause}. "
            "Choose another address with --listen, or pass --listen off."
        ) from error
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
