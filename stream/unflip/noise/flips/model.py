"""The flip rates of one learner, as the rest of the program reads, saves and merges them."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from unflip.noise.flips.curve import FIRST_CURVE
from unflip.noise.flips.estimation import (
    IDENTIFIED_MARGIN,
    SKILLED,
    TRACKER,
    claim,
    lacks_proof,
    watch_rows,
)
from unflip.rates import Known, OneRate, RateEstimate, Rates, known_rates
from unflip.state import DeclaredState, Kept
from unflip.tables import Record, Table
from unflip.targets.signs import BinaryLabels
from unflip_records.arrays import Floats

_AUDITS_TO_NAME = 10  # from this many audits on, the source of the rates is "audited"
_NEARLY_NONE = 1e-4  # a curve that touched 0 would find some label impossible
_AVERAGED = (
    *("rates", "margins", "withheld", "curve", "skill", "recent_skill", "lasting_skill"),
    *("pending", "fresh", "recent", "recent_audits", "alarms"),
)


class FlipModel(DeclaredState):
    """The two flip rates of a binary label, given or estimated."""

    memory: Kept[Table]

    def __init__(self, known: Known) -> None:
        self.memory = memory = np.zeros(1, TRACKER)
        memory["given"], memory["curve"] = isinstance(known, Rates), FIRST_CURVE
        memory["rates"], memory["margins"] = FIRST_CURVE[:2], 1.0
        for side, rate in enumerate(known or ()):
            if rate is not None:
                memory["rates"][0, side], memory["margins"][0, side] = rate, 0.0
                memory["known"][0, side] = 1.0
        if isinstance(known, OneRate):
            free = 1.0 - memory["known"][0]
            memory["rates"] *= np.where(free, 1.0 - memory["rates"] @ (1.0 - free), 1.0)
            memory["curve"][0, :2] = np.maximum(memory["rates"][0], _NEARLY_NONE)

    def known(self) -> Known:
        tracker: Record = self.memory[0]
        is_known = tracker["known"] + tracker["given"]
        return known_rates(*np.where(is_known, tracker["rates"], np.array(None)).tolist())

    def retune(self, known: Known) -> None:
        """Go on with these rates. If they are as before, so is an estimate that is under way."""
        if known != self.known():
            audits = self.memory["audit_count"][0]
            self.memory = FlipModel(known).memory
            self.memory["audit_count"] = audits

    def start_afresh(self) -> None:
        """Let `over_stream` forget the past. The current estimate stays."""
        for field in "live", "retired", "retired_rates", "retired_margins":
            self.memory[field] = 0.0

    def watch(self, probability: Floats, labels: BinaryLabels) -> Floats:
        """Follow any model's probabilities. Gives each row's doubt, rho_pos and rho_neg."""
        out = np.empty((3, len(probability)))
        known = labels.seen, labels.audited, labels.weight, labels.audit_weights(), labels.is_late
        watch_rows(self.memory, probability, known, out)
        return out

    def working(self) -> Rates:
        """The rates that the learner allows for. Without skill, more than `now` claims."""
        return Rates(*self.memory["rates"][0].tolist())

    def now(self) -> RateEstimate:
        return self._estimate(*self._claims())

    def over_stream(self) -> RateEstimate:
        """The mean of the rates over all events so far, each by the best estimate of its time."""
        tracker: Record = self.memory[0]
        if not tracker["retired"]:
            return self.now()
        live = tracker["live"] + tracker["pending"]
        retired = np.array([tracker["retired_rates"], tracker["retired_margins"]])
        rates, margins = (live * self._claims() + retired) / (live + tracker["retired"])
        return self._estimate(np.where(tracker["known"], tracker["rates"], rates), margins)

    def _blind(self) -> list[bool]:
        tracker: Record = self.memory[0]
        return list(map(lacks_proof, tracker["known"] + tracker["given"], tracker["audits"]))

    def _claims(self) -> Floats:
        """The rates to report, and their margins."""
        tracker: Record = self.memory[0]
        skill = [tracker["skill"]] * 2
        return np.array([*map(claim, tracker["rates"], tracker["margins"], skill, self._blind())]).T

    def _estimate(self, rates: Floats, margins: Floats) -> RateEstimate:
        tracker: Record = self.memory[0]
        source: Literal["given", "estimated", "audited"] = "estimated"
        if tracker["given"]:
            source = "given"
        elif tracker["recent_audits"].any() and tracker["audit_count"] >= _AUDITS_TO_NAME:
            source = "audited"
        unproven = np.array(self._blind()) & (tracker["skill"] < SKILLED)
        ends = np.where(unproven, 0.0, rates - margins), rates + margins
        low, high = np.clip(ends, 0.0, 1.0).tolist()
        return RateEstimate(
            source,
            rho_pos=float(rates[0]),
            rho_neg=float(rates[1]),
            rho_pos_interval=(low[0], high[0]),
            rho_neg_interval=(low[1], high[1]),
            identified=bool(margins.max() <= IDENTIFIED_MARGIN and not unproven.any()),
            audits=int(tracker["audit_count"]),
        )

    def merge(self, parts: Sequence[Self]) -> None:
        """Pool the parts' counts. The estimate is the mean of theirs until the next refit."""
        start: Record = self.memory[0]
        ends: Record = np.concatenate([part.memory for part in parts])
        merged = self.memory.copy()
        if not start["given"]:
            effort = np.maximum(_events(ends) - _events(start), 1e-9)
            for field in _AVERAGED:
                merged[field] = np.average(ends[field], axis=0, weights=effort)
            merged["rates"] = np.where(start["known"], start["rates"], merged["rates"])
            unchanged = (ends["age"] >= start["age"]).all()
            merged["age"] = _summed(start, ends, "age") if unchanged else ends["age"].min()
            merged["lasting"] = _pooled(start, ends, "lasting", "faded")
            merged["audits"] = _pooled(start, ends, "audits", "audits_faded")
            merged["audit_squares"] = _pooled(start, ends, "audit_squares", "audits_faded")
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
