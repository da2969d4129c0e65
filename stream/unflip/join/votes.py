"""Votes that come one record at a time, gathered by id.

The first record of an id is the event. Its votes are taught whenever a run of them ends, and it
waits for more until its time is up.
"""

from unflip.features.cell_loop import Content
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
    JoinState,
    adopt,
    attach,
    digest,
    drop_features,
    enqueue,
    hand_over,
    has_any,
    move,
    next_record,
)
from unflip.store.index import has_key
from unflip.store.journal import find
from unflip.store.parts import NONE
from unflip_records.jit import compiled, inlined

_NO_CONTENT = int(Content.NONE)
_LABELLER = 0xFFFFFFFF  # of a digest
_HAS_TRUE = 1 << TRUE


@compiled
def gather(state: JoinState) -> None:
    """Route records until none is left, the moves are full, or a pause is due."""
    tally, journal = state.tally[0], state.journal
    arrivals = tally.arrivals
    if tally.is_idle or tally.is_ending:
        _end_run(state)
    while True:
        record = next_record(state, arrivals)
        if record == NONE:
            return
        entry = journal.entries[record]
        waiting = find(journal, entry.key, WAITING)
        if tally.run != waiting:
            _end_run(state)
        is_apart = state.rules.has_label_source and entry.marks >> CONTENT_SHIFT == _NO_CONTENT
        if waiting != NONE or is_apart or has_key(state.joined_keys, entry.key):
            _take_vote(state, record, waiting)
        else:
            _take_event(state, record)


@inlined
def _end_run(state: JoinState) -> None:
    tally = state.tally[0]
    if tally.run != NONE:
        head, kind = state.journal.entries[tally.run].head + 0, KNOWN * (tally.run_stop != NONE)
        move(state, tally.run, head, tally.run_stop, OPEN | kind)
        tally.run = NONE


@inlined
def _strip_repeats(state: JoinState, holder: int, record: int) -> None:
    """Unmark what the chain has already: a labeller's second vote, or a second audit."""
    entries, label = state.journal.entries, state.journal.entries[record]
    at, labeller = entries[holder].head + 0, 0
    if label.marks & HAS_SEEN:
        labeller = digest(state.journal, record) & _LABELLER
    while at != NONE:
        shared = entries[at].marks & label.marks
        label.marks &= ~(shared & (VERIFIED | _HAS_TRUE))
        if shared & HAS_SEEN and digest(state.journal, at) & _LABELLER == labeller:
            label.marks &= ~HAS_SEEN
            state.tally[0].duplicate_labels += 1
        at = entries[at].link + 0


@inlined
def _take_vote(state: JoinState, record: int, waiting: int) -> None:
    tally, entries = state.tally[0], state.journal.entries
    label = entries[record]
    tally.labels_taken += 1
    drop_features(state.journal, label)
    holder = waiting
    if waiting == NONE:
        hand_over(state, record)
        holder = find(state.journal, label.key, EARLY)
    if holder != NONE:
        _strip_repeats(state, holder, record)
        if waiting != NONE and label.marks & LABELLED:
            tally.joined += 1
            if tally.run == NONE:
                was_taught = has_any(entries, waiting, LABELLED)
                tally.run, tally.run_stop = waiting, entries[waiting].head if was_taught else NONE
        if label.marks & (LABELLED | _HAS_TRUE):
            attach(state, holder, record)
    elif label.marks & LABELLED:
        if has_key(state.joined_keys, label.key):
            tally.duplicate_labels += 1
        else:
            enqueue(state, record, EARLY)


@inlined
def _take_event(state: JoinState, record: int) -> None:
    tally, entries = state.tally[0], state.journal.entries
    tally.arrivals += 1
    if not entries[record].key:
        move(state, record, record, NONE, FIRST)
        return
    early = find(state.journal, entries[record].key, EARLY)
    if early != NONE:
        _strip_repeats(state, early, record)
        adopt(state, record, early)
        at = entries[record].head + 0
        while at != record:
            tally.joined += entries[at].marks & LABELLED != 0
            at = entries[at].link + 0
    enqueue(state, record, WAITING)
    move(state, record, NONE, NONE, FIRST)
    if has_any(entries, record, LABELLED):
        tally.run, tally.run_stop = record, NONE
