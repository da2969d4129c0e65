"""One likeliest true class for each labelled event, as the stream goes by."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.batches import Column, Outputs, Predictions
from unflip.columns import Words
from unflip.evaluation.audits import LEAST_AUDITS
from unflip.learners.classes.labels import ClassLabels, ScoredClasses
from unflip.noise.injection import uniform
from unflip.noise.matrices.memory import NO_CLASS
from unflip.origins import Origins
from unflip.review.posterior import CURVE, FIRST_CURVE, ClassEvidence, Inference, infer, learn_curve
from unflip.review.suspects import Suspects
from unflip.state import Alignment, State, with_gains
from unflip.summary import Inferred
from unflip.tables import as_numbers, chosen, from_numbers, resized
from unflip.targets.class_names import ClassNames
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Flags, Ints

_REMEMBERED = 1 << 17  # the latest events, for their late audits and their last vote
_BINS = 10
_UNIT = 2.0**-20  # confidences are summed in these, so that the sums are exact in any order
_ROW = np.dtype(
    [
        *(("event", np.int64), ("label", np.int16), ("margin", np.float32)),
        *(("confidence", np.float64), ("calibrated", np.bool_), ("verified", np.bool_)),
    ]
)


class InferredLabels:
    """Infers each event's true class, writes it, and keeps the latest for their late audits."""

    def __init__(self, classes: ClassNames) -> None:
        self._classes, self._curve, self._recent = classes, FIRST_CURVE.copy(), np.zeros(0, _ROW)
        self._totals = np.zeros(2)  # events, and their confidence
        self._bins = np.zeros((3, _BINS))  # by confidence: true labels, right ones, confidence

    def add(
        self,
        origins: Origins,
        labels: ClassLabels,
        seen: Ints,
        true: VoteLists,
        scored: ScoredClasses,
        first: Predictions,
        outputs: Outputs,
    ) -> Inference:
        """Take in taught rows. `seen` is each one's commonest vote."""
        votes, now = labels.votes, scored.chances
        chances = (
            np.where(votes.taught[:, None] > 0, first.scores, now) if votes.taught.any() else now
        )
        audited = np.where(votes.audit_weight > 0, votes.verified, NO_CLASS)
        coin = uniform(0, 0, origins.events, np.ones(1, np.int64))
        evidence = ClassEvidence(chances, scored.known, scored.likelihoods, seen, audited, coin)
        inference = Inference.blank(len(seen))
        infer(self._curve, evidence, np.empty(chances.shape[1]), inference)
        rows = _rows(origins.events, votes.verified, inference)
        self._recall(rows, labels)
        self._remember(chosen(rows, labels.has_news))
        is_last = ~labels.seen.open & (labels.seen.present | (votes.verified != NO_CLASS))
        is_last &= rows["label"] != NO_CLASS
        if not is_last.all():
            last = np.flatnonzero(is_last)
            rows, true, origins = rows.take(last), true.take(last), origins.take(last)
        self._count(rows, true)
        if outputs.wants("inferred"):
            columns: dict[str, Column] = {
                "label": Words(self._classes.names, rows["label"].astype(np.int64)),
                **{name: rows[name].copy() for name in ("confidence", "calibrated")},
                "event": origins.events,
            }
            outputs.write("inferred", origins, columns)
        return inference

    def _recall(self, rows: np.ndarray, labels: ClassLabels) -> None:
        """An event that comes again keeps its answer, unless it has news and is not verified."""
        again = np.flatnonzero((labels.votes.taught > 0) & ~rows["verified"])
        if not len(again):
            return
        for kept in rows["verified"], labels.has_news:  # of this same block, the latter winning
            self._remember(rows[kept & (rows["verified"] | ~self._is_verified(rows["event"]))])
        found, stored = self._look_up(rows["event"][again])
        keeps = found & (stored["verified"] | ~labels.has_news[again])
        rows[again[keeps]] = stored[keeps]

    def _is_verified(self, events: Ints) -> Flags:
        found, stored = self._look_up(events)
        is_verified: Flags = found & stored["verified"]
        return is_verified

    def _look_up(self, events: Ints) -> tuple[Flags, np.ndarray]:
        places = self._places(events)
        stored = self._recent.take(places)
        return stored["event"] == events, stored

    def _remember(self, rows: np.ndarray) -> None:
        places = self._places(rows["event"])
        self._recent.put(places, rows)

    def _places(self, events: Ints) -> Ints:
        """Where they lie in `_recent`, which grows to hold them."""
        places = events & (_REMEMBERED - 1)
        if (wanted := int(places.max(initial=-1)) + 1) > len(self._recent):
            self._recent = resized(self._recent, min(2 * wanted, _REMEMBERED))
        return places

    def _count(self, rows: np.ndarray, true: VoteLists) -> None:
        confidence = np.round(rows["confidence"] / _UNIT) * _UNIT
        self._totals += len(rows), confidence.sum()
        row = true.row
        is_right = self._classes.find(true.classes)[true.choice] == rows["label"][row]
        confidence = confidence[row]
        bins = np.minimum(confidence * _BINS, _BINS - 1).astype(np.int64)
        self._bins += [np.bincount(bins, it, _BINS) for it in (None, is_right, confidence)]

    def verify(self, events: Ints, true: Ints, is_audit: Flags) -> None:
        """Take in the true classes of events that were inferred earlier."""
        found, rows = self._look_up(events)
        found &= ~rows["verified"] & (true != NO_CLASS)
        are_right = (true == rows["label"])[found & is_audit].astype(np.float64)
        learn_curve(self._curve, rows["margin"][found & is_audit].astype(np.float64), are_right)
        rows["label"], rows["confidence"] = true, 1.0
        rows["verified"] = rows["calibrated"] = True
        self._remember(rows[found])

    def judge(self, scored: ScoredClasses, seen: Ints) -> Inference:
        """Infer some rows again, from newer scores. Nothing changes."""
        none, coin = np.full(len(seen), NO_CLASS), np.zeros(len(seen))
        evidence = ClassEvidence(scored.chances, scored.known, scored.likelihoods, seen, none, coin)
        inference = Inference.blank(len(seen))
        infer(self._curve.copy(), evidence, np.empty(scored.chances.shape[1]), inference)
        return inference

    def suspects(
        self, origins: Origins, labels: ClassLabels, seen: Ints, inference: Inference, least: float
    ) -> Suspects:
        """The events whose label, or commonest vote, has at least this doubt."""
        votes, names = labels.votes, np.array([*self._classes.names, None], object)
        is_verified = votes.verified != NO_CLASS
        doubt = np.where(is_verified, votes.verified != seen, inference.doubt)
        other = np.where(is_verified & (doubt > 0), votes.verified, inference.other)
        rows = np.flatnonzero((seen != NO_CLASS) & (votes.taught == 0) & (doubt >= least))
        return Suspects(origins.take(rows), names[seen[rows]], names[other[rows]], doubt[rows], {})

    def report(self) -> Inferred:
        (events, confidence), (counts, right, expected) = self._totals.tolist(), self._bins
        checked, is_calibrated = float(counts.sum()), bool(self._curve["audits"][0] >= LEAST_AUDITS)
        return Inferred(
            events=int(events),
            calibrated=is_calibrated,
            mean_confidence=confidence / events if events and is_calibrated else None,
            accuracy=float(right.sum()) / checked if checked else None,
            calibration_error=float(np.abs(right - expected).sum()) / checked if checked else None,
        )

    def state(self) -> State:
        rows = self._recent[self._recent["event"] != 0]
        recent = {name: rows[name] for name in _ROW.names or ()}
        sums = {"totals": self._totals, "bins": self._bins}
        return {"curve": as_numbers(self._curve), "recent": recent, **sums}

    def restore(self, state: State) -> None:
        self._curve, self._recent = from_numbers(state["curve"], CURVE), np.zeros(0, _ROW)
        self._remember(from_numbers(state["recent"], _ROW))
        self._totals, self._bins = np.array(state["totals"]), np.array(state["bins"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._totals = with_gains(self._totals, [part._totals for part in parts])
        self._bins = with_gains(self._bins, [part._bins for part in parts])
        curves = np.concatenate([part._curve for part in parts])
        audits = with_gains(self._curve["audits"], list(curves["audits"]))
        self._curve.view(np.float64)[:] = (
            curves.view(np.float64).reshape(len(parts), -1).mean(axis=0)
        )
        self._curve["audits"] = audits
        for part, alignment in zip(parts, alignments, strict=True):
            rows = part._recent[part._recent["event"] != 0]
            rows["label"] = np.append(alignment.labels, NO_CLASS)[rows["label"]]
            self._remember(rows[rows["event"] > self._look_up(rows["event"])[1]["event"]])


def _rows(events: Ints, verified: Ints, inference: Inference) -> np.ndarray:
    rows = np.zeros(len(events), _ROW)
    rows["event"], rows["margin"] = events, inference.margin
    rows["verified"] = is_verified = verified != NO_CLASS
    rows["label"] = np.where(is_verified, verified, inference.best)
    rows["confidence"] = np.where(is_verified, 1.0, inference.confidence)
    rows["calibrated"] = is_verified | (inference.audits >= LEAST_AUDITS)
    return rows
