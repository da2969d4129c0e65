"""What goes to stderr: warnings, the progress bar, and the notice that code is being compiled."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from unflip.wording import printable

log = logging.getLogger("unflip")


class _Stderr(logging.Handler):
    """Looks up stderr each time, since the progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " * (record.levelno >= logging.WARNING)
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@cache
def start_reporting() -> None:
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
def progress_bar() -> Iterator[Callable[[int, float | None], None]]:
    """Takes the events so far and the share done. It shows only on a terminal."""
    if not sys.stderr.isatty():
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
