"""What the join's compiled loops work on: records in a journal, each in a queue or in a chain.

A chain is an event's labels, newest first, and then the event. One of its records, the anchor,
stands for it in a queue. The loops never copy a record. They list moves, which are rows for the
learner.
"""

from typing import NamedTuple

import numpy as np

from unflip.join.finished import Finished
from unflip.join.layout import AUDITED, CONTEXT, CORRECTED, DIGEST, SEEN
from unflip.store.journal import CHAINED, ENTRY_BYTES, FIRST_QUEUE, FREE, Pages, enter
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

# A move has the labels of its chain from `head` up to `stop`.
MOVE = np.dtype([(name, np.int64) for name in ("event", "head", "stop", "kind")])
FIRST = 1  # the event is scored for the first time
KNOWN = 2  # it has been learned before
OPEN = 4  # more votes may follow
STRAY = 8  # not for the learner: an audit or correction whose event does not wait here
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


class Rules(NamedTuple):
    """The options. A wait or delay is infinite in the unit that it does not count in."""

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
    hands_over: bool


class Desk(NamedTuple):
    pages: Pages
    finished: Finished
    queues: Table
    tally: Table  # one record
    ticks: Table  # the clock's, for the newest records
    moves: Table
    rules: Rules


@inlined
def move(desk: Desk, event: int, head: int, stop: int, kind: int) -> None:
    tally = desk.tally[0]
    made = desk.moves[tally.moves]
    made.event, made.head, made.stop, made.kind = event, head, stop, kind
    tally.moves += 1


@inlined
def enqueue(desk: Desk, anchor: int, queue: int) -> None:
    entries, totals = desk.pages.entries, desk.queues[queue]
    if entries[anchor].key:
        enter(entries, desk.pages.slots, anchor)
    totals.bytes += _set_chain(entries, anchor, CHAINED)
    totals.count += 1
    totals.oldest = min(totals.oldest, anchor)
    entries[anchor].queue = queue


@inlined
def dequeue(desk: Desk, anchor: int) -> None:
    totals = desk.queues[desk.pages.entries[anchor].queue]
    totals.bytes -= _set_chain(desk.pages.entries, anchor, FREE)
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
def oldest(desk: Desk, queue: int) -> int:
    """The first anchor of a queue that is not empty."""
    totals = desk.queues[queue]
    while desk.pages.entries[totals.oldest].queue != queue:
        totals.oldest += 1
    return totals.oldest  # type: ignore[no-any-return]


@inlined
def drop_features(pages: Pages, label: Record) -> None:
    label.size = place_of(pages.data, label.start, CONTEXT) - label.start


@inlined
def attach(desk: Desk, anchor: int, record: int) -> None:
    """Put a label at the head of a queued chain."""
    holder, label = desk.pages.entries[anchor], desk.pages.entries[record]
    label.link, label.queue, holder.head = holder.head, CHAINED, record
    desk.queues[holder.queue].bytes += ENTRY_BYTES + label.size


@inlined
def adopt(desk: Desk, event: int, early: int) -> None:
    """Give a new event the labels that came before it."""
    entries = desk.pages.entries
    dequeue(desk, early)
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
    return first_with(entries, np.int64(entries[anchor].head), NONE, marks)  # type: ignore[arg-type]


@inlined
def has_any(entries: Table, anchor: int, marks: int) -> bool:
    return source_of(entries, anchor, marks) != NONE


@inlined
def digest(pages: Pages, record: int) -> int:
    """Equal for records whose seen labels are equal."""
    start = pages.entries[record].start
    at = span_of(pages.data, start, DIGEST)[0]
    if at == NONE:
        return byte_at(pages.data, span_of(pages.data, start, SEEN)[0])
    return int(np.int64(word_at(pages.data, at)))


@inlined
def hand_over(desk: Desk, record: int) -> None:
    """Send on the audit or correction of a record whose event does not wait."""
    label = desk.pages.entries[record]
    if desk.rules.hands_over and label.marks & VERIFIED:
        move(desk, record, NONE, NONE, STRAY)
        label.marks &= ~VERIFIED
