"""A job with a set of tags for each event."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from unflip.batches import LabelledBatch, Observation, Outputs, Predictions
from unflip.evaluation.drift import TagDrift
from unflip.evaluation.label_checks import WATCHED_LABELS
from unflip.evaluation.label_sets import TagGrader
from unflip.evaluation.plateaus import TagNoise
from unflip.features.batch import Batch
from unflip.learners.base import Cleaned
from unflip.learners.nmld.learner import ScoredSets, SetLearner
from unflip.learners.nmld.linear import MOST_WEIGHTS, most_slots
from unflip.learners.nmld.minibatch import MiniBatchNMLD
from unflip.learners.nmld.models import MOST_YOUNG
from unflip.learners.outside.tags import TagWatcher, likelihoods
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.origins import Origin, Origins
from unflip.review.context import contexts_of
from unflip.review.suspects import Suspects
from unflip.state import Alignment, Nested, State
from unflip.store.packed import Packed
from unflip.summary import REGRETS, Notice, TaskFigures
from unflip.summary.review import Word
from unflip.targets.label_sets import LabelSetTarget, SetLabels, rows_of
from unflip.targets.tags import TagLists
from unflip.tasks.base import Assessment, Assessor, Task
from unflip_records.arrays import Flags, Floats, Ints


class SuspectTags(NamedTuple):
    """Tags that are probably wrong, by event and then by tag."""

    events: Ints
    tags: Ints
    seen: Floats
    belongs: Flags  # whether the tag should be present
    noise: Floats  # the distance between seen and cleaned: 2 for a flip beyond doubt
    doubt: Floats


def find_suspects(batches: Iterable[Cleaned], least_doubt: float = 0.5) -> SuspectTags:
    """A tag's doubt says how far it lies on the wrong side, or how far it was garbled."""
    found = []
    for events, seen, mean in batches:
        noise = np.abs(seen - mean)
        doubt = np.clip(np.maximum(noise, 1 - np.where(seen > 0, mean, -mean)) / 2, 0.0, 1.0)
        at = np.nonzero(doubt >= least_doubt)  # NaN, for one not judged, never is
        found.append((events[at[0]], at[1], seen[at], mean[at] > 0, noise[at], doubt[at]))
    return SuspectTags(*map(np.concatenate, zip(*found, strict=True)))


class PendingEvents:
    """The events of the unfinished mini-batch, whose tags are judged only when it is learned."""

    def __init__(self) -> None:
        self._origins: list[Origin] = []
        self._contexts: list[bytes] = []

    def add(self, origins: Origins) -> None:
        self._origins += origins.tolist(with_places=True)
        self._contexts += contexts_of(origins)

    def take(self, rows: int) -> Origins:
        """The oldest, which are let go."""
        origins = Origins.of(self._origins[:rows])._replace(
            context=Packed.of(self._contexts[:rows]).take
        )
        del self._origins[:rows], self._contexts[:rows]
        return origins

    def state(self) -> State:
        return {"origins": self._origins, "contexts": Packed.of(self._contexts)._asdict()}

    def restore(self, state: State) -> None:
        self._origins = [tuple(origin) for origin in state["origins"]]
        self._contexts = Packed(**state["contexts"]).tolist()

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Workers finish their mini-batches before they are merged."""


class LabelSetTask(Task[TagLists]):
    """Teaches tags in mini-batches, and watches for those that go missing or turn up wrongly."""

    target: LabelSetTarget
    learner: SetLearner | TagWatcher
    _noise: Nested[TagNoise]
    _drift: Nested[TagDrift]
    _pending: Nested[PendingEvents]

    def __init__(self, settings: Settings, model: MiniBatchNMLD | TagWatcher) -> None:
        super().__init__(model.encoder)
        self._tags, self.target = model.tags, LabelSetTarget(settings, model.tags)
        if isinstance(model, TagWatcher):
            self.learner, self._nmld, self._judge = model, None, model.judge
        else:
            self._nmld, self._judge = model.learner, model.learner.judge
            self.learner = SetLearner(model.learner, is_frozen=settings.frozen)
        self._noise, self._drift = TagNoise(model.tags, settings.window), TagDrift()
        self._pending, self._least_doubt = PendingEvents(), settings.suspect_threshold
        self._is_frozen, self._is_injected = settings.frozen, settings.inject is not None
        self._is_repeat = False

    def new_grader(self) -> TagGrader:
        return TagGrader(self._tags, self._noise)

    def block_rows(self) -> int:
        return 1024

    def score(self, features: Batch) -> Predictions:
        return self.learner.process(features, self.target.blank(features.rows)).predictions

    def learn(self, events: LabelledBatch[TagLists]) -> tuple[Predictions, Assessor[TagLists]]:
        named = self.watcher.newly_named(events.features) if self.watcher else None
        labels = self.target.encode(events, named)
        scored = self.learner.process(events.features, labels)
        return scored.predictions, partial(self._assess, events, labels, scored)

    def _assess(
        self,
        events: LabelledBatch[TagLists],
        labels: SetLabels,
        scored: ScoredSets,
        first: Predictions,
        is_first: Flags,
        outputs: Outputs,
        *,
        is_repeat: bool,
    ) -> Assessment[TagLists] | None:
        self._is_repeat = is_repeat
        if self._is_frozen or self.watcher:  # each row is judged at once
            judged = events.origins.take(np.flatnonzero(labels.labelled))
            suspects = self._judged(scored.finished, judged)
        else:
            self._pending.add(events.origins.take(np.flatnonzero(labels.taught)))
            suspects = self._finished(scored.finished)
        if is_repeat:
            return None
        rows, (names, values, _) = np.flatnonzero(labels.labelled), labels.tags
        if self.target.has_scores:
            self._noise.add(scored.raw[rows], rows_of(labels.tags, rows))
        self._drift.add(first.predicted[rows], rows_of(labels.tags, rows))
        if self._leaks.is_looking:
            self._leaks.add(events.features, values[:, :WATCHED_LABELS] > 0, labels.labelled)
        if self._is_injected:
            row, column = np.nonzero((values != -1) & labels.labelled[:, None])
            starts = np.searchsorted(row, np.arange(len(values) + 1))
            seen = TagLists(names, starts, column, values[row, column], labels.labelled)
            events = events._replace(
                labels=events.labels._replace(seen=seen, true=events.labels.seen)
            )
        observation = Observation(events, is_first, np.ones_like(is_first), first)
        return Assessment(observation, suspects, partial(_deviation, values > 0, first.scores))

    def likeliest(self, events: LabelledBatch[TagLists]) -> tuple[list[Word], Floats]:
        """The confidence of a set is that of its least sure tag."""
        seen, numbers = events.labels.seen, events.origins.events
        values = self._tags.encode(seen).values
        chance = self.score(events.features).scores
        judged = self._judge(events.features, values, numbers).cleaned
        mean = np.where(np.isnan(judged), values[:, : judged.shape[1]], judged)
        chance[seen.present, : mean.shape[1]] = np.clip((1 + mean[seen.present]) / 2, 0, 1)
        row, column = np.nonzero(chance > 0.5)
        starts, every = np.searchsorted(row, np.arange(len(chance) + 1)), np.ones_like(seen.present)
        tags = TagLists(self._tags.names, starts, column, np.ones(len(row)), every)
        confidence = np.maximum(chance, 1 - chance).min(axis=1, initial=1.0)
        return self.target.words(tags, numbers).tolist(), confidence

    def flush(self) -> Suspects | None:
        return self._finished([self._nmld.flush()]) if self._nmld and not self._is_frozen else None

    def _finished(self, batches: list[Cleaned]) -> Suspects | None:
        rows = sum(len(cleaned.events) for cleaned in batches)
        return self._judged(batches, self._pending.take(rows)) if rows else None

    def _judged(self, batches: list[Cleaned], origins: Origins) -> Suspects | None:
        """Count the noise in cleaned mini-batches, and give the tags that are probably wrong."""
        if self._is_repeat or not batches:
            return None
        for _, seen, mean in batches if self._nmld else ():  # a watcher assumes its rates
            has_crossed = np.where(seen > 0, mean <= 0, mean > 0)
            self._noise.add_found(has_crossed | (np.abs(seen - mean) > 1), ~np.isnan(mean))
        numbers, tags, seen, belongs, noise, doubt = find_suspects(batches, self._least_doubt)
        order = np.argsort(origins.events)
        origins = origins.take(order[np.searchsorted(origins.events, numbers, sorter=order)])
        names = np.array(self._tags.names, object)[tags]
        return Suspects(origins, names, belongs, doubt, {"seen": seen, "noise": noise})

    def report(self, *, solve: bool, has_evidence: bool) -> TaskFigures:
        total, per_event = dict.fromkeys(REGRETS), dict.fromkeys(REGRETS)
        if self._nmld:
            total, per_event = self._nmld.regret(), self._nmld.regret_per_event()
        return TaskFigures(
            drift=self._drift.alarms.report(), regret=total, regret_per_event=per_event
        )

    def notices(self) -> Iterator[Notice]:
        yield from super().notices()
        if not self._nmld:
            return
        tags, features = len(self._tags.names), len(self._encoder.vocabulary)
        if features > (kept := max(most_slots(tags), len(self._nmld.weights()))):
            yield Notice(
                "weights_full",
                f"{features:,} features for {tags:,} labels need more than the "
                f"{8 * MOST_WEIGHTS >> 20} MiB that weights may take, so the last "
                f"{features - kept:,} to appear are not learned. Use fewer labels, or "
                f"{mention('ignore')} a field.",
            )
        if passed_over := self._nmld.models.passed_over:
            yield Notice(
                "many_new_tags",
                f"{passed_over:,} labels came into use while {MOST_YOUNG} others were still new, "
                f"and are learned slowly. {mention('half_life')} forgets the time before them.",
            )


def _deviation(is_seen: Flags, chance: Floats) -> Floats:
    if_true, if_false = likelihoods(is_seen, chance)
    variances = if_true * if_false / (if_true + if_false) ** 2
    # Rounded, so that a sum does not depend on the columns that later rows added.
    deviation: Floats = np.sqrt(np.round(variances * 2**20).sum(axis=1) / 2**20)
    return deviation
