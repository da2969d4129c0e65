"""When a change in a watched figure is worth an alarm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from unflip.monitors.binary.changes import Change, ChangeFinder
from unflip.state import State
from unflip_records.arrays import Floats, Ints

PERIOD = 200  # labelled events between readings
HOLD = 10_000  # labelled events for which an alarm is active, and takes in further changes
WARM_UP = 10_000  # labelled events in which the estimates of the rates are expected to move
_ESTIMATE_MEMORY = 50_000  # events past which an estimate of a rate is taken to get no steadier


class Alarm(NamedTuple):
    learned: int
    before: float  # the mean reading
    after: float


class Signal:
    """One watched figure."""

    def __init__(self, finder: ChangeFinder, *, falls_only: bool, warm_up: int) -> None:
        self._finder = finder
        self._falls_only = falls_only
        self.quiet_until = warm_up  # a change that begins before this event raises no alarm
        self.count = self._swings_until = 0

    @classmethod
    def of_rate(cls) -> "Signal":
        # An estimate moves smoothly, which in a finer unit ADWIN would take for endless changes.
        # It also strays by up to 0.09 under steady noise, while the model is out of its depth.
        return cls(ChangeFinder(least_change=0.1, unit=0.1), falls_only=False, warm_up=WARM_UP)

    @classmethod
    def of_quality(cls) -> "Signal":
        return cls(ChangeFinder(least_change=0.02, unit=0.002), falls_only=True, warm_up=0)

    def alarms(
        self, events: Ints, values: Floats, wander: Floats, swings: Sequence[int] = ()
    ) -> list[Alarm]:
        """Take readings made at these event counts.

        `wander` is how far a reading that rests on n events may move by itself, times √n. A change
        that begins soon after one of the event counts `swings` is no news.
        """
        raised = []
        for change in self._finder.update(values):
            learned = int(events[change.place])
            self._note_swings([at for at in swings if at <= learned])
            if self._is_news(change, learned, wander[change.place]):
                self.count += 1
                self.quiet_until = learned + HOLD
                raised.append(Alarm(learned, change.before, change.after))
        self._note_swings(swings)
        return raised

    def _note_swings(self, swings: Sequence[int]) -> None:
        self._swings_until = max([self._swings_until, *(at + HOLD for at in swings)])

    def is_active(self, events: int) -> bool:
        return self.count > 0 and events < self.quiet_until

    def state(self) -> State:
        return {
            **self._finder.state(),
            "quiet_until": self.quiet_until,
            "count": self.count,
            "swings_until": self._swings_until,
        }

    def restore(self, state: State) -> None:
        self._finder.restore(state)
        self.quiet_until, self.count = state["quiet_until"], state["count"]
        self._swings_until = state["swings_until"]

    def _is_news(self, change: Change, events: int, wander: float) -> bool:
        began, size = events - change.age * PERIOD, change.after - change.before
        if began < max(self.quiet_until, self._swings_until) or (self._falls_only and size > 0):
            return False
        return abs(size) * math.sqrt(min(began, _ESTIMATE_MEMORY)) >= wander
