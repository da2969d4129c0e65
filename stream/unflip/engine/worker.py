"""What a Dask worker does: the ordinary job, on one range of the input."""

import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unflip.engine import checkpoint
from unflip.engine.job import Conditions, Job
from unflip.engine.ledger import Ledger
from unflip.engine.outputs import Outputs
from unflip.engine.scoring import blocks_of
from unflip.engine.settings import Settings
from unflip_connectors.base import Range, Source
from unflip_connectors.opening import SourceSpec

_local = threading.local()


@dataclass
class Collected:
    """A sink in memory. Only the driver writes outputs, so a task can run twice."""

    parts: list[bytes] = field(default_factory=list)

    def write(self, lines: bytes) -> None:
        self.parts.append(lines)

    def sync(self) -> None:
        """Nothing here outlives the task."""

    def close(self) -> None:
        """The driver takes the parts."""


class Share(NamedTuple):
    source: SourceSpec
    range: Range
    ahead: int  # records of this round that come before the range
    conditions: Conditions
    outputs: tuple[str, ...]
    topics: frozenset[str]


class Result(NamedTuple):
    state: bytes
    lines: dict[str, bytes]


def job_from(state: bytes, conditions: Conditions) -> Job:
    saved = checkpoint.loads(state, "a worker's state")
    job = Job(Settings.restored(saved["settings"]), conditions)
    job.restore(saved)
    return job


def learn_share(state: bytes, share: Share) -> Result:
    logging.getLogger("unflip").setLevel(logging.CRITICAL)  # the driver reports
    job = job_from(state, share.conditions)
    job.first_event += job.ledger.events + share.ahead
    job.task.injected += share.ahead
    job.ledger = Ledger()
    sinks = {name: Collected() for name in share.outputs}
    job.outputs = Outputs(sinks, share.topics)
    source = _source(share.source)
    source.seek(share.range.start, share.range.stop)
    for block in blocks_of(source, job.task.block_rows):
        job.process(block)
    job.flush()
    lines = {name: b"".join(sink.parts) for name, sink in sinks.items()}
    return Result(checkpoint.dumps(job.state()), lines)


def file_sizes(paths: list[str]) -> list[int | None]:
    """The size of each file as this process sees it, or None."""
    return [Path(path).stat().st_size if Path(path).is_file() else None for path in paths]


def _source(spec: SourceSpec) -> Source:
    """Kept open between tasks, only to save connecting or decompressing again."""
    if getattr(_local, "spec", None) != spec:
        if hasattr(_local, "source"):
            _local.source.close()
        _local.source, _local.spec = spec.open(), spec
    source: Source = _local.source
    return source
