"""What each kind of label watches for change. All alarms go to one `AlarmLog`."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.evaluation.alarms import HOLD, PERIOD, AlarmLog, ChangeFinder, Shift
from unflip.state import Alignment, Declared, Kept, Nested
from unflip.summary import Alarm
from unflip.tables import Record, Table, add_aligned, padded, record_type
from unflip.targets.tags import Tags
from unflip_records.arrays import Flags, Floats, Signs
from unflip_records.jit import compiled, inlined

_WARM_UP = 10_000  # labelled events in which the estimates of the rates are expected to move
_ESTIMATE_MEMORY = 50_000  # events past which an estimate of a rate is taken to get no steadier
_WANDER = 3.0  # a rate's estimate strays this many times 1 / ((1 - ρ₊ - ρ₋) √(events of its class))
_RAREST_CLASS = 0.001
# Labelled events and positive labels so far; then of the unfinished period its events, and those
# predicted positive, seen positive, and both.
_COUNTS = record_type("events", "positives", "fresh", "flagged", "seen", "agreed")
_READING = record_type("events", "rho_pos", "rho_neg", "quality", "pos_wander", "neg_wander")

_KEPT = 0.8  # of a tag's recent counts, from one period to the next. The rest joins the earlier
_LEAST_MOVE, _LEAST_DISAGREEMENT = 0.8, 0.85  # as ratios
_DEVIATIONS = 4.5
_EVENTS, _SEEN, _PREDICTED, _HITS = range(4)
_FRESH, _RECENT, _EARLIER = range(3)


class DriftMonitor(Declared):
    """Reads some signals every `PERIOD` labelled events, and logs an alarm when one changes."""

    alarms: Nested[AlarmLog]

    def __init__(self, *signals: str) -> None:
        self.alarms = AlarmLog(signals)

    def _raise(self, signal: str, change: Shift, learned: int) -> None:
        """A change that began while an alarm was active is part of that alarm."""
        if not self.alarms.is_held(signal, learned - change.age * PERIOD):
            self.alarms.add(
                Alarm(signal=signal, learned=learned, before=change.before, after=change.after)
            )

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The readings go on from the worker that saw most."""
        self.alarms.merge([part.alarms for part in parts], alignments)
        busiest = max(range(len(parts)), key=lambda at: parts[at].alarms.labels)
        self.restore({**parts[busiest].state(), "alarms": self.alarms.state()})
        self._take_over(parts[busiest], alignments[busiest])

    def _take_over(self, worker: Self, alignment: Alignment) -> None:
        """Fit the readings that were just copied from `worker` to the merged job."""


def _quality_finder() -> ChangeFinder:
    return ChangeFinder(least_change=0.02, unit=0.002)


class RateDrift(DriftMonitor):
    """For two classes: a change in either flip rate, and a fall in the corrected quality."""

    _counts: Kept[Table]
    _rho_pos: Nested[ChangeFinder]
    _rho_neg: Nested[ChangeFinder]
    _quality: Nested[ChangeFinder]
    _swings_until: Kept[int] = 0  # while the rates catch up with a change, quality swings too

    def __init__(self) -> None:
        super().__init__("rho_pos", "rho_neg", "quality")
        self._counts, self._quality = np.zeros(1, _COUNTS), _quality_finder()
        # An estimate moves smoothly, which in a finer unit ADWIN would take for endless changes.
        # It also strays by up to 0.09 under steady noise, while the model is out of its depth.
        self._rho_pos, self._rho_neg = (ChangeFinder(least_change=0.1, unit=0.1) for _ in range(2))

    def add(self, predicted: Flags, seen: Signs, held: tuple[Floats, Floats, Floats]) -> None:
        """`held` has, per row, the learner's α and its two rates."""
        readings = np.empty(len(seen) // PERIOD + 1, _READING)
        done = _read_periods(self._counts, np.ascontiguousarray(predicted), seen, held, readings)
        self.alarms.labels = int(self._counts["events"][0])
        if not done:
            return
        finders = {"rho_pos": self._rho_pos, "rho_neg": self._rho_neg, "quality": self._quality}
        found = [
            (it, name) for name in finders for it in finders[name].update(readings[name][:done])
        ]
        for change, signal in sorted(found, key=lambda pair: pair[0].place):
            reading, size = readings[change.place], change.after - change.before
            learned = int(reading["events"])
            began = learned - change.age * PERIOD
            if signal == "quality":
                if size < 0 and began >= self._swings_until:
                    self._raise(signal, change, learned)
            elif began >= _WARM_UP and not self.alarms.is_held(signal, began):
                wander = reading["pos_wander" if signal == "rho_pos" else "neg_wander"]
                if abs(size) * math.sqrt(min(began, _ESTIMATE_MEMORY)) >= wander:
                    self._raise(signal, change, learned)
                    self._swings_until = learned + HOLD

    def _take_over(self, worker: Self, alignment: Alignment) -> None:
        for name in "events", "positives":
            self._counts[name] = np.rint(
                self._counts[name] * self.alarms.labels / max(worker.alarms.labels, 1)
            )


class AgreementDrift(DriftMonitor):
    """For classes: a fall in the agreement with the labels, and a labeller who got worse."""

    _unread: Kept[Flags]  # per event of the unfinished period: whether the prediction was the label
    _quality: Nested[ChangeFinder]

    def __init__(self) -> None:
        super().__init__("quality", "labeller")
        self._unread, self._quality = np.empty(0, np.bool_), _quality_finder()

    def add(self, agrees: Flags, worse: Sequence[tuple[int, str]]) -> None:
        """`worse` has the labellers who raised an alarm, each after so many of these events."""
        start = self.alarms.labels
        for events, name in worse:
            self.alarms.add(Alarm(signal="labeller", learned=start + events, name=name))
        ends = np.arange(PERIOD - len(self._unread), len(agrees) + 1, PERIOD) + start
        due, self._unread = np.split(np.append(self._unread, agrees), [len(ends) * PERIOD])
        self.alarms.labels += len(agrees)
        for change in self._quality.update(due.reshape(-1, PERIOD).mean(axis=1)):
            if change.after < change.before:
                self._raise("quality", change, int(ends[change.place]))


class TagDrift(DriftMonitor):
    """For label sets: tags that go missing, or turn up wrongly, more often than they did.

    A tag may also grow rare or common for good reason. So its rate must move, and the model must
    disagree: it still predicts tags that no longer come, or does not predict those that now do.
    """

    _SIGNALS = ("missing_tags", "spurious_tags")
    _counts: Kept[Floats]  # by the model's tag, age and what is counted
    _events: Kept[Floats]  # by age

    def __init__(self) -> None:
        super().__init__(*self._SIGNALS)
        self._counts, self._events = np.zeros((0, 3, 4)), np.zeros(3)

    def add(self, predicted: Flags, seen: Tags) -> None:
        rows = np.arange(len(predicted))
        while len(rows):
            taken, rows = np.split(rows, [PERIOD - self.alarms.labels % PERIOD])
            tags = seen.known[taken[-1]]
            guessed, given = predicted[taken, :tags], seen.values[taken, :tags] > 0
            self._counts = padded(self._counts, tags)
            for kind, flags in (_SEEN, given), (_PREDICTED, guessed), (_HITS, given & guessed):
                self._counts[:tags, _FRESH, kind] += flags.sum(axis=0)
            self._events[_FRESH] += len(taken)
            self.alarms.labels += len(taken)
            if self.alarms.labels % PERIOD == 0:
                self._close_period(seen.names)

    def _close_period(self, names: list[str]) -> None:
        self._counts[:, _FRESH, _EVENTS] = self._events[_FRESH]
        for table in self._counts.swapaxes(0, 1), self._events:
            table[_EARLIER] += (1 - _KEPT) * table[_RECENT]
            table[_RECENT] = _KEPT * table[_RECENT] + table[_FRESH]
            table[_FRESH] = 0.0
        together = self._counts.sum(axis=0, keepdims=True)
        together[0, :, _EVENTS] = self._events
        for signal, found in zip(self._SIGNALS, _changes(together), strict=True):
            if found[0]:
                self._raise_for(signal, None, together[0])
                self._counts[:], self._events[:] = 0.0, 0.0
        for signal, found in zip(self._SIGNALS, _changes(self._counts), strict=True):
            for column in np.flatnonzero(found).tolist():
                self._raise_for(signal, names[column], self._counts[column])
                self._counts[column, _EARLIER] = 0.0

    def _raise_for(self, signal: str, name: str | None, counts: Floats) -> None:
        """An alarm that is active takes in what follows it."""
        if not {None, name} & self.alarms.active_names(signal, self.alarms.labels):
            after, before = (counts[_RECENT:, _SEEN] / counts[_RECENT:, _EVENTS]).tolist()
            alarm = Alarm(signal=signal, learned=self.alarms.labels, before=before, after=after)
            self.alarms.add({**alarm, "name": name} if name else alarm)

    def _take_over(self, worker: Self, alignment: Alignment) -> None:
        self._counts = np.zeros((int(alignment.labels.max(initial=-1)) + 1, 3, 4))
        add_aligned(self._counts, worker._counts, alignment.labels)


def _changes(counts: Floats) -> tuple[Flags, Flags]:
    """For each tag, whether it goes missing more often, and whether it is more often spurious."""
    now, then = counts[:, _RECENT].T, counts[:, _EARLIER].T
    rarer = _is_lower(now[_SEEN], now[_EVENTS], then[_SEEN], then[_EVENTS], _LEAST_MOVE)
    commoner = _is_lower(then[_SEEN], then[_EVENTS], now[_SEEN], now[_EVENTS], _LEAST_MOVE)
    precision_fell, recall_fell = (
        _is_lower(now[_HITS], now[whole], then[_HITS], then[whole], _LEAST_DISAGREEMENT)
        for whole in (_PREDICTED, _SEEN)
    )
    return rarer & precision_fell, commoner & recall_fell


def _is_lower(part: Floats, whole: Floats, other: Floats, of: Floats, ratio: float) -> Flags:
    """Whether part / whole is under `ratio` times other / of, and clearly so for Poisson counts."""
    share = whole / np.maximum(whole + of, 1.0)
    expected = (part + other) * share
    is_clear = expected - part > _DEVIATIONS * np.sqrt(expected * (1 - share))
    lower: Flags = is_clear & (part * of < ratio * other * whole)
    return lower


@inlined
def _read(reading: Record, counts: Record, alpha: float, rho_pos: float, rho_neg: float) -> None:
    signal = 1.0 - rho_pos - rho_neg
    hits = (counts.agreed - rho_neg * counts.flagged) / signal
    misses = (counts.seen - rho_neg * PERIOD) / signal - hits
    # The utility that the learner aims at: accuracy at α = ½, and AM at α = π.
    reading.quality = 1 - (misses / alpha + (counts.flagged - hits) / (1 - alpha)) / (2 * PERIOD)
    share = (counts.positives / counts.events - rho_neg) / signal
    share = min(max(share, _RAREST_CLASS), 1.0 - _RAREST_CLASS)
    reading.events, reading.rho_pos, reading.rho_neg = counts.events, rho_pos, rho_neg
    reading.pos_wander = _WANDER / signal / math.sqrt(share)
    reading.neg_wander = _WANDER / signal / math.sqrt(1.0 - share)


@compiled
def _read_periods(
    table: Table,
    predicted: Flags,
    seen: Signs,
    held: tuple[Floats, Floats, Floats],
    readings: Table,
) -> int:
    """Count the labelled rows, and read each full period at the α and rates held at its end."""
    counts, done = table[0], 0
    for row in range(len(seen)):
        if seen[row] != 0:
            counts.events += 1
            counts.positives += seen[row] > 0
            counts.fresh += 1
            counts.flagged += predicted[row]
            counts.seen += seen[row] > 0
            counts.agreed += predicted[row] & (seen[row] > 0)
            if counts.fresh == PERIOD:
                _read(readings[done], counts, held[0][row], held[1][row], held[2][row])
                counts.fresh = counts.flagged = counts.seen = counts.agreed = 0
                done += 1
    return done
