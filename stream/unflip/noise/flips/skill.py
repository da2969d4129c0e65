"""Whether the scores have shown skill out of sample. Without it, no rate can be claimed."""

import math

from unflip.noise.flips.curve import association
from unflip.tables import Record
from unflip_records.arrays import Floats
from unflip_records.jit import inlined

_RECENT_STRETCHES, _LASTING_STRETCHES = 32.0, 1024.0  # between refits: the memories of skill
_MOST_PROOF = 2.0  # standard errors from one stretch, so that no one turn of the labels is skill
_NO_SKILL, SKILLED = 2.0, 4.0
_SKILL_AFTER_CHANGE = 6.0  # at most, so that it is soon gone unless it is shown again
_ENOUGH_AUDITS = 5.0  # of a class, for its rate to need no skill


@inlined
def _with_proof(skill: float, proof: float, memory: float) -> float:
    """A fading sum, scaled to a variance of at most 1 where there is no skill."""
    return skill + (proof * math.sqrt(2.0 / memory) - skill / memory)


@inlined
def weigh_skill(tracker: Record, changed: bool) -> None:
    """Scores are compared only within a stretch: following the share of positives is no skill."""
    proof = association(tracker.fresh)
    if not math.isnan(proof):
        proof = min(max(proof, -_MOST_PROOF), _MOST_PROOF)
        tracker.recent_skill = _with_proof(tracker.recent_skill, proof, _RECENT_STRETCHES)
        tracker.lasting_skill = _with_proof(tracker.lasting_skill, proof, _LASTING_STRETCHES)
    if changed:
        tracker.recent_skill = min(tracker.recent_skill, _SKILL_AFTER_CHANGE)
        tracker.lasting_skill = 0.0
    tracker.skill = max(tracker.recent_skill, tracker.lasting_skill)


@inlined
def unproven(skill: float) -> float:
    """From 0 with skill to 1 with none."""
    return min(max((SKILLED - skill) / (SKILLED - _NO_SKILL), 0.0), 1.0)


@inlined
def claim(rate: float, margin: float, skill: float, is_blind: bool) -> tuple[float, float]:
    """The rate and margin to report. Labels that cannot be predicted show no noise."""
    withheld = rate * unproven(skill) * is_blind
    return rate - withheld, margin + withheld


@inlined
def lacks_proof(known: float, audits: Floats) -> bool:
    """Whether a class's rate rests on the scores alone."""
    return not known and audits[0] + audits[1] < _ENOUGH_AUDITS
