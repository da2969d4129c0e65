"""A clean stop on SIGTERM and SIGINT."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_ECHO_SECONDS = 1.0  # a wrapper that forwards Ctrl-C makes one signal arrive twice


@contextmanager
def stopping_on_signals() -> Iterator[threading.Event]:
    """An event that the first signal sets. A second Ctrl-C does not wait for the checkpoint.

    A handler can interrupt the holder of the event's lock, another handler included. So the event
    is set only once, and the main thread must poll it, never wait on it.
    """
    stopping, first = threading.Event(), math.inf

    def stop(number: int, _: object) -> None:
        nonlocal first
        if first == math.inf:
            first = time.monotonic()
            stopping.set()
        elif number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt

    before = [signal.signal(number, stop) for number in _SIGNALS]
    try:
        yield stopping
    finally:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, signal.SIG_IGN if stopping.is_set() else handler)
