import copy

import numpy as np
import pandas as pd
import pytest

from tests.learners.streams import CLASSIFIERS, NOISE, dense_batch, flipped, two_classes, words
from unflip import AutoClassifier
from unflip.features.scaler import Scaler
from unflip.state import Alignment


def learn_in_shards(model, X, seen, shards, rounds=10, audit=None):
    """As the Dask driver does. Its first event fixes the dense columns."""
    model.learn_many(X.iloc[:1], seen[:1])
    for stretch in np.array_split(np.arange(1, len(seen)), rounds):
        parts = [copy.deepcopy(model) for _ in range(shards)]
        for part, rows in zip(parts, np.array_split(stretch, shards), strict=True):
            part.learn_many(X.iloc[rows], seen[rows], audit=None if audit is None else audit[rows])
        merge(model, parts)
    return model


def merge(model, parts):
    places = model.encoder.merge([part.encoder for part in parts])
    alignments = [Alignment(slots, np.zeros(0, np.int32)) for slots in places]
    model.learner.merge([part.learner for part in parts], alignments)


def numbers(rows):
    X, y = two_classes(rows)
    return pd.DataFrame(X * 10.0 ** np.arange(6) + 50).add_prefix("x"), y


def assert_shards_match_one_process(model, X, y, shards, allowed=0.005):
    train, test = slice(-10_000), slice(-10_000, None)
    seen, single = flipped(y[train]), model.clone()
    single.learn_many(X[train], seen)
    merged = learn_in_shards(model, X[train], seen, shards)
    one, many = (np.mean(m.predict_many(X[test]) == y[test]) for m in (single, merged))
    assert many > one - allowed
    assert merged.learner.regret_bound() is None


@pytest.mark.parametrize("shards", [2, 8])
def test_merged_shards_are_within_half_a_point(model, shards):
    assert_shards_match_one_process(model, *numbers(40_000), shards)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("shards", [2, 8])
def test_workers_may_meet_different_words(kind, shards):
    texts, y = words(90_000)
    # Gradient descent is slow to settle on rare words, and more so in each of many shards.
    allowed = 0.005 if kind is AutoClassifier else 0.015
    assert_shards_match_one_process(kind(), pd.DataFrame({"text": texts}), y, shards, allowed)


def test_merging_pools_the_evidence_on_the_rates():
    X, y = numbers(60_000)
    audit = np.where(np.arange(len(y)) % 100 == 1, y, np.nan)
    single = AutoClassifier()
    single.learn_many(X, flipped(y), audit=audit)
    merged = learn_in_shards(AutoClassifier(), X, flipped(y), 8, audit=audit)
    assert merged.rates.audits == 600
    merged.learn_many(X[:600], flipped(y)[:600])
    for found in merged.rates, merged.learner.noise.over_stream():
        assert (found.rho_pos, found.rho_neg) == pytest.approx(NOISE, abs=0.02)
    widths = [np.ptp(model.rates.rho_pos_interval) for model in (single, merged)]
    assert widths[1] == pytest.approx(widths[0], rel=0.3)


def test_idle_workers_change_nothing(model):
    X, y = numbers(500)
    model.learn_many(X, flipped(y))
    before = model.decision_many(X)
    merge(model, [copy.deepcopy(model), copy.deepcopy(model)])
    # A merge learns the rows that waited for the neighbours' next mini-batch.
    assert np.quantile(np.abs(model.decision_many(X) - before), 0.95) < 0.2


def test_merged_scalers_hold_the_statistics_of_all_values():
    X = np.random.default_rng(0).normal([1e9, 5], [1, 3], (60, 2))
    start, parts = Scaler(), [Scaler(), Scaler()]
    parts[0].scale(dense_batch(X[:20]), np.ones(20, bool))
    parts[1].scale(dense_batch(X[20:59, ::-1]), np.ones(39, bool))
    none = np.zeros(0, np.int32)
    start.merge(parts, [Alignment(np.array(s, np.int32), none) for s in ([0, 1], [1, 0])])
    last = start.scale(dense_batch(X[59:]), np.ones(1, bool)).dense[0]
    assert last == pytest.approx((X[59] - X.mean(axis=0)) / X.std(axis=0), abs=1e-5)
