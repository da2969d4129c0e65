"""Votes that come one record at a time, gathered by id.

The first record of an id is the event. Its votes are taught whenever a run of them ends, and it
waits for more until its time is up.
"""

from unflip.features.cell_loop import Content
from unflip.join.expiry import next_record
from unflip.join.finished import is_finished
from unflip.join.layout import TRUE
from unflip.join.queues import (
    CONTENT_SHIFT,
    EARLY,
    FIRST,
    HAS_SEEN,
    KNOWN,
    LABELLED,
    OPEN,
    VERIFIED,
    WAITING,
    Desk,
    adopt,
    attach,
    digest,
    drop_features,
    enqueue,
    hand_over,
    has_any,
    move,
)
from unflip.store.journal import find
from unflip.store.parts import NONE
from unflip_records.jit import compiled, inlined

_NO_CONTENT = int(Content.NONE)
_LABELLER = 0xFFFFFFFF  # of a digest
_HAS_TRUE = 1 << TRUE


@compiled
def gather(desk: Desk) -> None:
    """Route records until none is left, the moves are full, or a pause is due."""
    tally, pages = desk.tally[0], desk.pages
    arrivals = tally.arrivals
    if tally.is_idle or tally.is_ending:
        _end_run(desk)
    while True:
        record = next_record(desk, arrivals)
        if record == NONE:
            return
        entry = pages.entries[record]
        waiting = find(pages, entry.key, WAITING)
        if tally.run != waiting:
            _end_run(desk)
        is_apart = desk.rules.has_label_source and entry.marks >> CONTENT_SHIFT == _NO_CONTENT
        if waiting != NONE or is_apart or is_finished(desk.finished, entry.key):
            _take_vote(desk, record, waiting)
        else:
            _take_event(desk, record)


@inlined
def _end_run(desk: Desk) -> None:
    tally = desk.tally[0]
    if tally.run != NONE:
        head, kind = desk.pages.entries[tally.run].head + 0, KNOWN * (tally.run_stop != NONE)
        move(desk, tally.run, head, tally.run_stop, OPEN | kind)
        tally.run = NONE


@inlined
def _strip_repeats(desk: Desk, holder: int, record: int) -> None:
    """Unmark what the chain has already: a labeller's second vote, or a second audit."""
    entries, label = desk.pages.entries, desk.pages.entries[record]
    at, labeller = entries[holder].head + 0, 0
    if label.marks & HAS_SEEN:
        labeller = digest(desk.pages, record) & _LABELLER
    while at != NONE:
        shared = entries[at].marks & label.marks
        label.marks &= ~(shared & (VERIFIED | _HAS_TRUE))
        if shared & HAS_SEEN and digest(desk.pages, at) & _LABELLER == labeller:
            label.marks &= ~HAS_SEEN
            desk.tally[0].duplicate_labels += 1
        at = entries[at].link + 0


@inlined
def _take_vote(desk: Desk, record: int, waiting: int) -> None:
    tally, entries = desk.tally[0], desk.pages.entries
    label = entries[record]
    tally.labels_taken += 1
    drop_features(desk.pages, label)
    holder = waiting
    if waiting == NONE:
        hand_over(desk, record)
        holder = find(desk.pages, label.key, EARLY)
    if holder != NONE:
        _strip_repeats(desk, holder, record)
        if waiting != NONE and label.marks & LABELLED:
            tally.joined += 1
            if tally.run == NONE:
                was_taught = has_any(entries, waiting, LABELLED)
                tally.run, tally.run_stop = waiting, entries[waiting].head if was_taught else NONE
        if label.marks & (LABELLED | _HAS_TRUE):
            attach(desk, holder, record)
    elif label.marks & LABELLED:
        if is_finished(desk.finished, label.key):
            tally.duplicate_labels += 1
        else:
            enqueue(desk, record, EARLY)


@inlined
def _take_event(desk: Desk, record: int) -> None:
    tally, entries = desk.tally[0], desk.pages.entries
    tally.arrivals += 1
    if not entries[record].key:
        move(desk, record, record, NONE, FIRST)
        return
    early = find(desk.pages, entries[record].key, EARLY)
    if early != NONE:
        _strip_repeats(desk, early, record)
        adopt(desk, record, early)
        at = entries[record].head + 0
        while at != record:
            tally.joined += entries[at].marks & LABELLED != 0
            at = entries[at].link + 0
    enqueue(desk, record, WAITING)
    move(desk, record, NONE, NONE, FIRST)
    if has_any(entries, record, LABELLED):
        tally.run, tally.run_stop = record, NONE
