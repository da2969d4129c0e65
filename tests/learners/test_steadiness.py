import numpy as np
import pytest
from scipy.special import logit

from tests.learners.streams import flipped, prequential, two_classes
from unflip import AutoClassifier
from unflip.learners.arguments import labels_of
from unflip.noise.flips.model import FlipModel


@pytest.mark.parametrize("of_positives", [True, False])
def test_a_run_of_positives_does_not_double_the_flags(of_positives):
    X, y = two_classes(80_000, share=0.01, separation=1.0)
    model, later = AutoClassifier(trees="off"), X[50_000:]
    model.learn_many(X[:50_000], y[:50_000])
    before = model.predict_many(later).sum()
    model.learn_many(later[y[50_000:] == of_positives][:25], np.ones(25, bool))
    assert 0 < model.predict_many(later).sum() <= 2 * before


def test_positives_that_always_come_in_batches_are_learned():
    X, y = two_classes(40_000, share=0.02)
    order = np.lexsort([y, np.arange(len(y)) // 1000])
    model = AutoClassifier(trees="off")
    model.learn_many(X[order][:-500], y[order][:-500])
    scores = model.decision_many(X)
    assert np.mean(scores[y] > np.quantile(scores[~y], 0.95)) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_a_reversal_is_not_explained_as_noise(seed):
    X, y = two_classes(43_000, features=8, seed=seed)
    y[40_000:] ^= True
    model = AutoClassifier(trees="off")
    scored = prequential(model, X, flipped(y, (0.25, 0.15), seed))
    assert np.mean(((scored.score > 0) == y)[-1500:]) > 0.9
    assert (model.rates.rho_pos, model.rates.rho_neg) == pytest.approx((0.25, 0.15), abs=0.06)


@pytest.mark.parametrize("opening", [0, 50, 500, 5000])
@pytest.mark.parametrize("share", [0.5, 0.2])
def test_coin_flips_show_no_skill_and_leave_the_learner_sane(opening, share):
    for seed in range(5):
        X, _ = two_classes(opening + 5000, separation=0.0, seed=seed)
        seen = np.random.default_rng([seed, 5]).random(len(X)) < share
        seen[:opening] = seed % 2
        model = AutoClassifier(trees="off")
        scored = prequential(model, X, seen)
        for rates in model.rates, model.learner.noise.over_stream():
            assert not rates.identified
            assert rates.rho_pos + rates.rho_neg < 0.1
        assert share / 5 < scored.probability[-1000:].mean() < 0.8


def test_a_rare_class_under_heavy_noise_is_not_flagged_wholesale():
    X, y = two_classes(5000, features=60, share=0.06, separation=0.4)
    scored = prequential(AutoClassifier(), X, flipped(y, (0.1, 0.4)))
    assert np.mean((scored.score > 0) == y) > 0.85


@pytest.mark.parametrize(("noise", "rates"), [(("auto", 0), (0.6, 0)), ((0.1, "auto"), (0.1, 0.3))])
def test_one_rate_stays_as_given_and_the_other_is_found(noise, rates):
    X, y = two_classes(20_000)
    model = AutoClassifier(noise, trees="off")
    prequential(model, X, flipped(y, rates))
    for found in model.rates, model.learner.noise.over_stream():
        assert (found.rho_pos, found.rho_neg) == pytest.approx(rates, abs=0.03)
        given = found.rho_neg_interval if noise[0] == "auto" else found.rho_pos_interval
        assert given == (min(rates),) * 2
        assert found.identified


def test_corrections_and_late_rows_stay_out_of_what_they_would_bias():
    X, y = two_classes(3000)
    seen, model = flipped(y), AutoClassifier(trees="off")
    batch = model.encoder.encode_frame(X, learn=True)
    model.learner.process(batch, labels_of(3000, seen))
    before, wrong = model.learner.state(), np.flatnonzero(seen != y)[:50]
    rates, trust, weights = (
        model.rates,
        before["rule"]["panel"]["trust"].copy(),
        model.learner.weights(),
    )
    late = labels_of(3000, seen, y)._replace(audit_weight=np.zeros(3000), is_late=True)
    model.learner.process(batch.take(wrong), late.take(wrong))
    assert model.rates == rates
    assert np.array_equal(model.learner.state()["rule"]["panel"]["trust"], trust)
    assert not np.array_equal(model.learner.weights(), weights)


@pytest.mark.parametrize("shape", ["true", "squeezed", "overconfident"])
def test_another_models_probabilities_give_intervals_that_cover(shape):
    covered = []
    for seed in range(20):
        X, y = two_classes(10_000, seed=seed, separation=1.25)
        chance = 1 / (1 + np.exp(-2.5 * X.sum(axis=1) / np.sqrt(6)))
        given = {
            "squeezed": 0.1 + 0.6 * chance,
            "overconfident": 1 / (1 + np.exp(-3 * logit(chance))),
        }
        noise = FlipModel(None)
        noise.watch(given.get(shape, chance), labels_of(len(y), flipped(y, seed=seed)))
        (low_pos, high_pos), (low_neg, high_neg) = (
            noise.now().rho_pos_interval,
            noise.now().rho_neg_interval,
        )
        covered.append(low_pos <= 0.3 <= high_pos and low_neg <= 0.1 <= high_neg)
    assert np.mean(covered) >= 0.9


def test_a_very_rare_class_shows_its_skill_in_the_long_run():
    X, y = two_classes(600_000, features=2, share=0.002)
    noise, chance = FlipModel(None), 1 / (1 + np.exp(6.2 - 3.5 * X.sum(axis=1) / np.sqrt(2)))
    noise.watch(chance, labels_of(len(y), flipped(y, (0.2, 0.2))))
    assert noise.now().rho_neg == pytest.approx(0.2, abs=0.01)


def test_a_rare_class_settles_again_after_a_change_that_raised_no_alarm():
    """Only a restless expert follows such a change, and its probabilities would keep swinging."""
    errors = []
    for seed in range(3):
        random, events = np.random.default_rng(seed), 160_000
        y, X = random.random(events) < 0.02, random.normal(size=(events, 6))
        is_new = np.arange(events) >= 50_000
        X[y & ~is_new, :2] += 1.8
        X[y & is_new, 2:4] += 1.8
        model, probe = AutoClassifier(noise=(0, 0), trees="off"), slice(140_000, None)
        model.learn_many(X[:100_000], y[:100_000])
        for start in range(100_000, 140_000, 4000):
            model.learn_many(X[start : start + 4000], y[start : start + 4000])
            expected = np.asarray(model.predict_proba_many(X[probe]))[:, 1].sum()
            errors.append(expected / y[probe].sum() - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.11
