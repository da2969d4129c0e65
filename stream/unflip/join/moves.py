"""From the moves that the compiled loops list to steps for the learner."""

from typing import Any

import numpy as np

from unflip.batches import LabelledBatch, UnmatchedAudits
from unflip.join.layout import LABEL_PARTS, SEEN, TRUE
from unflip.join.packing import Packer
from unflip.join.queues import HAS_SEEN, OPEN, first_with
from unflip.store.journal import Journal
from unflip.store.parts import NONE, Rows
from unflip.tables import Table
from unflip_records.arrays import Ints
from unflip_records.jit import compiled
from unflip_records.records import starts_of


def step_of(
    moves: Table, journal: Journal, packer: Packer, *, with_all_votes: bool
) -> LabelledBatch:
    entries, data = journal.entries, journal.data
    events, sources = np.empty(len(moves), np.int64), np.empty((len(LABEL_PARTS), len(moves)), int)
    _find_sources(entries, moves, events, sources)
    labels = packer.labels_of([Rows(data, begins) for begins in sources])
    if with_all_votes:
        labels = labels._replace(seen=_votes(moves, journal, packer))
    return packer.step(Rows(data, events), labels)


def strays_of(moves: Table, positions: Ints, journal: Journal, packer: Packer) -> UnmatchedAudits:
    rows = Rows(journal.data, journal.entries["start"][moves["event"]])
    sources = [rows] * len(LABEL_PARTS)
    sources[SEEN] = Rows(rows.data, np.full(len(moves), NONE))
    return UnmatchedAudits(packer.labels_of(sources), packer.origins(rows), positions)


def _votes(moves: Table, journal: Journal, packer: Packer) -> Any:
    """All the votes of each move's chain, oldest first."""
    counts, taught = np.zeros((2, len(moves)), np.int64)
    _count_votes(journal.entries, moves, counts, taught)
    starts = starts_of(counts)
    begins = np.empty(starts[-1], np.int64)
    _list_votes(journal.entries, moves, starts, begins)
    given = packer.labels.unpack(Rows(journal.data, begins).part(SEEN))  # a record may have several
    taught = given.starts[starts[:-1] + taught] - given.starts[starts[:-1]]
    is_open = (moves["kind"] & OPEN) != 0
    return given._replace(starts=given.starts[starts], taught=taught, open=is_open)


@compiled
def _find_sources(entries: Table, moves: Table, events: Ints, sources: Ints) -> None:
    """Where each move's event begins, and each record that it takes a label from."""
    for row, move in enumerate(moves):
        events[row] = entries[move.event].start
        for part in range(len(sources)):
            source = first_with(entries, move.head, NONE if part == TRUE else move.stop, 1 << part)
            sources[part, row] = NONE if source == NONE else entries[source].start


@compiled
def _count_votes(entries: Table, moves: Table, counts: Ints, taught: Ints) -> None:
    for row, move in enumerate(moves):
        at, is_old = move.head, False
        while at != NONE:
            is_old |= at == move.stop
            if entries[at].marks & HAS_SEEN:
                counts[row] += 1
                taught[row] += is_old
            at = entries[at].link + 0


@compiled
def _list_votes(entries: Table, moves: Table, starts: Ints, begins: Ints) -> None:
    for row, move in enumerate(moves):
        at, place = move.head, starts[row + 1]
        while at != NONE:
            if entries[at].marks & HAS_SEEN:
                place -= 1
                begins[place] = entries[at].start
            at = entries[at].link + 0
