"""The summary's figures for classes: metrics as observed, estimated and true, and the noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Labels, Observation, Predictions
from unflip.learners.classes.learner import ClassLearner
from unflip.learners.classes.weights import most_slots
from unflip.monitors.audits.base import LEAST_AUDITS, Audits, audits_to_halve
from unflip.monitors.base import Monitor
from unflip.monitors.classes import estimates
from unflip.monitors.classes.audits import ClassAudits
from unflip.monitors.classes.counts import CONFUSED_CLASSES, KINDS, Counts, confusion_of, tally_of
from unflip.monitors.classes.estimates import UNKNOWN, Estimate
from unflip.monitors.classes.tallies import Tally
from unflip.noise.matrices.labellers import are_rules, labeller_figures, matrix_by_name
from unflip.noise.matrices.layout import chosen
from unflip.noise.matrices.memory import FIRST_SEAT, NO_CLASS
from unflip.noise.matrices.seats import MAX_LABELLERS
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.review.inferred import InferredLabels
from unflip.state import Alignment, State
from unflip.summary import Summary
from unflip.targets.class_names import ClassNames
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Floats, Ints

_LISTED_LABELLERS, _LISTED_CONFUSIONS = 1000, 32
_LEAST_EVENTS = 100  # before which an estimated matrix is little but its prior
_FAR = 0.05


class ClassFigures(Monitor):
    def __init__(
        self,
        learner: ClassLearner,
        classes: ClassNames,
        inferred: InferredLabels,
        settings: Settings,
    ) -> None:
        self._learner, self._noise, self._classes = learner, learner.noise, classes
        self._inferred, self._settings = inferred, settings
        self._counts, self._audits = Counts(classes, settings.window), ClassAudits(settings.window)

    def update(self, observation: Observation) -> None:
        """An event whose votes come in several runs is counted with its first."""
        if observation.is_repeat:
            return
        seen, events = self._inferred.seen, observation.step.origins.events
        drawn = np.where(seen == NO_CLASS, NO_CLASS, self._inferred.latest.drawn)
        rows = self._counts.rows(events, observation.predictions, seen, drawn, observation.true)
        self._counts.add(chosen(rows, observation.labels.votes.taught == 0))

    def audit(self, audits: Audits) -> None:
        """The estimates are of the labelled events, so an audit of another says nothing."""
        seen = _numbers(self._classes, audits.seen)
        rows = self._counts.rows(audits.events, audits.predictions, seen, seen, audits.true)
        counts = (rows["seen"] != NO_CLASS) & (rows["true"] != NO_CLASS)
        self._audits.add(rows[counts], audits.chance[counts])

    def report(self, *, solve: bool) -> dict[str, Any]:
        counts, noise = self._counts, self._noise
        whole = {kind: counts.tally(kind) for kind in KINDS}
        recent = {kind: tally_of(counts.recent, kind, len(counts.classes)) for kind in KINDS}
        if self._is_audited:
            estimate, lately = self._audits.whole(counts), self._audits.recent(counts)
        else:
            estimate = self._blind(whole, counts.confusion, noise.over_stream())
            lately = self._blind(recent, confusion_of(counts.recent), noise.now())
        to_halve = audits_to_halve(self._audits.count, whole["seen"].events)
        blind = "given rates" if noise.is_given else "estimated rates"
        table = {"tracked": len(noise.names) - FIRST_SEAT, "capacity": MAX_LABELLERS}
        return {
            "basis": "audits" if self._is_audited else blind,
            "audits": {"assumption": None, "to_halve": to_halve if self._is_audited else None},
            "noise": self._noise_figures(),
            **_scope(whole, estimate),
            "window": {"events": len(counts.recent), **_scope(recent, lately)},
            "by_class": self._by_class(whole, estimate.tally),
            "labellers": labeller_figures(noise, self._classes.names, _LISTED_LABELLERS),
            "labeller_table": {**table, "evicted": int(noise.pool["evicted"])}
            if table["tracked"]
            else None,
        }

    @property
    def _is_audited(self) -> bool:
        return self._audits.count >= LEAST_AUDITS

    @property
    def _follows_rules(self) -> bool:
        table = self._noise.memory.labellers
        return bool(2 * table["votes"][are_rules(table)].sum() > table["votes"].sum())

    def _blind(self, tallies: dict[str, Tally], confusion: Floats, matrix: Floats) -> Estimate:
        noise, (seen, drawn, _) = self._noise, tallies.values()
        is_early = seen.events < _LEAST_EVENTS and not noise.is_given
        if (
            is_early
            or noise.classes < 2
            or self._settings.learner == "plain"
            or self._follows_rules
        ):
            return UNKNOWN
        slack = 0.0 if noise.is_given else _slack(seen, drawn)
        if noise.pool["votes"] or len(self._counts.classes) > CONFUSED_CLASSES:
            return estimates.by_posterior(drawn, max(slack, 0.02))
        places = self._classes.find(self._counts.classes.names)
        is_known = (places != NO_CLASS) & (places < noise.classes)
        own = np.eye(len(places))
        own[np.ix_(is_known, is_known)] = matrix[np.ix_(places[is_known], places[is_known])]
        return estimates.by_matrix(confusion, drawn, own, slack) if len(own) else UNKNOWN

    def _noise_figures(self) -> dict[str, Any]:
        noise, audits = self._noise, self._audits.count
        source = "given" if noise.is_given else "estimated"
        figures = {
            "source": "none" if self._settings.learner == "plain" else source,
            "audits": audits,
        }
        if not noise.is_given and (
            noise.pool["events"] < 1 or (self._follows_rules and not self._is_audited)
        ):
            return {**figures, "rate": None, "matrix": None}
        matrix, shares = noise.now(), noise.memory.classes["events"][: noise.classes] + 1e-9
        rate = float(1 - np.average(matrix.diagonal(), weights=shares)) if noise.classes else None
        by_name = matrix_by_name(matrix, self._classes.names, _LISTED_CONFUSIONS)
        return {**figures, "rate": rate, "matrix": by_name}

    def _by_class(self, tallies: dict[str, Tally], estimated: Tally | None) -> dict[str, Any]:
        names = self._counts.classes.names
        own = [*self._classes.names, ""]  # the model's spelling, where it has the class
        return {
            own[place] or name: {
                "labels": int(tallies["seen"].actual[at]),
                "observed": tallies["seen"].of_class(at),
                "estimated": estimated and estimated.of_class(at),
                "true": tallies["true"].of_class(at),
            }
            for at, (name, place) in enumerate(zip(names, self._classes.find(names), strict=True))
        }

    def warnings(self, summary: Summary) -> Iterator[str]:
        audit = f"Audit a small share of events, as with {mention('audit_queue')}."
        if self._follows_rules and not self._is_audited:
            yield (
                "Most votes are by rules that each name one class. The model learns to agree with "
                f"them, right or wrong, so its true quality and theirs cannot be told. {audit}"
            )
        true, intervals = summary["metrics"]["true"], summary["intervals"]
        ends = None if self._is_audited else intervals and intervals["accuracy"]
        if true and ends and not ends[0] - _FAR <= (true["accuracy"] or 0.0) <= ends[1] + _FAR:
            yield (
                "The true accuracy lies well outside the estimate's interval: the labels' "
                f"errors depend on the features, or labellers err together. {audit}"
            )
        if self._noise.classes == 1 and summary["learned"] > 1:
            yield f"Every label is {self._classes.names[0]!r}, so the figures say little."
        if summary["features"]["slots"] > (room := most_slots(self._noise.classes)):
            yield f"So many classes leave room for {room:,} features. Later ones share."
        if evicted := int(self._noise.pool["evicted"]):
            yield f"The table of labellers is full: {evicted:,} times, an idle one made room."
        if self._settings.votes and any(
            it["read_as"] == "label" for it in summary["fields"].values()
        ):
            yield f"With {mention('votes')}, the field {self._settings.label[0]!r} is not used."

    def state(self) -> State:
        return {"counts": self._counts.state(), "audits": self._audits.state()}

    def restore(self, state: State) -> None:
        self._counts.restore(state["counts"])
        self._audits.restore(state["audits"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        places = self._counts.merge([part._counts for part in parts])
        self._audits.merge([part._audits for part in parts], places)


def _slack(seen: Tally, drawn: Tally) -> float:
    """How far a wrong matrix may move an estimate.

    A mistake of the model's looks like one of the labels', so the doubt grows with the part of
    their disagreement that the estimate lays on either.
    """
    observed, estimated = (float(it.hits.sum()) / max(it.events, 1) for it in (seen, drawn))
    return 0.01 + 0.2 * abs(estimated - observed) + 0.2 * (1 - estimated)


def _scope(tallies: dict[str, Tally], estimate: Estimate) -> dict[str, Any]:
    seen, events = tallies["seen"], tallies["seen"].events
    metrics = {
        "observed": seen.metrics(),
        "estimated": estimate.metrics,
        "true": tallies["true"].metrics(),
    }
    trivial = events and {
        "accuracy": float(seen.actual.max()) / events,
        "chance": float(seen.predicted @ seen.actual) / events**2,
    }
    return {"metrics": metrics, "intervals": estimate.intervals, "trivial": trivial or None}


def _numbers(classes: ClassNames, votes: VoteLists) -> Ints:
    votes = votes.keep((choice := classes.find(votes.classes)[votes.choice]) != NO_CLASS)
    return votes.commonest(choice[choice != NO_CLASS])


class HeldOutFigures:
    def __init__(self, classes: ClassNames) -> None:
        self._counts = Counts(classes, 1)

    def update(self, predictions: Predictions, labels: Labels) -> None:
        rows, none = np.arange(len(predictions.known)), np.full(len(predictions.known), NO_CLASS)
        both = VoteLists.concatenate([labels.seen, labels.true])
        true = both.take(rows + len(rows) * labels.true.present)
        self._counts.add(self._counts.rows(rows, predictions, none, none, true))

    def metrics(self) -> Mapping[str, Any] | None:
        return self._counts.tally("true").metrics()
