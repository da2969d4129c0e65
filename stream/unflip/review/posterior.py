"""Each event's likeliest true class, and a confidence that audits calibrate."""

import math
from typing import NamedTuple

import numpy as np

from unflip.noise.matrices.memory import NO_CLASS
from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined

# A logistic curve from the posterior's margin to the chance that its class is right.
CURVE = record_type("level", "slope", "level_variance", "slope_variance", "covariance", "audits")
FIRST_CURVE = np.array([(1.2, 0.55, 1.0, 0.1, 0.0, 0.0)], CURVE)
_DRIFT = 0.005, 0.0005  # of the level's and the slope's variance, per audit at first
_SETTLING = 200.0  # audits
_LEAST_CURVATURE = 0.08
_MODEL_POWER = 0.8  # the model learned from the same labellers, and so shares some of their errors
_WIDEST_MARGIN, _MARGIN_SCALE, _MIDDLE_MARGIN = 12.0, 3.0, 2.0


class ClassEvidence(NamedTuple):
    """Per row, what speaks for each class."""

    chances: Floats  # [row, class], before the event's first votes taught. 0 for a class not met
    known: Ints  # the classes that the model has met
    likelihoods: Floats  # [row, class], of the votes
    seen: Ints  # the commonest vote, or NO_CLASS
    audited: Ints  # the class by an audit that was drawn by chance
    coin: Floats  # in [0, 1)


class Inference(NamedTuple):
    """Per row, the true class by the model and the votes, before any audit of that row."""

    best: Ints
    other: Ints  # the likeliest class but the seen one
    drawn: Ints  # a class drawn from the posterior, which makes estimates plain counts
    margin: Floats
    sureness: Floats  # the posterior of `best`
    confidence: Floats  # the same after calibration
    doubt: Floats  # the posterior that the seen class is wrong
    audits: Floats  # that the calibration rested on

    @classmethod
    def blank(cls, rows: int) -> "Inference":
        return cls(*np.full((3, rows), NO_CLASS), *np.zeros((5, rows)))

    @property
    def uncertainty(self) -> Floats:
        """The chance that the inferred class is wrong, for drawing audits.

        The calibrated chance alone would spread the audits too thin for the model to learn from,
        and the posterior alone would never test the events that it is wrongly sure of.
        """
        return 1 - (self.sureness + self.confidence) / 2


@inlined
def _calibrated(curve: Record, margin: float) -> float:
    return 1.0 / (1.0 + math.exp(-curve.level - curve.slope * margin))


@inlined
def _learn_curve(curve: Record, margin: float, is_right: bool) -> None:
    """One Kalman step."""
    chance = _calibrated(curve, margin)
    curvature = max(chance * (1.0 - chance), _LEAST_CURVATURE)
    on_level = curve.level_variance + curve.covariance * margin
    on_slope = curve.covariance + curve.slope_variance * margin
    damping = 1.0 / (1.0 + curvature * (on_level + on_slope * margin))
    curve.level += on_level * damping * (is_right - chance)
    curve.slope += on_slope * damping * (is_right - chance)
    unrest = max(_SETTLING / (curve.audits + _SETTLING), 0.01)
    curve.level_variance += _DRIFT[0] * unrest - curvature * damping * on_level * on_level
    curve.slope_variance += _DRIFT[1] * unrest - curvature * damping * on_slope * on_slope
    curve.covariance -= curvature * damping * on_level * on_slope
    curve.audits += 1.0


@compiled
def learn_curve(curves: Table, margins: Floats, are_right: Floats) -> None:
    for at in range(len(margins)):
        _learn_curve(curves[0], margins[at], are_right[at] > 0.0)


@inlined
def _fill_joint(evidence: ClassEvidence, row: int, power: float, joint: Floats) -> float:
    """A class that the model had not met is as likely beforehand as any other on average."""
    total, known = 0.0, evidence.known[row]
    for which in range(len(joint)):
        chance = evidence.chances[row, which] or 1.0 / (known + 1.0)
        joint[which] = (chance if power == 1.0 else chance**power) * evidence.likelihoods[
            row, which
        ]
        total += joint[which]
    return total


@inlined
def _likeliest(joint: Floats, left_out: int) -> int:
    best = NO_CLASS
    for which in range(len(joint)):
        if which != left_out and joint[which] > (0.0 if best == NO_CLASS else joint[best]):
            best = which
    return best


@inlined
def _drawn(joint: Floats, point: float) -> int:
    for which in range(len(joint)):
        point -= joint[which]
        if point < 0.0:
            return which
    return _likeliest(joint, NO_CLASS)


@compiled
def infer(curves: Table, evidence: ClassEvidence, joint: Floats, out: Inference) -> None:
    """`joint` is a workspace, with a number for each class."""
    curve = curves[0]
    for row in range(len(evidence.seen)):
        total, seen = _fill_joint(evidence, row, 1.0, joint), evidence.seen[row]
        if total == 0.0:
            continue
        out.drawn[row] = _drawn(joint, total * evidence.coin[row])
        out.doubt[row] = 1.0 - joint[seen] / total if 0 <= seen < len(joint) else 0.0
        out.other[row] = _likeliest(joint, seen)
        total = _fill_joint(evidence, row, _MODEL_POWER, joint)
        best = out.best[row] = _likeliest(joint, NO_CLASS)
        sureness = out.sureness[row] = joint[best] / total
        odds = min(math.log((sureness + 1e-9) / (1.0 - sureness + 1e-9)), _WIDEST_MARGIN)
        margin = out.margin[row] = _MARGIN_SCALE * math.asinh(odds / _MARGIN_SCALE) - _MIDDLE_MARGIN
        out.confidence[row], out.audits[row] = _calibrated(curve, margin), curve.audits
        if evidence.audited[row] != NO_CLASS and seen != NO_CLASS:
            _learn_curve(curve, margin, evidence.audited[row] == best)
