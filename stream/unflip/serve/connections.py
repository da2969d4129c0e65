"""Limits on HTTP connections, so that no client can use up the learner's file descriptors.

Uvicorn accepts without limit, and waits for ever for a request to begin or end.
"""

import asyncio
import resource
import socket
import time
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 128
PATIENCE_SECONDS = 15.0  # for a client to send a whole request, or to take more of its answer
_PATIENCE_WHEN_FULL = 0.2
_RETRY_SECONDS = 0.02


class Connection(H11Protocol):
    """A connection that is cut when its client keeps it waiting."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._since = time.monotonic()
        self._timer = self.loop.call_later(PATIENCE_SECONDS, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._since = time.monotonic()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._since = time.monotonic()
        super().resume_writing()

    @property
    def is_being_answered(self) -> bool:
        request = self.cycle
        return bool(request) and not (
            request.more_body or request.response_complete or self.flow.write_paused
        )

    def waited(self) -> float:
        """For how many seconds it has been the client's turn."""
        return 0.0 if self.is_being_answered else time.monotonic() - self._since

    def _check(self) -> None:
        if (left := PATIENCE_SECONDS - self.waited()) > 0:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self.transport.abort()


async def admit(listener: socket.socket, connect: Callable[[], Connection], held: set[Any]) -> None:
    """Accept clients for ever. `held` is the server's set of open connections."""
    loop, most = asyncio.get_running_loop(), most_connections()
    listener.setblocking(False)
    while True:
        try:
            client, _ = await loop.sock_accept(listener)
        except OSError:  # the client has left, or the process has no descriptor to spare
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        try:
            while len(held) >= most:
                _make_room(held)
                await asyncio.sleep(_RETRY_SECONDS)
            await loop.connect_accepted_socket(connect, client)
        except OSError:
            client.close()
        except asyncio.CancelledError:
            client.close()
            raise


def most_connections() -> int:
    """An eighth of the descriptors at most, since a connection may also hold a file open."""
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_CONNECTIONS if allowed < 0 else max(1, min(MAX_CONNECTIONS, allowed // 8))


def _make_room(held: set[Connection]) -> None:
    """Idle clients give way to a new one, so that a scrape or a probe still gets through."""
    idle = [each for each in held if each.waited() > _PATIENCE_WHEN_FULL]
    for connection in idle:
        connection.transport.abort()
    if not idle and (busy := next((each for each in held if each.is_being_answered), None)):
        busy.shutdown()  # after its answer
