"""Learning from events that still wait, where only positives are reported.

A report is taught when it has come. A silent event is taught as a negative once, at an age that is
drawn from the reports' own delays. So both classes reach the learner equally late, and in the
proportions of a log whose reports have all come. docs/late-labels.md has the method.
"""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.join.delays import Delays, share_at
from unflip.join.queues import HAS_SEEN, TAUGHT, VERIFIED, WAITING, JoinRules, digest, source_of
from unflip.join.roster import Roster
from unflip.options.settings import Settings
from unflip.state import DeclaredState, Kept, Nested
from unflip.store.journal import Journal, JournalArrays
from unflip.store.parts import NONE
from unflip.tables import Record, Table
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import prefetch
from unflip_records.splitmix import finished

# Further marks of a record in the journal.
_VISITED = TAUGHT  # the event has reached the age that was drawn for it, in silence
_TOLD = 1 << 7  # the event's report was taught; on a later record, its verified label was

_SHORTEST, _LONGEST = 16, 1 << 14  # events between two rounds of visits
_SHARE_OF_PAST, _LONG_ENOUGH = 32, 1024  # rounds are at least this far apart, for speed
_SHARE_OF_WAITING = 32  # since each round looks at all that have had no lesson
_AGE_COIN, _LESSON_COIN = range(2)
_LEAD = 6  # events, which are fetched from memory while the earlier ones are looked at
_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's

_STANDING = np.dtype(
    [
        ("event", "i8"),  # its entry in the journal
        ("arrived", "i8"),
        ("age", "f8"),
        ("delay", "f8"),  # of its report; NaN if it is silent
        ("verified", "i8"),  # the later record with its verified label, if that is not taught yet
        ("marks", "u1"),
    ],
    align=True,
)


class VisitPlan(NamedTuple):
    """What a job's settings mean for the events that wait."""

    by_time: bool
    sets_wait: bool  # no --max-wait is given
    teaches: bool  # or else each event is learned only when its wait ends
    retracts: bool  # the learner can take back a lesson, given it again with a weight of -1
    is_binary: bool
    seed: int


class Lessons(NamedTuple):
    """Waiting events, and how each is taught. See `WaitingRows` for the columns."""

    events: Ints
    signs: Ints  # the seen label to teach, or 0 for the verified one
    is_known: Flags
    factor: Floats
    shown: Floats
    coins: Floats


def coins(seed: int, purpose: int, numbers: Ints) -> Floats:
    """From 0 to 1, by chance. Each depends on its number alone, so a resume draws the same."""
    thrown: Floats = _coin(_coin_key(seed, purpose), numbers.astype(np.uint64))
    return thrown


def _coin_key(seed: int, purpose: int) -> np.uint64:
    key: Any = np.array([seed % 2**64], np.uint64)
    return np.uint64(finished(finished(key + _STRIDE) + np.uint64(purpose))[0])  # type: ignore[index]


@inlined
def _coin(key: np.uint64, number: Any) -> Any:
    return finished(key + number * _STRIDE) / 2.0**64


class Visits(DeclaredState):
    """Looks at the waiting events at fixed counts of events, and says which to teach."""

    delays: Nested[Delays]
    period: Kept[int] = _SHORTEST  # a power of two: a round is due at each multiple of it
    carried: Kept[int] = 0  # events up to this count came to an earlier job

    def __init__(self, plan: VisitPlan) -> None:
        self.plan, self.delays = plan, Delays(by_time=plan.by_time)
        self.forget_places()

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None unless silence is negative."""
        is_binary = settings.kind == "binary"
        plan = VisitPlan(
            by_time=bool(settings.time),
            sets_wait=settings.max_wait is None,
            # An experiment's labels are made, or let go, when the wait ends.
            teaches=is_binary and not (settings.inject or min(settings.hold) < inf),
            retracts=settings.learner in ("unbiased", "weighted") and settings.rates is not None,
            is_binary=is_binary,
            seed=settings.seed,
        )
        return cls(plan) if settings.unlabelled_as_negative else None

    def rules(self, given: JoinRules) -> JoinRules:
        """The join's rules until the next round."""
        rules = given._replace(pause_every=min(self.period, given.pause_every))
        wait = self.delays.wait if self.plan.sets_wait and self.delays.wait else inf
        if self.plan.by_time:
            return rules._replace(wait_seconds=min(wait, rules.wait_seconds))
        return rules._replace(wait_events=min(wait, rules.wait_events))

    def forget_places(self) -> None:
        """The journal's entries have moved."""
        self._roster = Roster(by_time=self.plan.by_time)

    def round(self, journal: Journal, tally: Record, waiting: int) -> Iterator[Lessons]:
        """Estimate the delays anew, and give what is due: seen labels, then verified ones."""
        entries, arrivals = journal.entries, int(tally["arrivals"])
        now = float(tally["clock"] if self.plan.by_time else arrivals)
        self._roster.update(entries[: tally["next"]], int(tally["doubted"]))
        found = self._survey(journal, self._roster.answered, now)
        reported = found[~np.isnan(found["delay"])]
        self.delays.refit(reported["age"], reported["delay"])
        wanted = max(min(arrivals // _SHARE_OF_PAST, _LONG_ENOUGH), waiting // _SHARE_OF_WAITING)
        self.period = 1 << min(max(wanted, _SHORTEST), _LONGEST).bit_length() - 1
        if not self.plan.teaches:
            return
        told = reported["event"][reported["marks"] & _TOLD == 0]
        entries["marks"][told] |= _TOLD
        ripe = self._take_ripe(entries, now)
        due = self._survey(journal, np.sort(np.append(told, ripe)), now)
        entries["marks"][ripe] |= _VISITED
        is_positive, is_known = ~np.isnan(due["delay"]), due["marks"] & _VISITED != 0
        checked = found[found["verified"] != NONE]
        entries["marks"][checked["verified"]] |= _TOLD
        del entries  # a view would keep the journal from growing in place

        shown = np.where(is_positive | self.plan.retracts, 1.0, self.delays.share_by(due["age"]))
        luck = coins(self.plan.seed, _LESSON_COIN, due["arrived"])
        lessons = Lessons(
            due["event"], 2 * is_positive - 1, is_known, np.ones(len(due)), shown, luck
        )
        if self.plan.retracts:  # each report on a visited event follows its own retraction
            rows = np.repeat(np.arange(len(due)), 1 + is_known)
            lessons = Lessons._make(column[rows] for column in lessons)
            firsts = np.flatnonzero(np.diff(rows) == 0)
            lessons.signs[firsts], lessons.factor[firsts] = -1, -1.0
        yield lessons
        yield _alike(checked["event"], sign=0, factor=1.0)

    def _take_ripe(self, entries: Table, now: float) -> Ints:
        """Strike off the silent events that have reached the age drawn for them, and give those."""
        events, key = self._roster.untaught, _coin_key(self.plan.seed, _AGE_COIN)
        ripe = np.empty(len(events), np.int64)
        left, count = _part_ripe(events, now, key, self.delays.cautious_shares, ripe)
        self._roster.untaught, ripe = events[:left], ripe[:count]
        is_untaught = entries["marks"][ripe] & (_VISITED | _TOLD) == 0
        due: Ints = ripe[is_untaught & (entries["queue"][ripe] == WAITING)]
        return due

    def to_retract(self, journal: Journal, events: Ints) -> Flags:
        """Of events whose wait has ended: those taught as negatives, and since reported."""
        found = self._survey(journal, events)
        is_visited: Flags = found["marks"] & (_VISITED | _TOLD) == _VISITED
        is_reported: Flags = ~np.isnan(found["delay"])
        return is_visited & is_reported

    def retraction(self, events: Ints) -> Lessons:
        """Take back the lessons that these events are negatives."""
        return _alike(events, sign=-1, factor=-1.0)

    def finish(self, journal: Journal, events: Ints) -> tuple[Flags, Flags]:
        """Count events whose wait has ended. Say which were taught, and which with this label."""
        found = self._survey(journal, events)
        is_reported = ~np.isnan(found["delay"])
        self.delays.add_finished(found["delay"][is_reported])
        is_known = found["marks"] & (_VISITED | _TOLD) != 0
        return is_known, np.where(is_reported, found["marks"] & _TOLD != 0, is_known)

    def count_known(self, journal: Journal) -> int:
        """The waiting events that were taught already, or came to an earlier job."""
        entries = journal.entries
        is_known = (entries["marks"] & (_VISITED | _TOLD) != 0) | (
            entries["arrived"] <= self.carried
        )
        return int(np.count_nonzero(is_known & (entries["queue"] == WAITING)))

    def _survey(self, journal: Journal, events: Ints, now: float = 0.0) -> Table:
        found, plan = np.empty(len(events), _STANDING), self.plan
        _describe(journal.arrays(), events, now, plan.by_time, plan.is_binary, found)
        return found


def _alike(events: Ints, *, sign: int, factor: float) -> Lessons:
    ones = np.ones(len(events))
    return Lessons(events, np.full(len(events), sign), ones > 0, factor * ones, ones, 0 * ones)


@inlined
def _age(start: float, now: float) -> float:
    """Written so that the infinite times around the clock's start give 0."""
    return now - start if 0 < now - start < np.inf else 0.0


@compiled
def _part_ripe(
    events: Table, now: float, key: np.uint64, shares: Floats, ripe: Ints
) -> tuple[int, int]:
    """List the events that have reached the age drawn for them, and move the others to the front.

    Return the number of those others, and of the ripe ones.
    """
    left, count, edge = 0, 0, len(shares) - 1
    for event in events:
        place, arrived, start = event.event, event.arrived, event.start
        share, edge = share_at(shares, _age(start, now), edge)
        is_ripe, kept = _coin(key, arrived) < share, events[np.uint64(left)]
        kept.event, kept.arrived, kept.start, ripe[np.uint64(count)] = place, arrived, start, place
        left, count = left + (not is_ripe), count + is_ripe
    return left, count


@inlined
def _fetch_later(journal: JournalArrays, events: Ints, row: int) -> None:
    """An event leads to its newest label, and that to its bytes, so each is fetched in turn."""
    entries, last = journal.entries, len(events) - 1
    prefetch(entries, events[min(row + 3 * _LEAD, last)] + 1)  # an entry's links are at its end
    prefetch(entries, events[min(row + 3 * _LEAD, last)])
    prefetch(entries, entries[events[min(row + 2 * _LEAD, last)]].head + 1)
    prefetch(entries, entries[events[min(row + 2 * _LEAD, last)]].head + 0)
    soon = events[min(row + _LEAD, last)]
    if entries[soon].head != soon:
        prefetch(journal.data, entries[entries[soon].head].start)


@compiled
def _describe(
    journal: JournalArrays, events: Ints, now: float, by_time: bool, is_binary: bool, found: Table
) -> None:
    entries = journal.entries
    for row, place in enumerate(events):
        event = entries[place]
        _fetch_later(journal, events, row)
        own, start = found[row], event.clock if by_time else event.arrived
        own.event, own.arrived, own.marks = place, event.arrived, event.marks
        own.age, own.delay = _age(start, now), np.nan
        label = source_of(entries, place, HAS_SEEN)
        if label != NONE and (not is_binary or digest(journal, label) == 1):
            own.delay = _age(start, entries[label].clock if by_time else entries[label].arrived - 1)
        checked = source_of(entries, place, VERIFIED)
        is_new = checked != NONE and checked != place and not entries[checked].marks & _TOLD
        own.verified = checked if is_new else NONE
