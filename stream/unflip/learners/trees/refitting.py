"""Whether a binary forest is worth fitting again, and the fit itself."""

from typing import NamedTuple, Self

import numpy as np

from unflip.learners.trees.binning import Singles
from unflip.learners.trees.boosting import Likelihood, Table, boosted, trial_gain
from unflip.learners.trees.columns import Columns
from unflip.learners.trees.forest import Forest
from unflip.learners.trees.rotation import Rotation
from unflip.learners.trees.schedule import TRIAL_ROWS, Schedule
from unflip.learners.trees.window import ROWS, Window
from unflip.rates import Rates
from unflip_records.arrays import Floats

_TO_WAKE = 1.0  # the log likelihood that a trial must gain
_TO_KEEP = 5e-4  # and that a forest must earn per event
_FAIR_RUN = 4096  # events, after which a forest that has not earned it sleeps without a trial
_FEWEST_ROWS = 50


class Fit(NamedTuple):
    """With no trees, the forest sleeps."""

    rotation: Rotation
    forest: Forest
    values: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(Rotation.blank(), Forest.blank(0), np.zeros((0, 0)))


class Refit(NamedTuple):
    """It only reads, so that another thread may predict meanwhile."""

    columns: Columns
    window: Window
    schedule: Schedule
    rates: Rates
    seed: int

    def is_worthwhile(self, earned: float) -> bool:
        """`earned` is the log likelihood that the present forest has added."""
        schedule = self.schedule
        if schedule.is_awake:
            run = schedule.learned - schedule.fitted_at
            _, labels, linear = self._latest(min(run, TRIAL_ROWS))
            by_sharpening = labels.total(labels.sharpened(linear)) - labels.total(linear)
            if earned > run * (by_sharpening / max(len(linear), 1) + _TO_KEEP):
                return True
            if run >= _FAIR_RUN and schedule.began <= schedule.fitted_at:
                return False
        matrix, labels, linear = self._latest(TRIAL_ROWS)
        table = self._table(matrix)
        return table is not None and trial_gain(table, labels, linear, self._random()) >= _TO_WAKE

    def fit(self) -> Fit:
        matrix, labels, _ = self._latest(ROWS)
        if (table := self._table(matrix)) and (trees := boosted(table, labels, self._random())):
            return Fit(table.rotation, *trees)
        return Fit.none()

    def _latest(self, most: int) -> tuple[Singles, Likelihood, Floats]:
        """The latest rows of the present concept, their labels, and their linear scores."""
        schedule = self.schedule
        rows = min(most, schedule.learned - schedule.began) if schedule.began else most
        matrix, (label, own_chance, weight, linear) = self.window.latest(rows)
        return matrix, Likelihood.of(label, own_chance, weight, self.rates), linear

    def _table(self, matrix: Singles) -> Table | None:
        columns = self.columns.in_order()
        columns = columns[columns < matrix.shape[1]]
        if len(matrix) < _FEWEST_ROWS or not len(columns):
            return None
        return Table.of(matrix, columns, columns[~self.columns.is_category[columns]])

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.schedule.learned])
