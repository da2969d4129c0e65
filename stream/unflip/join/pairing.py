"""Events and labels that arrive apart, matched by id.

Where silence is negative, every event waits equally long, labelled or not. Learning the positives
as they come, and the negatives only later, would skew the model.
"""

import numpy as np

from unflip.features.cell_loop import Content
from unflip.join.expiry import is_delay_over, next_record
from unflip.join.finished import finish, is_finished
from unflip.join.layout import DENSE
from unflip.join.queues import (
    CONTENT_SHIFT,
    DELAYED,
    EARLY,
    FIRST,
    HAS_SEEN,
    KEPT,
    KNOWN,
    LABELLED,
    VERIFIED,
    WAITING,
    Desk,
    adopt,
    attach,
    dequeue,
    digest,
    drop_features,
    enqueue,
    hand_over,
    has_any,
    move,
    source_of,
)
from unflip.store.journal import Pages, find
from unflip.store.parts import NONE, span_of
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import word_at

_BLANK, _FEATURES = int(Content.BLANK), int(Content.FEATURES)


@compiled
def pair(desk: Desk) -> None:
    """Route records until none is left, the moves are full, or a pause is due."""
    tally, pages = desk.tally[0], desk.pages
    arrivals = tally.arrivals
    while True:
        record = next_record(desk, arrivals)
        if record == NONE:
            return
        entry = pages.entries[record]
        waiting = find(pages, entry.key, WAITING)
        tally.has_seen_labels |= entry.marks & HAS_SEEN != 0
        # A blank record is an event, until the log shows that labels come apart.
        is_bare = entry.marks >> CONTENT_SHIFT < (_FEATURES if tally.expects_labels else _BLANK)
        may_answer = waiting != NONE and entry.marks & LABELLED != 0
        if (entry.key and is_bare) or (may_answer and not _contradicts(pages, record, waiting)):
            _take_label(desk, record, waiting)
        else:
            _take_event(desk, record, waiting)


@inlined
def _contradicts(pages: Pages, record: int, event: int) -> bool:
    """Whether the record differs in most of the event's dense values, and so is another event."""
    ours, size = span_of(pages.data, pages.entries[event].start, DENSE)
    theirs, their_size = span_of(pages.data, pages.entries[record].start, DENSE)
    margin = 0
    for at in range(0, min(size, their_size), 8):
        own = np.int64(word_at(pages.data, ours + at)).view(np.float64)
        other = np.int64(word_at(pages.data, theirs + at)).view(np.float64)
        margin += 2 * (own < other or own > other) - (own == own)
    return margin > 0


@inlined
def _holds_all(desk: Desk) -> bool:
    return desk.rules.silence_is_negative and desk.tally[0].expects_labels != 0


@inlined
def _is_answered(desk: Desk, anchor: int) -> bool:
    """Whether a chain has the label that its event waits for.

    A verified label is judged against the seen one, so it ends no wait in a stream that has those.
    """
    awaited = HAS_SEEN if desk.tally[0].has_seen_labels or _holds_all(desk) else LABELLED
    return has_any(desk.pages.entries, anchor, awaited)


@inlined
def _take_label(desk: Desk, record: int, waiting: int) -> None:
    tally, entries = desk.tally[0], desk.pages.entries
    label = entries[record]
    tally.labels_taken += 1
    tally.expects_labels = True
    drop_features(desk.pages, label)
    if waiting == NONE:
        hand_over(desk, record)
        if not label.marks & LABELLED:
            return
    elif not _is_answered(desk, waiting) and _fills_gap(desk, waiting, label.marks & LABELLED):
        attach(desk, waiting, record)
        if not _is_answered(desk, waiting):
            tally.holds_verified = True
        else:
            tally.joined += 1
            if not _holds_all(desk):
                _learn_joined(desk, waiting, record)
        return
    holder = waiting
    for queue in range(EARLY, KEPT + 1):
        if holder == NONE:
            holder = find(desk.pages, label.key, queue)
    if holder != NONE and _revise(desk, holder, record):
        return
    is_paired = holder != NONE and entries[holder].queue <= EARLY
    if is_paired or is_finished(desk.finished, label.key):
        tally.duplicate_labels += 1
    else:
        enqueue(desk, record, EARLY)


@inlined
def _learn_joined(desk: Desk, event: int, label: int) -> None:
    entries = desk.pages.entries
    finish(desk.finished, entries[event].key)
    dequeue(desk, event)
    if desk.rules.delay_seconds < np.inf and not is_delay_over(desk, entries[event]):
        _hold(desk, event, DELAYED)
    else:
        move(desk, event, label, NONE, 0)
        _keep(desk, label)


@inlined
def _keep(desk: Desk, anchor: int) -> None:
    """A verified label is final."""
    entries = desk.pages.entries
    if desk.rules.revises and entries[anchor].key and not has_any(entries, anchor, VERIFIED):
        _hold(desk, anchor, KEPT)


@inlined
def _hold(desk: Desk, anchor: int, queue: int) -> None:
    """Of two events with one id, a revision is for the later."""
    earlier = find(desk.pages, desk.pages.entries[anchor].key, queue)
    if earlier != NONE and queue == KEPT:
        dequeue(desk, earlier)
    elif earlier != NONE:
        desk.pages.entries[earlier].key = 0
    enqueue(desk, anchor, queue)


@inlined
def _revise(desk: Desk, holder: int, record: int) -> bool:
    """Take a further label for a chain that has one, if it says something new."""
    tally, rules, entries = desk.tally[0], desk.rules, desk.pages.entries
    marks, seen = entries[record].marks, source_of(entries, holder, HAS_SEEN)
    is_kept, head = entries[holder].queue == KEPT, entries[holder].head + 0
    lacking = LABELLED if rules.revises else VERIFIED * rules.hands_over
    may_differ = rules.revises and marks & HAS_SEEN != 0 and seen != NONE
    if may_differ and digest(desk.pages, seen) != digest(desk.pages, record):
        tally.revised_labels += 1
    elif is_kept or not _fills_gap(desk, holder, marks & lacking):
        return False
    attach(desk, holder, record)
    if is_kept:
        event = holder
        while entries[event].link != NONE:
            event = entries[event].link + 0
        move(desk, event, record, head, KNOWN)
    return True


@inlined
def _fills_gap(desk: Desk, holder: int, marks: int) -> bool:
    """Whether the chain lacks one of these labels."""
    while marks and has_any(desk.pages.entries, holder, marks & -marks):
        marks &= marks - 1
    return marks != 0


@inlined
def _take_event(desk: Desk, record: int, waiting: int) -> None:
    tally, rules, entries = desk.tally[0], desk.rules, desk.pages.entries
    event = entries[record]
    tally.arrivals += 1
    is_open = event.key != 0 and not _is_answered(desk, record)
    if is_open and (waiting != NONE or is_finished(desk.finished, event.key)):
        if not event.marks & VERIFIED:
            tally.duplicate_events += 1
            move(desk, record, NONE, NONE, FIRST)
            return
        is_open = False  # No seen label will come for it.
    early = find(desk.pages, event.key, EARLY) if is_open else NONE
    if early != NONE:
        adopt(desk, record, early)
        if _is_answered(desk, record):
            finish(desk.finished, event.key)
            tally.joined += 1
            is_open = False
    is_open &= not rules.silence_is_negative
    is_labelled = rules.silence_is_negative or has_any(entries, record, LABELLED)
    head = NONE
    if _holds_all(desk) or is_open:
        tally.expects_labels = True
        tally.holds_verified |= has_any(entries, record, VERIFIED)
        if waiting != NONE:
            event.key = 0
        enqueue(desk, record, WAITING)
    elif is_labelled and min(rules.delay_events, rules.delay_seconds) < np.inf:
        _hold(desk, record, DELAYED)
    else:
        head = event.head + 0
        if rules.keeps_labelled or tally.labels_taken:
            _keep(desk, record)
    move(desk, record, head, NONE, FIRST)
