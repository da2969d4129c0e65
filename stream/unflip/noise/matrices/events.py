"""The two steps that a learner takes with an event's votes: weigh them, and then count them."""

import math
from typing import NamedTuple

import numpy as np

from unflip.noise.matrices import counting
from unflip.noise.matrices.likelihood import is_varied, weigh_vote
from unflip.noise.matrices.memory import NO_CLASS, STRANGER, UNNAMED, Memory, Votes
from unflip.noise.matrices.seats import find_seat, take_seat
from unflip_records.arrays import Flags, Floats, Indices
from unflip_records.jit import inlined

_FIRST_PEERS = 16  # of an event's votes, against which a one-class labeller is held


class Ballot(NamedTuple):
    """Room to work on one event, and what became of each vote of the block."""

    columns: Floats  # [vote of the event, true class]: its likelihood
    before: Floats  # per class: the likelihood of the votes that were taught before
    truth: Floats  # per class: a posterior
    seat: Indices  # per vote of the block
    is_newcomer: Flags
    is_alarm: Flags

    @classmethod
    def room_for(cls, votes: Votes, classes: int) -> "Ballot":
        most, count = int(np.diff(votes.starts).max(initial=0)), len(votes.key)
        work = np.empty((most, classes)), np.empty(classes), np.empty(classes)
        return cls(*work, np.zeros(count, np.int32), *np.zeros((2, count), np.bool_))


@inlined
def normalise(values: Floats) -> None:
    total = 0.0
    for value in values:
        total += value
    for at in range(len(values)):
        values[at] *= 1.0 / total


@inlined
def weigh_votes(memory: Memory, votes: Votes, row: int, ballot: Ballot, likelihood: Floats) -> None:
    """Fill `likelihood` in proportion to the chance of the row's votes under each true class."""
    first, classes = votes.starts[row], len(likelihood)
    for true in range(classes):
        likelihood[true] = ballot.before[true] = 1.0 / classes
    for place in range(votes.starts[row + 1] - first):
        seat = ballot.seat[first + place] = find_seat(memory, votes.key[first + place])
        if classes == 1 or votes.choice[first + place] >= classes:  # it cannot tell any apart
            continue
        weigh_vote(
            memory, seat, votes.choice[first + place], classes, ballot.columns[place, :classes]
        )
        for true in range(classes):
            likelihood[true] = max(likelihood[true] * ballot.columns[place, true], 1e-200)
        normalise(likelihood)
        if place + 1 == votes.taught[row]:
            for true in range(classes):
                ballot.before[true] = likelihood[true]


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
    memory: Memory, votes: Votes, row: int, ballot: Ballot, at: int, classes: int
) -> None:
    for other in range(
        votes.starts[row], min(votes.starts[row + 1], votes.starts[row] + _FIRST_PEERS)
    ):
        if is_varied(memory.labellers[ballot.seat[other]]):
            vote, other_vote = votes.choice[at], votes.choice[other]
            counting.note_support(memory, ballot.seat[at], vote, other_vote, classes)


@inlined
def count_votes(memory: Memory, votes: Votes, row: int, ballot: Ballot, posterior: Floats) -> None:
    """Learn from the votes that were just weighed. `posterior` is certain for a verified class."""
    first, classes, verified = votes.starts[row], len(posterior), votes.verified[row]
    for at in range(first, votes.starts[row + 1]):
        vote, is_new = votes.choice[at], at - first >= votes.taught[row]
        seat = find_seat(memory, votes.key[at])  # again: an earlier vote may have taken its seat
        if seat == STRANGER and is_new:
            seat, ballot.is_newcomer[at] = take_seat(memory, votes.key[at], classes), True
        ballot.seat[at], is_seated = seat, seat != UNNAMED and seat != STRANGER
        if classes == 1:
            if is_seated and is_new:
                counting.note_vote(memory, seat, vote, classes, 1.0)
            continue
        likeliest, informed = _judge(posterior, ballot.columns[at - first], ballot.truth[:classes])
        weight = informed * is_new
        if verified != NO_CLASS:
            weight = counting.AUDIT_WORTH * math.sqrt(votes.audit_weight[row])
        counting.count_for_pool(memory, vote, posterior, weight)
        if not is_seated:
            continue
        counting.count_for_labeller(memory, seat, vote, posterior, weight)
        if verified != NO_CLASS and votes.audit_weight[row] > 0.0:
            counting.note_audit(memory, seat, vote, verified, votes.audit_weight[row])
        if is_new:
            counting.note_vote(memory, seat, vote, classes, posterior[vote])
            if not is_varied(memory.labellers[seat]):
                _hold_against_peers(memory, votes, row, ballot, at, classes)
        if is_new and verified == NO_CLASS:
            agrees = vote == likeliest
            ballot.is_alarm[at] = counting.check_vote(memory, seat, agrees, informed, classes)
    if votes.taught[row] == 0:
        counting.count_event(memory, posterior)
