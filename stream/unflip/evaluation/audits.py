"""What audits say of all events, whatever the kind of label, and with no model of the noise.

Audits are summed by *design* and *stratum*. The design is 1 if an audit's chance of being drawn is
known, and 0 if it is only said to be random. A grader puts each event in one of four strata, by
its prediction and its seen label. The strata show whether the audits look like the stream.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip.evaluation.metrics import Statistics, ratio
from unflip.evaluation.sums import Sums
from unflip.noise.binomial import exact_interval
from unflip_records.arrays import Flags, Floats, Ints

LEAST_AUDITS = 20  # from this many on, the estimates rest on audits
DRAWS = 2000
# Of the draws, outside each end of a 95% interval. With few audits in a cell the draws spread a
# little too narrowly: at 0.025 the intervals held the truth in 91 to 97% of runs.
TAIL, DEVIATIONS = 0.01, 2.33
DESIGNS, STRATA = 2, 4
# Priors over two outcomes: half an audit of the first, and half a one of the second. Each gives one
# end of an interval. An even prior would outweigh the few audits of many small cells, and rule out
# a share near 1.
LEANINGS = np.eye(2) / 2 + 1e-6
POWERS = 3  # audits are summed with their weights to the powers 0, 1 and 2

_WEIGHT_STEP, _DIFFERENCE_STEP = 2.0**-4, 2.0**-10  # so that sums are exact in any order
_UNSEEN = 1.0  # audits' worth of variance: finding no difference does not prove there is none
_FEWEST_FOR_A_SHARE, _CLEAR_SHARE = 5, 0.05
_PLAINLY = 5.0  # standard errors. The test is read again and again, so it must be strict
_LEAST_SKEW = 1.5  # as a ratio of shares
_FEWEST_IN_STRATUM, _NEGLIGIBLE_STRATUM = 10, 0.001
_MOSTLY_WRONG = 0.9


class AuditColumns(NamedTuple):
    """Per audit: what a grader found, in a form that is the same for every kind of label."""

    stratum: Ints
    is_right: Flags  # the prediction
    errors: Floats  # [audit, 2]: the labels, votes or tags that were wrong, and all of them
    differences: Floats  # what some sums gain if the verified label takes the seen one's place


def weights_of(chance: Floats) -> tuple[Ints, Floats]:
    """Each audit's design, and the events that it stands for beside others of that design."""
    is_chosen = ~np.isnan(chance)
    weights = np.round(1 / np.where(is_chosen, chance, 1.0) / _WEIGHT_STEP) * _WEIGHT_STEP
    return is_chosen.astype(np.int64), weights


def add_audits(sums: Sums, audits: AuditColumns, chance: Floats) -> None:
    """Add audits to the tables that `AuditSample` reads."""
    designs, weights = weights_of(chance)
    samples, powers = designs * STRATA + audits.stratum, weights ** np.arange(POWERS)[:, None]
    sums.add("audits", np.bincount(designs, minlength=DESIGNS))
    outcomes = [np.bincount(2 * samples + audits.is_right, it, 16) for it in powers]
    sums.add("audit_outcomes", np.reshape(outcomes, (POWERS, DESIGNS, STRATA, 2)))
    wrong, labels = audits.errors.T * weights
    errors = [np.bincount(samples, it, 8) for it in (wrong, labels, labels * labels)]
    errors.append(np.bincount(samples, weights * (wrong > 0), 8))  # events with any error
    sums.add("audit_errors", np.reshape(errors, (4, DESIGNS, STRATA)))
    differences = np.round(audits.differences / _DIFFERENCE_STEP) * _DIFFERENCE_STEP
    rows = np.column_stack([np.ones(len(chance)), differences]) * weights[:, None]
    by_sample = (samples == np.arange(DESIGNS * STRATA)[:, None]).reshape(DESIGNS, STRATA, -1)
    sums.add("audit_differences", by_sample @ rows)
    sums.add("audit_products", (by_sample[:, :, None] * rows.T) @ rows)


def add_label_audits(sums: Sums, cells: Ints, stratum: Ints, chance: Floats) -> None:
    """`cells[audit, label]` is 4 if it was predicted, plus 2 if seen, plus 1 if it is true."""
    designs, weights = weights_of(chance)
    labels = cells.shape[1]
    places = (cells + 8 * (designs * STRATA + stratum)[:, None] + 64 * np.arange(labels)).ravel()
    found = [np.bincount(places, weights.repeat(labels) ** n, 64 * labels) for n in range(POWERS)]
    sums.add("audit_labels", np.reshape(found, (POWERS, labels, DESIGNS, STRATA, 2, 2, 2)))


class Share(NamedTuple):
    """Shares with the ends of their intervals. NaN where too few audits speak."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, part: Floats, whole: Floats, squares: Floats) -> "Share":
        """From weighted sums, by design on the first axis."""
        value, size = pooled_share(part, whole, squares)
        low, high = exact_interval(value, size)
        is_known = (size >= _FEWEST_FOR_A_SHARE) | (low >= _CLEAR_SHARE)
        return cls._make(np.where(is_known, it, np.nan) for it in (value, low, high))

    def unless_moved(self, recent: "Share | None") -> "Share":
        """These shares, or the recent ones where the two intervals do not meet."""
        if recent is None:
            return self
        has_moved = (recent.low > self.high) | (recent.high < self.low)
        return Share._make(np.where(has_moved, *pair) for pair in zip(recent, self, strict=True))

    def figure(self, *at: int) -> tuple[float | None, list[float] | None]:
        """One share and its interval, as the summary has them."""
        value, low, high = (float(it[at]) for it in self)
        return (None, None) if math.isnan(value) else (value, [low, high])


def pooled_share(part: Floats, whole: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """A share over the designs, which are on the first axis, and the audits that it is worth."""
    sizes = effective_size(whole, squares)
    size = sizes.sum(axis=0)
    return ratio((sizes * np.nan_to_num(ratio(part, whole))).sum(axis=0), size), size


def effective_size(weights: Floats, squares: Floats) -> Floats:
    """The random audits that weighted ones are worth (Kish), from the sums of w and of w²."""
    return weights * weights / np.maximum(squares, 1.0)


def audits_to_halve(audits: int, events: int) -> int:
    """Further audits of these events that halve an interval, whose square goes as 1/n - 1/N."""
    return max(math.ceil(4 * audits * events / max(events + 3 * audits, 1)) - audits, 0)


class CellAudits(NamedTuple):
    """Sums over audits, by design, cell and outcome. Each cell's number of events is known.

    An audit that never came back is in none of them. So within a cell, the answered audits stand
    for the unanswered ones too.
    """

    audits: Floats
    weights: Floats
    squares: Floats

    def pooled(self, groups: Ints, count: int = 0) -> "CellAudits":
        """With the cells joined that have the same number in `groups`, into at least `count`."""
        audited = np.flatnonzero(self.audits.any(axis=(0, 2)))
        by_cell = np.moveaxis(np.array([sums[:, audited] for sums in self]), 2, 0)
        joined = np.zeros((max(int(groups.max()) + 1, count), *by_cell.shape[1:]))
        np.add.at(joined, groups[audited], by_cell)
        return CellAudits(*np.moveaxis(joined, 0, 2))

    @property
    def found(self) -> Floats:
        """The audits, by cell and outcome."""
        found: Floats = self.audits.sum(axis=0)
        return found

    @property
    def scale(self) -> Floats:
        """By design and cell: the effective sample size for each unit of weight.

        That is the variance of the shares in a random sample, over their variance here. Choosing
        pays where a rare outcome has small weights. Each outcome is given one audit of the usual
        weight, since a few audits may have missed its heavy ones.
        """
        weights, squares = (sums.sum(axis=2, keepdims=True) for sums in self[1:])
        usual = np.maximum(squares / np.maximum(weights, 1.0), 1.0)
        shares = self.weights / usual + 1 / self.weights.shape[2]
        shares /= shares.sum(axis=2, keepdims=True)
        own = shares * (self.squares + usual**2) / (self.weights + usual)
        others = own.sum(axis=2, keepdims=True) - own
        variance = (own * (1 - shares) ** 2 + others * shares**2).sum(axis=2)
        scale: Floats = ((shares * (1 - shares)).sum(axis=2) + 1e-12) / (variance + 1e-12)
        return scale

    @property
    def worth(self) -> Floats:
        """The counts, by cell and outcome, of random audits that would say as much."""
        worth: Floats = (self.scale[:, :, None] * self.weights).sum(axis=0)
        return worth

    def totals(self, sizes: Floats, guess: Floats) -> Floats:
        """The estimated events, by cell and outcome. `guess` is a prior, counted in audits."""
        unaudited, counts = self._rest(sizes)
        counts = counts + guess
        totals: Floats = self.found + unaudited[:, None] * counts / counts.sum(1, keepdims=True)
        return totals

    def draws(self, sizes: Floats, prior: Floats, count: int = DRAWS) -> Floats:
        """Totals from the Dirichlet-multinomial posterior. `prior` is in audits, and above 0."""
        unaudited, counts = self._rest(sizes)
        random = np.random.default_rng(0)
        shares = random.standard_gamma(counts + prior, (count, *counts.shape)) + 1e-300
        shares /= shares.sum(axis=2, keepdims=True)
        draws: Floats = self.found + random.multinomial(unaudited, shares)
        return draws

    def _rest(self, sizes: Floats) -> tuple[Ints, Floats]:
        """The events not audited, and the counts that speak for them.

        Chosen audits take more than their share of doubtful events, and leave fewer of those.
        """
        found, worth = self.found, self.worth
        audits = worth.sum(axis=1, keepdims=True)
        left = np.maximum(sizes[:, None] * worth / np.maximum(audits, 1e-9) - found, 0.0)
        counts = audits * left / np.maximum(left.sum(axis=1, keepdims=True), 1e-9)
        return np.maximum(sizes - found.sum(axis=1), 0).astype(np.int64), counts


class AuditSample:
    """The audits in some sums, with their weights multiplied by `scale[design, stratum]`.

    A design whose scale is 0 is left out.
    """

    def __init__(self, sums: Sums, scale: Floats | None = None) -> None:
        self.sums, self.scale = sums, np.ones((DESIGNS, STRATA)) if scale is None else scale
        self.is_used: Flags = self.scale.sum(axis=1) > 0
        self.count = int(sums.table("audits", DESIGNS) @ self.is_used)
        self.powers = np.array([self.scale > 0, self.scale, self.scale**2])

    def outcomes(self) -> CellAudits:
        """By stratum: the audits that found the prediction wrong, and right."""
        table = self.sums.table("audit_outcomes", POWERS, DESIGNS, STRATA, 2)
        return CellAudits(*table * self.powers[..., None])

    def by_label(self, labels: int) -> Floats:
        """Sums by power, design, label, and whether it was predicted, seen and true."""
        table = self.sums.table("audit_labels", POWERS, labels, DESIGNS, STRATA, 2, 2, 2)
        sums: Floats = np.einsum("nldcpst,ndc->ndlpst", table, self.powers)
        return sums

    def label_errors(self, labels: int) -> tuple[Share, Share]:
        """Per class or tag: its true occurrences that were not seen, and seen ones not true.

        No prediction enters, so it cannot matter when the model was taught each audit.
        """
        _, weights, squares = self.by_label(labels).sum(axis=3)
        missing = weights[..., 0, 1], weights[..., 1].sum(-1), squares[..., 1].sum(-1)
        spurious = weights[..., 1, 0], weights[..., 1, :].sum(-1), squares[..., 1, :].sum(-1)
        return Share.of(*missing), Share.of(*spurious)

    def matches_labels(self, counts: Statistics, events: float) -> bool:
        """Whether each class or tag is predicted, and seen, as often in the audits as in all."""
        weights = self.by_label(len(counts.actual))[1].sum(axis=(0, 4))
        # Not from `weights`, in which a label lacks the audits that came before it was known.
        _, total, squares = (sums.sum() for sums in self.outcomes())
        found = np.array([weights[:, 1].sum(axis=1), weights[:, :, 1].sum(axis=1)]) / max(total, 1)
        expected = np.array([counts.predicted, counts.actual]) / events
        return not is_skewed(found, expected, effective_size(total, squares))

    def wrong_share(self) -> Share:
        """Of all labels, votes or tags."""
        table = self.sums.table("audit_errors", 4, DESIGNS, STRATA)[:3]
        return Share.of(*(table * self.powers[[1, 1, 2]]).sum(axis=2))

    def differences(self, width: int, events: float) -> tuple[Floats, Floats]:
        """The audits' `differences` summed over all events: the estimate, and draws of it."""
        shape = DESIGNS, STRATA, width + 1
        weighted = np.einsum("dci,dc->di", self.sums.table("audit_differences", *shape), self.scale)
        products = self.sums.table("audit_products", *shape, width + 1)
        products = np.einsum("dcij,dc->dij", products, self.scale**2)
        sizes = effective_size(weighted[:, 0], products[:, 0, 0])
        audits = max(sizes.sum(), 1.0)
        mean, covariance = np.zeros(width), np.eye(width) * _UNSEEN / audits**2
        for design in np.flatnonzero(sizes).tolist():
            share, own = sizes[design] / audits, weighted[design, 1:] / weighted[design, 0]
            centring = np.column_stack([-own, np.eye(width)]) / weighted[design, 0]
            mean += share * own
            covariance += share**2 * centring @ products[design] @ centring.T
        random, unaudited = np.random.default_rng(0), max(1 - self.count / max(events, 1), 0.0)
        errors = random.multivariate_normal(
            0 * mean, covariance * unaudited, DRAWS, check_valid="ignore", method="eigh"
        )
        freedom = max(audits / 4, 3.0)  # Student's t. Most differences are 0, so few set the spread
        errors *= np.sqrt(freedom / random.chisquare(freedom, (DRAWS, 1)))
        return events * mean, events * (mean + errors)


def is_skewed(found: Floats, expected: Floats, audits: Floats | float) -> bool:
    """Whether any of the audits' shares is plainly not the stream's, by a likelihood ratio."""
    found, expected = (np.clip(it, 1e-12, 1 - 1e-12) for it in (found, expected))
    log_ratios = np.log(found / expected), np.log((1 - found) / (1 - expected))
    divergence = found * log_ratios[0] + (1 - found) * log_ratios[1]
    is_large = np.maximum(*np.abs(log_ratios)) > math.log(_LEAST_SKEW)
    return bool((is_large & (2 * audits * divergence > _PLAINLY**2)).any())


def sampling_scale(sums: Sums) -> Floats:
    """For `AuditSample`: 1 for a design whose audits fall in the strata as the events do.

    Otherwise it makes each stratum's audits stand for its events. That is unsound, and the scale
    is 0, if a stratum was all but passed over, or if the audits were picked for being wrong.
    """
    sizes, scale = sums.table("strata", STRATA), np.ones((DESIGNS, STRATA))
    audits, weights, squares = sums.table("audit_outcomes", POWERS, DESIGNS, STRATA, 2).sum(axis=3)
    wrong = sums.table("audit_errors", 4, DESIGNS, STRATA)[3].sum(axis=1)
    for design in np.flatnonzero(audits.any(axis=1) & sizes.any()).tolist():
        shares, total = sizes / sizes.sum(), weights[design].sum()
        if is_skewed(weights[design] / total, shares, effective_size(total, squares[design].sum())):
            fewest = np.minimum(shares * audits[design].sum() / 3, _FEWEST_IN_STRATUM)
            is_covered = (audits[design] >= fewest) | (shares < _NEGLIGIBLE_STRATUM)
            is_sound = is_covered.all() and wrong[design] <= _MOSTLY_WRONG * total
            scale[design] = is_sound * np.maximum(sizes, 1) / np.maximum(weights[design], 1)
    return scale
