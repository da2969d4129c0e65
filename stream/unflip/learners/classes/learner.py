"""Softmax experts, naive Bayes and trees, stacked, and taught through the labellers' matrices."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.features.scaling import Scaler
from unflip.learners.classes.bayes import WordCounts
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.learners.classes.loop import Parts, Work, run_classes
from unflip.learners.classes.stack import Stack
from unflip.learners.classes.trees import LEAST_SHARE, MOST_CLASSES, ClassTrees, Fit
from unflip.learners.classes.weights import Weights, places_of
from unflip.learners.trees.binning import Singles
from unflip.noise.matrices.events import Ballot
from unflip.noise.matrices.layout import resized, spread, summed
from unflip.noise.matrices.memory import Votes
from unflip.noise.matrices.model import MatrixModel
from unflip.state import Alignment, State
from unflip.summary.forest import ForestReport
from unflip_records.arrays import Flags, Floats

_NEVER = 1 << 62


class Rows(NamedTuple):
    """A batch as the parts see it."""

    scaled: Batch
    matrix: Singles  # for the trees

    def between(self, start: int, stop: int) -> "Rows":
        return Rows(self.scaled.between(start, stop), self.matrix[start:stop])


class ClassLearner:
    def __init__(self, noise: MatrixModel, *, trees: str, seed: int) -> None:
        self.noise, self.linear, self.stack = noise, Weights(), Stack.blank()
        self.trees: ClassTrees | None = None  # also when there are too many classes
        self._seed = seed
        self._prepared: tuple[int, Fit] | None = None
        self.set_trees(trees)
        self.words = np.zeros((1, 1))  # the counts of naive Bayes
        self._scaler = Scaler()

    @property
    def classes(self) -> int:
        return self.noise.classes

    def set_trees(self, mode: str) -> None:
        if mode not in ("auto", "on", "off"):
            raise ValueError(f"unknown trees {mode!r}: choose auto, on or off.")
        self._mode = mode
        if mode != "off" and self.classes <= MOST_CLASSES:
            self.trees = self.trees or ClassTrees(self._seed)
        elif self.trees:
            self.trees = self._prepared = None
            self.stack.set_trees(are_there=False)

    def process(self, batch: Batch, labels: ClassLabels) -> ScoredClasses:
        """Score each row and then learn from it. Rows without labels change nothing."""
        votes, learns = labels.votes, labels.has_news & (labels.votes.weight > 0)
        is_new = learns & (votes.taught == 0)
        known = np.maximum.accumulate(np.append(self.classes, (labels.highest() + 1) * learns))
        rows, ballot = self.prepare(batch, is_new, labels), Ballot.room_for(votes, known[-1])
        self.noise.make_room(len(labels.seen.labellers) if votes.key.any() else 0)
        chances, likelihoods = np.zeros((2, batch.rows, known[-1]))
        start = 0
        while start < batch.rows:  # in runs with the same classes and the same forest
            classes, is_due = int(known[start + 1]), self.rows_before_refit() == 0
            fit = self._fit() if is_due else None
            stop = int(np.searchsorted(known, classes, side="right")) - 1
            stop = min(stop, self._last_before_refit(learns, start) + 1)
            first = self._score(rows.between(start, start + 1)) if classes > self.classes else None
            self._grow(len(batch.keys), classes)
            part, own = rows.between(start, stop), votes.between(start, stop)
            found = self._run(part, own, ballot, Work.room_for(classes))
            chances[start:stop, :classes], likelihoods[start:stop, :classes] = found
            if first is not None:  # the row's own label must not show in its prediction
                chances[start] = resized(first[0], known[-1])
            self._grow_trees(part, own, found[1], learns[start:stop], fit)
            start = stop
        self.noise.name_newcomers(ballot, labels.seen.labellers, labels.seen.labeller)
        return ScoredClasses(chances, known[:-1], likelihoods, ballot.is_alarm)

    def prepare(self, batch: Batch, learn: Flags, labels: ClassLabels) -> Rows:
        matrix = np.empty((batch.rows, 0), np.float32)
        if self.trees:  # a category's column is its share of the first class, beside its code
            matrix = self.trees.columns.matrix(batch, learn, labels.highest() == 0)
        return Rows(self._scaler.scale(batch, learn), matrix)

    def _score(self, rows: Rows, work: Work | None = None) -> Floats:
        votes = ClassLabels.blank(rows.scaled.rows).votes
        self._grow(len(rows.scaled.keys), self.classes)
        ballot = Ballot.room_for(votes, self.classes)
        return self._run(rows, votes, ballot, work or Work.room_for(self.classes))[0]

    def work_on(self, row: Rows) -> Work:
        """The parts' scores for one row. Nothing changes."""
        self._score(row, work := Work.room_for(self.classes))
        return work

    def _run(self, rows: Rows, votes: Votes, ballot: Ballot, work: Work) -> tuple[Floats, Floats]:
        chances, likelihoods = np.ones((2, rows.scaled.rows, self.classes))
        linear = leaves = self.linear.panel(rows.scaled)
        if self.trees and self.trees.forest.trees:
            leaves = self.trees.weights.panel(self.trees.leaves(rows.matrix))
        words = WordCounts(self.words, linear.starts, linear.places, rows.scaled.measured)
        parts = Parts((linear, leaves), leaves is not linear, words, self.stack)
        if self.classes:
            run_classes(parts, self.noise.memory, votes, ballot, work, chances, likelihoods)
        return chances, likelihoods

    def _grow(self, slots: int, classes: int) -> None:
        self.noise.add_classes(classes)
        self.linear.make_room(slots, classes)
        places, room = self.linear.beliefs.shape
        if self.words.shape != (places, room + 1):
            counts, sums = resized(self.words[:, :-1], places, room), self.words[:, -1:]
            self.words = np.hstack([counts, resized(sums, places)])
        if classes > MOST_CLASSES:
            self.set_trees(self._mode)
        if self.trees and self.trees.forest.trees:
            self.trees.weights.make_room(0, classes)

    def rows_before_refit(self) -> int:
        """At 0 the next forest can be fitted. It takes over after one more learned row."""
        return self.trees.due - self.trees.learned if self.trees else _NEVER

    def prepare_refit(self) -> None:
        """Do the slow part now, while other threads can still predict."""
        self._fit()

    def _fit(self) -> Fit:
        assert self.trees is not None
        if self._prepared is None or self._prepared[0] != self.trees.due:
            is_useful = self._mode == "on" or self.stack.tree_share >= LEAST_SHARE
            self._prepared = self.trees.due, self.trees.fit(self.noise, is_useful=is_useful)
        return self._prepared[1]

    def _last_before_refit(self, learns: Flags, start: int) -> int:
        room = max(self.rows_before_refit(), 1)
        if room > len(learns) - start:
            return len(learns)
        return start + int(np.searchsorted(np.cumsum(learns[start:]), room))

    def _grow_trees(
        self, rows: Rows, votes: Votes, likelihoods: Floats, learns: Flags, fit: Fit | None
    ) -> None:
        if not (self.trees and learns.any()):
            return
        self.trees.remember(rows.matrix, votes, likelihoods, learns)
        if fit:
            if bool(fit.forest.trees) != bool(self.trees.forest.trees):
                self.stack.set_trees(are_there=bool(fit.forest.trees))
            self.trees.install(fit, self.classes)

    def weights(self) -> Floats:
        """[slot, class]: the linear part's, on scaled features."""
        return self.linear.mixed(self.linear.trust)[1:]

    def contributions(self, batch: Batch) -> tuple[Batch, Floats]:
        """What each entry adds to the score of the predicted class, and each row's remainder."""
        from unflip.learners.classes.credit import contributions

        return contributions(self, batch)

    def importance(self, spreads: Floats) -> Floats | None:
        """Each slot's share in the scores."""
        from unflip.learners.classes.credit import importance

        return importance(self, spreads)

    def forest_report(self) -> ForestReport | None:
        return self.trees.report(self._mode, self.stack.tree_share) if self.trees else None

    def state(self) -> State:
        linear = self.linear.state()
        return {
            "noise": self.noise.state(),
            "linear": linear,
            "words": self.words[: len(linear["mean"])],
            "stack": self.stack._asdict(),
            "scaler": self._scaler.state(),
            "trees": self.trees and self.trees.state(),
        }

    def restore(self, state: State) -> None:
        self.noise.restore(state["noise"])
        self.linear.restore(state["linear"])
        self.words, self._prepared = np.array(state["words"], order="C"), None
        self.stack = Stack._make(np.array(state["stack"][name]) for name in Stack._fields)
        self._scaler.restore(state["scaler"])
        self.trees = state["trees"] and ClassTrees(self._seed)
        if self.trees:
            self.trees.restore(state["trees"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The trees go on from the first part, whose slots and classes keep their places."""
        columns = [it.labels[: part.classes] for part, it in zip(parts, alignments, strict=True)]
        classes = max(self.classes, *(int(it.max(initial=-1)) + 1 for it in columns))
        if self.trees and parts[0].trees:
            self.trees.restore(parts[0].trees.state())
        self._grow(max(int(it.slots.max(initial=-1)) + 1 for it in alignments), classes)
        places = [np.append(0, places_of(it.slots, classes)) for it in alignments]
        self.linear.merge([part.linear for part in parts], places, columns)
        ends = [np.zeros_like(self.words) for _ in parts]
        for part, place, column, end in zip(parts, places, columns, ends, strict=True):
            own = part.words[: len(place)]
            counts = spread(own[:, :-1], column, end.shape[1] - 1, 1)
            np.add.at(end, place[: len(own)], np.hstack([counts, own[:, -1:]]))
        self.words = np.maximum(summed(self.words, ends), 0.0)
        self.stack = Stack._make(
            np.mean(it, axis=0) for it in zip(*(it.stack for it in parts), strict=True)
        )
        self.noise.merge([part.noise for part in parts], columns, classes)
        self._scaler.merge([part._scaler for part in parts], alignments)
        self._prepared = None
