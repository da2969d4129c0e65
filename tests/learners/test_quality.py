"""What the learners achieve on true labels, against the best possible or a plain learner."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from tests.learners.streams import CLASSIFIERS, NOISE, accuracy, flipped, prequential, two_classes
from unflip import AutoClassifier


def true_chance(X, share=0.5, separation=1.75):
    return expit(2 * separation * X.sum(axis=1) / np.sqrt(X.shape[1]) + np.log(share / (1 - share)))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("noise", ["auto", (0.45, 0.05)])
def test_correction_comes_near_the_best_accuracy_where_plain_learning_fails(kind, noise):
    X, y = two_classes(20_000)
    seen, best = flipped(y, (0.45, 0.05)), np.mean((true_chance(X) > 0.5) == y)
    assert accuracy(prequential(kind(noise), X, seen), y) > best - 0.025
    assert accuracy(prequential(kind((0, 0)), X, seen), y) < best - 0.1


def test_one_rate_may_exceed_a_half():
    """Until the rate is identified it may be overlap, unless the other rate is given."""
    X, y = two_classes(20_000)
    model, seen = AutoClassifier(), flipped(y, (0.7, 0.0))
    assert ((prequential(model, X, seen).score > 0) == y)[5000:].mean() > 0.92
    assert accuracy(prequential(AutoClassifier(("auto", 0)), X, seen), y) > 0.92
    assert (model.rates.rho_pos, model.rates.rho_neg) == pytest.approx((0.7, 0.0), abs=0.03)


@pytest.mark.parametrize("noise", ["auto", NOISE])
def test_probabilities_are_those_of_the_true_label(noise):
    X, y = two_classes(30_000, share=0.3)
    scored = prequential(AutoClassifier(noise), X, flipped(y))
    assert np.abs(scored.probability - true_chance(X, 0.3))[10_000:].mean() < 0.015


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_costs_move_the_decision_and_not_the_probability(kind):
    X, y = two_classes(20_000, separation=1.0)
    scored = prequential(kind(NOISE, "cost:1,4"), X, flipped(y))
    assert ((scored.score > 0) == (scored.probability > 0.2))[1:].all()
    assert np.mean((scored.score > 0) == (true_chance(X, separation=1.0) > 0.2)) > 0.92


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_am_finds_rare_positives(kind):
    X, y = two_classes(60_000, share=0.01)
    corrected, plain = (
        balanced_accuracy_score(y, prequential(model, X, flipped(y)).score > 0)
        for model in (kind(utility="am"), kind((0, 0)))
    )
    assert corrected > plain + 0.2


def test_the_default_learner_recovers_from_a_reversal():
    X, y = two_classes(22_000)
    X[20_000:] *= -1
    scored = prequential(AutoClassifier(), X, flipped(y))
    assert np.mean(((scored.score > 0) == y)[-1500:]) > 0.9


def test_suspects_rank_almost_as_well_as_the_true_chances():
    X, y = two_classes(10_000)
    seen, chance = flipped(y), true_chance(X)
    odds = np.where(seen, 0.1 * (1 - chance) / (0.7 * chance), 0.3 * chance / (0.9 * (1 - chance)))
    doubt = prequential(AutoClassifier(), X, seen).doubt
    best = average_precision_score(seen != y, odds)
    assert average_precision_score(seen != y, doubt) > best - 0.02
    assert doubt.mean() == pytest.approx(np.mean(seen != y), abs=0.02)


def test_the_default_learner_heeds_sample_weights():
    X, y = two_classes(4000)
    wrong = np.arange(4000) % 2 == 0
    scored = prequential(AutoClassifier((0, 0)), X, y ^ wrong, w=np.where(wrong, 0.01, 5.0))
    assert accuracy(scored, y) > 0.85


def test_a_row_with_only_an_audit_is_learned():
    X, y = two_classes(2000)
    model = AutoClassifier(NOISE)
    model.learn_many(X, None, audit=y)
    assert np.mean(model.predict_many(X) == y) > 0.95
