"""A binary learner with its labels, injected noise and monitors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from unflip.engine.tasks.base import FieldsByRole, Settle
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import BinaryLabels, BinaryLearner, Scored
from unflip.monitors.binary.drift import DriftMonitor
from unflip.monitors.binary.quality import QualityMonitor
from unflip.monitors.binary.runs import LabelRuns
from unflip.monitors.regret.monitor import RegretMonitor
from unflip.noise.rates import RateEstimate, Rates
from unflip.options.settings import ALGORITHM_SETTINGS, Settings
from unflip.state import Alignment, State, Stateful
from unflip.steps import Labels, Predictions, Step, Suspects
from unflip.targets.binary import SignList, SignReader, unknown_label
from unflip_records.arrays import Floats, Indices, Signs
from unflip_records.errors import InputError
from unflip_records.records import Records


class BinaryTask:
    negative = -1

    def __init__(self, settings: Settings, *, exact_regret: bool, least_doubt: float) -> None:
        self.model = _classifier(settings)
        self.block_rows = 8192 if settings.kernel == "linear" else 1024  # kernel rows are wide
        self.model.encoder = self.encoder = Encoder(settings.roles)
        self._learner: BinaryLearner = self.model.learner
        self._settings, self._injection = settings, settings.injection
        self._reader, self._least_doubt = SignReader(settings.positive), least_doubt
        self._verdict_reader = SignReader(settings.positive, also_plain=True)
        self._runs = LabelRuns()
        self._quality, self._held_out = QualityMonitor(settings.window), QualityMonitor(1)
        self._regret = RegretMonitor(self._learner.regret_terms(), settings.window, exact_regret)
        self._drift = DriftMonitor()
        self.injected = 0
        self._is_first_pass = True

    def read_labels(self, records: Records, fields: FieldsByRole) -> Labels:
        settings, read = self._settings, self._verdict_reader.read
        seen, unknown = self._reader.read(records, fields["label"], settings.label[0])
        audited, unknown_audits = read(records, fields["audit_label"], settings.audit_label)
        records.reject(np.append(unknown, unknown_audits), lambda at: unknown_label(records, at))
        # An unreadable true label counts as none: rejecting its event would let it shape the model.
        return Labels(seen, audited, read(records, fields["true_label"], settings.true_label)[0])

    def labels_of_rows(self, rows: Sequence[Sequence[Any]]) -> Labels:
        return Labels(*(SignList.of([row[part] for row in rows]) for part in range(3)))

    def learn(self, step: Step, settle: Settle) -> tuple[Predictions, Suspects | None]:
        seen, audited, true = (column.signs for column in step.answers)
        if self._is_first_pass:
            self._runs.update(seen)
        if self._injection:
            seen, true = self._corrupted(seen), seen
        labels = BinaryLabels(seen, audited, np.ones(len(seen)))
        scored = self._learner.process(step.batch, labels)
        self._regret.update(scored, labels, true)
        verdicts = _verdicts(scored)
        first = settle(verdicts)
        if not self._is_first_pass:
            return verdicts, None
        predicted, probability = first.predicted[:, 0], first.scores[:, 0]
        self._quality.update(predicted, probability, seen, true)
        self._drift.update(scored, predicted, seen)
        rows = np.flatnonzero(scored.doubt >= self._least_doubt)
        columns = {
            "label": seen[rows] > 0,
            "correction": seen[rows] < 0,
            "doubt": scored.doubt[rows],
        }
        return verdicts, Suspects(step.origins.take(rows), columns)

    def _corrupted(self, true: Signs) -> Signs:
        assert self._injection is not None
        seen, labelled = true.copy(), true != 0
        seen[labelled] = self._injection.flip(true[labelled], self.injected)
        self.injected += int(labelled.sum())
        return seen

    def flush(self) -> None:
        return None

    def start_again(self) -> None:
        self.injected, self._is_first_pass = 0, False

    def score(self, batch: Batch) -> Predictions:
        none = np.zeros(batch.rows, np.int8)
        return _verdicts(
            self._learner.process(batch, BinaryLabels(none, none, np.ones(batch.rows)))
        )

    def test(self, batch: Batch, answers: Labels) -> None:
        verdicts = self.score(batch)
        true = np.where(answers.true.present, answers.true.signs, answers.seen.signs)
        self._held_out.update(verdicts.predicted[:, 0], verdicts.scores[:, 0], 0 * true, true)

    def label_names(self) -> None:
        return None

    def weights(self) -> Floats | None:
        return self._learner.weights()

    def report(self, *, solve: bool) -> dict[str, Any]:
        now, overall = self._learner.rates(), self._learner.stream_rates()
        is_plain, given = self._settings.learner == "plain", self._settings.rates
        if is_plain and given:  # the learner ignores the rates, and the monitors still use them
            now = overall = _given(given)
        report = self._quality.report(overall, now)
        if is_plain and not given:
            for scope in (report, report["window"]):
                scope["metrics"]["estimated"] = scope["intervals"] = None
        report["metrics"]["test"] = self._held_out.report(now, now)["metrics"]["true"]
        regret = self._regret.report(self._learner.regret_bound(), solve=solve)
        return {
            "noise": asdict(now),
            **report,
            **regret,
            "drift": self._drift.report(),
            "labels": None,
        }

    def warnings(self) -> Iterator[str]:
        if self._runs.only_class:
            advice = " If no label means negative, pass --unlabelled-as-negative."
            only = self._runs.only_class
            advice *= only == "positive"
            yield f"Every label is {only}, so the figures say little.{advice}"
        if self._runs.looks_sorted:
            yield (
                "The labels come in very long runs. If the log is sorted by label, the figures "
                "flatter the model, which only follows the last label: use --shuffle."
            )

    def background_work(self) -> Callable[[], None]:
        problem = self._regret.window_problem()
        return lambda: self._regret.accept(problem.solve())

    def _parts(self) -> dict[str, Stateful]:
        return {
            "learner": self._learner,
            "quality": self._quality,
            "regret": self._regret,
            "drift": self._drift,
            "runs": self._runs,
        }

    def state(self) -> State:
        return {
            "injected": self.injected,
            **{name: part.state() for name, part in self._parts().items()},
        }

    def restore(self, state: State) -> None:
        self.injected = state["injected"]
        for name, part in self._parts().items():
            part.restore(state[name])

    def merge(self, parts: Sequence[Self], slots: Sequence[Indices]) -> None:
        alignments = [Alignment(places, np.empty(0, np.int32)) for places in slots]
        for name, part in self._parts().items():
            part.merge([other._parts()[name] for other in parts], alignments)
        self.injected = max(part.injected for part in parts)


def _verdicts(scored: Scored) -> Predictions:
    known = np.ones(len(scored.score), np.int64)
    return Predictions(scored.probability[:, None], (scored.score > 0)[:, None], known)


def _given(rates: Rates) -> RateEstimate:
    return RateEstimate("given", *rates, (rates.rho_pos,) * 2, (rates.rho_neg,) * 2)


def _classifier(settings: Settings) -> Any:
    """`plain` is the default learner, or Algorithm 1 if it has settings, with no correction."""
    from unflip import AutoClassifier, UnbiasedClassifier, WeightedClassifier

    own = {name: value for name, value in settings.changed().items() if name in ALGORITHM_SETTINGS}
    if "step" in own and not own["step"].isalpha():
        try:
            own["step"] = float(own["step"])
        except ValueError:
            raise InputError(
                f"--step {own['step']}: give adaptive, paper, anytime or a number."
            ) from None
    kinds = {"auto": AutoClassifier, "unbiased": UnbiasedClassifier, "weighted": WeightedClassifier}
    kind = kinds.get(settings.learner, UnbiasedClassifier if own else AutoClassifier)
    noise = (0.0, 0.0) if settings.learner == "plain" else tuple(settings.rates or ()) or "auto"
    try:
        return kind(
            noise=noise, utility=settings.utility, kernel=settings.kernel, seed=settings.seed, **own
        )
    except ValueError as error:
        raise InputError(str(error)) from error
