"""Events and labels that arrive apart, matched by id.

Where silence is negative, every event waits equally long, labelled or not. Learning the positives
as they come, and the negatives only later, would skew the model.
"""

import numpy as np

from unflip.features.cell_loop import Content
from unflip.join.layout import DENSE
from unflip.join.queues import (
    AGAIN,
    CONTENT_SHIFT,
    DELAYED,
    EARLY,
    FIRST,
    HAS_SEEN,
    KEPT,
    KNOWN,
    LABELLED,
    TAUGHT,
    VERIFIED,
    WAITING,
    JoinState,
    adopt,
    attach,
    dequeue,
    digest,
    drop_features,
    enqueue,
    event_of,
    hand_over,
    has_any,
    is_delay_over,
    move,
    next_record,
    source_of,
)
from unflip.store.index import add_key, has_key
from unflip.store.journal import JournalArrays, find
from unflip.store.parts import NONE, span_of
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import word_at

_BLANK, _FEATURES = int(Content.BLANK), int(Content.FEATURES)


@compiled
def pair(state: JoinState) -> None:
    """Route records until none is left, the moves are full, or a pause is due."""
    tally, journal = state.tally[0], state.journal
    arrivals = tally.arrivals
    while True:
        record = next_record(state, arrivals)
        if record == NONE:
            return
        entry = journal.entries[record]
        waiting = find(journal, entry.key, WAITING)
        tally.has_seen_labels |= entry.marks & HAS_SEEN != 0
        # A blank record is an event, until the log shows that labels come apart.
        is_bare = entry.marks >> CONTENT_SHIFT < (_FEATURES if tally.expects_labels else _BLANK)
        may_answer = waiting != NONE and entry.marks & LABELLED != 0
        if (entry.key and is_bare) or (may_answer and not _contradicts(journal, record, waiting)):
            _take_label(state, record, waiting)
        else:
            _take_event(state, record, waiting)


@inlined
def _contradicts(journal: JournalArrays, record: int, event: int) -> bool:
    """Whether the record differs in most of the event's dense values, and so is another event."""
    ours, size = span_of(journal.data, journal.entries[event].start, DENSE)
    theirs, their_size = span_of(journal.data, journal.entries[record].start, DENSE)
    margin = 0
    for at in range(0, min(size, their_size), 8):
        own = np.int64(word_at(journal.data, ours + at)).view(np.float64)
        other = np.int64(word_at(journal.data, theirs + at)).view(np.float64)
        margin += 2 * (own < other or own > other) - (own == own)
    return margin > 0


@inlined
def _holds_all(state: JoinState) -> bool:
    return state.rules.silence_is_negative and state.tally[0].expects_labels != 0


@inlined
def _is_answered(state: JoinState, anchor: int) -> bool:
    """Whether a chain has its seen label. A verified one is judged by that, so it ends no wait."""
    return has_any(state.journal.entries, anchor, HAS_SEEN)


@inlined
def _is_taught_alone(state: JoinState, event: int) -> bool:
    """Mark a waiting event whose verified label is due now, as the stream may have no others."""
    entries, rules = state.journal.entries, state.rules
    is_held = rules.silence_is_negative or min(rules.delay_events, rules.delay_seconds) < np.inf
    if is_held or state.tally[0].has_seen_labels or entries[event].marks & TAUGHT:
        return False
    entries[event].marks |= TAUGHT * has_any(entries, event, VERIFIED)
    return bool(entries[event].marks & TAUGHT)


@inlined
def _take_label(state: JoinState, record: int, waiting: int) -> None:
    tally, entries = state.tally[0], state.journal.entries
    label = entries[record]
    tally.labels_taken += 1
    tally.expects_labels = True
    drop_features(state.journal, label)
    if waiting == NONE:
        hand_over(state, record)
        if not label.marks & LABELLED:
            return
    elif not _is_answered(state, waiting) and _fills_gap(state, waiting, label.marks & LABELLED):
        attach(state, waiting, record)
        if not _is_answered(state, waiting):
            tally.holds_verified = True
            if _is_taught_alone(state, waiting):
                move(state, waiting, record, NONE, 0)
        else:
            tally.joined += 1
            if not _holds_all(state):
                _learn_joined(state, waiting, record)
        return
    holder = waiting
    for queue in range(EARLY, KEPT + 1):
        if holder == NONE:
            holder = find(state.journal, label.key, queue)
    if holder != NONE and _revise(state, holder, record):
        return
    is_paired = holder != NONE and entries[holder].queue <= EARLY
    if is_paired or has_key(state.joined_keys, label.key):
        tally.duplicate_labels += 1
    else:
        enqueue(state, record, EARLY)


@inlined
def _learn_joined(state: JoinState, event: int, label: int) -> None:
    entries = state.journal.entries
    add_key(state.joined_keys, entries[event].key)
    dequeue(state, event)
    if state.rules.delay_seconds < np.inf and not is_delay_over(state, entries[event]):
        _hold(state, event, DELAYED)
    else:
        is_again = entries[event].marks & TAUGHT != 0
        move(state, event, label, NONE, AGAIN * is_again)
        _keep(state, label)


@inlined
def _keep(state: JoinState, anchor: int) -> None:
    """A verified label is final."""
    entries = state.journal.entries
    if state.rules.revises and entries[anchor].key and not has_any(entries, anchor, VERIFIED):
        _hold(state, anchor, KEPT)


@inlined
def _hold(state: JoinState, anchor: int, queue: int) -> None:
    """Of two events with one id, a revision is for the later."""
    earlier = find(state.journal, state.journal.entries[anchor].key, queue)
    if earlier != NONE and queue == KEPT:
        dequeue(state, earlier)
    elif earlier != NONE:
        state.journal.entries[earlier].key = 0
    enqueue(state, anchor, queue)


@inlined
def _revise(state: JoinState, holder: int, record: int) -> bool:
    """Take a further label for a chain that has one, if it says something new."""
    tally, rules, entries = state.tally[0], state.rules, state.journal.entries
    marks, seen = entries[record].marks, source_of(entries, holder, HAS_SEEN)
    is_kept, head = entries[holder].queue == KEPT, entries[holder].head + 0
    lacking = LABELLED if rules.revises else VERIFIED
    may_differ = rules.revises and marks & HAS_SEEN != 0 and seen != NONE
    if may_differ and digest(state.journal, seen) != digest(state.journal, record):
        tally.revised_labels += 1
    elif is_kept or not _fills_gap(state, holder, marks & lacking):
        return False
    attach(state, holder, record)
    if is_kept:
        move(state, event_of(entries, holder), record, head, KNOWN)
    return True


@inlined
def _fills_gap(state: JoinState, holder: int, marks: int) -> bool:
    """Whether the chain lacks one of these labels."""
    while marks and has_any(state.journal.entries, holder, marks & -marks):
        marks &= marks - 1
    return marks != 0


@inlined
def _take_event(state: JoinState, record: int, waiting: int) -> None:
    tally, rules, entries = state.tally[0], state.rules, state.journal.entries
    event = entries[record]
    tally.arrivals += 1
    is_open = event.key != 0 and not _is_answered(state, record)
    if is_open and (waiting != NONE or has_key(state.joined_keys, event.key)):
        if not event.marks & VERIFIED:
            tally.duplicate_events += 1
            move(state, record, NONE, NONE, FIRST)
            return
        is_open = False  # No seen label will come for it.
    early = find(state.journal, event.key, EARLY) if is_open else NONE
    if early != NONE:
        adopt(state, record, early)
        if _is_answered(state, record):
            add_key(state.joined_keys, event.key)
            tally.joined += 1
            is_open = False
    is_open &= not rules.silence_is_negative
    is_labelled = rules.silence_is_negative or has_any(entries, record, LABELLED)
    head = NONE
    if _holds_all(state) or is_open:
        tally.expects_labels = True
        tally.holds_verified |= has_any(entries, record, VERIFIED)
        if waiting != NONE:
            event.key = 0
        enqueue(state, record, WAITING)
        if _is_taught_alone(state, record):
            head = event.head + 0
    elif is_labelled and min(rules.delay_events, rules.delay_seconds) < np.inf:
        _hold(state, record, DELAYED)
    else:
        head = event.head + 0
        if rules.keeps_labelled or tally.labels_taken:
            _keep(state, record)
    move(state, record, head, NONE, FIRST)
