"""What one vote says about the true class (Dawid and Skene 1979).

A labeller's matrix is shrunk in three steps: the pool's rows toward the pool's accuracy, the
labeller's accuracy toward the pool's, and the labeller's rows toward what those two imply.
"""

import math

from unflip.noise.matrices.memory import (
    AUDITED,
    NEWCOMER,
    NO_CLASS,
    TOTALS,
    UNNAMED,
    VoteTables,
    class_share,
    shrunk_accuracy,
)
from unflip.tables import Record
from unflip_records.arrays import Floats
from unflip_records.jit import inlined

# The strengths of priors, in votes.
_POOL_STRENGTH, POOL_ROW_STRENGTH = 20.0, 40.0
_LABELLER_STRENGTH, _LABELLER_ROW_STRENGTH = 3.0, 10.0
_SUPPORT_STRENGTH, _AUDITED_RULE_STRENGTH = 2.0, 10.0

_PROVEN = 2.0  # standard errors by which the pool must beat luck for its matrices to be used
_UNPROVEN_SKILL = 0.6
RULE_SAMENESS = 3.0  # from which a labeller who keeps to one class counts as a rule
_RULE_SKILL = 0.9
_BREADTH_COST = 0.7  # the skill that a rule would lose by firing on every event
_LEAST_CHANCE = 1e-9
_MOST_HUMILITY, _HEAVY_NOISE = 0.2, 0.15
FACE_POWER = 8  # of the labels' likelihood, which leaves little but the class that they name


@inlined
def pool_accuracy(pool: Record, classes: int) -> float:
    return shrunk_accuracy(pool, 0.7 + 0.1 / classes, _POOL_STRENGTH)


@inlined
def face_value_share(pool: Record, classes: int) -> float:
    """The share of a step that takes the labels at face value, while they seem nearly clean.

    Otherwise a cluster that the model puts in the wrong class passes for noise, and stays there.
    """
    noise = 1.0 - pool_accuracy(pool, classes)
    return 0.0 if pool.is_given else _MOST_HUMILITY * max(1.0 - noise / _HEAVY_NOISE, 0.0)


@inlined
def labeller_accuracy(labeller: Record, pool: Record, classes: int) -> float:
    return shrunk_accuracy(labeller, pool_accuracy(pool, classes), _LABELLER_STRENGTH)


@inlined
def pool_chance(count: float, total: float, is_right: bool, accuracy: float, classes: int) -> float:
    """P(vote | true class) over all labellers. Python may call it with arrays."""
    prior = is_right * accuracy + (1 - is_right) * (1.0 - accuracy) / (classes - 1)
    return (count + POOL_ROW_STRENGTH * prior) / (total + POOL_ROW_STRENGTH)


@inlined
def _by_pool(memory: VoteTables, vote: int, classes: int, column: Floats) -> None:
    accuracy = pool_accuracy(memory.pool[0], classes)
    for true in range(classes):
        total = memory.classes[true].weight
        column[true] = pool_chance(
            memory.counts[vote, true], total, true == vote, accuracy, classes
        )


@inlined
def _by_labeller(memory: VoteTables, slot: int, vote: int, classes: int, column: Floats) -> None:
    """Turn the pool's column into the labeller's, as ratios to the vote's overall chance."""
    pooled = pool_accuracy(memory.pool[0], classes)
    own = labeller_accuracy(memory.labellers[slot], memory.pool[0], classes)
    odds_ratio = own * (1.0 - pooled) / (pooled * (1.0 - own))
    details = memory.details[slot if slot < len(memory.details) else NEWCOMER]
    overall = 0.0
    for true in range(classes):
        total = memory.classes[true].weight
        right = pool_chance(memory.counts[true, true], total, True, pooled, classes)
        implied = column[true] * (odds_ratio if true == vote else 1.0)
        implied /= right * odds_ratio + 1.0 - right
        column[true] = (details[vote, true] + _LABELLER_ROW_STRENGTH * implied) / (
            details[TOTALS, true] + _LABELLER_ROW_STRENGTH
        )
        overall += column[true] * class_share(memory, true, classes)
    for true in range(classes):
        column[true] /= overall


@inlined
def _proof(pool: Record, classes: int) -> float:
    """From 0 to 1: how surely the pool is better than luck.

    The votes fit as well with the classes swapped, or all merged into one. In either state the pool
    is no better than luck, so taking each vote at its word until it is leads out of both.
    """
    error = math.sqrt((pool.weight + 1.0) * (classes - 1.0)) / classes
    proof: float = min(max((pool.right - pool.lucky) / (_PROVEN * error), 0.0), 1.0)
    return proof


@inlined
def _ratio_at_skill(skill: float, is_vote: bool, share: float) -> float:
    """P(class | vote) / P(class), if a part `skill` of the votes are right and the rest guesses."""
    return 1.0 - skill + is_vote * skill / share


@inlined
def _chance_of_rule(labeller: Record, pool: Record, vote: int) -> float:
    if labeller.votes > 0.0 and labeller.only_class != vote:
        return 0.0
    odds = (pool.rules + 1.0) / (pool.varied + 1.0 + 0.01 * pool.arrivals)
    odds *= math.exp(min(labeller.sameness, 30.0))
    chance: float = odds / (1.0 + odds)
    return chance


@inlined
def _rule_skill(labeller: Record, pool: Record) -> float:
    """A broad rule is less precise. One that varied labellers do not back is a lazy worker."""
    breadth = labeller.votes / (pool.events - labeller.first_event + 20.0)
    most = _RULE_SKILL - _BREADTH_COST * min(breadth, 1.0)
    prior = most * (1.0 - pool.varied_votes / (pool.votes + 1.0))
    backed = (labeller.support + _SUPPORT_STRENGTH * prior) / (
        labeller.full_support + _SUPPORT_STRENGTH
    )
    skill: float = min(max(backed, 0.0), most)
    return skill


@inlined
def _mix_in_rule(memory: VoteTables, slot: int, vote: int, classes: int, column: Floats) -> None:
    """A rule that only ever names one class has a trivial matrix: what it tells is that it fired.

    Its precision is not learned from the posterior, since the model learns to imitate the rule.
    """
    labeller, pool = memory.labellers[slot], memory.pool[0]
    chance = _chance_of_rule(labeller, pool, vote)
    if chance < 1e-3:
        return
    skill, share = _rule_skill(labeller, pool), class_share(memory, vote, classes)
    audited = memory.details[slot if slot < len(memory.details) else NEWCOMER, AUDITED]
    audits = 0.0
    for true in range(classes):
        audits += audited[true]
    for true in range(classes):
        found = audited[true] / class_share(memory, true, classes)
        prior = _AUDITED_RULE_STRENGTH * _ratio_at_skill(skill, true == vote, share)
        ratio = (found + prior) / (audits + _AUDITED_RULE_STRENGTH)
        column[true] += chance * (ratio - column[true])


@inlined
def weigh_vote(memory: VoteTables, slot: int, vote: int, classes: int, column: Floats) -> None:
    """Fill `column` in proportion to the chance of this vote under each true class."""
    pool = memory.pool[0]
    _by_pool(memory, vote, classes, column)
    if slot != UNNAMED and not pool.is_given:
        _by_labeller(memory, slot, vote, classes, column)
        proof, share = _proof(pool, classes), class_share(memory, vote, classes)
        for true in range(classes):
            at_its_word = _ratio_at_skill(_UNPROVEN_SKILL, true == vote, share)
            column[true] = proof * column[true] + (1.0 - proof) * at_its_word
        _mix_in_rule(memory, slot, vote, classes, column)
    for true in range(classes):
        column[true] = max(column[true], _LEAST_CHANCE)


@inlined
def is_varied(labeller: Record) -> bool:
    is_varied: bool = labeller.only_class == NO_CLASS
    return is_varied
