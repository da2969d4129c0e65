"""How good the predictions are: against the seen labels, as estimated, and in truth."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.monitors.audits.base import LEAST_AUDITS, audits_to_halve
from unflip.monitors.audits.cells import AuditedCells
from unflip.monitors.audits.window import AuditWindow
from unflip.monitors.binary.audited import AuditedMetrics, cells_of
from unflip.monitors.binary.reading import Reading, plain_metrics
from unflip.monitors.binary.skill import SkillTest
from unflip.monitors.binary.tally import Graded, Tally, add_to_tally
from unflip.monitors.window import checked_window, window_shares
from unflip.rates import RateEstimate
from unflip.state import Alignment, State
from unflip.summary.quality import Metrics
from unflip_records.arrays import Flags, Floats, Ints, Signs


class _Predictions(NamedTuple):
    predicted: Flags
    probability: Floats
    seen: Signs
    true: Signs
    events: Ints

    def last(self, rows: int) -> "_Predictions":
        return _Predictions._make(column[max(len(column) - rows, 0) :] for column in self)

    def add_to(self, by_seen: Tally, by_true: Tally, skill: SkillTest) -> None:
        graded = Graded.of(self.predicted, self.probability)
        add_to_tally(by_seen, graded, self.seen)
        if self.true.any():
            add_to_tally(by_true, graded, self.true)
        skill.update(graded.predicted, self.seen)


class QualityMonitor:
    """The binary metrics over the whole stream, and over its last `window` labelled events.

    It takes arrays, and knows nothing of the model that made them.
    """

    def __init__(self, window: int) -> None:
        self._window = checked_window(window)
        self._events = 0
        self._by_seen, self._by_true, self._skill = Tally.empty(), Tally.empty(), SkillTest()
        self._recent = _Predictions._make(
            np.empty(0, kind) for kind in (np.bool_, np.float64, np.int8, np.int8, np.int64)
        )
        self._audits, self._recent_audits = AuditedCells(), AuditWindow(window)
        self._unlabelled = Tally.empty()  # the events before any label, all counted as negative
        self._audits_of_labels = 0  # the others are of events with no seen label

    @property
    def has_labels(self) -> bool:
        return bool(self._by_seen.loss_if_negative.any())

    @property
    def labels(self) -> int:
        """The events that had a seen label."""
        return int(self._by_seen.histogram.sum())

    def update(
        self,
        predicted: Flags,
        probability: Floats,
        seen: Signs,
        true: Signs,
        events: Ints | None = None,
    ) -> None:
        """Count predictions. A label of 0 means none; a row with neither label is skipped.

        `events` are the numbers by which audits find them in the window.
        """
        events = np.zeros(len(seen), np.int64) if events is None else events
        block = _Predictions(predicted, probability, seen, true, events)
        if np.count_nonzero(labelled := seen | true) < len(seen):
            rows = np.flatnonzero(labelled)
            block = _Predictions._make(column[rows] for column in block)
        block.add_to(self._by_seen, self._by_true, self._skill)
        self._remember(block)
        self._events += len(block.seen)

    def count_unlabelled(self, predicted: Flags, probability: Floats) -> None:
        """Events before any seen label. If none ever comes, the audits speak for all of these."""
        none = np.full(len(predicted), -1, np.int8)
        add_to_tally(self._unlabelled, Graded.of(predicted, probability), none)

    def audit(
        self,
        predicted: Flags,
        probability: Floats,
        seen: Signs,
        true: Signs,
        events: Ints,
        chance: Floats,
    ) -> None:
        """Take the verified labels of counted events. `chance` is NaN for a random audit."""
        cells, outcomes = cells_of(Graded.of(predicted, probability), seen), (true > 0).astype(int)
        self._audits.add(cells, outcomes, chance)
        self._recent_audits.add(events, cells=cells, outcomes=outcomes, chance=chance)
        self._audits_of_labels += int(np.count_nonzero(seen))

    def report(
        self, stream_rates: RateEstimate | None, rates: RateEstimate | None
    ) -> dict[str, Any]:
        """The summary's figures of quality. The window is read at `rates`."""
        labels, count = self.labels, self._audits.count
        has_audits = (self._audits_of_labels if labels else count) >= LEAST_AUDITS
        audited = AuditedMetrics(self._population(), self._audits) if has_audits else None
        stream = Reading(self._by_seen, stream_rates, audited, self._skill.is_passed)
        assumption = stream.assumption()
        to_halve = audited and audits_to_halve(count, int(audited.sizes.sum()))

        by_seen, by_true, skill, inside = Tally.empty(), Tally.empty(), SkillTest(), AuditedCells()
        self._recent.add_to(by_seen, by_true, skill)
        if columns := self._recent_audits.among(self._recent.events[self._recent.seen != 0]):
            inside.add(**columns)
        # Where the window has no audits of its own, earlier ones are the best guess.
        recent = None
        if audited and by_seen.histogram.any():
            recent = AuditedMetrics(by_seen.histogram, inside, audited.shares())
        window = Reading(by_seen, rates, recent, skill.is_passed).figures(by_true, assumption)
        return {
            **stream.figures(self._by_true, assumption),
            "window": {"events": len(self._recent.seen), "audits": inside.count, **window},
            "thresholds": stream.thresholds(),
            "audits": {"used": count, "assumption": assumption, "to_halve": to_halve},
        }

    def _population(self) -> Ints:
        seen = self._by_seen.histogram
        return seen if seen.any() else np.concatenate([seen, self._unlabelled.histogram[:1]])

    def true_metrics(self) -> Metrics | None:
        return plain_metrics(self._by_true)

    def state(self) -> State:
        return {
            "events": self._events,
            "by_seen": self._by_seen.state(),
            "by_true": self._by_true.state(),
            "unlabelled": self._unlabelled.state(),
            "recent": self._recent._asdict(),
            "skill": self._skill.state(),
            "audits": self._audits.state(),
            "recent_audits": self._recent_audits.state(),
            "audits_of_labels": self._audits_of_labels,
        }

    def restore(self, state: State) -> None:
        self._events, self._audits_of_labels = state["events"], state["audits_of_labels"]
        self._by_seen = Tally.from_state(state["by_seen"])
        self._by_true = Tally.from_state(state["by_true"])
        self._unlabelled = Tally.from_state(state["unlabelled"])
        recent = _Predictions._make(
            np.array(state["recent"][name]) for name in _Predictions._fields
        )
        self._recent = recent.last(self._window)
        self._skill.restore(state["skill"])
        self._audits.restore(state["audits"])
        self._recent_audits.restore(state["recent_audits"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        added = [part._events - self._events for part in parts]
        for part, rows in zip(parts, window_shares(added, self._window), strict=True):
            self._remember(part._recent.last(rows))
        self._events += sum(added)
        self._audits_of_labels += sum(
            part._audits_of_labels - self._audits_of_labels for part in parts
        )
        self._by_seen = self._by_seen.merged([part._by_seen for part in parts])
        self._by_true = self._by_true.merged([part._by_true for part in parts])
        self._unlabelled = self._unlabelled.merged([part._unlabelled for part in parts])
        self._skill.merge([part._skill for part in parts])
        self._audits.merge([part._audits for part in parts], alignments)
        self._recent_audits.merge([part._recent_audits for part in parts], alignments)

    def _remember(self, block: _Predictions) -> None:
        new = block.last(self._window)
        kept = self._recent.last(self._window - len(new.seen))
        pairs: Iterable[Any] = zip(kept, new, strict=True)
        self._recent = _Predictions._make(map(np.concatenate, pairs))
