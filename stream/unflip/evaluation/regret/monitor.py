"""The four regret figures of a binary learner: bound, certificate, window and exact."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.evaluation.regret.comparator import ACCURATE, QUICK, solve_regret
from unflip.evaluation.regret.examples import Examples, Targets
from unflip.evaluation.regret.stores import RecentExamples, SpilledExamples
from unflip.evaluation.scopes import window_shares
from unflip.learners.base import BinaryLabels, RegretTerms, Scored
from unflip.state import Alignment, State, grown
from unflip.summary import Metrics
from unflip_records.arrays import Floats, Indices, Signs
from unflip_records.jit import compiled


class Regret(NamedTuple):
    """A total, and the number of events that it is over."""

    total: float | None
    events: int


_UNKNOWN = Regret(None, 0)


class WindowProblem(NamedTuple):
    """The window at one moment. Later updates leave it alone, so any thread may solve it."""

    examples: Examples | None
    terms: RegretTerms

    def solve(self) -> Regret:
        if self.examples is None:
            return _UNKNOWN
        total = solve_regret([self.examples.compacted()], self.terms, QUICK)
        return Regret(total, self.examples.rows)


class RegretMonitor:
    """Follows a learner's regret. With `exact`, it can be neither restored nor merged."""

    def __init__(self, terms: RegretTerms, window: int, exact: bool) -> None:
        self._terms = terms
        self._window = window
        self._events = 0
        # The certificate's sums. With g for an event's slope, t its score and x its inputs:
        self._at_scores = np.zeros(1)  # Σ g t
        self._gradient = np.zeros(1)  # Σ g x, with the intercept first and then the slots
        self._recent = RecentExamples(window)
        self._log = SpilledExamples() if exact else None
        self._window_regret = self._exact_regret = _UNKNOWN

    def update(self, scored: Scored, labels: BinaryLabels, true: Signs) -> None:
        """Count the rows that were learned. The arrays are kept: do not write to them again."""
        examples = _as_learned(scored, labels)
        labelled = (examples.targets.label != 0) & (labels.weight > 0)
        if not labelled.any():
            return
        if not labelled.all():
            examples, true = examples.take(np.flatnonzero(labelled)), true[labelled]
        self._events += examples.rows
        self._add_to_certificate(examples)
        self._recent.add(examples)
        if self._log is not None and true.any():
            self._log.add(_with_true_labels(examples, true))

    def window_problem(self) -> WindowProblem:
        return WindowProblem(self._recent.examples(), self._terms)

    def accept(self, answer: Regret) -> None:
        """Report this solution of a `window_problem` from now on. Any thread may call it."""
        self._window_regret = answer

    def report(self, bound: float | None, *, solve: bool) -> tuple[Metrics, Metrics]:
        """The summary's `regret` and `regret_per_event`.

        Without `solve`, `window` and `exact` are as last solved, or None.
        """
        if solve:
            self.accept(self.window_problem().solve())
            if self._log is not None and self._log.rows > self._exact_regret.events:
                total = solve_regret(self._log, self._terms, ACCURATE)
                self._exact_regret = Regret(total, self._log.rows)
        figures = {
            "bound": Regret(bound, self._events),
            "certificate": Regret(self._certificate(), self._events),
            "window": self._window_regret,
            "exact": self._exact_regret,
        }
        totals: dict[str, float | None] = dict.fromkeys(figures)
        per_event = totals.copy()
        for name, (regret, events) in figures.items():
            if regret is not None and events and math.isfinite(regret):
                totals[name], per_event[name] = regret, regret / events
        return totals, per_event

    def state(self) -> State:
        recent = self._recent.examples()
        return {
            "events": self._events,
            "at_scores": self._at_scores,
            "gradient": self._used_gradient(),
            "recent": None if recent is None else recent.state(),
        }

    def restore(self, state: State) -> None:
        self._events = state["events"]
        self._at_scores = np.array(state["at_scores"])
        self._gradient = np.array(state["gradient"])
        self._recent = RecentExamples(self._window)
        if state["recent"] is not None:
            self._recent.add(Examples.from_state(state["recent"]))
        self._log = None  # the earlier events are gone, so the exact regret cannot be known
        self._window_regret = self._exact_regret = _UNKNOWN

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        added = [part._events - self._events for part in parts]
        start = self._used_gradient().copy()
        self._at_scores = self._at_scores + sum(part._at_scores - self._at_scores for part in parts)
        shares = window_shares(added, self._window)
        for part, alignment, rows in zip(parts, alignments, shares, strict=True):
            recent = part._recent.examples()
            if recent is None or not rows:
                continue
            places = _places(alignment, recent.dense.shape[1])
            self._add_gain(part._used_gradient(), start, places)
            newest = recent.between(max(recent.rows - rows, 0), recent.rows)
            self._recent.add(newest._replace(slots=places[newest.slots]))
        self._events += sum(added)
        self._log, self._exact_regret = None, _UNKNOWN

    def _add_to_certificate(self, examples: Examples) -> None:
        scores = examples.targets.score
        slopes = examples.slopes(self._terms.loss, scores)
        self._gradient = grown(self._gradient, 1 + examples.slot_count)
        examples.add_rows(slopes, self._gradient[1:])
        with np.errstate(all="ignore"):  # an overflow makes the certificate null
            _add_in_order(self._at_scores, slopes * scores)
            if self._terms.intercept:
                _add_in_order(self._gradient, slopes)

    def _certificate(self) -> float:
        with np.errstate(all="ignore"):
            length = np.sqrt(np.square(self._used_gradient()).sum())
            return float(self._at_scores[0] + self._terms.radius * length)

    def _used_gradient(self) -> Floats:
        """Without the spare room at its end, whose size depends on how the stream was cut."""
        return self._gradient[: 1 + np.flatnonzero(self._gradient).max(initial=0)]

    def _add_gain(self, end: Floats, start: Floats, places: Indices) -> None:
        """Add what a worker's gradient gained, with its slots moved to their places."""
        gain = np.zeros(1 + len(places))
        gain[: len(end)] += end
        gain[: len(start)] -= start
        coordinates = np.append(0, 1 + places)
        self._gradient = grown(self._gradient, 1 + int(coordinates.max()))
        np.add.at(self._gradient, coordinates, gain)


def _as_learned(scored: Scored, labels: BinaryLabels) -> Examples:
    """The rows with the labels that the learner used: an audited one if there is one."""
    label, rho_pos, rho_neg = labels.seen, scored.rho_pos, scored.rho_neg
    if labels.audited.any():
        audited = labels.audited != 0
        label = np.where(audited, labels.audited, label)
        rho_pos, rho_neg = np.where(audited, 0.0, rho_pos), np.where(audited, 0.0, rho_neg)
    targets = Targets(label, labels.weight, scored.alpha, rho_pos, rho_neg, scored.score)
    return Examples.of(scored.inputs, targets)


def _with_true_labels(examples: Examples, true: Signs) -> Examples:
    never = np.zeros(examples.rows)
    targets = examples.targets._replace(label=true, rho_pos=never, rho_neg=never)
    return examples._replace(targets=targets).take(np.flatnonzero(true))


@compiled
def _add_in_order(total: Floats, terms: Floats) -> None:
    """Add to `total[0]` term by term. A plain sum pairs them up, so blocks would matter."""
    so_far = total[0]
    for term in terms:
        so_far += term
    total[0] = so_far


def _places(alignment: Alignment, width: int) -> Indices:
    """Where a worker's slots go. Dense columns never move, and under a kernel are not slots."""
    return np.concatenate([np.arange(width, dtype=np.int32), alignment.slots[width:]])
