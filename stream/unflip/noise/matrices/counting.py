"""Online EM: each vote is counted under every true class, by that class's posterior chance."""

import math

from unflip.noise.matrices.likelihood import RULE_SAMENESS, is_varied, pool_accuracy
from unflip.noise.matrices.memory import AUDITED, NO_CLASS, TOTALS, Memory, class_share
from unflip.noise.matrices.seats import fade_details
from unflip.noise.matrices.watching import has_worsened
from unflip.tables import Record
from unflip_records.arrays import Floats
from unflip_records.jit import inlined

AUDIT_WORTH = 10.0  # votes: counts from the posterior partly confirm themselves, and audits do not
# The pool's memory, in votes for each class. It grows, so that early guesses are soon forgotten.
_SHORTEST_MEMORY, _LONGEST_MEMORY = 50.0, 3000.0
_MEMORY_GROWTH = 0.8
_FADE = 0.1
_SETTLED = 1000.0
_LABELLER_MEMORY = 4000.0
_RECENT_VOTES = 200.0
_SHARE_MEMORY = 20_000.0

_PLAIN_ENOUGH = 0.4  # informedness from which a vote is checked against the rest of its event
_KEPT_AFTER_ALARM = 10.0  # votes


@inlined
def _add_skill(skill: Record, weight: float, right: float, lucky: float) -> None:
    skill.weight += weight
    skill.squares += weight * weight
    skill.right += weight * right
    skill.lucky += weight * lucky


@inlined
def _fade_skill(skill: Record, kept: float) -> None:
    skill.weight *= kept
    skill.squares *= kept * kept
    skill.right *= kept
    skill.lucky *= kept


@inlined
def _fade_labeller(memory: Memory, seat: int, classes: int, kept: float) -> None:
    _fade_skill(memory.labellers[seat], kept)
    if seat < len(memory.details):
        fade_details(memory, seat, classes, kept)


@inlined
def _fade_pool(memory: Memory, classes: int) -> None:
    pool = memory.pool[0]
    reach = _SHORTEST_MEMORY * classes + _MEMORY_GROWTH * pool.history
    if pool.unfaded < _FADE * min(reach, _LONGEST_MEMORY * classes):
        return
    pool.unfaded, is_settled = 0.0, pool.history > _SETTLED * classes
    _fade_skill(pool, 1.0 - _FADE)
    for vote in range(classes):
        memory.classes[vote].weight *= 1.0 - _FADE
        for true in range(classes):
            memory.past[vote, true] += is_settled * _FADE * memory.counts[vote, true]
            memory.counts[vote, true] *= 1.0 - _FADE


@inlined
def count_for_pool(memory: Memory, vote: int, truth: Floats, weight: float) -> None:
    """`truth` holds the chance of each true class."""
    pool, classes = memory.pool[0], len(truth)
    if pool.is_given:
        return
    _add_skill(pool, weight, truth[vote], class_share(memory, vote, classes))
    pool.history += weight
    pool.unfaded += weight
    for true in range(classes):
        memory.counts[vote, true] += weight * truth[true]
        memory.classes[true].weight += weight * truth[true]
    _fade_pool(memory, classes)


@inlined
def count_for_labeller(memory: Memory, seat: int, vote: int, truth: Floats, weight: float) -> None:
    labeller, classes = memory.labellers[seat], len(truth)
    _add_skill(labeller, weight, truth[vote], class_share(memory, vote, classes))
    if seat < len(memory.details):
        for true in range(classes):
            memory.details[seat, vote, true] += weight * truth[true]
            memory.details[seat, TOTALS, true] += weight * truth[true]
    if labeller.weight > _LABELLER_MEMORY:
        _fade_labeller(memory, seat, classes, 0.5)


@inlined
def note_audit(memory: Memory, seat: int, vote: int, true: int, weight: float) -> None:
    labeller = memory.labellers[seat]
    labeller.audits += 1.0
    labeller.audit_weight += weight
    labeller.audit_squares += weight * weight
    labeller.audit_right += weight * (vote == true)
    if seat < len(memory.details):
        memory.details[seat, AUDITED, true] += 1.0


@inlined
def note_vote(memory: Memory, seat: int, vote: int, classes: int, right: float) -> None:
    """Keep a labeller's record, given the chance that this vote is right."""
    labeller, pool = memory.labellers[seat], memory.pool[0]
    was_rule = labeller.sameness >= RULE_SAMENESS
    if labeller.votes == 0.0:
        labeller.only_class = vote
    elif labeller.only_class == vote:
        labeller.sameness -= math.log(class_share(memory, vote, classes))
    elif not is_varied(labeller):
        labeller.only_class, labeller.sameness = NO_CLASS, 0.0
        pool.varied += 1.0
    pool.rules += (labeller.sameness >= RULE_SAMENESS) * 1.0 - was_rule
    pool.votes += 1.0
    pool.varied_votes += is_varied(labeller)
    memory.classes[vote].varied_votes += is_varied(labeller)
    labeller.votes += 1.0
    labeller.credit += right
    labeller.recent += (right - labeller.recent) / min(labeller.votes, _RECENT_VOTES)
    labeller.last_event = pool.events


@inlined
def note_support(memory: Memory, seat: int, vote: int, other_vote: int, classes: int) -> None:
    """Hold the vote of a labeller who keeps to one class against that of a varied one."""
    labeller, pool = memory.labellers[seat], memory.pool[0]
    usual = (memory.classes[vote].varied_votes + 1.0) / (pool.varied_votes + classes)
    labeller.support += ((other_vote == vote) - usual) / (1.0 - usual)
    pool_skill = (pool_accuracy(pool, classes) * classes - 1.0) / (classes - 1.0)
    labeller.full_support += max(pool_skill, 0.1)


@inlined
def check_vote(memory: Memory, seat: int, agrees: bool, informed: float, classes: int) -> bool:
    """Whether to raise an alarm. If so the labeller's past is set aside, to learn the present."""
    labeller, pool = memory.labellers[seat], memory.pool[0]
    labeller.informed += informed
    if informed < _PLAIN_ENOUGH or not has_worsened(labeller, pool, agrees):
        return False
    labeller.alarms += 1.0
    labeller.accuracy_before = labeller.credit / labeller.votes
    _fade_labeller(memory, seat, classes, min(_KEPT_AFTER_ALARM / labeller.weight, 1.0))
    return True


@inlined
def count_event(memory: Memory, truth: Floats) -> None:
    pool = memory.pool[0]
    pool.events += 1.0
    pool.share_events += 1.0
    kept = 0.5 if pool.share_events > _SHARE_MEMORY else 1.0
    pool.share_events *= kept
    for true in range(len(truth)):
        memory.classes[true].events = kept * (memory.classes[true].events + truth[true])
