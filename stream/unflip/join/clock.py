"""A log's own time: the latest that its records have named, less their wrong dates.

A wrong date must not end every wait and then stop the clock. From one record, though, it cannot be
told from a pause in the stream. So a record that leaps far beyond the stream's usual step is in
doubt. The clock stands until the next records either confirm the leap or return to the old time.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

import numpy as np

from unflip.state import State
from unflip.summary.waiting import ClockFigures
from unflip.tables import Record, Table
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined

_DAY = 86400.0
MONTH = 30 * _DAY  # of a leap, for each record that must confirm it; also a lag that is named
_LEAST_LEAP = 60.0  # seconds
_STEPS = 64  # the clock's latest, which show the stream's pace
_LEAP_FACTOR = 3  # a leap is this many times as long as all of them but one
_FEW = 16  # records, whose time is the margin while the pace is unknown
_MOST_WITNESSES = 100
_LONGEST_DOUBT = 1024  # records, where those that should settle it have no time
_MOST_NAMED = 5

# For each record: the clock when it comes, and the time from which it waits. The two differ only
# while it is in doubt. Then `since` is its own time, or infinity if it has none, and whoever holds
# the record lowers that to the time of the next record that is not in doubt.
TICK = np.dtype([("clock", "f8"), ("since", "f8")])
UNDATED = -np.inf  # the time of a record that needs none, and so lacks none
_COUNTS = ("out_of_order", "missing", "far_ahead")
_DATED = np.dtype([("event", "i8"), ("time", "f8"), ("lead", "f8")])
_DIAL = np.dtype(
    [
        ("time", "f8"),
        ("start", "f8"),
        *((name, "i8") for name in _COUNTS),
        ("steps", "i8"),  # that the clock has made
        ("doubted", "i8"),  # dates in `_Arrays.doubted`
        ("since_doubt", "i8"),  # records
        ("wrong", "i8"),  # dates in `_Arrays.wrong`
    ]
)


class _Arrays(NamedTuple):
    """A clock's memory, for compiled code."""

    dial: Table  # one record
    steps: Floats  # the clock's latest, in seconds
    doubted: Table  # the dates that wait for a verdict, and space for the one that gives it
    wrong: Table  # the first wrong dates


class Clock:
    """Follows the times of a stream's records, one by one, and never goes back."""

    def __init__(self) -> None:
        dial, dated = np.zeros(1, _DIAL), (_MOST_WITNESSES + 1, _MOST_NAMED)
        dial["time"] = dial["start"] = -np.inf
        self._arrays = _Arrays(dial, np.zeros(_STEPS), *(np.zeros(it, _DATED) for it in dated))
        self._dial: Record = dial[0]
        self._places: dict[int, str] = {}  # of the doubted and the wrong dates, by event

    @property
    def time(self) -> float:
        """Unix seconds, or minus infinity until the first records have agreed on a time."""
        return float(self._dial["time"])

    @property
    def start(self) -> float:
        return float(self._dial["start"])

    def advance(
        self, times: Floats, events: Ints | None = None, locate: Callable[[int], str] = str
    ) -> Table:
        """Return a `TICK` for each record. `locate` says where one of `events` was read."""
        ticks, events = (
            np.empty(len(times), TICK),
            np.arange(len(times)) if events is None else events,
        )
        _advance(self._arrays, np.ascontiguousarray(times), np.ascontiguousarray(events), ticks)
        self._places = {
            event: self._places.get(event) or locate(event)
            for event in [*self._doubted()["event"].tolist(), *self._wrong()["event"].tolist()]
        }
        return ticks

    def _doubted(self) -> Table:
        return self._arrays.doubted[: self._dial["doubted"]]

    def _wrong(self) -> Table:
        return self._arrays.wrong[: self._dial["wrong"]]

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._dial["doubted"])

    def conclude(self) -> None:
        """Judge the dates that are still in doubt, since no further record will come."""
        if self.is_in_doubt:
            _conclude(self._arrays)

    def wrong_dates(self) -> list[str]:
        """A sentence about each of the first few."""
        return [_described(self._places[it[0]], *it[1:]) for it in self._wrong().tolist()]

    def report(self) -> ClockFigures:
        """Return the `clock` of the summary."""
        has_started = self.time > -np.inf
        return {
            "time": self.time if has_started else None,
            "start": float(self._dial["start"]) if has_started else None,
            "out_of_order": int(self._dial["out_of_order"]),
            "missing": int(self._dial["missing"]),
            "far_ahead": int(self._dial["far_ahead"]),
        }

    def state(self) -> State:
        dial = zip(_DIAL.names or (), self._dial.item(), strict=True)
        return {
            **{name: None if it == -np.inf else it for name, it in dial},
            "latest_steps": self._arrays.steps.tolist(),
            "dates": [
                [*it, self._places[it[0]]]
                for it in np.append(self._doubted(), self._wrong()).tolist()
            ],
        }

    def restore(self, state: State) -> None:
        for name in _DIAL.names or ():
            self._dial[name] = -np.inf if state[name] is None else state[name]
        self._arrays.steps[:] = state["latest_steps"]
        dates = np.array([tuple(it[:-1]) for it in state["dates"]], _DATED)
        self._doubted()[:], self._wrong()[:] = np.split(dates, [state["doubted"]])
        self._places = {it[0]: it[-1] for it in state["dates"]}

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in clocks that each began as this one, and have each read a range of the log."""
        before = self._dial.copy()
        wrong = [(self._places[it[0]], *it[1:]) for it in self._wrong().tolist()]
        for part in parts:
            part.conclude()
            found = part._wrong()[before["wrong"] :].tolist()
            wrong += [(part._places[it[0]], *it[1:]) for it in found]
            for name in _COUNTS:
                self._dial[name] += part._dial[name] - before[name]
        started = [it for it in (self, *parts) if it.time > -np.inf] or [self]
        latest = max(started, key=lambda clock: clock.time)
        self._arrays.steps[:] = latest._arrays.steps
        self._dial["start"] = min(it.start for it in started)
        self._dial["time"], self._dial["steps"] = latest.time, latest._dial["steps"]
        self._dial["doubted"], self._dial["wrong"], self._places = (
            0,
            min(len(wrong), _MOST_NAMED),
            {},
        )
        for index, (place, *date) in enumerate(wrong[:_MOST_NAMED]):
            # Each worker numbers its own events, so these get numbers that no event has.
            self._arrays.wrong[index], self._places[~index] = (~index, *date), place


def _described(place: str, time: float, lead: float) -> str:
    try:
        date = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
    except (OverflowError, ValueError, OSError):
        date = f"{time:g}"
    units, side = (
        (("days", _DAY), ("hours", 3600), ("minutes", 60)),
        "after" if lead > 0 else "before",
    )
    unit, size = next((it for it in units if abs(lead) >= 2 * it[1]), ("seconds", 1))
    return f"{place} is dated {date}, {abs(lead) / size:,.0f} {unit} {side} the records around it."


@compiled
def _advance(clock: _Arrays, times: Floats, events: Ints, ticks: Table) -> None:
    dial = clock.dial[0]
    for row, time in enumerate(times):
        is_missing = not abs(time) < np.inf
        dial.missing += is_missing and time != UNDATED
        dial.since_doubt += 1
        if is_missing:
            if dial.doubted and dial.since_doubt > _LONGEST_DOUBT:
                _conclude(clock)
        else:
            if dial.doubted:
                _weigh_doubt(clock, time)
            if dial.doubted or _is_leap(clock, time - dial.time):
                _note(clock.doubted[dial.doubted], events[row], time, 0.0)
                dial.doubted, dial.since_doubt = dial.doubted + 1, 0
            else:
                _accept(clock, events[row], time)
        own = np.inf if is_missing else time
        ticks[row].clock, ticks[row].since = dial.time, own if dial.doubted else dial.time


@inlined
def _note(dated: Record, event: int, time: float, lead: float) -> None:
    dated.event, dated.time, dated.lead = event, time, lead


@inlined
def _is_leap(clock: _Arrays, seconds: float) -> bool:
    if seconds <= _LEAST_LEAP:
        return False
    steps, alike = min(clock.dial[0].steps, _STEPS), 0
    for step in range(steps):
        alike += seconds <= _LEAP_FACTOR * clock.steps[step]
    return bool(alike < (2 if steps > 2 else 1))


@inlined
def _accept(clock: _Arrays, event: int, time: float) -> None:
    dial = clock.dial[0]
    step = time - dial.time
    if dial.time == -np.inf:
        dial.time = dial.start = time
    elif step > 0:
        clock.steps[dial.steps % _STEPS] = step
        dial.time, dial.steps = time, dial.steps + 1
    elif step < 0:
        dial.out_of_order += 1
        if -step > MONTH and _is_leap(clock, -step):
            _name(clock, event, time, step)


@inlined
def _name(clock: _Arrays, event: int, time: float, lead: float) -> None:
    dial = clock.dial[0]
    if dial.wrong < _MOST_NAMED:
        _note(clock.wrong[dial.wrong], event, time, lead)
        dial.wrong += 1


@inlined
def _weigh_doubt(clock: _Arrays, time: float) -> None:
    """Give the verdict on the doubted dates, if the next record's time allows one."""
    dial, lowest = clock.dial[0], time
    for place in range(dial.doubted):
        lowest = min(lowest, clock.doubted[place].time)
    if dial.time == -np.inf:
        if dial.doubted == 2:  # Of the first three records, two outvote one.
            _confirm(clock, time)
    elif time - dial.time < clock.doubted[0].time - time:  # It is nearer to the old time.
        _refute(clock, time)
    elif dial.doubted >= min((lowest - dial.time) / MONTH, _MOST_WITNESSES):
        _confirm(clock, time)


@compiled
def _conclude(clock: _Arrays) -> None:
    """With no witness, a lone leap is wrong if it is over a day, or a month at an unknown pace."""
    dial, last = clock.dial[0], clock.doubted[clock.dial[0].doubted - 1]
    lead = last.time - dial.time
    if dial.doubted == 1 and (_DAY if dial.steps >= _FEW else MONTH) < lead < np.inf:
        _refute(clock, dial.time)
    else:
        _confirm(clock, last.time)


@inlined
def _refute(clock: _Arrays, time: float) -> None:
    dial = clock.dial[0]
    for place in range(dial.doubted):
        dated = clock.doubted[place]
        _name(clock, dated.event, dated.time, dated.time - time)
    dial.far_ahead, dial.doubted = dial.far_ahead + dial.doubted, 0


@inlined
def _confirm(clock: _Arrays, time: float) -> None:
    """Follow the doubted dates, but for any that is wrong among them. `time` is the next."""
    dial = clock.dial[0]
    clock.doubted[dial.doubted].time = time
    is_start = dial.time == -np.inf and dial.doubted == 2
    for place in range(dial.doubted):
        dated, lead = clock.doubted[place], _lead(clock, place, is_start)
        if lead:
            dial.far_ahead += lead > 0
            dial.out_of_order += lead < 0
            _name(clock, dated.event, dated.time, lead)
        else:
            _accept(clock, dated.event, dated.time)
    dial.doubted = 0


@inlined
def _lead(clock: _Arrays, place: int, is_start: bool) -> float:
    """How far one date of a confirmed leap is off most that follow it. 0 if it is right."""
    dial, doubted = clock.dial[0], clock.doubted
    time, last = doubted[place].time, doubted[dial.doubted].time
    usual = 0.0  # At the start only the other two records show the pace.
    if is_start:
        usual = _FEW * abs(last - doubted[1 - place].time)
        if place == 0 and min(last, doubted[1].time) - time > max(usual, MONTH):
            return float(time - last)
    votes, lead = 0, 0.0
    for later in range(place + 1, dial.doubted + 1):
        ahead = time - doubted[later].time
        # A later date that is far behind the clock itself is the wrong one.
        if usual < ahead < 2 * (time - dial.time) and _is_leap(clock, ahead):
            votes, lead = votes + 1, ahead
    return lead if 2 * votes > dial.doubted - place else 0.0
