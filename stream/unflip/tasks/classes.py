"""A job with one class out of several, by one label or by votes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from unflip.batches import LabelledBatch, Observation, Outputs, Predictions, predicted_class
from unflip.evaluation.alarms import HOLD
from unflip.evaluation.classes import ClassGrader
from unflip.evaluation.drift import AgreementDrift
from unflip.evaluation.label_checks import WATCHED_LABELS, OrderCheck
from unflip.features.batch import Batch
from unflip.learners.classes.classifier import MultiClassClassifier
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.learners.classes.learner import ClassLearner
from unflip.learners.classes.softmax import most_slots
from unflip.learners.outside.classes import ClassWatcher
from unflip.noise.matrices.labellers import are_worse
from unflip.noise.matrices.memory import NO_CLASS
from unflip.options.settings import Settings
from unflip.review.inferred import InferredLabels
from unflip.state import Nested
from unflip.summary import REGRETS, Notice, TaskFigures
from unflip.summary.review import Word
from unflip.targets.votes import VoteLists
from unflip.tasks.base import Assessment, Assessor, Task
from unflip.tasks.class_target import ClassTarget
from unflip.wording import listing
from unflip_records.arrays import Flags, Floats, Ints

_FEW_CLASSES = 32  # a batch holds several numbers for each row and class


class ClassTask(Task[VoteLists]):
    """Teaches votes, infers each event's true class, and watches the labellers."""

    target: ClassTarget
    learner: ClassLearner | ClassWatcher
    _inferred: Nested[InferredLabels]
    _drift: Nested[AgreementDrift]
    _order: Nested[OrderCheck]

    def __init__(self, settings: Settings, model: MultiClassClassifier | ClassWatcher) -> None:
        super().__init__(model.encoder)
        self._model, self.learner, self._classes = model, model.learner, model.class_names
        self.target = ClassTarget(settings, self._classes, self.learner.noise)
        self._inferred, self._least_doubt = (
            InferredLabels(self._classes),
            settings.suspect_threshold,
        )
        self._drift, self._order = AgreementDrift(), OrderCheck()
        self._is_plain = settings.learner == "plain"

    def new_grader(self) -> ClassGrader:
        return ClassGrader(self._classes, self.learner.noise, corrects=not self._is_plain)

    def block_rows(self) -> int:
        return 16_384 if 0 < len(self._classes) <= _FEW_CLASSES else 4096

    def score(self, features: Batch) -> Predictions:
        return self.learner.process(features, ClassLabels.blank(features.rows)).predictions

    def learn(self, events: LabelledBatch[VoteLists]) -> tuple[Predictions, Assessor[VoteLists]]:
        named = self.watcher.newly_named(events.features) if self.watcher else None
        labels, true = self.target.encode(events, named)
        if isinstance(self._model, MultiClassClassifier):
            self._model.embed_class_names()
        scored = self.learner.process(events.features, labels)
        return scored.predictions, partial(self._assess, events, labels, true, scored)

    def learn_verified(self, events: LabelledBatch[VoteLists], *, is_frozen: bool) -> None:
        super().learn_verified(events, is_frozen=is_frozen)
        assert events.audit_weight is not None
        is_audit = (events.audit_weight > 0) & events.labels.seen.present
        self._inferred.verify(
            events.origins.events, self._numbers(events.labels.verified), is_audit
        )

    def likeliest(self, events: LabelledBatch[VoteLists]) -> tuple[list[Word], Floats]:
        votes, rows = events.labels.seen, len(events.weight)
        choice = self._classes.find(votes.classes)[votes.choice]
        votes, choice = votes.keep(choice >= 0), choice[choice >= 0]
        labels = ClassLabels.of(votes, choice, np.full(rows, NO_CLASS), *np.zeros((2, rows)))
        scored = self.learner.process(events.features, labels)
        found = self._inferred.judge(scored, votes.commonest(choice))
        names: list[Word] = [*self._classes.names, None]
        return [names[at] for at in found.best.tolist()], found.confidence

    def _numbers(self, votes: VoteLists) -> Ints:
        """Each row's commonest vote as the model's class, or NO_CLASS."""
        return np.append(self._classes.find(votes.classes), NO_CLASS)[votes.commonest(votes.choice)]

    def _assess(
        self,
        events: LabelledBatch[VoteLists],
        labels: ClassLabels,
        true: VoteLists,
        scored: ScoredClasses,
        first: Predictions,
        is_first: Flags,
        outputs: Outputs,
        *,
        is_repeat: bool,
    ) -> Assessment[VoteLists] | None:
        """An event whose votes come in several runs is judged with its first."""
        if is_repeat:
            return None
        seen, is_new = labels.seen.commonest(labels.votes.choice), labels.votes.taught == 0
        inference = self._inferred.add(events.origins, labels, seen, true, scored, first, outputs)
        counted = is_new & (seen != NO_CLASS)
        given = self._numbers(events.labels.seen)  # before any injected noise
        if self._leaks.is_looking:
            self._leaks.add(events.features, given[:, None] == np.arange(WATCHED_LABELS), counted)
        self._order.add(given[counted & (given != NO_CLASS)], list(map(repr, self._classes.names)))
        alarming = np.flatnonzero(scored.alarms)
        before = np.cumsum(counted)[np.searchsorted(labels.seen.starts, alarming, side="right") - 1]
        names = [labels.seen.labellers[at] for at in labels.seen.labeller[alarming].tolist()]
        self._drift.add(
            (predicted_class(first) == seen)[counted],
            list(zip(before.tolist(), names, strict=True)),
        )
        votes = labels.seen._replace(classes=list(self._classes.names), choice=labels.votes.choice)
        as_taught = events._replace(labels=events.labels._replace(seen=votes, true=true))
        return Assessment(
            Observation(as_taught, is_first, is_new, first, inference.drawn),
            self._inferred.suspects(events.origins, labels, seen, inference, self._least_doubt),
            lambda: np.where(is_new, inference.uncertainty, np.nan),
        )

    def _worse(self) -> list[str]:
        """The labellers who have got worse, and still vote."""
        noise = self.learner.noise
        is_active = noise.pool["events"] - noise.memory.labellers["last_event"] < HOLD
        return [
            noise.names[at] for at in np.flatnonzero(are_worse(noise.memory.labellers) & is_active)
        ]

    def report(self, *, solve: bool, has_evidence: bool) -> TaskFigures:
        drift = self._drift.alarms.report()
        drift["active"]["labeller"] = bool(self._worse())
        return TaskFigures(
            drift=drift,
            regret=dict.fromkeys(REGRETS),
            regret_per_event=dict.fromkeys(REGRETS),
            inferred=self._inferred.report(),
        )

    def notices(self) -> Iterator[Notice]:
        yield from self._order.notices({})
        yield from super().notices()
        if len(self._encoder.vocabulary) > (slots := most_slots(self.learner.classes)):
            text = f"So many classes leave room for {slots:,} features. Later ones share."
            yield Notice("weights_shared", text)
        if worse := self._worse():
            text = f"These labellers have got worse, and now count for less: {listing(worse, 10)}."
            yield Notice("labellers_worse", text)
