"""How good the predictions are: against the seen labels, corrected for noise, and in truth."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.monitors.binary.metrics import TallyMetrics
from unflip.monitors.binary.tally import Graded, Tally, add_to_tally
from unflip.monitors.window import checked_window, window_shares
from unflip.noise.rates import RateEstimate, Rates
from unflip.state import Alignment, State
from unflip_records.arrays import Flags, Floats, Signs

_NO_FLIPS = Rates(0.0, 0.0)


class _Predictions(NamedTuple):
    predicted: Flags
    probability: Floats
    seen: Signs
    true: Signs

    def last(self, rows: int) -> "_Predictions":
        return _Predictions._make(column[max(len(column) - rows, 0) :] for column in self)

    def add_to(self, by_seen: Tally, by_true: Tally) -> None:
        graded = Graded.of(self.predicted, self.probability)
        add_to_tally(by_seen, graded, self.seen)
        add_to_tally(by_true, graded, self.true)


class QualityMonitor:
    """The binary metrics over the whole stream, and over its last `window` labelled events."""

    def __init__(self, window: int) -> None:
        self._window = checked_window(window)
        self._events = 0
        self._by_seen, self._by_true = Tally.empty(), Tally.empty()
        no_signs = np.empty(0, np.int8)
        self._recent = _Predictions(np.empty(0, np.bool_), np.empty(0), no_signs, no_signs)

    def update(self, predicted: Flags, probability: Floats, seen: Signs, true: Signs) -> None:
        """Count predictions. A label of 0 means none; a row with neither label is skipped."""
        block = _Predictions(predicted, probability, seen, true)
        labelled = (seen != 0) | (true != 0)
        if not labelled.all():
            block = _Predictions._make(column[labelled] for column in block)
        block.add_to(self._by_seen, self._by_true)
        self._remember(block)
        self._events += len(block.seen)

    def report(self, stream_rates: RateEstimate, rates: RateEstimate) -> dict[str, Any]:
        """The summary's `metrics`, `intervals` and `window`. The window is read at `rates`."""
        recent = Tally.empty(), Tally.empty()
        self._recent.add_to(*recent)
        window = {"events": len(self._recent.seen), **_figures(*recent, rates)}
        return {**_figures(self._by_seen, self._by_true, stream_rates), "window": window}

    def state(self) -> State:
        return {
            "events": self._events,
            "by_seen": self._by_seen.state(),
            "by_true": self._by_true.state(),
            "recent": self._recent._asdict(),
        }

    def restore(self, state: State) -> None:
        self._events = state["events"]
        self._by_seen = Tally.from_state(state["by_seen"])
        self._by_true = Tally.from_state(state["by_true"])
        recent = _Predictions._make(
            np.array(state["recent"][name]) for name in _Predictions._fields
        )
        self._recent = recent.last(self._window)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        added = [part._events - self._events for part in parts]
        for part, rows in zip(parts, window_shares(added, self._window), strict=True):
            self._remember(part._recent.last(rows))
        self._events += sum(added)
        self._by_seen = self._by_seen.merged([part._by_seen for part in parts])
        self._by_true = self._by_true.merged([part._by_true for part in parts])

    def _remember(self, block: _Predictions) -> None:
        new = block.last(self._window)
        kept = self._recent.last(self._window - len(new.seen))
        pairs: Iterable[Any] = zip(kept, new, strict=True)
        self._recent = _Predictions._make(map(np.concatenate, pairs))


def _figures(by_seen: Tally, by_true: Tally, rates: RateEstimate) -> dict[str, Any]:
    seen, true = (
        TallyMetrics(tally) if tally.histogram.any() else None for tally in (by_seen, by_true)
    )
    return {
        "metrics": {
            "observed": seen and seen.metrics(_NO_FLIPS),
            "estimated": seen and seen.metrics(Rates(rates.rho_pos, rates.rho_neg)),
            "true": true and true.metrics(_NO_FLIPS),
        },
        "intervals": seen and seen.intervals(rates),
    }
