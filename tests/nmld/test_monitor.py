import copy
import itertools

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.nmld.streams import assert_same_state
from unflip.learners.base import Cleaned, ScoredTags
from unflip.monitors.label_sets.quality import MultiLabelMonitor, evaluate
from unflip.monitors.label_sets.suspects import find_suspects
from unflip.state import Alignment
from unflip.targets.tags import Tags

NAMES = list("abcdefghij")
NOTHING_PENDING = Cleaned(np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)))


def predictions(rows=200, seed=0):
    """Scores with many ties, and labels among which are an empty and a full set."""
    rng = np.random.default_rng(seed)
    present = rng.random((rows, 10)) < 0.3
    present[0], present[1] = False, True
    scores = np.round(0.7 * rng.random((rows, 10)) + 0.3 * present, 1)
    return ScoredTags(scores, scores > 0.5), present


def tags(present, names=NAMES, known=None):
    known = np.full(len(present), len(names)) if known is None else known
    return Tags(names, np.where(present & (np.arange(len(names)) < known[:, None]), 1.0, -1), known)


def rows_of(table, rows):
    return table._make(part if isinstance(part, list) else part[rows] for part in table)


def by_scikit_learn(scored, present):
    scores, predicted = scored
    on_top = scores == scores.max(axis=1, keepdims=True)
    return pytest.approx(
        {
            "average_precision": sk.label_ranking_average_precision_score(present, scores),
            "ranking_loss": sk.label_ranking_loss(present, scores),
            "one_error": np.mean((on_top & ~present).any(axis=1) & present.any(axis=1)),
            "coverage": sk.coverage_error(present, scores) / present.shape[1],
            "hamming_loss": sk.hamming_loss(present, predicted),
            "micro_f1": sk.f1_score(present, predicted, average="micro"),
            "macro_f1": sk.f1_score(present, predicted, average="macro"),
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learns_with_ties(seed):
    scored, seen = predictions(seed=seed)
    _, true = predictions(seed=seed + 10)
    monitor = MultiLabelMonitor(window=50)
    monitor.update(scored, tags(seen), tags(true[:, ::-1], NAMES[::-1]), None)
    report = monitor.report(NAMES, NOTHING_PENDING)
    assert report["window"]["events"] == 50
    for basis, present in ("observed", seen), ("true", true):
        assert report["metrics"][basis] == by_scikit_learn(scored, present)
        recent = by_scikit_learn(rows_of(scored, np.s_[-50:]), present[-50:])
        assert report["window"]["metrics"][basis] == recent
        pair = present[:, 2], scored.predicted[:, 2]
        expected = sk.precision_score, sk.recall_score, sk.f1_score, sk.hamming_loss
        assert list(report["labels"]["c"][basis].values()) == pytest.approx(
            [metric(*pair) for metric in expected]
        )
    assert report["labels"]["c"]["positives"] == seen[:, 2].sum()


def test_labels_the_learner_has_not_met_rank_last():
    scored, true = predictions()
    narrow = ScoredTags(scored.scores[:, :7], scored.predicted[:, :7])
    padded = ScoredTags(*(np.pad(part, ((0, 0), (0, 3))) for part in narrow))
    assert evaluate(narrow, NAMES[:7], tags(true)) == by_scikit_learn(padded, true)


def test_true_metrics_cover_only_rows_that_have_true_labels():
    scored, present = predictions()
    has_true = np.arange(200) % 3 == 0
    monitor = MultiLabelMonitor(window=20)
    monitor.update(scored, tags(present), tags(present), has_true)
    monitor.update(scored, tags(present), None, None)
    report = monitor.report(NAMES, NOTHING_PENDING)
    assert report["metrics"]["true"] == by_scikit_learn(
        rows_of(scored, has_true), present[has_true]
    )
    assert report["window"]["metrics"]["true"] is None


def test_unknown_figures_are_null():
    report = MultiLabelMonitor(window=5).report(["a"], NOTHING_PENDING)
    assert report["metrics"] == {"observed": None, "estimated": None, "true": None}
    assert report["labels"]["a"] == {"positives": 0, "noise": None, "observed": None, "true": None}
    assert report["noise"]["share"] is None


def test_cutting_and_resuming_change_nothing_while_labels_appear():
    scored, present = predictions()
    seen = tags(present, known=np.minimum(np.arange(200) // 15, 10))
    true = tags(present, list("jxcbaydefg"), np.minimum(np.arange(200) // 11, 10))
    has_true = np.arange(200) >= 20
    whole, monitor = MultiLabelMonitor(190), MultiLabelMonitor(190)
    whole.update(scored, seen, true, has_true)
    for start, stop in itertools.pairwise([0, 1, 20, 21, 64, 150, 200]):
        rows = np.s_[start:stop]
        truth = (rows_of(true, rows), has_true[rows]) if stop > 20 else (None, None)
        monitor.update(rows_of(scored, rows), rows_of(seen, rows), *truth)
        saved, monitor = copy.deepcopy(monitor.state()), MultiLabelMonitor(190)
        monitor.restore(saved)
    assert monitor.report(NAMES, NOTHING_PENDING) == whole.report(NAMES, NOTHING_PENDING)
    assert_same_state(monitor.state(), whole.state())


def test_merge_matches_labels_and_counts_each_event_once():
    scored, present = predictions()
    monitor = MultiLabelMonitor(window=300)
    monitor.update(rows_of(scored, np.s_[:40]), tags(present[:40]), None, None)
    workers = [copy.deepcopy(monitor), copy.deepcopy(monitor)]
    for worker, rows, extra in zip(workers, (np.s_[40:90], np.s_[90:]), "xy", strict=True):
        seen = tags(present[rows])
        worker.update(rows_of(scored, rows), seen, tags(present[rows, ::-1], NAMES[::-1]), None)
        flips = np.where(np.arange(11) == 10, -1.0, 1.0) * np.ones((4 + (extra == "y"), 1))
        worker.note_noise(Cleaned(np.arange(len(flips)), np.abs(flips), flips))
    columns = np.arange(11), np.array([*range(10), 11])
    monitor.merge(workers, [Alignment(np.empty(0, np.int32), places) for places in columns])
    report = monitor.report([*NAMES, "x", "y"], NOTHING_PENDING)
    for metrics in report["metrics"], report["window"]["metrics"]:
        assert metrics["observed"] == by_scikit_learn(scored, present)
        assert metrics["true"] == by_scikit_learn(rows_of(scored, np.s_[40:]), present[40:])
    assert [report["labels"][name]["noise"] for name in "axy"] == [0, 1, 1]
    assert report["noise"]["share"] == 1 / 11


def test_suspects_are_the_flipped_and_the_badly_garbled_entries():
    seen = np.array([[1.0, -1.0, 3.5], [-1.0, 0.2, 1.3]])
    cleaned = Cleaned(np.array([7, 9]), seen, np.array([[0.4, 0.5, 1.0], [-0.9, -0.3, 1.0]]))
    suspects = [part.tolist() for part in find_suspects(cleaned)[:5]]
    assert suspects == [[7, 7, 9], [1, 2, 1], [-1, 3.5, 0.2], [True, True, False], [1.5, 2.5, 0.5]]
    report = MultiLabelMonitor(window=5).report(NAMES[:3], cleaned)
    assert [label["noise"] for label in report["labels"].values()] == [0, 1, 0.5]
