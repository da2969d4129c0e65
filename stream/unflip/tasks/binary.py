"""A job with a binary label."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol, Self

import numpy as np

from unflip.batches import LabelledBatch, Observation, Outputs, Predictions
from unflip.evaluation.binary import BinaryGrader
from unflip.evaluation.drift import RateDrift
from unflip.evaluation.label_checks import OrderCheck
from unflip.evaluation.regret.monitor import RegretMonitor
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import BinaryLearner, RegretBounded, Scored
from unflip.noise.base import NoiseModel
from unflip.noise.flips.model import FlipModel
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.rates import RateEstimate
from unflip.review.suspects import Suspects
from unflip.state import Alignment, Kept, Nested
from unflip.summary import REGRETS, Notice, TaskFigures
from unflip.summary.review import Word
from unflip.targets.binary import BinaryTarget
from unflip.targets.signs import BinaryLabels, SignList
from unflip.tasks.base import Assessment, Assessor, Task
from unflip_records.arrays import Flags, Floats, Signs


class BinaryModel(Protocol):
    """A classifier of two classes, or what stands in for one from outside."""

    @property
    def encoder(self) -> Encoder: ...

    @property
    def learner(self) -> BinaryLearner: ...


class BinaryTask(Task[SignList]):
    """Teaches signs, and watches the flip rates and the regret."""

    target: BinaryTarget
    learner: BinaryLearner
    _drift: Nested[RateDrift]
    _order: Nested[OrderCheck]
    _regret: Nested[RegretMonitor | None] = None
    _threshold: Kept[float | None] = None

    def __init__(self, settings: Settings, model: BinaryModel) -> None:
        super().__init__(model.encoder)
        self.target, self.learner = BinaryTarget(settings), model.learner
        self._drift, self._order = RateDrift(), OrderCheck()
        self._least_doubt, self._is_wide = settings.suspect_threshold, settings.kernel != "linear"
        self._noise: NoiseModel[RateEstimate] | None = self.learner.noise
        if settings.learner == "plain" or (self.watcher and not self.watcher.has_scores):
            # It does not find the rates, but given ones still correct figures.
            self._noise = FlipModel(settings.rates) if settings.rates else None
        self._bounded = self.learner if isinstance(self.learner, RegretBounded) else None
        if self._bounded:
            terms = self._bounded.regret_terms()
            self._regret = RegretMonitor(terms, settings.window, settings.exact_regret)

    def new_grader(self) -> BinaryGrader:
        return BinaryGrader(self._noise)

    def block_rows(self) -> int:
        return 1024 if self._is_wide else 16_384

    def score(self, features: Batch) -> Predictions:
        return self.learner.process(features, self.target.blank(features.rows)).predictions

    def learn(self, events: LabelledBatch[SignList]) -> tuple[Predictions, Assessor[SignList]]:
        labels, true = self.target.encode(events)
        scored = self.learner.process(events.features, labels)
        return scored.predictions, partial(self._assess, events, labels, true, scored)

    def _assess(
        self,
        events: LabelledBatch[SignList],
        labels: BinaryLabels,
        true: Signs,
        scored: Scored,
        first: Predictions,
        is_first: Flags,
        outputs: Outputs,
        *,
        is_repeat: bool,
    ) -> Assessment[SignList] | None:
        self._threshold = float(scored.alpha[-1])
        if self._regret:
            self._regret.update(scored, labels, true)
        if is_repeat:
            return None
        given = events.labels.seen.signs
        if self._leaks.is_looking:
            self._leaks.add(events.features, np.c_[given < 0, given > 0], given != 0)
        is_positive = (given if given.all() else given[given != 0]) > 0
        self._order.add(is_positive.view(np.int8), ("negative", "positive"))
        held = scored.alpha, scored.rho_pos, scored.rho_neg
        self._drift.add(first.predicted[:, 0], labels.seen, held)
        as_taught = events.labels._replace(seen=SignList(labels.seen), true=SignList(true))
        observation = Observation(
            events._replace(labels=as_taught), is_first, np.ones_like(is_first), first
        )
        return Assessment(
            observation,
            self._suspects(observation, scored.doubt),
            partial(_deviation, scored.doubt),
        )

    def likeliest(self, events: LabelledBatch[SignList]) -> tuple[list[Word], Floats]:
        seen = events.labels.seen.signs
        scored = self.learner.process(
            events.features, BinaryLabels(seen, 0 * seen, 0 * events.weight)
        )
        doubt = np.clip(np.nan_to_num(scored.doubt), 0, 1)
        chance = np.select([seen > 0, seen < 0], [1 - doubt, doubt], scored.probability)
        words = self.target.spellings.words(chance > 0.5, np.full(len(seen), 1 << 62))
        return list(words.tolist()), np.maximum(chance, 1 - chance)

    def _suspects(self, observation: Observation[SignList], doubt: Floats) -> Suspects:
        rows, events = np.flatnonzero(doubt >= self._least_doubt), observation.batch
        origins, is_positive = events.origins.take(rows), events.labels.seen.signs[rows] > 0
        words = self.target.spellings.words(is_positive, origins.events)
        details = {
            "class": words,
            "correction_class": words._replace(which=words.which ^ 1),  # the words come in pairs
            "prediction": observation.predictions.predicted[rows, 0],
        }
        if self.target.has_scores:
            details["probability"] = observation.predictions.scores[rows, 0]
        return Suspects(origins, is_positive, ~is_positive, doubt[rows], details)

    @property
    def threshold(self) -> float | None:
        return self._threshold

    def report(self, *, solve: bool, has_evidence: bool) -> TaskFigures:
        drift = self._drift.alarms.report()
        if not has_evidence:  # something has changed, but every level is corrected by the rates
            drift["alarms"] = [{**it, "before": None, "after": None} for it in drift["alarms"]]
        total, per_event = dict.fromkeys(REGRETS), dict.fromkeys(REGRETS)
        if self._regret and self._bounded:
            total, per_event = self._regret.report(self._bounded.regret_bound(), solve=solve)
        return TaskFigures(drift=drift, regret=total, regret_per_event=per_event)

    def notices(self) -> Iterator[Notice]:
        silence = f"If no label means negative, pass {mention('unlabelled_as_negative')}."
        yield from self._order.notices({"positive": silence})
        yield from super().notices()

    def background_work(self) -> Callable[[], None] | None:
        if (regret := self._regret) is None:
            return None
        problem = regret.window_problem()
        return lambda: regret.accept(problem.solve())

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self._threshold = parts[0]._threshold


def _deviation(doubt: Floats) -> Floats:
    doubt = np.clip(doubt, 0, 1)
    return np.sqrt(doubt * (1 - doubt))
