import copy

import numpy as np
import pandas as pd
import pytest

from tests.learners.streams import accuracy, as_dicts, dense_batch, flipped, prequential
from tests.learners.test_invariance import through_a_checkpoint
from unflip import AutoClassifier, UnbiasedClassifier
from unflip.learners.arguments import labels_of
from unflip.state import Alignment


def ring(rows, seed=0):
    X = np.random.default_rng(seed).standard_normal((rows, 4))
    return X, X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4


def mixed(rows):
    """The label is an exclusive or of two categories, wherever a late number is present."""
    random = np.random.default_rng(0)
    a, b, gap = random.random((3, rows)) < [[0.5], [0.5], [0.3]]
    columns = {"a": np.where(a, "red", "blue"), "b": np.where(b, "cat", "dog")}
    X = pd.DataFrame({"x": random.standard_normal(rows), **columns, "idle": random.random(rows)})
    X["late"] = np.where(gap | (np.arange(rows) < 300), np.nan, random.standard_normal(rows))
    return X, (a ^ b) & X["late"].notna().to_numpy()


@pytest.fixture(scope="module")
def fitted():
    (X, y), model = mixed(2500), AutoClassifier()
    model.learn_many(X[:2000], flipped(y)[:2000])
    return model, X[2000:], y[2000:]


def test_the_forest_learns_a_curve_and_so_finds_the_rates():
    X, y = ring(5000)
    model = AutoClassifier()
    assert accuracy(prequential(model, X, flipped(y)), y) > 0.88
    assert (model.rates.rho_pos, model.rates.rho_neg) == pytest.approx((0.3, 0.1), abs=0.04)
    assert accuracy(prequential(AutoClassifier(trees="off"), X, flipped(y)), y) < 0.65


def test_categories_gaps_and_late_fields_are_learned_and_named(fitted):
    model, X, y = fitted
    assert np.mean(model.predict_many(X) == y) > 0.95
    shares = pd.Series(model.learner.importance(np.ones(len(model.encoder.vocabulary))))
    by_field = shares.groupby(model.encoder.field_name).sum()
    assert by_field.sum() == pytest.approx(1)
    assert by_field[["a", "b", "late"]].sum() > 0.5


@pytest.mark.parametrize("kind", [AutoClassifier, UnbiasedClassifier])
def test_contributions_add_up_to_the_score(fitted, kind):
    model, X, y = fitted
    if kind is not AutoClassifier:
        (model := kind()).learn_many(X, y)
    explained = [one["score"] for one in model.explain_many(X)]
    assert explained == pytest.approx(model.decision_many(X).tolist(), abs=1e-9)


def test_a_sum_of_correlated_columns_is_credited_to_them():
    X = np.random.default_rng(0).standard_normal((1500, 3))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    y, model = np.abs(X[:, 0] - X[:, 1]) > 0.07, AutoClassifier(trees="on")
    model.learn_many(X, y)
    parts, base = model.learner.contributions(model.encoder.encode_frame(X, learn=False))
    assert np.mean(model.predict_many(X) == y) > 0.97
    assert parts.dense.sum(axis=1) + base == pytest.approx(model.decision_many(X))
    assert np.abs(parts.dense[:, 2]).mean() < 0.3 * np.abs(parts.dense[:, 0]).mean()


def test_dicts_blocks_restarts_and_early_refits_change_no_bit():
    X, y = ring(700)
    seen, whole, one, cut = flipped(y), AutoClassifier(), AutoClassifier(), AutoClassifier()
    batch = whole.encoder.encode_frame(pd.DataFrame(as_dicts(X)), learn=True)
    labels = labels_of(len(y), seen)
    expected = whole.learner.process(batch, labels).score
    assert whole.learner.forest_report()["refits"] > 2

    scores = []
    for x, label in zip(as_dicts(X), seen, strict=True):
        scores.append(one.decision_one(x))
        one.learn_one(x, label)
    assert scores == expected.tolist()

    start = 0
    while start < len(y):
        state, cut = through_a_checkpoint(cut.learner.state()), cut.clone()
        cut.learner.restore(state)
        cut.learner.prepare_refit()
        cut.learner._fitted = None  # no fit may now happen within `process`
        stop = min(start + min(cut.learner.rows_before_refit(), 83), len(y))
        scored = cut.learner.process(batch.between(start, stop), labels.take(slice(start, stop)))
        assert scored.score.tolist() == expected[start:stop].tolist()
        start = stop
    np.testing.assert_equal(cut.learner.state(), whole.learner.state())


def test_the_forest_sleeps_on_a_linear_stream_and_wakes_when_it_bends():
    X, curved = ring(50_000)
    y = np.where(np.arange(len(X)) < 30_000, X.sum(axis=1) > 0, curved)
    model, seen = AutoClassifier(), flipped(y)
    prequential(model, X[:30_000], seen[:30_000])
    assert not model.learner.forest_report()["awake"]
    scored = prequential(model, X[30_000:], seen[30_000:])
    assert np.mean(((scored.score > 0) == y[30_000:])[-3000:]) > 0.9


def test_trees_can_be_switched_on_and_off_in_a_fitted_model():
    (X, y), model = ring(1500), AutoClassifier(trees="off")
    model.learn_many(X[:500], y[:500])
    before = model.decision_many(X)
    model.trees = "auto"
    assert np.array_equal(model.decision_many(X), before)
    model.learn_many(X[500:], y[500:])
    assert np.mean(model.predict_many(X[:500]) == y[:500]) > 0.9
    model.trees = "off"
    assert np.mean(model.predict_many(X[:500]) == y[:500]) < 0.75
    with pytest.raises(ValueError, match="choose auto, on or off"):
        model.trees = "yes"


def test_merged_workers_pool_their_rows():
    (X, y), model = ring(3000), AutoClassifier()
    seen, same = flipped(y), Alignment(np.arange(4, dtype=np.int32), np.zeros(0, np.int32))
    for rows in np.split(np.arange(2400), [90, 300, 600, 1200, 1800]):
        parts = [copy.deepcopy(model) for _ in range(3)]
        for part, share in zip(parts, np.array_split(rows, 3), strict=True):
            prequential(part, X[share], seen[share])
        model.learner.merge([part.learner for part in parts], [same] * 3)
    kept = model.learner.state()["forest"]["window"]["rows"]
    assert sorted(kept[:, -1]) == sorted(X[:2400, -1].astype(np.float32))
    held_out = model.learner.process(dense_batch(X[2400:]), labels_of(600, None))
    assert accuracy(held_out, y[2400:]) > 0.88


def test_the_command_line_takes_the_option_and_resumes_with_another(cli):
    X, y = ring(600)
    pd.DataFrame(X).add_prefix("x").assign(label=y.astype(int)).to_csv("ring.csv", index=False)
    run = "run", "ring.csv", "--state", "state", "--listen", "off"
    assert cli.json(*run, "--trees", "off", "--max-events", 200)["forest"]["trees"] == 0
    summary = cli.json(*run, "--trees", "on", "--noise", "auto,0")
    assert summary["forest"]["awake"]
    assert summary["noise"]["rho_neg_interval"] == [0, 0]
    assert {it["feature"] for it in summary["features"]["strongest"][:2]} == {"x0", "x1"}
    assert "--trees needs" in cli.refusal(
        "replay", "ring.csv", "--trees", "on", "--learner", "weighted"
    )
