"""Ways to read a source other than a job's own feed: in a plain loop, ahead, or shuffled."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unflip.options.settings import Settings
from unflip.schema import ROLES
from unflip_connectors.base import Range, Source, SourceStatus
from unflip_connectors.opening import SourceSpec
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError
from unflip_records.objects import from_objects
from unflip_records.records import Records, concatenate, starts_of

log = logging.getLogger("unflip")

_READ_ROWS, _FIRST_ROWS = 8192, 500
_MAX_TEXT_BYTES = 2**31 - 1  # the reach of a cell's span


def blocks_of(source: Source, rows: int) -> Iterator[Block]:
    """A source's blocks to its end, each of 1 to `rows` records."""
    while (block := source.read(rows)) is not None:
        if len(block.records):
            yield block


def with_column_hints(spec: SourceSpec, settings: Settings) -> SourceSpec:
    """`spec`, with what the settings tell a file's reader about its columns."""
    roles = settings.schema.roles
    worded = [role for role in ROLES if role not in ("numeric", "weight", "score")]
    named = tuple(name for role in worded for name in getattr(roles, role))
    files = replace(spec.files, label=settings.label[0], id=settings.id, not_numbers=named)
    kafka = replace(spec.kafka, keeps_envelopes=settings.keep_envelopes)
    return replace(spec, files=files, kafka=kafka)


def look_ahead(spec: SourceSpec, rows: int) -> Generator[Block]:
    """Read files without warnings or errors, which come when the job itself reads them."""
    with (
        diverted_log(lambda record: None),
        suppress(InputError),
        closing(spec.finite().open()) as it,
    ):
        yield from blocks_of(it, rows)


@contextmanager
def diverted_log(take: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Send what unflip logs on this thread to `take` instead."""
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            take(record)
        return record.thread != thread

    log.addFilter(passes)
    try:
        yield
    finally:
        log.removeFilter(passes)


@dataclass(kw_only=True)
class _MixedBlock(Block):
    """Records from many blocks, each of which keeps its own place."""

    origins: Callable[[int], dict[str, Any]]

    def origin(self, row: int) -> dict[str, Any]:
        return self.origins(row)


class ShuffledSource:
    """A whole log in memory, as a `Source` in a seeded random order.

    Unusable records come first, so that they do not change the order of the others.
    """

    def __init__(self, source: Source, name: str, seed: int) -> None:
        self._blocks: list[Block] = []
        text_bytes = 0
        for block in blocks_of(source, _READ_ROWS):
            self._blocks.append(block)
            text_bytes += len(block.records.cells.text)
            if text_bytes > _MAX_TEXT_BYTES:
                raise InputError(f"{name}: --shuffle holds at most 2 GiB. Shuffle the file first.")
        parts = [block.records for block in self._blocks]
        self._records, self._starts = (
            concatenate(parts or [from_objects([])]),
            starts_of(list(map(len, parts))),
        )
        for block in self._blocks:
            block.records = self._records  # frees the copy
        usable = self._records.usable()
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
        self._order = np.concatenate([np.flatnonzero(~usable), shuffled])
        self._name, self._next = name, 0

    def first_records(self) -> Records:
        """The start of the log in its own order, which shows the fields that only count rows."""
        return self._records.take(np.arange(min(len(self._records), _FIRST_ROWS)))

    def seek(self, start: Position, stop: Position | None = None) -> None:
        self._next = start["shuffled"]

    def read(self, limit: int) -> Block | None:
        rows = self._order[self._next : self._next + limit]
        if not len(rows):
            return None
        self._next += len(rows)
        homes = np.searchsorted(self._starts, rows, side="right") - 1
        places = rows - self._starts[homes]
        return _MixedBlock(
            self._records.take(rows),
            self._name,
            {},
            raw=lambda row: self._blocks[homes[row]].raw(places[row]),
            position=self.position(),
            origins=lambda row: self._blocks[homes[row]].origin(places[row]),
        )

    def split(self, shards: int, size: int) -> list[Range] | None:
        raise InputError("--shuffle holds the log in one process, so it cannot go with workers.")

    def position(self) -> Position:
        return {"shuffled": self._next}

    def commit(self, position: Position) -> None:
        """Nobody watches this position."""

    def status(self) -> SourceStatus:
        return SourceStatus(progress=self._next / max(len(self._order), 1))

    def close(self) -> None:
        self._blocks.clear()
