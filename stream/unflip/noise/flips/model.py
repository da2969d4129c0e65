"""The flip rates of one learner, as the rest of the program reads, saves and merges them."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from unflip.noise.flips.curve import FIRST_CURVE
from unflip.noise.flips.estimation import TRACKER
from unflip.noise.rates import RateEstimate, Rates
from unflip.state import State
from unflip.tables import Record, as_numbers, from_numbers
from unflip_records.arrays import Floats

IDENTIFIED_MARGIN = 0.1  # rates count as identified when both are known this closely
_AUDITS_TO_NAME = 10  # from this many audits on, the source of the rates is "audited"
_AVERAGED = (
    *("rates", "margins", "curve"),
    *("pending", "fresh", "recent", "recent_audits", "alarms"),
)


class FlipModel:
    """Given rates, or the memory from which `tracking.observe` estimates them."""

    def __init__(self, given: Rates | None) -> None:
        self.memory = np.zeros(1, TRACKER)
        self.memory["given"] = given is not None
        self.memory["curve"] = FIRST_CURVE
        self.memory["rates"] = given or FIRST_CURVE[:2]
        self.memory["margins"] = 0.0 if given else 1.0

    def retune(self, given: Rates | None) -> None:
        """Go on with these rates. An estimate that is under way is kept if they are None."""
        if given or self.memory["given"][0]:
            audits = self.memory["audit_count"][0]
            self.memory = FlipModel(given).memory
            self.memory["audit_count"] = audits

    def now(self) -> RateEstimate:
        tracker: Record = self.memory[0]
        return self._estimate(tracker["rates"], tracker["margins"])

    def over_stream(self) -> RateEstimate:
        """The mean of the rates over all events so far, each by the best estimate of its time."""
        tracker: Record = self.memory[0]
        if not tracker["retired"]:
            return self.now()
        live = tracker["live"] + tracker["pending"]
        rates, margins = (
            (live * tracker[field] + tracker[f"retired_{field}"]) / (live + tracker["retired"])
            for field in ("rates", "margins")
        )
        return self._estimate(rates, margins)

    def _estimate(self, rates: Floats, margins: Floats) -> RateEstimate:
        tracker: Record = self.memory[0]
        source: Literal["given", "estimated", "audited"] = "estimated"
        if tracker["given"]:
            source = "given"
        elif tracker["recent_audits"].any() and tracker["audit_count"] >= _AUDITS_TO_NAME:
            source = "audited"
        low, high = np.clip([rates - margins, rates + margins], 0.0, 1.0).tolist()
        return RateEstimate(
            source,
            rho_pos=float(rates[0]),
            rho_neg=float(rates[1]),
            rho_pos_interval=(low[0], high[0]),
            rho_neg_interval=(low[1], high[1]),
            identified=bool(margins.max() <= IDENTIFIED_MARGIN),
            audits=int(tracker["audit_count"]),
        )

    def state(self) -> State:
        return {"memory": as_numbers(self.memory)}

    def restore(self, state: State) -> None:
        self.memory = from_numbers(state["memory"], TRACKER)

    def merge(self, parts: Sequence[Self]) -> None:
        """Pool the parts' counts. The estimate is the mean of theirs until the next refit."""
        start: Record = self.memory[0]
        ends: Record = np.concatenate([part.memory for part in parts])
        merged = self.memory.copy()
        if not start["given"]:
            effort = np.maximum(_events(ends) - _events(start), 1e-9)
            for field in _AVERAGED:
                merged[field] = np.average(ends[field], axis=0, weights=effort)
            unchanged = (ends["age"] >= start["age"]).all()
            merged["age"] = _summed(start, ends, "age") if unchanged else ends["age"].min()
            merged["lasting"] = _pooled(start, ends, "lasting", "faded")
            merged["audits"] = _pooled(start, ends, "audits", "audits_faded")
            merged["live"] = _pooled(start, ends, "live", "audits_faded")
            # Each part has retired some of the same events that were live at the start.
            repeats = _summed(start, ends, "live") - merged["live"][0]
            merged["retired"] = _summed(start, ends, "retired") + repeats
            for field in "rates", "margins":
                retired = _summed(start, ends, f"retired_{field}")
                merged[f"retired_{field}"] = np.maximum(retired + repeats * start[field], 0.0)
        merged["audit_count"] = _summed(start, ends, "audit_count")
        self.memory = merged


def _events(tracker: Record) -> Any:
    return tracker["live"] + tracker["retired"] + tracker["pending"]


def _summed(start: Record, ends: Record, field: str) -> Any:
    return start[field] + (ends[field] - start[field]).sum(axis=0)


def _pooled(start: Record, ends: Record, field: str, fading: str) -> Any:
    """Like `_summed` for a count that decays: what the parts shared is counted once."""
    kept = np.exp(ends[fading] - start[fading])
    gains = ends[field].sum(axis=0) - kept.sum() * start[field]
    return kept.prod() * start[field] + np.maximum(gains, 0.0)
