"""Seeded events, and ways to drive a classifier's learner, for the tests in this folder."""

import numpy as np
from scipy.special import expit

from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier
from unflip.features.batch import Batch
from unflip.learners.arguments import labels_of

NOISE = (0.3, 0.1)
CLASSIFIERS = [AutoClassifier, UnbiasedClassifier, WeightedClassifier]
MODELS = {
    "auto": AutoClassifier(),
    "auto-am": AutoClassifier(NOISE, "am"),
    "auto-rbf": AutoClassifier(kernel="rbf"),
    "unbiased-estimated": UnbiasedClassifier(),
    "unbiased-anytime": UnbiasedClassifier(NOISE, "cost:1,3", "huber", step="anytime"),
    "unbiased-raw": UnbiasedClassifier(NOISE, radius=0.5, step=0.05, standardize=False),
    "weighted-hinge": WeightedClassifier(NOISE, "am", "hinge"),
}


def two_classes(rows, features=6, share=0.5, seed=0, separation=1.75):
    """Gaussian classes whose centres are each `separation` from the midpoint."""
    random = np.random.default_rng([seed, 0])
    y = random.random(rows) < share
    offset = np.where(y, separation, -separation)[:, None] / np.sqrt(features)
    return random.standard_normal((rows, features)) + offset, y


def words(rows, vocabulary=400, seed=0):
    """Texts of ten words, each of which shifts the log odds."""
    random = np.random.default_rng([seed, 0])
    picked = np.minimum(random.zipf(1.2, (rows, 10)) + np.arange(10) * 7, 10**6) % vocabulary
    odds = random.normal(0, 1.5, vocabulary)[picked].sum(axis=1)
    y = random.random(rows) < expit(odds - np.median(odds))
    return [" ".join(f"w{word}" for word in text) for text in picked], y


def flipped(y, rates=NOISE, seed=0):
    return y ^ (np.random.default_rng([seed, 1]).random(len(y)) < np.where(y, *rates))


def dense_batch(X):
    keys = np.random.default_rng(0).integers(2**63, size=X.shape[1]).astype(np.uint64)
    return Batch.from_dense(np.ascontiguousarray(X, float), keys)


def sparse_batch(X):
    """The same events as `dense_batch`, with every value that is not NaN as a sparse entry."""
    rows, slots = np.nonzero(~np.isnan(X))
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    entries = slots.astype(np.int32), X[rows, slots], np.ones(len(rows), bool)
    return Batch(np.zeros((len(X), 0)), starts, *entries, dense_batch(X).keys)


def prequential(model, X, seen, audit=None, w=1.0, form=dense_batch):
    return model.learner.process(form(X), labels_of(len(X), seen, audit, w))


def accuracy(scored, y):
    return np.mean((scored.score > 0) == y)


def as_dicts(X):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in X.tolist()]
