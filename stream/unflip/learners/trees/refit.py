"""The binary forest: when it is refitted, and boosting on the likelihood of noisy labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.linear.rule import NOTES
from unflip.learners.trees.columns import TreeColumns
from unflip.learners.trees.forest import LEAVES, Forest, Singles
from unflip.learners.trees.grower import Grower, GrowthLimits, binned
from unflip.learners.trees.rotation import AXES, Rotation
from unflip.learners.trees.window import ROWS, RowWindow
from unflip.rates import Rates
from unflip.state import Alignment, DeclaredState, Kept, Nested
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled

TRIAL_ROWS = 8192  # the latest rows, on which a sleeping forest is tried

_FIRST_FIT = 100
_GROWTH = 0.4  # of the rows since the concept began, between refits, until they fill the window
_LONGEST_WAIT = 65_536
_LOOK_EVERY, _NOTICE = 2048, 128  # awake: between looks for a change, and from one to its refit
_SHORT_BACK_OFF = 4096  # a sleep grows by half up to this length, and then fourfold
_LONGEST_BACK_OFF = 1 << 20


# A small window gets more trees and smaller steps, for no more work than a full one.
_FEWEST_TREES, _MOST_TREES, _TREE_ROWS = 64, 128, 1 << 20
_TOTAL_RATE = 14.0  # the rate times the trees
_TRIAL_TREES = 6
_SHARPER, _DULLER = (1.0, 1.3, 1.8, 2.5), (1.0, 0.7, 0.3)  # factors for the linear scores
_TRIAL_GROWTH = GrowthLimits(rate=0.35, ridge=10.0, depth=5, row_share=1.0, column_share=1.0)
_HELD_OUT = 1 / 3
_SUREST = 20.0  # log odds
_RAREST = 0.01  # the share of a class, at the start of boosting


_TO_WAKE = 1.0  # the log likelihood that a trial must gain
_TO_KEEP = 5e-4  # and that a forest must earn per event
_FAIR_RUN = 4096  # events, after which a forest that has not earned it sleeps without a trial
_FEWEST_ROWS = 50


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


class NoisyLikelihood(NamedTuple):
    """Each row's label has the chance `floor` + `rise` × sigmoid(score), up to a factor."""

    floor: Floats
    rise: Floats
    weight: Floats

    @classmethod
    def of(cls, label: Floats, own_chance: Floats, weight: Floats, rates: Rates) -> Self:
        """By the latest rates, except where audits gave a row its own."""
        by_rates = np.isnan(own_chance)
        floor = np.where(label > 0, rates.rho_neg, 1 - rates.rho_neg)
        rise = np.where(by_rates, label * (1 - sum(rates)), 2 * own_chance - 1)
        # The ridge is in events, so weights count only against each other.
        weight = weight * len(weight) / max(weight.sum(), 1e-300)
        return cls(np.where(by_rates, floor, 1 - own_chance), rise, weight)

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        gradient, hessian = np.empty((2, len(scores)))
        _fill_derivatives(*self, scores, gradient, hessian)
        return gradient, hessian

    def total(self, scores: Floats | float) -> float:
        positive = 1 / (1 + np.exp(-np.clip(scores, -_SUREST, _SUREST)))
        return float((self.weight * np.log(self.floor + self.rise * positive)).sum())

    def sharpened(self, scores: Floats) -> Floats:
        """The scores, made surer if that fits better. It changes no decision, so is no gain."""
        return max((factor * scores for factor in _SHARPER), key=self.total)

    def best_constant(self) -> float:
        scores: list[float] = (np.linspace(-1, 1, 19) * np.log(1 / _RAREST - 1)).tolist()
        return max(scores, key=self.total)


@compiled
def _fill_derivatives(
    floor: Floats, rise: Floats, weight: Floats, scores: Floats, gradient: Floats, hessian: Floats
) -> None:
    """The loss's gradient, and its Hessian's mean over both labels, which is never negative."""
    for row in range(len(scores)):
        gradient[row] = math.exp(-min(max(scores[row], -_SUREST), _SUREST))
    for row in range(len(scores)):  # without a call in it, this loop vectorises
        positive = 1.0 / (1.0 + gradient[row])
        chance = floor[row] + rise[row] * positive
        steepness = rise[row] * positive * (1.0 - positive)
        pull = weight[row] * steepness / (chance * (1.0 - chance))
        gradient[row], hessian[row] = pull * (chance - 1.0), pull * steepness


class RotatedTable(NamedTuple):
    """Rows to fit, with the rotation's axes in front."""

    rotation: Rotation
    wide: Singles
    columns: Ints

    @classmethod
    def of(cls, matrix: Singles, columns: Ints, numbers: Ints) -> Self:
        rotation = Rotation.fitted(matrix, numbers)
        axes = np.flatnonzero(rotation.attribution.any(axis=1))
        return cls(rotation, rotation.widened(matrix), np.append(axes, AXES + columns))


def boosted(
    table: RotatedTable, labels: NoisyLikelihood, random: np.random.Generator
) -> tuple[Forest, Floats] | None:
    """The trees, and the value of each leaf, the first tree's with the constant in it."""
    bins = binned(table.wide, table.columns)
    if not len(bins.columns):
        return None
    trees = min(max(_TREE_ROWS // len(table.wide), _FEWEST_TREES), _MOST_TREES)
    grower = Grower(bins, trees, random, GrowthLimits(rate=_TOTAL_RATE / trees))
    constant = labels.best_constant()
    scores = np.full(len(table.wide), constant)
    for _ in range(trees):
        scores += grower.grow(*labels.derivatives(scores))
    values = grower.forest.value[:, LEAVES:].copy()
    values[0] += constant
    return grower.forest, values


def trial_gain(
    table: RotatedTable, labels: NoisyLikelihood, linear: Floats, random: np.random.Generator
) -> float:
    """The log likelihood that a few trees add to the linear scores, on the newest rows."""
    bins = binned(table.wide, table.columns)
    if not len(bins.columns):
        return 0.0
    is_held_out = np.arange(len(linear)) >= (1 - _HELD_OUT) * len(linear)
    fitted = labels._replace(weight=labels.weight * ~is_held_out)
    held_out = NoisyLikelihood._make(column[is_held_out] for column in labels)
    grower = Grower(bins, _TRIAL_TREES, random, _TRIAL_GROWTH)
    linear = labels.sharpened(linear)
    centre, before, gains = linear.mean(), held_out.total(linear[is_held_out]), []
    scores = max((centre + k * (linear - centre) for k in _DULLER), key=fitted.total)
    for _ in range(_TRIAL_TREES):
        scores += grower.grow(*fitted.derivatives(scores))
        gains.append(held_out.total(scores[is_held_out]) - before)
    return max(gains)


class ForestFit(NamedTuple):
    """A newly fitted binary forest, with its leaves' values. With no trees, it sleeps."""

    rotation: Rotation
    forest: Forest
    values: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(Rotation.blank(), Forest.blank(0), np.zeros((0, 0)))


class BinaryTrees(DeclaredState):
    """The binary learner's forest, with the recent rows and the schedule for its next fit.

    `is_worthwhile` and `fit` only read, so that another thread may predict meanwhile.
    """

    schedule: Nested[RefitSchedule]
    columns: Nested[TreeColumns]
    window: Nested[RowWindow]
    rotation: Kept[Rotation]
    trees: Kept[Forest]
    refits: Kept[int] = 0

    def __init__(self, seed: int) -> None:
        self.schedule, self.columns, self.window = RefitSchedule(), TreeColumns(), RowWindow(NOTES)
        self.rotation, self.trees, self._seed = Rotation.blank(), Forest.blank(0), seed

    def is_worthwhile(self, rates: Rates, earned: float) -> bool:
        """Whether to fit again. `earned` is the log likelihood that the present trees added."""
        schedule = self.schedule
        if schedule.is_awake:
            run = schedule.learned - schedule.fitted_at
            _, labels, linear = self._latest(min(run, TRIAL_ROWS), rates)
            by_sharpening = labels.total(labels.sharpened(linear)) - labels.total(linear)
            if earned > run * (by_sharpening / max(len(linear), 1) + _TO_KEEP):
                return True
            if run >= _FAIR_RUN and schedule.began <= schedule.fitted_at:
                return False
        matrix, labels, linear = self._latest(TRIAL_ROWS, rates)
        table = self._table(matrix)
        return table is not None and trial_gain(table, labels, linear, self._random()) >= _TO_WAKE

    def fit(self, rates: Rates) -> ForestFit:
        """New trees for the rows in the window."""
        matrix, labels, _ = self._latest(ROWS, rates)
        if (table := self._table(matrix)) and (trees := boosted(table, labels, self._random())):
            return ForestFit(table.rotation, *trees)
        return ForestFit.none()

    def install(self, fit: ForestFit) -> None:
        """Go on with these trees, and plan the next fit."""
        self.rotation, self.trees = fit.rotation, fit.forest
        self.refits += bool(fit.forest.trees)
        self.schedule.plan(is_awake=bool(fit.forest.trees))
        if not self.schedule.is_recording:
            self.window.keep_latest(0)

    def importance(self) -> Floats | None:
        """Each slot's share in the gains of the splits, or None if there are none."""
        gains = self.rotation.narrowed(self.trees.importance(AXES + self.columns.width))
        return self.columns.spread(gains / gains.sum()) if gains.any() else None

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The first part's trees stand until the next refit, which sees the rows of all."""
        first, places = parts[0], [alignment.slots for alignment in alignments]
        gains = [part.schedule.learned - self.schedule.learned for part in parts]
        columns = self.columns.merge([part.columns for part in parts], places)
        self.window.merge([part.window for part in parts], gains, columns)
        self.rotation, self.trees, self.refits = first.rotation, first.trees, first.refits
        schedule = replace(first.schedule, learned=self.schedule.learned + sum(gains))
        if not len(self.window) and schedule.is_due:  # no part got far enough to record for it
            schedule.fit_at = schedule.learned + TRIAL_ROWS
        schedule.look_at = max(schedule.look_at, schedule.learned + 1)
        self.schedule = schedule

    def _latest(self, most: int, rates: Rates) -> tuple[Singles, NoisyLikelihood, Floats]:
        """The latest rows of the present concept, their labels, and their linear scores."""
        schedule = self.schedule
        rows = min(most, schedule.learned - schedule.began) if schedule.began else most
        matrix, (label, own_chance, weight, linear) = self.window.latest(rows)
        return matrix, NoisyLikelihood.of(label, own_chance, weight, rates), linear

    def _table(self, matrix: Singles) -> RotatedTable | None:
        columns = self.columns.in_order()
        columns = columns[columns < matrix.shape[1]]
        if len(matrix) < _FEWEST_ROWS or not len(columns):
            return None
        return RotatedTable.of(matrix, columns, columns[~self.columns.is_category[columns]])

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, self.schedule.learned])
