"""A source's blocks, outside the loop of a session."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from unflip.options.settings import Settings
from unflip.schema import ROLES
from unflip_connectors.base import Source
from unflip_connectors.opening import SourceSpec
from unflip_records.blocks import Block
from unflip_records.errors import InputError

log = logging.getLogger("unflip")


def blocks_of(source: Source, rows: int) -> Iterator[Block]:
    while (block := source.read(rows)) is not None:
        if len(block.records):
            yield block


def reading_for(spec: SourceSpec, settings: Settings) -> SourceSpec:
    """`spec`, with what the settings tell a file's reader about its columns."""
    roles = settings.schema.roles
    worded = [role for role in ROLES if role not in ("numeric", "weight", "score")]
    named = tuple(name for role in worded for name in getattr(roles, role))
    files = replace(spec.files, label=settings.label[0], id=settings.id, not_numbers=named)
    kafka = replace(spec.kafka, keeps_envelopes=settings.keep_envelopes)
    return replace(spec, files=files, kafka=kafka)


def look_ahead(spec: SourceSpec, rows: int) -> Generator[Block]:
    """Whatever this runs into is reported when the files are read in earnest."""
    with diverted(lambda record: None), suppress(InputError), closing(spec.finite().open()) as it:
        yield from blocks_of(it, rows)


@contextmanager
def diverted(take: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """What unflip logs on this thread goes to `take` instead."""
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
