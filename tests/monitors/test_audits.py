"""Estimates from audits, on made-up predictions whose true labels are known."""

from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from tests.logs import changed, orders, write
from tests.monitors.runs import NOISE, copy_of, given
from unflip.monitors.audits.cells import AuditedCells
from unflip.monitors.audits.sums import AuditedSums
from unflip.monitors.binary.formulas import METRICS
from unflip.monitors.binary.quality import QualityMonitor
from unflip.noise.injection import Injection

RATES = given(NOISE)


def stream(rows, seed=0, by_rule=True, share=0.4):
    """The rule's labels follow the model's own evidence, so the model shares their errors."""
    random = np.random.default_rng(seed)
    true = np.where(random.random(rows) < share, 1, -1).astype(np.int8)
    evidence = 1.2 * true + random.normal(size=rows)
    ruled = np.where(evidence + 0.4 * random.normal(size=rows) > 0.8, 1, -1).astype(np.int8)
    probability = 1 / (1 + (1 - share) / share * np.exp(-2.4 * evidence))
    seen = ruled if by_rule else Injection(NOISE, seed).flip(true, 0)
    return probability > 0.5, probability, seen, true, np.arange(1, rows + 1)


def audited(columns, chance, seed=0, answered=1.0, window=1000):
    """A single `chance` means at random."""
    random, rows = np.random.default_rng([seed, 1]), len(columns[0])
    drawn = np.flatnonzero((random.random(rows) < chance) & (random.random(rows) < answered))
    monitor = QualityMonitor(window)
    monitor.update(*columns)
    chances = chance[drawn] if np.ndim(chance) else np.full(len(drawn), np.nan)
    monitor.audit(*(column[drawn] for column in columns), chances)
    return monitor


def inside(figures, name):
    low, high = figures["intervals"][name]
    return low <= figures["metrics"]["true"][name] <= high


@pytest.mark.parametrize("is_chosen", [False, True], ids=["random", "chosen, half answered"])
def test_intervals_hold_the_truth_when_errors_follow_the_features(is_chosen):
    held, errors = Counter(), []
    for seed in range(40):
        columns = stream(3000, seed)
        chance = 0.08 + 1.5 * columns[1] * (1 - columns[1]) if is_chosen else 0.08
        report = audited(columns, chance, seed, 0.5 if is_chosen else 1).report(RATES, RATES)
        held.update(name for name in METRICS if inside(report, name))
        held["window"] += inside(report["window"], "accuracy")
        errors.append([report["metrics"][basis]["accuracy"] for basis in ("estimated", "true")])
        assert report["audits"]["assumption"] != "holds"
    assert min(held[name] for name in (*METRICS, "window")) >= 36, held
    assert abs(np.diff(errors).mean()) < 0.008


def test_with_every_event_audited_the_estimate_is_the_truth():
    report = audited(stream(1500), 1.0).report(RATES, RATES)
    for part in report, report["window"]:
        assert part["metrics"]["estimated"] == pytest.approx(part["metrics"]["true"], abs=0.005)
        assert np.diff(part["intervals"]["accuracy"]) == 0


def test_rates_narrow_the_interval_only_while_audits_agree_with_them():
    def width(monitor, rates):
        return np.diff(monitor.report(rates, rates)["intervals"]["accuracy"])[0]

    monitor, wrong = audited(stream(40_000, by_rule=False), 0.02), given((0.1, 0.1))
    assert monitor.report(RATES, RATES)["audits"]["assumption"] == "holds"
    assert width(monitor, RATES) < 0.92 * width(monitor, None)
    assert monitor.report(wrong, wrong)["audits"]["assumption"] == "contradicted"
    assert width(monitor, wrong) == width(monitor, None)


def test_class_conditional_noise_is_not_contradicted():
    monitors = (audited(stream(4000, seed, by_rule=False), 0.1, seed) for seed in range(20))
    found = Counter(it.report(RATES, RATES)["audits"]["assumption"] for it in monitors)
    assert found["contradicted"] == 0
    assert found["holds"] >= 14


def test_a_window_without_audits_follows_earlier_ones_and_is_unsure():
    columns = stream(6000)
    report = audited(columns, np.where(columns[4] <= 5000, 0.1, 0.0)).report(RATES, RATES)
    window = report["window"]
    assert window["audits"] == 0
    assert window["metrics"]["estimated"]["accuracy"] == pytest.approx(
        window["metrics"]["true"]["accuracy"], abs=0.04
    )
    assert np.diff(window["intervals"]["accuracy"]) > 0.4


@pytest.mark.parametrize("chance", [0.0, 0.05], ids=["by rates", "by audits"])
def test_thresholds_are_close_to_the_truth_with_rare_positives(chance):
    _, probability, _, true, _ = columns = stream(200_000, by_rule=bool(chance), share=0.05)
    report = audited(columns, chance).report(RATES, RATES)
    for row in report["thresholds"]:
        flagged = probability > row["threshold"]
        assert row["flagged"] == pytest.approx(flagged.mean(), abs=0.002)
        assert row["precision"] == pytest.approx((true[flagged] > 0).mean(), abs=0.03)
        assert row["recall"] == pytest.approx(flagged[true > 0].mean(), abs=0.03)
    expected = metrics.average_precision_score(true > 0, probability)
    assert report["metrics"]["estimated"]["average_precision"] == pytest.approx(expected, abs=0.03)


def test_events_scored_before_any_label_are_left_out_of_the_thresholds():
    predicted, probability, *labels = stream(3000)
    late = predicted, np.where(labels[2] <= 1000, 0.5, probability), *labels
    tables = [
        audited(columns, 1.0).report(None, None)["thresholds"]
        for columns in (late, [column[1000:] for column in late])
    ]
    assert tables[0] == tables[1]


def test_audits_survive_a_checkpoint_and_a_merge():
    columns = stream(2000)
    parts = [audited([column[rows] for column in columns], 1.0) for rows in np.s_[:900, 900:]]
    whole, merged = audited(columns, 1.0), QualityMonitor(1000)
    merged.merge(parts, [])
    assert merged.report(None, None)["intervals"] == whole.report(None, None)["intervals"]
    assert copy_of(whole, QualityMonitor(1000)).report(RATES, RATES) == whole.report(RATES, RATES)


def test_cells_and_sums_undo_the_chances_of_chosen_audits():
    random = np.random.default_rng(0)
    outcomes = random.choice(3, 20_000, p=[0.8, 0.15, 0.05])
    chance, true = np.array([0.02, 0.1, 0.4])[outcomes], np.bincount(outcomes)
    drawn = random.random(len(outcomes)) < chance
    cells, sums = AuditedCells(), AuditedSums()
    cells.add(0 * outcomes[drawn], outcomes[drawn], chance[drawn])
    sums.add(np.eye(3)[outcomes[drawn]], chance[drawn])
    by_cells = cells.evidence(1, 3).draws(np.array([len(outcomes)]), np.full((1, 3), 1 / 3))[:, 0]
    for draws in by_cells, sums.draws(len(outcomes)):
        assert (np.abs(draws.mean(axis=0) - true) < 2.5 * draws.std(axis=0)).all()
        assert draws.std(axis=0).max() < 400


@pytest.mark.parametrize("opening", [0, 500, 4000])
def test_following_a_run_of_one_label_is_no_skill(cli, opening):
    flips = np.random.default_rng(opening).integers(2, size=5001)
    rows = changed(orders(5000), label=lambda row: int(flips[row["id"]] * (row["id"] > opening)))
    summary = cli.replay(write("log.csv", rows))
    assert summary["trivial"]["beaten"] is summary["window"]["trivial"]["beaten"] is False
    observed, estimated = (summary["metrics"][it]["accuracy"] for it in ("observed", "estimated"))
    assert estimated == pytest.approx(observed, abs=0.01)


def test_accuracy_above_what_the_rates_allow_is_warned_of(cli):
    def is_warned(*more):
        summary = cli.replay("log.csv", "--noise", "0.2,0.2", *more)
        assert (summary["basis"], summary["trivial"]["beaten"]) == ("given rates", True)
        return any("a perfect model would get only 0.800" in it for it in summary["warnings"])

    write("log.csv", orders(2000))
    assert is_warned()
    assert not is_warned("--inject", "0.2,0.2")


@pytest.mark.parametrize(
    "copy",
    [
        lambda row: row["label"] ^ (row["id"] % 200 == 0),
        lambda row: ["open", "refunded"][row["label"]],
        lambda row: row["price"] * row["label"],
    ],
    ids=["number", "category", "amount"],
)
def test_a_feature_that_copies_the_label_is_named(cli, copy):
    def leaks(*more):
        return [it for it in cli.replay("log.csv", *more)["warnings"] if "all but equals" in it]

    write("log.csv", changed(orders(600), outcome=copy))
    assert ["'outcome" in warning for warning in leaks()] == [True]
    assert leaks("--ignore", "outcome") == []
