"""Small multi-label problems, and ways to drive and compare streaming learners."""

import numpy as np
from scipy import sparse
from sklearn.metrics import label_ranking_average_precision_score

from unflip.noise.injection import Injection


def dense_problem(rows=3000, features=12, labels=8, seed=0):
    """Features and true ±1 labels, of which about a quarter are positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    directions = rng.normal(size=(features, labels))
    return X, np.where(X @ directions > 0.7 * np.linalg.norm(directions, axis=0), 1.0, -1.0)


def word_problem(rows=3000, words=300, labels=10, seed=0):
    """Sparse 0/1 features. Each label has words of its own, among words that mean nothing."""
    rng = np.random.default_rng(seed)
    true = rng.random((rows, labels)) < 0.15
    true[np.arange(rows), rng.integers(labels, size=rows)] = True
    topic = np.arange(words) % (2 * labels)
    on_topic = np.hstack([true, np.zeros_like(true)])[:, topic]
    X = rng.random((rows, words)) < np.where(on_topic, 0.2, 0.02)
    return sparse.csr_array(X.astype(float)), np.where(true, 1.0, -1.0)


def corrupted(true, spec, seed=0):
    return Injection.parse(spec, seed).corrupt(true, np.full(len(true), true.shape[1]), 0)


def average_precision(true, scores):
    return label_ranking_average_precision_score(true[:400] > 0, scores[:400])


def process(model, X, Y, first_event=0, labelled=None):
    """Drive the model's learner as the engine does."""
    rows = X.shape[0]
    labelled = np.ones(rows, np.bool_) if labelled is None else labelled
    batch, tags = model.encoder.encode_frame(X, learn=True), model.tags.encode_frame(Y)
    return model.learner.process(batch, tags, labelled, first_event + np.arange(rows))


def label_sets(Y):
    return [[f"tag{label}" for label in np.flatnonzero(row > 0)] for row in Y]


def assert_same_state(one, other):
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        for key in one:
            assert_same_state(one[key], other[key])
    else:
        np.testing.assert_array_equal(one, other, strict=True)
