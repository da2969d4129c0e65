"""When to refit, and when a sleeping forest gets another trial, counted in learned events."""

from dataclasses import dataclass

from unflip.learners.trees.window import ROWS
from unflip.state import DeclaredState, Kept

TRIAL_ROWS = 8192  # the latest rows, on which a sleeping forest is tried

_FIRST_FIT = 100
_GROWTH = 0.4  # of the rows since the concept began, between refits, until they fill the window
_LONGEST_WAIT = 65_536
_LOOK_EVERY, _NOTICE = 2048, 128  # awake: between looks for a change, and from one to its refit
_SHORT_BACK_OFF = 4096  # a sleep grows by half up to this length, and then fourfold
_LONGEST_BACK_OFF = 1 << 20


@dataclass
class RefitSchedule(DeclaredState):
    """When the binary forest is next fitted or tried, in counts of learned events."""

    learned: Kept[int] = 0
    began: Kept[int] = 0  # when the present concept did
    fitted_at: Kept[int] = 0
    fit_at: Kept[int] = _FIRST_FIT  # the fit sees this many, and takes over after one more
    look_at: Kept[int] = _LOOK_EVERY
    back_off: Kept[int] = _FIRST_FIT // 2  # the length of the last sleep
    patience: Kept[int] = 0  # the shortest sleep, once changes have led to fruitless trials
    is_awake: Kept[bool] = False

    @property
    def is_due(self) -> bool:
        return self.learned >= self.fit_at

    @property
    def is_recording(self) -> bool:
        """Whether the next fit will want the next row."""
        return self.is_awake or self.learned >= self.fit_at - TRIAL_ROWS

    def next_stop(self) -> int:
        """The count of events at which something here next changes."""
        if self.is_due:
            return self.learned + 1
        return min(self.look_at, self.fit_at - (0 if self.is_recording else TRIAL_ROWS))

    def rows_before_fit(self) -> int:
        """The rows that can be learned, whatever they show, before a fit is due."""
        return max(min(self.fit_at, self.look_at + self._notice()) - self.learned, 0)

    def look(self, age: int) -> None:
        """Bring the next fit forward if the concept, which is `age` events old, is a new one."""
        if self.learned - age > self.began:
            self.began, rested = self.learned - age, self.fitted_at + self.patience
            soon = min(self.fit_at, max(self.learned + self._notice(), rested))
            self.fit_at = max(soon, self.began + _FIRST_FIT)
        self._plan_look()

    def plan(self, *, is_awake: bool) -> None:
        """After a fit, or a trial that came to nothing."""
        age = self.learned - self.began
        if is_awake:
            wait = int(_GROWTH * age) if age < ROWS else age
            wait = min(max(wait, _FIRST_FIT // 2), _LONGEST_WAIT)
        else:
            longer = min(
                int(self.back_off * (1.5 if self.back_off < _SHORT_BACK_OFF else 4)),
                _LONGEST_BACK_OFF,
            )
            wait = self.back_off = max(longer, min(age // 2, _LONGEST_BACK_OFF))
        if is_awake or self.began > self.fitted_at:
            self.patience = (
                0 if is_awake else min(2 * self.patience + TRIAL_ROWS, _LONGEST_BACK_OFF)
            )
        self.is_awake, self.fitted_at, self.fit_at = is_awake, self.learned, self.learned + wait
        self._plan_look()

    def _plan_look(self) -> None:
        self.look_at = self.learned + (_LOOK_EVERY if self.is_awake else TRIAL_ROWS)

    def _notice(self) -> int:
        return _NOTICE if self.is_awake else TRIAL_ROWS
