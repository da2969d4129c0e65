"""The summary's binary figures, read at the rates of a noise model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from unflip.monitors.base import Monitor
from unflip.monitors.binary.quality import QualityMonitor
from unflip.noise.base import NoiseModel
from unflip.noise.rates import RateEstimate
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.state import Alignment, State
from unflip.steps import Labels, Observation, Predictions
from unflip.summary import Summary

_ESTIMATES = ("rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval", "identified")
_CLEAN = RateEstimate("given", 0.0, 0.0, (0.0, 0.0), (0.0, 0.0))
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
            seen = observation.labels.seen
            self._quality.update(predicted[:, 0], scores[:, 0], seen, observation.true)

    def report(self, *, solve: bool) -> dict[str, Any]:
        now = self._noise.now()
        report = self._quality.report(self._noise.over_stream(), now)
        if not self._can_estimate:
            for scope in (report, report["window"]):
                scope["metrics"]["estimated"] = scope["intervals"] = None
        noise = asdict(now)
        if not (report["window"]["events"] or now.audits or now.source == "given"):
            noise.update(dict.fromkeys(_ESTIMATES))  # only a prior so far
        return {"noise": noise, **report}

    def warnings(self, summary: Summary) -> Iterator[str]:
        if summary["noise"]["identified"] is False:
            yield (
                "The data does not identify the flip rates, so the estimated metrics are "
                "uncertain. Audit a small random share of events, and give their verified label "
                f"in {self._settings.audit_label!r}; or give the rates with {mention('noise')}. "
                "Leaving out fields that say nothing about the label can help too."
            )
        true, intervals = summary["metrics"]["true"], summary["intervals"]
        if true and intervals and intervals["accuracy"] and true["accuracy"] is not None:
            low, high = intervals["accuracy"]
            if not low - _FAR <= true["accuracy"] <= high + _FAR:
                yield (
                    "The true accuracy lies well outside the estimate's interval: the flip rates "
                    "are wrong, or the errors depend on the features, as a rule's do. "
                    "Audits can correct this."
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
        metrics: Mapping[str, Any] | None = self._quality.report(_CLEAN, _CLEAN)["metrics"]["true"]
        return metrics
