"""What leaves the join because its time is up, or because there is no room."""

from unflip.join.clock import MONTH
from unflip.join.finished import finish
from unflip.join.queues import (
    DELAYED,
    EARLY,
    KEPT,
    KNOWN,
    LABELLED,
    MOVES_PER_RECORD,
    QUEUES,
    VERIFIED,
    WAITING,
    Desk,
    dequeue,
    has_any,
    move,
    oldest,
)
from unflip.store.journal import find, look_ahead
from unflip.store.parts import NONE
from unflip.tables import Record
from unflip_records.jit import inlined

KEPT_SHARE = 8  # events that are only kept for revisions take at most this fraction of the bytes


@inlined
def next_record(desk: Desk, arrivals_before: int) -> int:
    """Let all go that is due before the next record, and return that. NONE: stop for now."""
    tally, entries = desk.tally[0], desk.pages.entries
    while tally.moves + MOVES_PER_RECORD <= len(desk.moves):
        if tally.arrivals > arrivals_before and not tally.arrivals & desk.rules.pause_every - 1:
            break
        anchor = _next_to_leave(desk)
        if anchor != NONE:
            _release(desk, anchor)
        elif tally.next == len(entries):
            break
        elif _next_tick(desk).clock > tally.clock:
            tally.clock = _next_tick(desk).clock
        else:
            _start_wait(desk)
            look_ahead(entries, desk.pages.slots, tally.next)
            look_ahead(entries, desk.finished.slots, tally.next)
            tally.next += 1
            return tally.next - 1  # type: ignore[no-any-return]
    return NONE


@inlined
def _next_tick(desk: Desk) -> Record:
    return desk.ticks[len(desk.ticks) - len(desk.pages.entries) + desk.tally[0].next]


@inlined
def _start_wait(desk: Desk) -> None:
    """A doubted record waits from its own time, or at last from that of the next record."""
    tally, entries, tick = desk.tally[0], desk.pages.entries, _next_tick(desk)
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
def is_delay_over(desk: Desk, event: Record) -> bool:
    tally, rules = desk.tally[0], desk.rules
    return bool(
        tally.arrivals - event.arrived >= rules.delay_events
        or tally.clock - event.clock >= rules.delay_seconds
        or tally.is_ending
    )


@inlined
def _next_to_leave(desk: Desk) -> int:
    tally, rules, entries, queues = desk.tally[0], desk.rules, desk.pages.entries, desk.queues
    delayed = queues[DELAYED]
    # A waiting event may yet become a delayed one, so the search stops at what is not due.
    while delayed.count and is_delay_over(desk, entries[delayed.oldest]):
        if entries[delayed.oldest].queue == DELAYED:
            return delayed.oldest  # type: ignore[no-any-return]
        delayed.oldest += 1
    for queue in (WAITING, EARLY, KEPT):
        if queues[queue].count:
            anchor = oldest(desk, queue)
            if _is_wait_over(desk, entries[anchor], tally.clock):
                return anchor
            if queues[queue].count > rules.capacity:
                tally.evicted += queue != KEPT
                return anchor
    anchor = _next_verified(desk) if tally.is_ending else _missed_by_doubted(desk)
    return _next_to_make_room(desk) if anchor == NONE else anchor


@inlined
def _next_verified(desk: Desk) -> int:
    """At the end of a log, a verified label stops waiting for its event's seen label."""
    tally, entries = desk.tally[0], desk.pages.entries
    while tally.holds_verified and tally.searched < len(entries):
        if entries[tally.searched].queue == WAITING and has_any(entries, tally.searched, VERIFIED):
            return tally.searched  # type: ignore[no-any-return]
        tally.searched += 1
    return NONE


@inlined
def _missed_by_doubted(desk: Desk) -> int:
    """What the next record comes too late for, if its leap is short enough to be likely a pause."""
    tally, entries = desk.tally[0], desk.pages.entries
    if tally.next == len(entries) or _next_tick(desk).since <= _next_tick(desk).clock:
        return NONE
    time = _next_tick(desk).since
    for queue in (WAITING, EARLY, KEPT):
        anchor = find(desk.pages, entries[tally.next].key, queue)
        is_late = anchor != NONE and _is_wait_over(desk, entries[anchor], time)
        if is_late and not _is_wait_over(desk, entries[anchor], time - MONTH):
            return anchor
    return NONE


@inlined
def _is_wait_over(desk: Desk, anchor: Record, time: float) -> bool:
    tally, rules = desk.tally[0], desk.rules
    events, seconds = tally.arrivals - anchor.arrived, time - anchor.clock
    if anchor.queue == EARLY:
        return bool(events > rules.label_wait_events or seconds > rules.label_wait_seconds)
    if tally.is_ending and (rules.silence_is_negative or rules.gathers_votes):
        return True
    return bool(events > rules.wait_events or seconds > rules.wait_seconds)


@inlined
def _next_to_make_room(desk: Desk) -> int:
    """A kept event goes before any that still waits."""
    tally, queues, limit = desk.tally[0], desk.queues, desk.rules.byte_limit
    total = -queues[EARLY].count * tally.note_bytes
    for queue in range(WAITING, QUEUES):
        total += queues[queue].bytes + queues[queue].count * tally.note_bytes
    kept = queues[KEPT].bytes + queues[KEPT].count * tally.note_bytes
    if kept and (total > limit or kept * KEPT_SHARE > limit):
        return oldest(desk, KEPT)
    if total <= limit:
        return NONE
    tally.evicted += 1
    first = tally.next
    for queue in range(WAITING, KEPT):
        if queues[queue].count:
            first = min(first, oldest(desk, queue))
    return first  # type: ignore[no-any-return]


@inlined
def _release(desk: Desk, anchor: int) -> None:
    tally, rules, entries = desk.tally[0], desk.rules, desk.pages.entries
    queue, head = entries[anchor].queue, entries[anchor].head + 0
    dequeue(desk, anchor)
    stop, is_labelled = NONE, has_any(entries, anchor, LABELLED)
    if queue == EARLY:
        tally.dropped_labels += 1
    elif queue == WAITING and not (is_labelled or rules.silence_is_negative):
        tally.dropped_events += 1
    elif queue != KEPT:
        if queue == WAITING and is_labelled:
            finish(desk.finished, entries[anchor].key)
        if tally.run == anchor:
            tally.run, stop = NONE, tally.run_stop
        elif rules.gathers_votes:
            stop = head
        move(desk, anchor, head, stop, KNOWN * (stop != NONE))
