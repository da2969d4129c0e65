"""The join's compiled state: records in a journal, the queues they wait in, and when they leave.

A chain is an event's labels, newest first, and then the event. One of its records, the anchor,
stands for it in a queue. The loops never copy a record. They list moves, which are rows for the
learner.
"""

from typing import NamedTuple

import numpy as np

from unflip.join.clock import MONTH
from unflip.join.layout import AUDITED, CONTEXT, CORRECTED, DIGEST, SEEN
from unflip.store.index import RecentKeys, add_key
from unflip.store.journal import (
    CHAINED,
    ENTRY_BYTES,
    FIRST_QUEUE,
    FREE,
    JournalArrays,
    enter,
    find,
    look_ahead,
)
from unflip.store.parts import NONE, place_of, span_of
from unflip.tables import Record, Table
from unflip_records.characters import byte_at
from unflip_records.jit import inlined
from unflip_records.jit.bits import word_at

WAITING = FIRST_QUEUE  # events, for their label
EARLY = WAITING + 1  # labels, for their event
DELAYED = EARLY + 1  # labelled events, for their delay to pass
KEPT = DELAYED + 1  # learned events, in case their label is revised
QUEUES = KEPT + 1
QUEUE = np.dtype([(name, np.int64) for name in ("count", "bytes", "oldest")])

# A record's marks: a bit for each label that it has, and above those its `Content`.
HAS_SEEN, VERIFIED = 1 << SEEN, 1 << AUDITED | 1 << CORRECTED
LABELLED, CONTENT_SHIFT = HAS_SEEN | VERIFIED, 4
TAUGHT = 1 << 6  # the event was learned while it waited

# A move has the labels of its chain from `head` up to `stop`.
MOVE = np.dtype([(name, np.int64) for name in ("event", "head", "stop", "kind")])
FIRST = 1  # the event is scored for the first time
KNOWN = 2  # it has been learned before
OPEN = 4  # more votes may follow
UNMATCHED = 8  # not for the learner: an audit or correction whose event does not wait here
AGAIN = 16  # it was learned from a verified label alone, and now has its seen one
MOVES_PER_RECORD = 3

COUNTS = (
    "joined",
    "dropped_events",
    "dropped_labels",
    "duplicate_events",
    "duplicate_labels",
    "revised_labels",
)
TALLY = np.dtype(
    [
        *((name, np.int64) for name in (*COUNTS, "evicted", "arrivals", "labels_taken")),
        ("clock", np.float64),
        ("note_bytes", np.int64),  # allowed for each event's first prediction
        ("run", np.int64),  # the event whose latest votes are not taught yet
        ("run_stop", np.int64),  # where its chain began before them
        ("doubted", np.int64),  # the latest records, whose times the clock doubts
        ("expects_labels", np.bool_),
        ("has_seen_labels", np.bool_),  # the stream has had one
        ("holds_verified", np.bool_),  # a verified label has waited with its event
        ("next", np.int64),  # the first record that has not been routed
        ("moves", np.int64),
        ("is_idle", np.bool_),
        ("is_ending", np.bool_),
        ("searched", np.int64),  # records, at the end, for a verified label that still waits
    ]
)


class JoinRules(NamedTuple):
    """The join's options, for compiled code. A wait is infinite in the unit it does not use."""

    capacity: int
    byte_limit: int
    wait_events: float
    wait_seconds: float
    label_wait_events: float
    label_wait_seconds: float
    delay_events: float
    delay_seconds: float
    pause_every: int  # events, a power of two; then the caller measures a prediction's size
    silence_is_negative: bool
    revises: bool
    keeps_labelled: bool  # events that came with their label are kept for revisions too
    gathers_votes: bool
    has_label_source: bool


class JoinState(NamedTuple):
    """All that the compiled loops of the join read and change."""

    journal: JournalArrays
    joined_keys: RecentKeys  # of the latest events that have had their label, to know a duplicate
    queues: Table
    tally: Table  # one record
    ticks: Table  # the clock's, for the newest records
    moves: Table
    rules: JoinRules


@inlined
def move(state: JoinState, event: int, head: int, stop: int, kind: int) -> None:
    """List a row for the learner: an event, with the labels of its chain from `head` to `stop`."""
    tally = state.tally[0]
    made = state.moves[tally.moves]
    made.event, made.head, made.stop, made.kind = event, head, stop, kind
    tally.moves += 1


@inlined
def enqueue(state: JoinState, anchor: int, queue: int) -> None:
    """Put a chain at the end of a queue."""
    entries, totals = state.journal.entries, state.queues[queue]
    if entries[anchor].key:
        enter(entries, state.journal.slots, anchor)
    totals.bytes += _set_chain(entries, anchor, CHAINED)
    totals.count += 1
    totals.oldest = min(totals.oldest, anchor)
    entries[anchor].queue = queue


@inlined
def dequeue(state: JoinState, anchor: int) -> None:
    """Take a chain out of its queue, and free its records."""
    totals = state.queues[state.journal.entries[anchor].queue]
    totals.bytes -= _set_chain(state.journal.entries, anchor, FREE)
    totals.count -= 1


@inlined
def _set_chain(entries: Table, anchor: int, queue: int) -> int:
    """Return the chain's bytes."""
    size, at = 0, entries[anchor].head
    while at != NONE:
        entries[at].queue = queue
        size, at = size + ENTRY_BYTES + entries[at].size, entries[at].link
    return size


@inlined
def oldest(state: JoinState, queue: int) -> int:
    """The first anchor of a queue that is not empty."""
    totals = state.queues[queue]
    while state.journal.entries[totals.oldest].queue != queue:
        totals.oldest += 1
    return totals.oldest  # type: ignore[no-any-return]


@inlined
def drop_features(journal: JournalArrays, label: Record) -> None:
    """Shorten a record that is only a label."""
    label.size = place_of(journal.data, label.start, CONTEXT) - label.start


@inlined
def attach(state: JoinState, anchor: int, record: int) -> None:
    """Put a label at the head of a queued chain."""
    holder, label = state.journal.entries[anchor], state.journal.entries[record]
    label.link, label.queue, holder.head = holder.head, CHAINED, record
    state.queues[holder.queue].bytes += ENTRY_BYTES + label.size


@inlined
def adopt(state: JoinState, event: int, early: int) -> None:
    """Give a new event the labels that came before it."""
    entries = state.journal.entries
    dequeue(state, early)
    entries[event].head, entries[early].link = entries[early].head, event


@inlined
def first_with(entries: Table, head: int, stop: int, marks: int) -> int:
    """The newest record from `head` up to `stop` that has any of these marks, or NONE."""
    while head != stop:
        if entries[head].marks & marks:
            return head
        head = np.int64(entries[head].link)  # type: ignore[assignment]
    return NONE


@inlined
def source_of(entries: Table, anchor: int, marks: int) -> int:
    """The chain's newest record with any of these marks, or NONE."""
    return first_with(entries, np.int64(entries[anchor].head), NONE, marks)  # type: ignore[arg-type]


@inlined
def event_of(entries: Table, record: int) -> int:
    """The end of a record's chain, which is its event once that has come."""
    while entries[record].link != NONE:
        record = entries[record].link + 0
    return record


@inlined
def has_any(entries: Table, anchor: int, marks: int) -> bool:
    """Whether a chain has a record with any of these marks."""
    return source_of(entries, anchor, marks) != NONE


@inlined
def digest(journal: JournalArrays, record: int) -> int:
    """Equal for records whose seen labels are equal."""
    start = journal.entries[record].start
    at = span_of(journal.data, start, DIGEST)[0]
    if at == NONE:
        return byte_at(journal.data, span_of(journal.data, start, SEEN)[0])
    return int(np.int64(word_at(journal.data, at)))


@inlined
def hand_over(state: JoinState, record: int) -> None:
    """Send on the audit or correction of a record whose event does not wait."""
    label = state.journal.entries[record]
    if label.marks & VERIFIED:
        move(state, record, NONE, NONE, UNMATCHED)
        label.marks &= ~VERIFIED


KEPT_SHARE = 8  # events that are only kept for revisions take at most this fraction of the bytes


@inlined
def next_record(state: JoinState, arrivals_before: int) -> int:
    """Let all go that is due before the next record, and return that. NONE: stop for now."""
    tally, entries = state.tally[0], state.journal.entries
    while tally.moves + MOVES_PER_RECORD <= len(state.moves):
        if tally.arrivals > arrivals_before and not tally.arrivals & state.rules.pause_every - 1:
            break
        anchor = _next_to_leave(state)
        if anchor != NONE:
            _release(state, anchor)
        elif tally.next == len(entries):
            break
        elif _next_tick(state).clock > tally.clock:
            tally.clock = _next_tick(state).clock
        else:
            _start_wait(state)
            look_ahead(entries, state.journal.slots, tally.next)
            look_ahead(entries, state.joined_keys.slots, tally.next)
            tally.next += 1
            return tally.next - 1  # type: ignore[no-any-return]
    return NONE


@inlined
def _next_tick(state: JoinState) -> Record:
    return state.ticks[len(state.ticks) - len(state.journal.entries) + state.tally[0].next]


@inlined
def _start_wait(state: JoinState) -> None:
    """A doubted record waits from its own time, or at last from that of the next record."""
    tally, entries, tick = state.tally[0], state.journal.entries, _next_tick(state)
    entries[tally.next].arrived = tally.arrivals + 1
    entries[tally.next].clock = max(tick.since, tally.clock)
    if tick.since > tick.clock:
        tally.doubted += 1
    elif tally.doubted:
        latest = tally.clock
        for doubted in range(tally.next - 1, max(tally.next - tally.doubted, 0) - 1, -1):
            entries[doubted].clock = min(entries[doubted].clock, latest)
            if entries[doubted].clock > latest - MONTH:  # or it is wrong itself
                latest = entries[doubted].clock
        tally.doubted = 0


@inlined
def is_delay_over(state: JoinState, event: Record) -> bool:
    tally, rules = state.tally[0], state.rules
    return bool(
        tally.arrivals - event.arrived >= rules.delay_events
        or tally.clock - event.clock >= rules.delay_seconds
        or tally.is_ending
    )


@inlined
def _next_to_leave(state: JoinState) -> int:
    tally, rules, entries, queues = state.tally[0], state.rules, state.journal.entries, state.queues
    delayed = queues[DELAYED]
    # A waiting event may yet become a delayed one, so the search stops at what is not due.
    while delayed.count and is_delay_over(state, entries[delayed.oldest]):
        if entries[delayed.oldest].queue == DELAYED:
            return delayed.oldest  # type: ignore[no-any-return]
        delayed.oldest += 1
    for queue in (WAITING, EARLY, KEPT):
        if queues[queue].count:
            anchor = oldest(state, queue)
            if _is_wait_over(state, entries[anchor], tally.clock):
                return anchor
            if queues[queue].count > rules.capacity:
                tally.evicted += queue != KEPT
                return anchor
    anchor = _next_verified(state) if tally.is_ending else _missed_by_doubted(state)
    return _next_to_make_room(state) if anchor == NONE else anchor


@inlined
def _next_verified(state: JoinState) -> int:
    """At the end of a log, a verified label stops waiting for its event's seen label."""
    tally, entries = state.tally[0], state.journal.entries
    while tally.holds_verified and tally.searched < len(entries):
        if entries[tally.searched].queue == WAITING and has_any(entries, tally.searched, VERIFIED):
            return tally.searched  # type: ignore[no-any-return]
        tally.searched += 1
    return NONE


@inlined
def _missed_by_doubted(state: JoinState) -> int:
    """What the next record comes too late for, if its leap is short enough to be likely a pause."""
    tally, entries = state.tally[0], state.journal.entries
    if tally.next == len(entries) or _next_tick(state).since <= _next_tick(state).clock:
        return NONE
    time = _next_tick(state).since
    for queue in (WAITING, EARLY, KEPT):
        anchor = find(state.journal, entries[tally.next].key, queue)
        is_late = anchor != NONE and _is_wait_over(state, entries[anchor], time)
        if is_late and not _is_wait_over(state, entries[anchor], time - MONTH):
            return anchor
    return NONE


@inlined
def _is_wait_over(state: JoinState, anchor: Record, time: float) -> bool:
    tally, rules = state.tally[0], state.rules
    events, seconds = tally.arrivals - anchor.arrived, time - anchor.clock
    if anchor.queue == EARLY:
        return bool(events > rules.label_wait_events or seconds > rules.label_wait_seconds)
    if tally.is_ending and (rules.silence_is_negative or rules.gathers_votes):
        return True
    return bool(events > rules.wait_events or seconds > rules.wait_seconds)


@inlined
def _next_to_make_room(state: JoinState) -> int:
    """A kept event goes before any that still waits."""
    tally, queues, limit = state.tally[0], state.queues, state.rules.byte_limit
    total = -queues[EARLY].count * tally.note_bytes
    for queue in range(WAITING, QUEUES):
        total += queues[queue].bytes + queues[queue].count * tally.note_bytes
    kept = queues[KEPT].bytes + queues[KEPT].count * tally.note_bytes
    if kept and (total > limit or kept * KEPT_SHARE > limit):
        return oldest(state, KEPT)
    if total <= limit:
        return NONE
    tally.evicted += 1
    first = tally.next
    for queue in range(WAITING, KEPT):
        if queues[queue].count:
            first = min(first, oldest(state, queue))
    return first  # type: ignore[no-any-return]


@inlined
def _release(state: JoinState, anchor: int) -> None:
    tally, rules, entries = state.tally[0], state.rules, state.journal.entries
    queue, head = entries[anchor].queue, entries[anchor].head + 0
    dequeue(state, anchor)
    stop, is_labelled = NONE, has_any(entries, anchor, LABELLED)
    if queue == EARLY:
        tally.dropped_labels += 1
    elif queue == WAITING and not (is_labelled or rules.silence_is_negative):
        tally.dropped_events += 1
    elif queue == WAITING and entries[anchor].marks & TAUGHT and not rules.silence_is_negative:
        add_key(state.joined_keys, entries[anchor].key)
    elif queue != KEPT:
        if queue == WAITING and is_labelled:
            add_key(state.joined_keys, entries[anchor].key)
        if tally.run == anchor:
            tally.run, stop = NONE, tally.run_stop
        elif rules.gathers_votes:
            stop = head
        move(state, anchor, head, stop, KNOWN * (stop != NONE))
