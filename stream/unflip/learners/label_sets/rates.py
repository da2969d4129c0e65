"""Each tag's own flip rates, so that a tag that often goes missing is not ranked too low.

A tag is seen with the chance floor + (top − floor) × p, where p is its true chance. The floor and
the top show only where p is near 0 or 1. An event's other tags often say more about that than its
features do, so they help to find the rates, though never to predict.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.state import DeclaredState, Kept
from unflip.tables import padded, resized
from unflip_records.arrays import Floats

# The grid of rates, with the prior of each.
_FLOORS = np.array([0.002, 0.05, 0.1, 0.15, 0.2, 0.27])
_FLOOR_PRIOR = np.array([0.5, 0.1, 0.1, 0.1, 0.1, 0.1])
_TOPS = np.array([0.99, 0.82, 0.66, 0.52, 0.4])
_TOP_PRIOR = np.array([0.4, 0.12, 0.12, 0.12, 0.24])
# The share of the tags that depart from a common rate, and the prior of each such share.
_DEPARTING, _DEPARTING_PRIOR = (0.0, 0.15, 0.7), np.array([0.6, 0.2, 0.2])

_ROWS, _MOST_TAGS = 2048, 64  # the latest rows, and the commonest tags
_FIRST_FIT, _GROWTH, _LONGEST_GAP = 48, 1.4, 8192
_BINS, _PARTNERS, _STEPS = 12, 3, 8
# Of the intercept, the score, its square, and each partner.
_PRECISION = np.diag([1 / 9, 1 / 9, 10.0] + [1 / 9] * _PARTNERS)
_OCCAM = 0.85  # of Laplace's volume term. All of it finds low tops where there are none
_LEAST_SKILL, _LEAST_SHARE = 5.0, 0.12  # nats and true share, for a tag's top to be judged
_LEAST_GAP = 0.1  # between a floor and its top
_AUDITS_WORTH = 20.0  # the verified entries that the blind estimate counts as


class Cells(NamedTuple):
    """Each tag's rows, grouped by their score and by whether each partner tag was seen."""

    design: Floats  # [tag, cell, term]
    rows: Floats  # [tag, 1, cell]
    hits: Floats

    @classmethod
    def of(cls, scores: Floats, seen: NDArray[np.int8]) -> "Cells":
        """`seen` is 0 for a garbled value, which says nothing about flips."""
        (count, tags), is_seen, is_exact = seen.shape, (seen > 0) * 1.0, seen != 0
        errors = (is_seen - scores) * is_exact
        errors /= np.sqrt((errors**2).sum(axis=0)) + 1e-9
        related = padded(np.abs(errors.T @ errors) * (1 - np.eye(tags)), tags, _PARTNERS)
        partners = np.argsort(-related, axis=1, kind="stable")[:, :_PARTNERS]
        by_chance = (math.sqrt(2 * math.log(tags)) + 0.5) / math.sqrt(count)
        is_real = np.take_along_axis(related, partners, axis=1) > by_chance
        beside = padded(is_seen, count, _PARTNERS)[:, partners] * is_real
        level = np.arcsinh((scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9))
        bins = np.clip(3 * (level + 1.5), 0, _BINS - 1).astype(int) + _BINS * np.arange(tags)
        cell = (bins << _PARTNERS) + (beside @ 2 ** np.arange(_PARTNERS)).astype(int)
        cells = _BINS << _PARTNERS
        rows, hits, sums = (
            np.bincount(cell.ravel(), (it * is_exact).ravel(), tags * cells).reshape(tags, cells)
            for it in (1.0, is_seen, level)
        )
        used = np.argsort(-rows, axis=1, kind="stable")[:, : (rows > 0).sum(axis=1).max()]
        rows, hits, sums = (np.take_along_axis(it, used, axis=1) for it in (rows, hits, sums))
        powers = (sums / (rows + 1e-9))[..., None] ** np.arange(3)
        bits = (used[..., None] >> np.arange(_PARTNERS) & 1) - beside.mean(axis=0)[:, None]
        return cls._make((np.concatenate([powers, bits], axis=2), rows[:, None], hits[:, None]))

    def likelihood(self, share: Floats) -> Floats:
        misses = self.rows - self.hits
        total: Floats = (self.hits * np.log(share) + misses * np.log(1 - share)).sum(axis=2)
        return total

    def evidence(self) -> tuple[Floats, NDArray[np.bool_]]:
        """[tag, floor, top]: the log evidence. Also gives the tags that show nothing of a top.

        For each pair of rates, a logistic model of the true tag is fitted by Fisher scoring.
        """
        design, rows, hits = self
        floor, top = (it.reshape(-1, 1) for it in np.meshgrid(_FLOORS, _TOPS, indexing="ij"))
        usual = (hits.sum(axis=2, keepdims=True) + 0.5) / (rows.sum(axis=2, keepdims=True) + 1)
        start = np.clip((usual - floor) / (top - floor), 0.02, 0.98)
        weights = padded(np.log(start / (1 - start)), 0, 0, len(_PRECISION))
        squares = (design[..., None] * design[..., None, :]).reshape(*design.shape[:2], -1)
        for left in reversed(range(_STEPS + 1)):
            chance = 1 / (1 + np.exp(-np.clip(weights @ design.mT, -30, 30)))
            share, rise = floor + (top - floor) * chance, (top - floor) * chance * (1 - chance)
            pull = rise / (share * (1 - share))
            information = ((rows * pull * rise) @ squares).reshape(*weights.shape, -1) + _PRECISION
            if left:
                gradient = (pull * (hits - rows * share)) @ design - weights @ _PRECISION
                step = np.linalg.solve(information, gradient[..., None])[..., 0]
                weights += step / np.maximum(np.abs(step).max(axis=2, keepdims=True) / 2, 1)
        fit = self.likelihood(share) - (weights @ _PRECISION * weights).sum(axis=2) / 2
        evidence = fit - _OCCAM * np.linalg.slogdet(information)[1] / 2
        best = np.arange(len(fit)), evidence.argmax(axis=1)
        is_rare = (rows * chance).sum(axis=2)[best] < _LEAST_SHARE * rows.sum(axis=(1, 2))
        is_vague = is_rare | (fit.max(axis=1) - self.likelihood(usual)[:, 0] < _LEAST_SKILL)
        evidence = evidence.reshape(-1, len(_FLOORS), len(_TOPS))
        evidence[is_vague] = evidence[is_vague][..., :1]
        return evidence, is_vague


def _hypotheses(prior: Floats) -> tuple[Floats, Floats]:
    """A tag's prior under each common rate and each share of departing tags, and their chances."""
    priors = [(1 - share) * np.eye(len(prior)) + share * prior for share in _DEPARTING]
    return np.concatenate(priors), np.outer(_DEPARTING_PRIOR, prior).ravel()


def _posterior(evidence: Floats) -> Floats:
    """[tag, floor, top]. The tags share their rates, unless together they show that they differ."""
    (floors, of_floors), (tops, of_tops) = _hypotheses(_FLOOR_PRIOR), _hypotheses(_TOP_PRIOR)
    priors = np.kron(floors, tops)
    flat = evidence.reshape(len(evidence), -1)
    likelihood = np.exp(flat - flat.max(axis=1, keepdims=True)) + 1e-30
    marginal = priors @ likelihood.T
    belief = np.log(np.kron(of_floors, of_tops)) + np.log(marginal).sum(axis=1)
    belief = np.exp(belief - belief.max())
    posterior: Floats = (belief[:, None] / belief.sum() / marginal).T @ priors * likelihood
    return posterior.reshape(evidence.shape)


def _with_audits(blind: Floats, counts: Floats) -> Floats:
    """Move the rates to `counts[tag, (entries, seen)]`: together, and apart if they differ."""
    entries, seen = counts.T
    if not entries.any():
        return blind
    rate = np.clip(blind + (seen - entries * blind).sum() / (entries.sum() + _AUDITS_WORTH), 0, 1)
    excess, variance = seen - entries * rate, np.maximum(rate * (1 - rate), 0.01)
    between = max((excess**2 - entries * variance).sum() / (entries**2).sum(), 0.0)
    moved: Floats = rate + between * excess / (between * entries + variance)
    return moved


class TagRates(DeclaredState):
    """Finds the chance that each tag is seen where it is absent (`floor`) and present (`top`)."""

    floor: Kept[Floats]
    top: Kept[Floats]
    _blind: Kept[Floats]  # both, without audits, and then for a tag that has come since
    _audits: Kept[Floats]  # [tag, truly present, (entries, those that were seen)]
    _scores: Kept[NDArray[np.float16]]  # of the latest rows, from before their labels
    _seen: Kept[NDArray[np.int8]]
    _verified: Kept[Floats]  # the weight of the rows that came verified, and of all
    _rows: Kept[int] = 0
    _due: Kept[int] = _FIRST_FIT

    def __init__(self) -> None:
        self.floor, self.top = np.zeros((2, 0))
        self._verified = np.zeros(2)
        self._blind, self._audits = np.array([[0.0], [1.0]]), np.zeros((0, 2, 2))
        self._scores, self._seen = np.zeros((0, 0), np.float16), np.zeros((0, 0), np.int8)

    def add(self, scores: Floats, seen: Floats) -> None:
        """Take in rows with their seen labels, and the chance that each would be seen."""
        self._rows += len(seen)
        if self._rows > self._due - _ROWS:
            count, old = self._seen.shape
            tags, kept = max(seen.shape[1], old), min(self._rows - self._rows // 8, _ROWS)
            before = padded(self._seen, count, tags, fill=-1.0)
            exact = np.where(np.abs(seen) == 1, seen, 0)
            self._seen = np.vstack([before, exact], dtype=np.int8, casting="unsafe")[-kept:]
            earlier = resized(self._scores, count, tags)
            self._scores = np.vstack([earlier, scores.astype(np.float16)])[-kept:]
        if self._rows >= self._due and self._seen.any():
            self._due = min(int(_GROWTH * self._rows), self._rows + _LONGEST_GAP)
            self._fit()

    def _fit(self) -> None:
        shares = (self._seen > 0).sum(axis=0) / np.maximum((self._seen != 0).sum(axis=0), 1)
        tags = np.argsort(-shares, kind="stable")[:_MOST_TAGS]
        cells = Cells.of(self._scores[:, tags].astype(float), self._seen[:, tags])
        evidence, is_vague = cells.evidence()
        posterior = _posterior(evidence)
        floors, tops = posterior.sum(axis=2) @ _FLOORS, posterior.sum(axis=1) @ _TOPS
        # With no sign of its own, a tag is not raised above the others.
        usual = np.median(floors), tops[~is_vague].max() if not is_vague.all() else _TOPS[0]
        self._blind = np.repeat(np.array(usual)[:, None], len(shares) + 1, axis=1)
        self._blind[0, tags], self._blind[1, tags[~is_vague]] = floors, tops[~is_vague]
        highest = np.append(shares, 0.0) + 3 * math.sqrt(usual[0] / len(self._seen))
        self._blind[0] = np.minimum(self._blind[0], highest)

    def add_audits(self, seen: Floats, true: Floats, weight: Floats) -> None:
        """Count verified rows, each by the events that it stands for."""
        if not weight.any():
            return
        sides = np.stack([true <= 0, true > 0], axis=2) * (np.abs(seen) == 1)[..., None]
        entries = sides * weight[:, None, None]
        counts = np.stack([entries, entries * (seen > 0)[..., None]], axis=3).sum(axis=0)
        self._audits = padded(self._audits, len(counts)) + padded(counts, len(self._audits))

    def count_verified(self, weight: float, total: float) -> None:
        """Count the rows that taught the stack their verified tags, and so no flips."""
        self._verified += weight, total

    def renew(self, tags: int, kept: float) -> None:
        """Fade the audits to the share `kept`, and work out the rates of so many tags."""
        self._audits, self._verified = kept * padded(self._audits, tags), kept * self._verified
        floor, top = self._blind.take(range(tags), axis=1, mode="clip")
        self.floor = np.clip(_with_audits(floor, self._audits[:tags, 0]), 0.0, 1 - _LEAST_GAP)
        self.top = np.clip(_with_audits(top, self._audits[:tags, 1]), self.floor + _LEAST_GAP, 1.0)

    def levelled(self, scores: Floats) -> Floats:
        """The chance that each tag would be seen if all had the same rates."""
        noisy = 1 - self._verified[0] / max(self._verified[1], 1.0)
        floor, height = noisy * self.floor, 1 - noisy * (1 - self.top + self.floor)
        level: Floats = floor.mean() + height.mean() * (scores - floor) / height
        return level
