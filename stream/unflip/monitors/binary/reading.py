"""The figures of a stretch of events, on the best basis that there is."""

from functools import cached_property
from typing import Any

import numpy as np

from unflip.monitors.binary import thresholds
from unflip.monitors.binary.assumption import Assumption, narrowed, tested
from unflip.monitors.binary.audited import AuditedMetrics
from unflip.monitors.binary.formulas import METRICS, Estimate, named_intervals, named_metrics
from unflip.monitors.binary.metrics import NO_FLIPS, TallyMetrics, corrected
from unflip.monitors.binary.tally import Tally
from unflip.rates import RateEstimate, Rates
from unflip.summary.quality import Basis, Metrics, Threshold, Trivial

_AM = METRICS.index("am")


def plain_metrics(tally: Tally) -> Metrics | None:
    """Against the tally's own labels."""
    return named_metrics(TallyMetrics(tally).values()) if tally.histogram.any() else None


class Reading:
    """Without `rates` and `audited`, nothing is estimated."""

    def __init__(
        self,
        tally: Tally,
        rates: RateEstimate | None,
        audited: AuditedMetrics | None,
        has_skill: bool | None,
    ) -> None:
        self._tally, self._audited, self._has_skill = tally, audited, has_skill
        self._rates = rates if tally.histogram.any() else None
        self._flips = NO_FLIPS
        # With no skill, wrong labels cannot be told from a useless model, so nothing is corrected.
        if rates and (rates.identified or has_skill is not False):
            self._flips = Rates(rates.rho_pos, rates.rho_neg)

    @property
    def basis(self) -> Basis | None:
        if self._audited:
            return "audits"
        if self._rates is None:
            return None
        return "given rates" if self._rates.source == "given" else "estimated rates"

    def assumption(self) -> Assumption:
        if not (self._audited and self._by_audits and self._rates and self._by_rates):
            return None
        return tested(self._audited, self._by_audits, self._by_rates, self._rates)

    def figures(self, true: Tally, assumption: Assumption) -> dict[str, Any]:
        estimate = self._by_audits or self._by_rates
        if assumption == "holds" and self._by_audits and self._by_rates:
            estimate = narrowed(self._by_audits, self._by_rates)
        return {
            "basis": self.basis,
            "metrics": {
                "observed": plain_metrics(self._tally),
                "estimated": estimate and named_metrics(estimate.values),
                "true": plain_metrics(true),
            },
            "intervals": estimate and named_intervals(estimate.lows, estimate.highs),
            "trivial": self._trivial(),
        }

    def thresholds(self) -> list[Threshold] | None:
        if self._audited:
            return thresholds.by_audits(self._audited)
        return thresholds.by_rates(self._tally, self._flips) if self._rates else None

    @cached_property
    def _by_audits(self) -> Estimate | None:
        return self._audited.estimate() if self._audited else None

    @cached_property
    def _by_rates(self) -> Estimate | None:
        if self._rates is None:
            return None
        values, lows, highs = TallyMetrics(self._tally, self._flips).estimate(self._rates)
        if not self._rates.identified:  # the labels may be right as they are
            observed = TallyMetrics(self._tally).values()
            lows, highs = np.minimum(lows, observed), np.maximum(highs, observed)
        return Estimate(values, lows, highs)

    def _trivial(self) -> Trivial | None:
        counts, is_beaten = self._tally.histogram.sum(axis=(1, 2)), self._has_skill
        if self._audited and self._by_audits:
            share = self._audited.positive_share()
            _, low, high = (ends[_AM] for ends in self._by_audits)
            is_beaten = bool(low > 0.5) if low > 0.5 or high <= 0.5 else is_beaten
        elif counts.any():
            share = float(np.clip(corrected(counts, *self._flips) / counts.sum(), 0, 1))
        else:
            return None
        return Trivial(accuracy=max(share, 1 - share), positive_share=share, beaten=is_beaten)
