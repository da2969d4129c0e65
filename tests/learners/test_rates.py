from functools import partial

import numpy as np
import pytest

from tests.learners.streams import CLASSIFIERS, NOISE, flipped, prequential, two_classes
from unflip import AutoClassifier

LINEAR = partial(AutoClassifier, trees="off")  # these classes are linear, and trials take time


def pair(estimate):
    return estimate.rho_pos, estimate.rho_neg


def covers(estimate, rates):
    intervals = estimate.rho_pos_interval, estimate.rho_neg_interval
    return [low <= rate <= high for (low, high), rate in zip(intervals, rates, strict=True)]


def estimated(X, seen, audit=None, kind=LINEAR):
    model = kind()
    prequential(model, X, seen, audit)
    return model.rates


def audits(y, share, seed=0):
    return np.where(np.random.default_rng([seed, 2]).random(len(y)) < share, y, np.nan)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("share", [0.5, 0.05])
@pytest.mark.parametrize("rates", [(0, 0), (0.3, 0.1), (0.1, 0.4)])
def test_the_rates_are_found(kind, share, rates):
    X, y = two_classes(100_000, share=share)
    found = estimated(X, flipped(y, rates), kind=kind)
    assert pair(found) == pytest.approx(rates, abs=0.03)
    assert (found.source, found.identified) == ("estimated", True)


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_a_change_is_followed_and_the_streams_rates_average_over_it(share):
    X, y = two_classes(100_000, share=share)
    seen = np.append(flipped(y[:80_000]), flipped(y[80_000:], (0.1, 0.3), seed=1))
    model = AutoClassifier()
    prequential(model, X, seen)
    assert pair(model.rates) == pytest.approx((0.1, 0.3), abs=0.05)
    assert pair(model.learner.noise.over_stream()) == pytest.approx((0.26, 0.14), abs=0.03)


def test_a_slow_slide_is_followed():
    X, y = two_classes(200_000)
    found = estimated(X, flipped(y, (np.linspace(0.1, 0.4, len(y)), 0.1)))
    assert pair(found) == pytest.approx((0.4, 0.1), abs=0.05)


def test_a_new_boundary_is_not_taken_for_noise():
    X, y = two_classes(40_000)
    X[30_000:, :3] *= -1
    assert pair(estimated(X, flipped(y))) == pytest.approx(NOISE, abs=0.03)


@pytest.mark.parametrize(("separation", "audited"), [(1.75, 0), (0.7, 0), (0.0, 0), (0.7, 0.1)])
def test_intervals_cover_the_true_rates(separation, audited):
    covered = []
    for seed in range(50):
        X, y = two_classes(4000, seed=seed, separation=separation)
        covered += covers(estimated(X, flipped(y, seed=seed), audits(y, audited, seed)), NOISE)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("separation", [0.0, 0.5])
def test_overlapping_classes_do_not_identify_the_rates_until_audited(separation):
    X, y = two_classes(50_000, separation=separation)
    blind, audited = estimated(X, flipped(y)), estimated(X, flipped(y), audits(y, 0.05))
    assert not blind.identified
    assert (audited.source, audited.identified) == ("audited", True)
    assert audited.audits == np.isfinite(audits(y, 0.05)).sum()
    assert pair(audited) == pytest.approx(NOISE, abs=0.03)


def test_audits_outweigh_a_blind_estimate_that_a_rule_has_fooled():
    X, y = two_classes(20_000)
    seen = y & (X[:, 0] > 0.4) & (X.sum(axis=1) > 0)
    missed = np.mean(~seen[y])
    errors = [abs(estimated(X, seen, audits(y, s)).rho_pos - missed) for s in (0, 0.005, 0.1)]
    assert errors[0] > 0.3
    assert errors[1] < 0.15
    assert errors[2] < 0.03


def test_audits_alone_notice_a_change():
    X, y = two_classes(60_000, separation=0.0)
    # The share of seen positives stays as it was, so nothing else could notice.
    seen = np.append(flipped(y[:50_000], (0.05, 0.05)), flipped(y[50_000:], (0.3, 0.3)))
    assert pair(estimated(X, seen, audits(y, 0.1))) == pytest.approx((0.3, 0.3), abs=0.06)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_given_rates_stay_as_given(kind):
    X, y = two_classes(1000)
    model = kind((0.2, 0.0))
    prequential(model, X, flipped(y), audits(y, 0.5))
    assert model.rates == model.learner.noise.over_stream()
    assert (model.rates.source, model.rates.rho_pos_interval) == ("given", (0.2, 0.2))


def test_clean_labels_get_no_correction():
    found = estimated(*two_classes(20_000))
    assert pair(found) == (0, 0)
    assert 0 < found.rho_pos_interval[1] < 0.03


def test_labels_of_one_class_or_all_wrong_leave_possible_rates():
    X, y = two_classes(20_000)
    for found in estimated(X, np.ones(len(y), bool)), estimated(X, ~y, y):
        assert min(pair(found)) >= 0
        assert sum(pair(found)) < 1
