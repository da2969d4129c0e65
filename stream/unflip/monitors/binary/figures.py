"""The summary's binary figures, read at the rates of a noise model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from unflip.batches import Labels, Observation, Predictions
from unflip.monitors.audits.base import Audits
from unflip.monitors.base import Monitor
from unflip.monitors.binary.quality import QualityMonitor
from unflip.noise.base import NoiseModel
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.rates import RateEstimate
from unflip.state import Alignment, State
from unflip.summary import Summary

_ESTIMATES = ("rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval", "identified")
_NO_RATES = (None, "audits")
_DEVIATIONS = 3.5
_FAR = 0.05


class BinaryFigures(Monitor):
    def __init__(
        self, noise: NoiseModel[RateEstimate], settings: Settings, *, can_estimate: bool
    ) -> None:
        self._noise, self._settings, self._can_estimate = noise, settings, can_estimate
        self._quality = QualityMonitor(settings.window)

    def update(self, observation: Observation) -> None:
        if not observation.is_repeat:
            scores, predicted, _ = observation.predictions
            labels = observation.labels.seen, observation.true
            events = observation.step.origins.events
            if not self._quality.has_labels:
                rows = np.flatnonzero(observation.is_first & (np.cumsum(labels[0] != 0) == 0))
                self._quality.count_unlabelled(predicted[rows, 0], scores[rows, 0])
            self._quality.update(predicted[:, 0], scores[:, 0], *labels, events)

    def audit(self, audits: Audits) -> None:
        events, (scores, predicted, _), seen, true, chance = audits
        self._quality.audit(predicted[:, 0], scores[:, 0], seen.signs, true.signs, events, chance)

    def report(self, *, solve: bool) -> dict[str, Any]:
        now = self._noise.now()
        rates = (self._noise.over_stream(), now) if self._can_estimate else (None, None)
        report = self._quality.report(*rates)
        noise = asdict(now)
        if not (report["window"]["events"] or now.audits or now.source == "given"):
            noise.update(dict.fromkeys(_ESTIMATES))  # only a prior so far
        return {"noise": noise, **report}

    def warnings(self, summary: Summary) -> Iterator[str]:
        if summary["audits"]["assumption"] == "contradicted":
            yield (
                "The audits contradict the flip rates: the label errors follow the features, as a "
                "rule's do, or the rates are wrong. The estimates rest on the audits alone."
            )
        if summary["noise"]["identified"] is False and summary["basis"] == "estimated rates":
            yield (
                "The data does not identify the flip rates, so the estimated metrics are "
                "uncertain. Audit a small random share of events, and give their verified label "
                f"in {self._settings.audit_label!r}; or give the rates with {mention('noise')}. "
                "Leaving out fields that say nothing about the label can help too."
            )
        yield from self._above_ceiling(summary)
        true, intervals = summary["metrics"]["true"], summary["intervals"]
        is_by_rates = summary["basis"] != "audits"
        if is_by_rates and true and intervals and intervals["accuracy"] and true["accuracy"]:
            low, high = intervals["accuracy"]
            if not low - _FAR <= true["accuracy"] <= high + _FAR:
                yield (
                    "The true accuracy lies well outside the estimate's interval: the flip rates "
                    "are wrong, or the errors depend on the features, as a rule's do. "
                    "Audits can correct this."
                )

    def _above_ceiling(self, summary: Summary) -> Iterator[str]:
        """Even a perfect model disagrees with every flipped label."""
        observed, trivial = summary["metrics"]["observed"], summary.get("trivial")
        if not (observed and observed["accuracy"] and trivial) or summary["basis"] in _NO_RATES:
            return
        rates, share = self._noise.over_stream(), trivial["positive_share"]
        flipped = share * rates.rho_pos_interval[0] + (1 - share) * rates.rho_neg_interval[0]
        luck = _DEVIATIONS * math.sqrt(flipped * (1 - flipped) / self._quality.labels)
        if observed["accuracy"] > 1 - flipped + luck:
            yield (
                f"Observed accuracy is {observed['accuracy']:.3f}, but at these flip rates a "
                f"perfect model would get only {1 - flipped:.3f}. The rates are too high, or the "
                "model has learned the label errors. Either way the estimates are too high: audit "
                f"some events with {mention('audit_queue')}."
            )

    def state(self) -> State:
        return self._quality.state()

    def restore(self, state: State) -> None:
        self._quality.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._quality.merge([part._quality for part in parts], alignments)


class HeldOutFigures:
    def __init__(self) -> None:
        self._quality = QualityMonitor(1)

    def update(self, predictions: Predictions, labels: Labels) -> None:
        true = np.where(labels.true.present, labels.true.signs, labels.seen.signs)
        self._quality.update(predictions.predicted[:, 0], predictions.scores[:, 0], 0 * true, true)

    def metrics(self) -> Mapping[str, Any] | None:
        return self._quality.true_metrics()
