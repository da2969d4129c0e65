"""Made-up learner output, and ways to cut it, for the monitors' tests."""

import copy
import json
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels, Scored
from unflip.noise.synthetic import BinaryStream
from unflip.rates import RateEstimate, Rates

NOISE = Rates(0.3, 0.1)


class Run(NamedTuple):
    scored: Scored
    labels: BinaryLabels
    true: np.ndarray

    def rows(self, start, stop):
        inputs, *columns = self.scored
        scored = Scored(inputs.take(np.arange(start, stop)), *(c[start:stop] for c in columns))
        return Run(scored, self.labels.take(slice(start, stop)), self.true[start:stop])

    def cut(self, *points):
        return [self.rows(*ends) for ends in pairwise([0, *points, len(self.true)])]


def given(rates):
    return RateEstimate("given", *rates, (rates[0],) * 2, (rates[1],) * 2)


def as_batch(features, width=None):
    """The first `width` columns dense, and the other columns' non-zeros sparse."""
    width = features.shape[1] if width is None else width
    row, column = np.nonzero(features[:, width:])
    return Batch(
        features[:, :width].copy(),
        np.searchsorted(row, np.arange(len(features) + 1)),
        (column + width).astype(np.int32),
        features[row, column + width],
        np.ones(len(row), bool),
        np.arange(features.shape[1], dtype=np.uint64),
    )


def seen_only(seen):
    return BinaryLabels(seen, np.zeros_like(seen), np.ones(len(seen)))


def made_up(features, score, seen, true, rates=NOISE, alpha=0.5, width=None):
    rows = len(score)
    constants = (np.full(rows, value, float) for value in (np.nan, *rates, alpha))
    scored = Scored(as_batch(features, width), score, 1 / (1 + np.exp(-score)), *constants)
    return Run(scored, seen_only(seen), true)


def untidy(rows=3000, width=2, rates=NOISE, alpha=0.5, seed=0):
    """Half-empty features, and a run on them with gaps in its labels, audits and weights."""
    random = np.random.default_rng(seed)
    features, seen, true = BinaryStream(6, noise=rates, seed=seed).take(rows)
    features *= random.random(features.shape) < 0.6
    score = features @ (true @ features) / rows + random.normal(size=rows)
    seen[random.random(rows) < 0.1] = 0
    labels = BinaryLabels(seen, true * (random.random(rows) < 0.1), random.uniform(0.2, 2, rows))
    true[random.random(rows) < 0.1] = 0
    run = made_up(features, score, seen, true, rates, alpha, width)
    return features, run._replace(labels=labels)


def as_text(state):
    """A state's exact content. This fails on anything but plain data."""
    return json.dumps(state, allow_nan=False, default=np.ndarray.tolist)


def copy_of(monitor, blank):
    blank.restore(copy.deepcopy(monitor.state()))
    return blank
