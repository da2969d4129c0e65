"""Labellers' votes held against one another. No model has a say in these counts.

A model learns the errors of whoever labels most, and then takes them for right answers.
"""

import math

from unflip.noise.matrices.likelihood import is_varied
from unflip.noise.matrices.memory import FIRST_SLOT, Votes, VoteTables
from unflip.tables import Record
from unflip_records.arrays import Indices
from unflip_records.jit import inlined

LEAST_FALL = 0.1  # in the share of a labeller's votes that credible others back
_FEWEST_WITNESSED = 10.0
_MOST_PEERS = 32  # earlier votes on its event, that a vote is paired with
_RECENT_VOTES, _WITNESSED_VOTES = 200.0, 2000.0  # the memories
_CREDIBLE = 2.0  # standard errors of agreement beyond luck
_LEAST_KAPPA = 0.05


@inlined
def _is_credible(labeller: Record) -> bool:
    """Whether it has agreed with others beyond luck. Two rules that clash discredit neither."""
    excess, unlucky = labeller.matches - labeller.match_luck, labeller.pairs - labeller.match_luck
    # The pairs of one vote count as one trial.
    variance = labeller.match_luck * unlucky / max(min(labeller.votes, labeller.pairs), 1.0)
    is_clear: bool = excess > max(_CREDIBLE * math.sqrt(variance), _LEAST_KAPPA * unlucky)
    return is_clear and is_varied(labeller)


@inlined
def _count_pair(labeller: Record, is_match: bool, luck: float, is_witnessed: bool) -> None:
    labeller.pairs += 1.0
    labeller.matches += is_match
    labeller.match_luck += luck
    per_vote = max(labeller.pairs / max(labeller.votes, 1.0), 1.0)
    memory = min(labeller.pairs, _RECENT_VOTES * per_vote)
    labeller.recent_matches += (is_match - labeller.recent_matches) / memory
    if is_witnessed:
        kept = 1.0 - 1.0 / (_WITNESSED_VOTES * per_vote)
        labeller.witnessed = kept * labeller.witnessed + 1.0
        labeller.backed = kept * labeller.backed + is_match
        labeller.backed_luck = kept * labeller.backed_luck + luck
        labeller.doubted = kept * labeller.doubted + 1.0
        labeller.doubted_backed = kept * labeller.doubted_backed + is_match


@inlined
def _luck(memory: VoteTables, vote: int, classes: int) -> float:
    """The chance that another labeller names this class on an unrelated event."""
    luck: float = (memory.classes[vote].varied_votes + 1) / (memory.pool[0].varied_votes + classes)
    return luck


@inlined
def compare_votes(memory: VoteTables, votes: Votes, row: int, slots: Indices, classes: int) -> None:
    """Pair each new vote of a row with those before it, and count the pair for both labellers."""
    first = votes.starts[row]
    for new in range(first + votes.taught[row], votes.starts[row + 1]):
        for old in range(max(first, new - _MOST_PEERS), new):
            if min(slots[old], slots[new]) < FIRST_SLOT or slots[old] == slots[new]:
                continue
            one, other = memory.labellers[slots[old]], memory.labellers[slots[new]]
            is_match = votes.choice[old] == votes.choice[new]
            is_one_credible, is_other_credible = _is_credible(one), _is_credible(other)
            _count_pair(one, is_match, _luck(memory, votes.choice[old], classes), is_other_credible)
            _count_pair(other, is_match, _luck(memory, votes.choice[new], classes), is_one_credible)


@inlined
def end_doubt(labeller: Record) -> None:
    labeller.doubted = labeller.doubted_backed = 0.0


@inlined
def confirms_fall(labeller: Record) -> bool:
    """Whether others have backed a labeller less while the model doubted it. If so, it is an alarm.

    Its record with them then starts again from where the doubt began.
    """
    earlier = labeller.witnessed - labeller.doubted
    if min(earlier, labeller.doubted) < _FEWEST_WITNESSED:
        return False
    before = (labeller.backed - labeller.doubted_backed) / earlier
    if labeller.doubted_backed / labeller.doubted > before - LEAST_FALL:
        return False
    labeller.alarms += 1.0
    labeller.backed_before = before
    labeller.backed_luck *= labeller.doubted / labeller.witnessed
    labeller.witnessed, labeller.backed = labeller.doubted, labeller.doubted_backed
    return True
