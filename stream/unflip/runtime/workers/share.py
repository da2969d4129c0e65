"""What a Dask worker does: the ordinary job, on one range of the input."""

import logging
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from unflip.engine.job import Conditions, Job
from unflip.engine.ledger import Ledger
from unflip.options.settings import Settings
from unflip.runtime.outputs import Chunk, CollectedOutputs
from unflip.runtime.sources import diverted_log
from unflip_connectors.base import Range, Source
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

_IDLE_SECONDS = 30.0


class PassContext(NamedTuple):
    """What all the shares of one pass have in common."""

    token: str  # unique to the pass
    source: SourceSpec  # with absolute paths
    names: dict[str, str]  # each of those paths as the user wrote it
    conditions: Conditions
    outputs: dict[str, str]
    is_later_pass: bool


class WorkerShare(NamedTuple):
    """One worker's task in one round: the job as it stands, and a range to learn."""

    context: PassContext
    state: bytes
    range: Range
    ahead: int  # records of this round that come before the range


class ShareResult(NamedTuple):
    """The job after its range, with the outputs and warnings that the driver is to write."""

    state: bytes
    chunks: list[tuple[str, Chunk]]  # of each output, by its name
    warnings: list[str]


def state_of(job: Job) -> bytes:
    """A job as a pickle. Dask's messages are pickles anyway, and a checkpoint is slow to unpack."""
    return pickle.dumps(job.state())


def job_from(state: bytes, conditions: Conditions) -> Job:
    """The job that `state_of` pickled."""
    saved = pickle.loads(state)
    job = Job(Settings.restored(saved["settings"]), conditions)
    job.restore(saved)
    return job


def learn_share(share: WorkerShare) -> ShareResult:
    """The task that a worker runs."""
    context = share.context
    job = _job_for(share)
    job.outputs = outputs = CollectedOutputs(context.outputs)
    with _collected_warnings() as warnings, _borrowed_source(context) as source:
        source.seek(share.range.start, share.range.stop)
        while (block := source.read(job.block_rows())) is not None:
            _stop_if_abandoned()
            if block.size:
                block.source = _as_given(block.source, context.names)
                job.process(block)
    job.flush()
    return ShareResult(state_of(job), outputs.chunks, warnings)


def _as_given(source: str, names: dict[str, str]) -> str:
    """A file, or a part of a folder, by the path that the user wrote."""
    for path, given in names.items():
        if source == path or source.startswith(f"{path}/"):
            return given.rstrip("/") + source.removeprefix(path)
    return source


def file_sizes(paths: list[str]) -> list[int | None]:
    """The size of each file as this process sees it, or None if it cannot read it."""
    sizes: list[int | None] = []
    for path in paths:
        try:
            sizes.append(_size_of(Path(path)))
        except OSError:
            sizes.append(None)
    return sizes


def _size_of(path: Path) -> int:
    if path.is_dir():
        return len(list(path.iterdir()))
    with path.open("rb") as file:
        return file.seek(0, os.SEEK_END)


def _job_for(share: WorkerShare) -> Job:
    """The driver's job with an empty ledger, numbering events from where the range begins."""
    job = job_from(share.state, share.context.conditions)
    if job.encoder.meaning:
        job.encoder.meaning.load(may_download=True)
    injected = job.task.target.injected
    if share.context.is_later_pass:
        job.start_again()
    job.task.target.injected = injected + share.ahead
    job.first_event += job.ledger.events + share.ahead
    job.ledger = Ledger()
    return job


def _stop_if_abandoned() -> None:
    """Dask cannot interrupt a task, and one that waits for a broker would hold its thread."""
    from distributed import Reschedule, get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed"):
        raise Reschedule


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """Keep this thread's warnings for the driver, which finds the rejects in the ledger."""
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> None:
        if record.module != "ledger":
            warnings.append(record.getMessage())

    with diverted_log(keep):
        yield warnings


@contextmanager
def _borrowed_source(context: PassContext) -> Iterator[Source]:
    """It stays open for the next task, only to save connecting or decompressing again."""
    source = _IDLE_SOURCES.take(context.token) or _opened(context.source)
    try:
        yield source
    except BaseException:
        source.close()
        raise
    _IDLE_SOURCES.keep(context.token, source)


def _opened(spec: SourceSpec) -> Source:
    """The driver has opened it, so a failure here is this worker's own."""
    from distributed import get_worker

    try:
        return spec.open()
    except InputError as error:
        raise InputError(f"on the worker at {get_worker().address}: {error}") from None


class _IdleSources:
    """Open sources that no task is reading. They close unasked, since a driver may be killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Source, tuple[str, threading.Timer]] = {}

    def take(self, token: str) -> Source | None:
        with self._lock:
            for source, (owner, timer) in self._waiting.items():
                if owner == token:
                    timer.cancel()
                    del self._waiting[source]
                    return source
        return None

    def keep(self, token: str, source: Source) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._close, [source])
        timer.daemon = True
        with self._lock:
            self._waiting[source] = token, timer
        timer.start()

    def _close(self, source: Source) -> None:
        with self._lock:
            is_unused = self._waiting.pop(source, None) is not None
        if is_unused:
            source.close()


_IDLE_SOURCES = _IdleSources()
