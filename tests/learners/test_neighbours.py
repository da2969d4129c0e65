"""The neighbours expert: its search, what it gains, and its sleep."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import unflip
from tests.learners.test_invariance import through_a_checkpoint
from unflip import registry
from unflip.features.batch import Batch
from unflip.learners import probation
from unflip.learners.experts import ExpertRows, marks_of
from unflip.learners.linear.stack import note_weights
from unflip.learners.neighbours.expert import Neighbours, VectorNeighbours
from unflip.learners.neighbours.search import NOBODY, PointRing
from unflip.state import Alignment

MODELS = {2: unflip.AutoClassifier, 3: unflip.MultiClassClassifier}
every_kind = pytest.mark.parametrize("classes", MODELS)


def blobs(classes, rows):
    """Forty small clusters in eight dimensions. A fifth of the labels are random."""
    random = np.random.default_rng(0)
    centres, which = random.standard_normal((40, 8)), random.integers(40, size=rows)
    X, y = centres[which] + 0.4 * random.standard_normal((rows, 8)), which % classes
    seen = np.where(random.random(rows) < 0.2, random.integers(classes, size=rows), y)
    return pd.DataFrame(X).add_prefix("x"), seen, y


def planes(classes, rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 4))
    y = (2 * X[:, :classes] + random.gumbel(size=(rows, classes))).argmax(axis=1)
    return pd.DataFrame(X).add_prefix("x"), y


def fitted(classes, X, seen, **options):
    model = MODELS[classes](**options)
    model.learn_many(X, seen)
    return model


def experts_of(model):
    learner = model.learner
    return learner.experts if hasattr(learner, "experts") else learner.rule.stack.experts


def test_the_search_is_exact_over_the_latest_points():
    random, ring = np.random.default_rng(0), PointRing(256)
    points = (random.standard_normal((700, 9)) * (random.random((700, 9)) < 0.7)).astype("f4")
    marks = np.arange(700, dtype=np.uint64)
    for start in range(0, 600, 100):
        ring.add(points[start : start + 100], marks[start : start + 100])
    expected = NearestNeighbors().fit(points[344:600]).kneighbors(points[600:], 5)[1] + 344
    assert np.array_equal(ring.marks[ring.nearest(points[600:], marks[600:], 5)], expected)


def test_a_point_is_not_its_own_neighbour():
    ring, points, marks = PointRing(64), np.eye(2, dtype="f4"), np.array([7, 8], np.uint64)
    ring.add(points, marks)
    assert ring.nearest(points, marks, 2).tolist() == [[1, NOBODY], [0, NOBODY]]


def lessons(inputs, labels, weight=1.0, is_repeat=False):
    truth, rows = np.eye(2)[labels], len(labels)
    columns = np.full((rows, 2), 0.5), truth, np.full(rows, weight), np.full(rows, is_repeat)
    return ExpertRows(inputs, marks_of(inputs), *columns, np.full(rows, is_repeat))


def on_a_line(*places):
    return Batch.from_dense(np.array(places, float)[:, None], np.zeros(0, np.uint64))


def leaning(expert, inputs):
    return np.diff(expert.score(inputs, marks_of(inputs), 2))[:, 0, 0]


def test_a_verified_label_replaces_the_seen_one_and_a_lesson_can_be_taken_back():
    expert, near = Neighbours(0), on_a_line(1.1)
    expert.learn(lessons(on_a_line(1, 5, 6, 7), [0, 1, 0, 1]))
    assert leaning(expert, near) < 0
    expert.learn(lessons(on_a_line(1), [1], is_repeat=True))
    expert.learn(lessons(on_a_line(5), [1], weight=-1.0))
    nearest = expert._ring.nearest(near.dense.astype("f4"), marks_of(near), 4)[0]
    assert leaning(expert, near) > 0 and nearest.tolist() == [4, 2, 3, NOBODY]


def test_a_correction_spreads_to_neighbours_that_share_the_error():
    expert, probe = Neighbours(0), on_a_line(1.5)
    expert.learn(lessons(on_a_line(*np.linspace(1, 2, 40), *range(50, 90)), [0] * 40 + [1] * 40))
    untouched, audits = (
        copy.deepcopy(expert),
        lessons(on_a_line(1.42, 1.58), [1, 1], is_repeat=True),
    )
    expert.learn(audits)
    untouched.learn(audits._replace(is_corrected=np.zeros(2, bool)))
    assert leaning(expert, probe) > leaning(untouched, probe) + 1


def test_vectors_are_compared_by_cosine():
    def with_vectors(*vectors):
        return on_a_line(*[0] * len(vectors))._replace(vectors=np.array(vectors, "f4"))

    expert = VectorNeighbours(0)
    expert.learn(lessons(with_vectors([100, 0], [1, 1]), [1, 0]))
    along_the_first, absent = leaning(expert, with_vectors([1, 0.1], [0, 0]))
    assert along_the_first > 0 and absent == 0


@every_kind
def test_a_short_curved_log_is_learned_sooner(classes, monkeypatch):
    X, seen, y = blobs(classes, 1300)

    def accuracy():
        return np.mean(fitted(classes, X[:300], seen[:300]).predict_many(X[300:]) == y[300:])

    with_neighbours = accuracy()
    monkeypatch.setattr("unflip.learners.stacked.EXPERTS", {})
    monkeypatch.setattr("unflip.learners.classes.learner.EXPERTS", {})
    assert with_neighbours > accuracy() + 0.05


@every_kind
def test_they_sleep_on_a_plane_and_are_tried_again(classes):
    assert "neighbours" in registry.EXPERTS
    model = fitted(classes, *planes(classes, 5000))
    assert not experts_of(model).is_awake
    X, seen, _ = blobs(classes, 32_000)
    model.learn_many(X, seen)
    assert experts_of(model).state()["neighbours"]["probation"]["judged_at"] > 15_000


@every_kind
def test_the_linear_learner_has_no_neighbours(classes):
    X, seen, _ = blobs(classes, 200)
    model = fitted(classes, X, seen)
    assert experts_of(model).is_awake
    model.learner.set_trees("off")
    model.learn_many(X, seen)
    assert not experts_of(model).is_awake


def test_a_log_of_classes_may_begin_without_labels():
    engine = unflip.Engine(task="multiclass")
    engine.process([{"x": 1.0}, {"x": 2.0, "label": "a"}, {"x": 3.0, "label": "b"}])
    assert engine.summary()["learned"] == 2


def test_a_second_pass_does_not_show_an_event_its_own_label():
    X = planes(2, 400)[0]
    coins = np.random.default_rng(1).random(400) < 0.5
    model = fitted(2, pd.concat([X] * 3), np.tile(coins, 3))
    factors = np.empty(1)
    note_weights(model.learner.rule.stack.memory.view(np.recarray)[0], factors)
    assert factors[0] < 0.3


@every_kind
def test_single_events_blocks_and_restarts_change_no_bit_through_a_sleep(classes, monkeypatch):
    for name, value in {"_PERIOD": 40, "_BACK_OFF": 1}.items():
        monkeypatch.setattr(probation, name, value)
    monkeypatch.setattr(probation.Probation, "_credit", -20.0)
    monkeypatch.setattr(Neighbours, "warm_up", 30)
    X, seen, _ = blobs(classes, 400)
    whole, single, cut = fitted(classes, X, seen), MODELS[classes](), MODELS[classes]()
    states = set()
    for row, (x, label) in enumerate(zip(X.to_dict("records"), seen.tolist(), strict=True)):
        single.predict_one(x)
        single.learn_one(x, label)
        if row % 37 == 0:
            single = copy.deepcopy(single)
    for start in range(0, len(X), 23):
        state = through_a_checkpoint(cut.learner.state())
        cut.learner = cut.clone().learner
        cut.learner.restore(state)
        cut.learn_many(X[start : start + 23], seen[start : start + 23])
        states.add(experts_of(cut).is_awake)
    assert states == {True, False}
    for model in single, cut:
        assert np.array_equal(model.predict_proba_many(X), whole.predict_proba_many(X))


@every_kind
def test_workers_pool_their_neighbours(classes):
    X, seen, y = blobs(classes, 900)
    model = fitted(classes, X[:40], seen[:40])
    parts = [copy.deepcopy(model) for _ in range(2)]
    for part, rows in zip(parts, (slice(40, 300), slice(300, 600)), strict=True):
        part.learn_many(X[rows], seen[rows])
    same = Alignment(np.arange(8, dtype=np.int32), np.arange(3 * (classes > 2), dtype=np.int32))
    model.learner.merge([part.learner for part in parts], [same] * 2)
    assert experts_of(model).state()["neighbours"]["expert"]["ring"]["added"] > 570
    assert np.mean(model.predict_many(X[600:]) == y[600:]) > 0.8
