"""Each learner as a function from a split to its scores and label sets on the test rows."""

import math

import numpy as np
from river import linear_model, multioutput, optim, preprocessing
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler

from benchmarks.multilabel.data import Split, as_dicts
from unflip import NMLD, MiniBatchNMLD
from unflip.evaluation.label_sets import RANKING, rank_tags
from unflip.learners.base import ScoredTags


def batch(data: Split, **settings) -> ScoredTags:
    model = NMLD(**settings).fit(data.features, data.seen)
    return ScoredTags(model.predict_proba(data.test_features), model.predict(data.test_features))


def one_pass(data: Split, **settings) -> ScoredTags:
    model = MiniBatchNMLD(**settings)
    model.learn_many(data.features, data.seen)
    test = data.test_features
    return ScoredTags(model.predict_proba_many(test), model.predict_many(test))


def ridge(data: Split) -> ScoredTags:
    """The penalty is chosen by leave-one-out cross-validation. 0/1 features stay unscaled."""
    if sparse.issparse(data.features):
        train, test = data.features.toarray(), data.test_features.toarray()
    else:
        scaler = StandardScaler().fit(data.features)
        train, test = scaler.transform(data.features), scaler.transform(data.test_features)
    scores = RidgeCV(np.geomspace(0.1, 1e5, 19)).fit(train, data.seen).predict(test)
    return ScoredTags(scores, scores > 0)


def river_model(data: Split):
    """River's scaler would turn every 0/1 word into 0, so sparse features go unscaled.

    A step of 0.3 suits rows of length 1, so it is divided by the rows' typical length.
    """
    rows, width = data.features.shape
    is_sparse = sparse.issparse(data.features)
    squared_length = data.features.power(2).sum() / rows if is_sparse else width
    optimiser = optim.AdaGrad(0.3 / math.sqrt(squared_length))
    model = multioutput.PerOutputClassifier(linear_model.LogisticRegression(optimiser))
    return model if is_sparse else preprocessing.StandardScaler() | model


def river(data: Split) -> ScoredTags:
    model = river_model(data)
    for x, y in zip(as_dicts(data.features), as_dicts(data.seen > 0), strict=True):
        model.learn_one(x, y)
    chances = map(model.predict_proba_one, as_dicts(data.test_features))
    labels = list(map(str, range(data.seen.shape[1])))
    scores = np.array([[row[label][True] for label in labels] for row in chances])
    return ScoredTags(scores, scores > 0.5)


def ties_broken(scored: ScoredTags) -> ScoredTags:
    """The same ranking, with equal scores put in a random order."""
    nudge = 1e-10 * np.random.default_rng(0).random(scored.scores.shape)
    return scored._replace(scores=scored.scores + nudge)


def measure(scored: ScoredTags, data: Split) -> dict[str, float]:
    true = data.test_true > 0
    ranked = rank_tags(scored.scores.astype(float), true, true, np.ones(len(true), np.bool_))
    micro_f1 = f1_score(true, scored.predicted, average="micro")
    return {**dict(zip(RANKING, ranked.mean(axis=0), strict=False)), "micro_f1": micro_f1}
