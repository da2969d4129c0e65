"""What a learner does with an event's votes: weigh them, and then count them.

The counting is online EM: each vote counts under every true class, by that class's posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from unflip.noise.matrices.likelihood import RULE_SAMENESS, is_varied, pool_accuracy, weigh_vote
from unflip.noise.matrices.memory import (
    AUDITED,
    NEWCOMER,
    NO_CLASS,
    TOTALS,
    UNNAMED,
    Votes,
    VoteTables,
    add_labeller,
    class_share,
    fade_details,
    find_labeller,
)
from unflip.noise.matrices.peers import compare_votes, confirms_fall, end_doubt
from unflip.tables import Record
from unflip_records.arrays import Flags, Floats, Indices
from unflip_records.jit import inlined

_CUSUM_ALARM = 12.0  # a steady labeller raises about one alarm in e¹² checks, or fewer
_SUSPICION = 3.0  # above this the baseline stands still, so as not to follow a fall
_FALL = 0.25  # of the agreement: the change that is found soonest
_MOST_AGREEMENT = 0.95  # that is expected of anybody, so that a few slips raise no alarm
_LEAST_CHECKS = 20.0
_BASELINE_CHECKS = 1000.0
_RECENT_CHECKS = 100.0  # of the whole pool


AUDIT_WORTH = 10.0  # votes: counts from the posterior partly confirm themselves, and audits do not
# The pool's memory, in votes for each class. It grows, so that early guesses are soon forgotten.
_SHORTEST_MEMORY, _LONGEST_MEMORY = 50.0, 3000.0
_MEMORY_GROWTH = 0.8
_FADE = 0.1
_SETTLED = 1000.0
_LABELLER_MEMORY = 4000.0
_RECENT_AUDITS = 50.0
_SHARE_MEMORY = 20_000.0

_PLAIN_ENOUGH = 0.4  # informedness from which a vote is checked against the rest of its event
_KEPT_AFTER_ALARM = 10.0  # votes


_FIRST_PEERS = 16  # of an event's votes, against which a one-class labeller is held


@inlined
def _check_pool(pool: Record, agrees: bool) -> float:
    """The pool's recent agreement as a part of its usual one. A fall there is nobody's own."""
    pool.checks += 1.0
    pool.agreement += (agrees - pool.agreement) / min(pool.checks, 5 * _BASELINE_CHECKS)
    pool.recent_agreement += (agrees - pool.recent_agreement) / min(pool.checks, _RECENT_CHECKS)
    part: float = min((pool.recent_agreement + 1e-9) / (pool.agreement + 1e-9), 1.0)
    return part


@inlined
def has_worsened(labeller: Record, pool: Record, agrees: bool) -> bool:
    """Take in whether a vote named the class that the model and the other votes point to."""
    usual, checks = labeller.agreement, labeller.checks
    error = math.sqrt(usual * (1.0 - usual) / (checks + 1.0))
    expected = min(max(usual - error, 0.0), _MOST_AGREEMENT) * _check_pool(pool, agrees)
    if checks >= _LEAST_CHECKS:
        ratio = 1.0 - _FALL if agrees else 1.0 + _FALL * expected / (1.0 - expected)
        labeller.cusum = max(labeller.cusum + math.log(ratio), 0.0)
    if labeller.cusum > _CUSUM_ALARM:
        labeller.cusum = labeller.checks = 0.0
        return True
    if labeller.cusum < _SUSPICION:
        labeller.checks = min(checks + 1.0, _BASELINE_CHECKS)
        labeller.agreement += (agrees - usual) / labeller.checks
    return False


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
def _fade_labeller(memory: VoteTables, slot: int, classes: int, kept: float) -> None:
    _fade_skill(memory.labellers[slot], kept)
    if slot < len(memory.details):
        fade_details(memory, slot, classes, kept)


@inlined
def _fade_pool(memory: VoteTables, classes: int) -> None:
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
def count_for_pool(memory: VoteTables, vote: int, truth: Floats, weight: float) -> None:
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
def count_for_labeller(
    memory: VoteTables, slot: int, vote: int, truth: Floats, weight: float
) -> None:
    labeller, classes = memory.labellers[slot], len(truth)
    _add_skill(labeller, weight, truth[vote], class_share(memory, vote, classes))
    if slot < len(memory.details):
        for true in range(classes):
            memory.details[slot, vote, true] += weight * truth[true]
            memory.details[slot, TOTALS, true] += weight * truth[true]
    if labeller.weight > _LABELLER_MEMORY:
        _fade_labeller(memory, slot, classes, 0.5)


@inlined
def note_audit(
    memory: VoteTables, slot: int, vote: int, true: int, weight: float, classes: int
) -> None:
    labeller, kept = memory.labellers[slot], 1.0 - 1.0 / _RECENT_AUDITS
    labeller.audits += 1.0
    labeller.audit_weight += weight
    labeller.audit_squares += weight * weight
    labeller.audit_right += weight * (vote == true)
    labeller.audit_luck += weight * class_share(memory, vote, classes)
    labeller.recent_audit_weight = kept * labeller.recent_audit_weight + weight
    labeller.recent_audit_right = kept * labeller.recent_audit_right + weight * (vote == true)
    if slot < len(memory.details):
        memory.details[slot, AUDITED, true] += 1.0
        memory.audited[slot, vote, true] += weight


@inlined
def note_vote(memory: VoteTables, slot: int, vote: int, classes: int) -> None:
    labeller, pool = memory.labellers[slot], memory.pool[0]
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
    labeller.last_event = pool.events


@inlined
def note_support(memory: VoteTables, slot: int, vote: int, other_vote: int, classes: int) -> None:
    """Hold the vote of a labeller who keeps to one class against that of a varied one."""
    labeller, pool = memory.labellers[slot], memory.pool[0]
    usual = (memory.classes[vote].varied_votes + 1.0) / (pool.varied_votes + classes)
    labeller.support += ((other_vote == vote) - usual) / (1.0 - usual)
    pool_skill = (pool_accuracy(pool, classes) * classes - 1.0) / (classes - 1.0)
    labeller.full_support += max(pool_skill, 0.1)


@inlined
def check_vote(memory: VoteTables, slot: int, agrees: bool, informed: float, classes: int) -> bool:
    """Whether to raise an alarm, which takes the word of other labellers beside the model's.

    After any fall the learner sets the labeller's past aside, to learn the present.
    """
    labeller, pool, is_alarm = memory.labellers[slot], memory.pool[0], False
    if informed >= _PLAIN_ENOUGH and has_worsened(labeller, pool, agrees):
        _fade_labeller(memory, slot, classes, min(_KEPT_AFTER_ALARM / labeller.weight, 1.0))
        is_alarm = confirms_fall(labeller)
    if labeller.cusum == 0.0:
        end_doubt(labeller)
    return is_alarm


@inlined
def count_event(memory: VoteTables, truth: Floats) -> None:
    pool = memory.pool[0]
    pool.events += 1.0
    pool.share_events += 1.0
    kept = 0.5 if pool.share_events > _SHARE_MEMORY else 1.0
    pool.share_events *= kept
    for true in range(len(truth)):
        memory.classes[true].events = kept * (memory.classes[true].events + truth[true])


class VoteWorkspace(NamedTuple):
    """Scratch arrays for one event, and what became of each vote of the block."""

    columns: Floats  # [vote of the event, true class]: its likelihood
    before: Floats  # per class: the likelihood of the votes that were taught before
    truth: Floats  # per class: a posterior
    slot: Indices  # per vote of the block
    is_newcomer: Flags
    is_alarm: Flags

    @classmethod
    def allocate(cls, votes: Votes, classes: int) -> "VoteWorkspace":
        most, count = int(np.diff(votes.starts).max(initial=0)), len(votes.key)
        scratch = np.empty((most, classes)), np.empty(classes), np.empty(classes)
        return cls(*scratch, np.zeros(count, np.int32), *np.zeros((2, count), np.bool_))


@inlined
def normalise(values: Floats) -> None:
    """Scale `values` in place, so that they add up to 1."""
    total = 0.0
    for value in values:
        total += value
    for at in range(len(values)):
        values[at] *= 1.0 / total


@inlined
def weigh_votes(
    memory: VoteTables, votes: Votes, row: int, work: VoteWorkspace, likelihood: Floats
) -> None:
    """Fill `likelihood` in proportion to the chance of the row's votes under each true class."""
    first, classes = votes.starts[row], len(likelihood)
    for true in range(classes):
        likelihood[true] = work.before[true] = 1.0 / classes
    for place in range(votes.starts[row + 1] - first):
        slot = work.slot[first + place] = find_labeller(memory, votes.key[first + place])
        if classes == 1 or votes.choice[first + place] >= classes:  # it cannot tell any apart
            continue
        weigh_vote(
            memory, slot, votes.choice[first + place], classes, work.columns[place, :classes]
        )
        for true in range(classes):
            likelihood[true] = max(likelihood[true] * work.columns[place, true], 1e-200)
        normalise(likelihood)
        if place + 1 == votes.taught[row]:
            for true in range(classes):
                work.before[true] = likelihood[true]


@inlined
def _judge(posterior: Floats, column: Floats, rest: Floats) -> tuple[int, float]:
    """Without one vote: the likeliest class, and from 0 to 1 how much is known about it."""
    classes, likeliest, squares = len(posterior), 0, 0.0
    for true in range(classes):
        rest[true] = posterior[true] / column[true]
    normalise(rest)
    for true in range(classes):
        likeliest = true if rest[true] > rest[likeliest] else likeliest
        squares += rest[true] * rest[true]
    return likeliest, math.sqrt(max(squares * classes - 1.0, 0.0) / (classes - 1.0))


@inlined
def _hold_against_peers(
    memory: VoteTables, votes: Votes, row: int, work: VoteWorkspace, at: int, classes: int
) -> None:
    for other in range(
        votes.starts[row], min(votes.starts[row + 1], votes.starts[row] + _FIRST_PEERS)
    ):
        if is_varied(memory.labellers[work.slot[other]]):
            vote, other_vote = votes.choice[at], votes.choice[other]
            note_support(memory, work.slot[at], vote, other_vote, classes)


@inlined
def count_votes(
    memory: VoteTables, votes: Votes, row: int, work: VoteWorkspace, posterior: Floats
) -> None:
    """Learn from the votes that were just weighed. `posterior` is certain for a verified class."""
    first, classes, verified = votes.starts[row], len(posterior), votes.verified[row]
    for at in range(first, votes.starts[row + 1]):
        vote, is_new = votes.choice[at], at - first >= votes.taught[row]
        slot = find_labeller(
            memory, votes.key[at]
        )  # again: an earlier vote may have taken its slot
        if slot == NEWCOMER and is_new:
            slot, work.is_newcomer[at] = add_labeller(memory, votes.key[at], classes), True
        work.slot[at], has_slot = slot, slot != UNNAMED and slot != NEWCOMER
        if classes == 1:
            if has_slot and is_new:
                note_vote(memory, slot, vote, classes)
            continue
        likeliest, informed = _judge(posterior, work.columns[at - first], work.truth[:classes])
        weight = informed * is_new
        if verified != NO_CLASS:
            weight = AUDIT_WORTH * math.sqrt(votes.audit_weight[row])
        count_for_pool(memory, vote, posterior, weight)
        if not has_slot:
            continue
        count_for_labeller(memory, slot, vote, posterior, weight)
        if verified != NO_CLASS and votes.audit_weight[row] > 0.0:
            note_audit(memory, slot, vote, verified, votes.audit_weight[row], classes)
        if is_new:
            note_vote(memory, slot, vote, classes)
            if not is_varied(memory.labellers[slot]):
                _hold_against_peers(memory, votes, row, work, at, classes)
        if is_new and verified == NO_CLASS:
            agrees = vote == likeliest
            work.is_alarm[at] = check_vote(memory, slot, agrees, informed, classes)
    compare_votes(memory, votes, row, work.slot, classes)
    if votes.taught[row] == 0:
        count_event(memory, posterior)
