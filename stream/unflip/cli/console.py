"""The command's terminal: warnings and a progress bar on stderr, and a clean stop on a signal."""

import logging
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from unflip.wording import printable

log = logging.getLogger("unflip")

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_ECHO_SECONDS = 1.0  # a wrapper that forwards Ctrl-C makes one signal arrive twice


class _Stderr(logging.Handler):
    """Logs to the current stderr, which the progress bar stands in for while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " * (record.levelno >= logging.WARNING)
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@cache
def start_logging() -> None:
    """Send unflip's log to stderr, with a notice when code has to be compiled."""
    from unflip_records.jit import on_first_compile

    log.addHandler(_Stderr())
    log.setLevel(logging.INFO)
    on_first_compile(
        lambda: log.info(
            "Compiling for this processor. It is kept beside the code, or in NUMBA_CACHE_DIR, "
            "so that later runs start fast."
        )
    )


@contextmanager
def progress_bar(*, is_wanted: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """A bar, only on a terminal. The function takes the events so far and the share done."""
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda events, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    counter = TextColumn("{task.fields[events]:,} events")
    columns = BarColumn(), TaskProgressColumn(), counter, TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None, events=0)
        yield lambda events, share: bar.update(
            task, events=events, completed=share, total=share and 1
        )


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
