"""The cleaned data set: one likeliest true class for each labelled event."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.batches import Observation, Outputs
from unflip.columns import Words
from unflip.learners.classes.labels import ClassLabels
from unflip.monitors.audits.base import LEAST_AUDITS, Audits
from unflip.monitors.base import Monitor
from unflip.noise.injection import uniform
from unflip.noise.matrices.layout import chosen, resized, summed
from unflip.noise.matrices.memory import NO_CLASS
from unflip.origins import Origins
from unflip.review.posterior import CURVE, FIRST_CURVE, Evidence, Inference, infer, learn_curve
from unflip.review.suspects import Suspects
from unflip.state import Alignment, State
from unflip.summary.classes import Inferred
from unflip.tables import as_numbers, from_numbers
from unflip.targets.class_names import ClassNames
from unflip.targets.votes import VoteLists
from unflip_records.arrays import Flags, Floats, Ints

_REMEMBERED = 1 << 17  # the latest events, for their late audits and their last vote
_BINS = 10
_UNIT = 2.0**-20  # confidences are summed in these, so that the sums are exact in any order
_ROW = np.dtype(
    [
        *(("event", np.int64), ("label", np.int16), ("margin", np.float32)),
        *(("confidence", np.float64), ("calibrated", np.bool_), ("verified", np.bool_)),
    ]
)


class InferredLabels(Monitor):
    """It is updated before the other monitors, which read `latest` and `seen`."""

    def __init__(self, classes: ClassNames, least_doubt: float, *, is_frozen: bool) -> None:
        self._is_frozen = is_frozen
        self._classes, self._least_doubt = classes, least_doubt
        self._curve, self._recent = FIRST_CURVE.copy(), np.zeros(0, _ROW)
        self._totals = np.zeros(2)  # events, and their confidence
        self._bins = np.zeros((3, _BINS))  # by confidence: true labels, right ones, confidence
        self.latest, self.seen = Inference.room_for(0), np.empty(0, np.int64)
        self._unwritten: tuple[Origins, np.ndarray] | None = None

    def update(self, observation: Observation) -> None:
        if observation.is_repeat:
            return
        labels: ClassLabels = observation.labels
        votes, origins = labels.votes, observation.step.origins
        self.seen, likelihoods = labels.seen.commonest(votes.choice), observation.scored.likelihoods
        first, now = observation.predictions.scores, observation.scored.chances
        chances = np.where(votes.taught[:, None] > 0, first, now) if votes.taught.any() else now
        audited = np.where(votes.audit_weight > 0, votes.verified, NO_CLASS)
        coin = uniform(0, 0, origins.events, np.ones(1, np.int64))
        known = observation.scored.known
        evidence = Evidence(chances, known, likelihoods, self.seen, audited, coin)
        self.latest = latest = Inference.room_for(len(known))
        infer(self._curve, evidence, np.empty(chances.shape[1]), latest)
        rows = self._rows(origins.events, votes.verified)
        self._recall(rows, labels)
        self._remember(chosen(rows, labels.has_news))
        is_last = ~labels.seen.open & (labels.seen.present | (votes.verified != NO_CLASS))
        is_last &= rows["label"] != NO_CLASS
        true = observation.true
        if not is_last.all():
            last = np.flatnonzero(is_last)
            rows, true, origins = rows.take(last), true.take(last), origins.take(last)
        self._count(rows, true)
        self._unwritten = origins, rows

    def _rows(self, events: Ints, verified: Ints) -> np.ndarray:
        rows, latest = np.zeros(len(events), _ROW), self.latest
        rows["event"], rows["margin"] = events, latest.margin
        rows["verified"] = is_verified = verified != NO_CLASS
        rows["label"] = np.where(is_verified, verified, latest.best)
        rows["confidence"] = np.where(is_verified, 1.0, latest.confidence)
        rows["calibrated"] = is_verified | (latest.audits >= LEAST_AUDITS)
        return rows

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

    def audit(self, audits: Audits) -> None:
        """Otherwise late audits calibrate when the model learns them, which no block shifts."""
        if self._is_frozen:
            true = audits.true.commonest(
                self._classes.find(audits.true.classes)[audits.true.choice]
            )
            self.verify(audits.events, true, audits.seen.present)

    def verify(self, events: Ints, true: Ints, is_audit: Flags) -> None:
        """Take in the true classes of events that were inferred earlier."""
        found, rows = self._look_up(events)
        found &= ~rows["verified"] & (true != NO_CLASS)
        are_right = (true == rows["label"])[found & is_audit].astype(np.float64)
        learn_curve(self._curve, rows["margin"][found & is_audit].astype(np.float64), are_right)
        rows["label"], rows["confidence"] = true, 1.0
        rows["verified"] = rows["calibrated"] = True
        self._remember(rows[found])

    def write(self, outputs: Outputs) -> None:
        if self._unwritten and outputs.wants("inferred"):
            origins, rows = self._unwritten
            columns: dict[str, Any] = {
                "label": Words(self._classes.names, rows["label"].astype(np.int64)),
                **{name: rows[name].copy() for name in ("confidence", "calibrated")},
                "event": origins.events,
            }
            outputs.write("inferred", origins, columns)
        self._unwritten = None

    def classes_to_judge(self, observation: Observation) -> tuple[Ints, Ints]:
        """The seen class and the true one, for an event with its first votes, or NO_CLASS.

        A true class that the model has not met gets a number that no prediction has.
        """
        true, is_first = observation.true, observation.labels.votes.taught == 0
        places = self._classes.find(true.classes)
        places = true.commonest(np.where(places < 0, len(self._classes), places)[true.choice])
        return np.where(is_first, self.seen, NO_CLASS), np.where(is_first, places, NO_CLASS)

    def uncertainty(self, observation: Observation) -> Floats:
        """The chance that the inferred class is wrong, for an event with its first votes.

        The calibrated chance alone would spread the audits too thin for the model to learn from,
        and the posterior alone would never test the events that it is wrongly sure of.
        """
        chance = 1 - (self.latest.sureness + self.latest.confidence) / 2
        return np.where(observation.labels.votes.taught == 0, chance, np.nan)

    def suspects(self, observation: Observation) -> Suspects:
        """Events whose label, or commonest vote, is probably wrong."""
        latest, seen, votes = self.latest, self.seen, observation.labels.votes
        is_verified = votes.verified != NO_CLASS
        doubt = np.where(is_verified, votes.verified != seen, latest.doubt)
        other = np.where(is_verified & (doubt > 0), votes.verified, latest.other)
        rows = np.flatnonzero(
            (seen != NO_CLASS) & (votes.taught == 0) & (doubt >= self._least_doubt)
        )
        names = np.array([*self._classes.names, None], object)
        columns = {
            "label": names[seen[rows]],
            "correction": names[other[rows]],
            "doubt": doubt[rows],
        }
        return Suspects(observation.step.origins.take(rows), columns)

    def report(self, *, solve: bool) -> dict[str, Inferred]:
        (events, confidence), (counts, right, expected) = self._totals.tolist(), self._bins
        checked = float(counts.sum())
        figures = Inferred(
            events=int(events),
            calibrated=bool(self._curve["audits"][0] >= LEAST_AUDITS),
            mean_confidence=confidence / events if events else None,
            accuracy=float(right.sum()) / checked if checked else None,
            calibration_error=float(np.abs(right - expected).sum()) / checked if checked else None,
        )
        return {"inferred": figures}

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
        self._totals = summed(self._totals, [part._totals for part in parts])
        self._bins = summed(self._bins, [part._bins for part in parts])
        curves = np.concatenate([part._curve for part in parts])
        audits = summed(self._curve["audits"], list(curves["audits"]))
        self._curve.view(np.float64)[:] = (
            curves.view(np.float64).reshape(len(parts), -1).mean(axis=0)
        )
        self._curve["audits"] = audits
        for part, alignment in zip(parts, alignments, strict=True):
            rows = part._recent[part._recent["event"] != 0]
            rows["label"] = np.append(alignment.labels, NO_CLASS)[rows["label"]]
            self._remember(rows[rows["event"] > self._look_up(rows["event"])[1]["event"]])
