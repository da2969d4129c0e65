"""Made-up predictions with known true labels, of every kind, and an evaluator to feed them to."""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn import metrics as sk

from unflip.batches import LabelledBatch, Labels, Observation, Predictions
from unflip.evaluation.binary import BinaryGrader
from unflip.evaluation.classes import ClassGrader
from unflip.evaluation.evaluator import Evaluator
from unflip.evaluation.label_sets import TagGrader
from unflip.features.batch import Batch
from unflip.noise.matrices.model import MatrixModel
from unflip.origins import Origins
from unflip.targets.class_names import ClassNames
from unflip.targets.signs import SignList
from unflip.targets.tags import TagLists, TagVocabulary
from unflip.targets.votes import VoteLists

KINDS = "binary", "classes", "votes", "tags"
every_kind = pytest.mark.parametrize("kind", KINDS)
NAMES = ["pear", "apple", "quince", "fig"]  # the model's order, which is not the sorted one
LEADING = {"binary": "accuracy", "classes": "accuracy", "votes": "accuracy", "tags": "micro_f1"}
DAY = 86400.0


class FixedRates(NamedTuple):
    current: object
    overall: object = None

    def now(self):
        return self.current

    def over_stream(self):
        return self.overall or self.current


class Stream(NamedTuple):
    """`seen` and `true` are signs, class numbers or flags by tag. With votes, `seen` is theirs."""

    kind: str
    scores: np.ndarray
    predicted: np.ndarray
    seen: np.ndarray
    true: np.ndarray
    events: np.ndarray

    def take(self, rows):
        return Stream(self.kind, *(column[rows] for column in self[1:]))

    @property
    def predictions(self):
        known = np.full(len(self.events), self.scores.shape[1])
        return Predictions(self.scores, self.predicted, known)

    @property
    def majority(self):
        """The seen label. Of three different votes the first counts."""
        if self.kind != "votes":
            return self.seen
        first, second, third = self.seen.T
        return np.where((second == third) & (first != second), second, first)

    def column(self, labels):
        if self.kind == "binary":
            return SignList(labels.astype(np.int8))
        if self.kind == "tags":
            row, tag = np.nonzero(labels)
            starts, every = (
                np.searchsorted(row, np.arange(len(labels) + 1)),
                np.ones(len(labels), bool),
            )
            return TagLists(NAMES, starts, tag, np.ones(len(tag)), every)
        votes = labels.reshape(len(labels), labels.size // max(len(labels), 1))
        who = np.tile(np.arange(votes.shape[1]), len(votes))
        starts = np.arange(len(votes) + 1) * votes.shape[1]
        return VoteLists.whole(["ann", "bo", "cy"], NAMES, starts, who, votes.ravel())

    @property
    def batch(self):
        rows = len(self.events)
        none = {"binary": SignList(np.zeros(rows, np.int8)), "tags": TagLists.none(rows)}
        none = none.get(self.kind, VoteLists.none(rows))
        labels = Labels(self.column(self.seen), none, self.column(self.true), none)
        features = Batch.from_dense(np.empty((rows, 0)), np.empty(0, np.uint64))
        days = (self.events - 1) // 1000 * DAY
        return LabelledBatch(
            features, labels, Origins(self.events, None, None), np.ones(rows), days
        )


def stream(kind, rows, seed=0, by_rule=True, share=0.4):
    """A rule's labels follow the model's own evidence, so the model shares their errors."""
    random, events = np.random.default_rng(seed), np.arange(1, rows + 1)
    if kind == "binary":
        true = np.where(random.random(rows) < share, 1, -1)
        evidence = 1.2 * true + random.normal(size=rows)
        seen = np.where(evidence + 0.4 * random.normal(size=rows) > 0.8, 1, -1)
        if not by_rule:
            seen = np.where(random.random(rows) < np.where(true > 0, 0.3, 0.1), -true, true)
        scores = 1 / (1 + (1 - share) / share * np.exp(-2.4 * evidence[:, None]))
        return Stream(kind, scores, scores > 0.5, seen, true, events)
    if kind == "tags":
        true = random.random((rows, 4)) < [0.4, 0.3, 0.2, 0.1]
        evidence = 2.0 * true - 1.3 + random.normal(size=true.shape)
        seen = evidence + 0.4 * random.normal(size=true.shape) > 0.4
        seen = seen if by_rule else true & (random.random(true.shape) > 0.3)
        scores = np.round(1 / (1 + np.exp(-2 * evidence)), 2)  # with ties
        return Stream(kind, scores, scores > 0.5, seen, true, events)
    true = random.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    evidence = 1.8 * np.eye(4)[true] + random.normal(size=(rows, 4))
    votes = (evidence + 0.6 * random.normal(size=(3, rows, 4)) + [0, 0.5, 0, 0]).argmax(axis=2)
    if not by_rule:
        votes = np.where(random.random((3, rows)) < 0.3, (true + 1) % 4, true)
    scores = np.exp(1.8 * evidence) / np.exp(1.8 * evidence).sum(axis=1, keepdims=True)
    predicted = scores == scores.max(axis=1, keepdims=True)
    return Stream(kind, scores, predicted, votes.T if kind == "votes" else votes[0], true, events)


def evaluator(kind, noise=None, window=1000, declared=False, **options):
    if kind == "binary":
        grader = BinaryGrader(
            noise and (noise if isinstance(noise, FixedRates) else FixedRates(noise))
        )
    elif kind == "tags":
        tags = TagVocabulary(fold_case=True)
        tags.encode_one(NAMES)
        grader = TagGrader(tags, None)
    else:
        classes, matrices = ClassNames(), MatrixModel()
        classes.admit(NAMES, np.arange(4))
        matrices.add_classes(4)
        grader = ClassGrader(classes, matrices, corrects=False)
    return Evaluator(grader, window, by_time=True, errors_are_random=declared, **options)


def fed(judge, *streams):
    for own in streams:
        every = np.ones(len(own.events), bool)
        judge.update(Observation(own.batch, every, every, own.predictions))
    return judge


def audit(judge, events, chance=np.nan):
    chances = np.broadcast_to(chance, len(events.events)).astype(float)
    judge.audit(events.batch, events.predictions, events.column(events.true), chances)
    return judge


def audited(events, chance, seed=0, answered=1.0, is_stated=None, **options):
    """The report after each event was drawn with its `chance`. A single one means at random."""
    random, rows = np.random.default_rng([seed, 1]), len(events.events)
    drawn = np.flatnonzero((random.random(rows) < chance) & (random.random(rows) < answered))
    stated = chance[drawn] if np.ndim(chance) and is_stated is not False else np.nan
    judge = fed(evaluator(events.kind, **options), events)
    return audit(judge, events.take(drawn), stated).report(solve=True)


def holds(figures, name):
    low, high = figures["intervals"][name]
    return low - 1e-9 <= figures["metrics"]["true"][name] <= high + 1e-9


def by_scikit_learn(events, labels, slack=1):
    """`slack` widens the tolerance of the metrics that are read from a histogram."""
    scores, predicted = events.scores, events.predicted
    if events.kind == "binary":
        y, scores, predicted = labels > 0, scores[:, 0], predicted[:, 0]
        exact = {
            "accuracy": sk.accuracy_score(y, predicted),
            "am": sk.balanced_accuracy_score(y, predicted),
            "precision": sk.precision_score(y, predicted),
            "recall": sk.recall_score(y, predicted),
            "f1": sk.f1_score(y, predicted),
            "log_loss": sk.log_loss(y, scores),
        }
        return {name: pytest.approx(it) for name, it in exact.items()} | {
            "auc": pytest.approx(sk.roc_auc_score(y, scores), abs=0.001 * slack),
            "average_precision": pytest.approx(
                sk.average_precision_score(y, scores), abs=0.01 * slack
            ),
        }
    if events.kind == "tags":
        on_top = scores == scores.max(axis=1, keepdims=True)
        expected = {
            "average_precision": sk.label_ranking_average_precision_score(labels, scores),
            "ranking_loss": sk.label_ranking_loss(labels, scores),
            "one_error": np.mean((on_top & ~labels).any(axis=1) & labels.any(axis=1)),
            "coverage": sk.coverage_error(labels, scores) / 4,
            "hamming_loss": sk.hamming_loss(labels, predicted),
            "precision": sk.precision_score(labels, predicted, average="micro"),
            "recall": sk.recall_score(labels, predicted, average="micro"),
            "micro_f1": sk.f1_score(labels, predicted, average="micro"),
            "macro_f1": sk.f1_score(labels, predicted, average="macro"),
        }
        return pytest.approx(expected, abs=1e-6)
    chosen = predicted.argmax(axis=1)
    expected = {
        "accuracy": sk.accuracy_score(labels, chosen),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, chosen),
        "macro_f1": sk.f1_score(labels, chosen, average="macro"),
        "log_loss": sk.log_loss(labels, scores),
    }
    return pytest.approx(expected, abs=1e-6)
