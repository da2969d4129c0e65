"""The tables that the compiled steps keep about classes and labellers.

Each labeller has a slot in a bounded table. A newcomer to a full bucket replaces its least active
member.
"""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Hashes, Indices, Ints
from unflip_records.jit import inlined

NO_CLASS = -1
UNNAMED, NEWCOMER = 0, 1  # slots that stay blank: for a plain label, and for one without a slot yet
FIRST_SLOT = 2
_SHARE_PRIOR = 2.0  # events of each class

# A vote counts toward these by how much the rest of its event says about the true class.
_SKILL = (
    "weight",
    "right",  # the part of `weight` that was the true class
    "squares",  # of the weights
    "lucky",  # the part that a guess would have got right
)
POOL = record_type(
    *_SKILL,
    "is_given",  # 1 if the matrix is fixed
    "history",  # all the weight that there ever was
    "unfaded",  # weight since the counts last faded
    "events",
    "share_events",  # the events behind the classes' shares
    "votes",
    "varied_votes",  # by labellers who have used two classes or more
    "varied",  # such labellers
    "rules",  # labellers who have kept to one class for longer than chance explains
    "arrivals",  # labellers who were given a slot
    "evicted",
    "checks",  # as for a labeller, below
    "agreement",
    "recent_agreement",
)
CLASS = record_type(
    "events",  # that were truly of this class
    "weight",  # of the votes on them
    "varied_votes",  # for this class
)
LABELLER = record_type(
    *_SKILL,
    "votes",
    "audits",
    "audit_weight",  # the sum of the audits' weights
    "audit_squares",
    "audit_right",
    "audit_luck",  # the part of their weight that a guess would have got right
    "recent_audit_weight",
    "recent_audit_right",
    "pairs",  # of one of its votes and another labeller's, on the same event
    "matches",  # those that named the same class
    "match_luck",  # those that would by chance
    "recent_matches",  # as a share of the latest pairs
    "witnessed",  # the last three counts again, fading, for pairs with a credible labeller
    "backed",
    "backed_luck",
    "doubted",  # the first two of those, since the CUSUM was last 0
    "doubted_backed",
    "first_event",  # the pool's count of events at the first vote
    "last_event",
    "only_class",  # the class of every vote so far, or NO_CLASS
    "sameness",  # minus the log of the chance of keeping to it by luck
    "support",  # how far varied labellers agreed with those votes, beyond luck
    "full_support",  # what that would be if they were all right
    "checks",  # votes on events whose class the rest made fairly plain
    "agreement",  # the share of those that named that class
    "cusum",  # the log likelihood ratio for a fall in that share
    "alarms",  # falls that other labellers' votes confirmed
    "backed_before",  # as a share, before the latest alarm
)


TOTALS, AUDITED = -2, -1  # the last two rows of a labeller's details


BUCKETS, WAYS = 512, 32
MAX_LABELLERS = BUCKETS * WAYS
_PATIENCE = 1000.0  # events of silence that halve a labeller's claim to a slot


def class_capacity(classes: int) -> int:
    """The classes that tables are sized for. It grows in steps, so that they are seldom copied."""
    return max(classes + classes % 2, 2) if classes <= 16 else 1 << (classes - 1).bit_length()


class VoteTables(NamedTuple):
    """The counts behind the confusion matrices. An axis of classes is `class_capacity` long."""

    pool: Table  # one POOL
    classes: Table  # of CLASS
    counts: Floats  # [vote, true class], over all labellers
    past: Floats  # the same: what has faded from `counts`, since they settled
    labellers: Table  # of LABELLER, by slot
    details: Floats  # [slot, vote or TOTALS or AUDITED, true class], for the first slots
    audited: Floats  # [slot, vote, true class]: the weight of audits, for the same slots
    keys: Hashes  # [bucket, way]: the hash of a labeller's name, or 0
    slots: Indices  # the same shape: that labeller's slot


class Votes(NamedTuple):
    """Labels as numbers. A row with neither a vote nor a verified class is only scored."""

    starts: Ints  # row i has the votes starts[i] to starts[i + 1]
    key: Hashes  # per vote: the hash of the labeller's name, or 0 for a plain label
    choice: Ints  # per vote: the class
    taught: Ints  # per row: how many of its first votes were learned before
    verified: Ints  # per row: the class by an audit or a correction, or NO_CLASS
    audit_weight: Floats  # per row: how many random audits that is worth to the matrices
    weight: Floats

    def between(self, start: int, stop: int) -> "Votes":
        """A run of rows. The arrays of votes stay whole."""
        by_row: list[Any] = [column[start:stop] for column in self[3:]]
        return Votes(self.starts[start : stop + 1], self.key, self.choice, *by_row)


@inlined
def class_share(memory: VoteTables, which: int, classes: int) -> float:
    events = memory.pool[0].share_events + _SHARE_PRIOR * classes
    share: float = (memory.classes[which].events + _SHARE_PRIOR) / events
    return share


@inlined
def shrunk_accuracy(skill: Record, prior: float, strength: float) -> float:
    accuracy: float = (skill.right + strength * prior) / (skill.weight + strength)
    return accuracy


def keys_of(names: list[str]) -> Hashes:
    """The 64-bit hash of each labeller's name, or 0 for no name."""
    digests = b"".join(
        blake2b(name.encode(errors="replace"), digest_size=8).digest() if name else bytes(8)
        for name in names
    )
    return np.frombuffer(bytearray(digests), "<u8")


@inlined
def _bucket(key: np.uint64) -> int:
    return int(np.int64(key % np.uint64(BUCKETS)))


@inlined
def find_labeller(memory: VoteTables, key: np.uint64) -> int:
    if key == 0:
        return UNNAMED
    bucket = _bucket(key)
    for way in range(WAYS):
        if memory.keys[bucket, way] == key:
            return int(np.int64(memory.slots[bucket, way]))
    return NEWCOMER


@inlined
def _weakest_way(memory: VoteTables, bucket: int) -> int:
    weakest, least = 0, np.inf
    for way in range(WAYS):
        if memory.keys[bucket, way] == 0:
            return way
        labeller = memory.labellers[memory.slots[bucket, way]]
        claim = labeller.votes / (memory.pool[0].events - labeller.last_event + _PATIENCE)
        if claim < least:
            weakest, least = way, claim
    return weakest


@inlined
def add_labeller(memory: VoteTables, key: np.uint64, classes: int) -> int:
    """A blank slot for a labeller who has none."""
    pool, bucket = memory.pool[0], _bucket(key)
    way = _weakest_way(memory, bucket)
    if memory.keys[bucket, way] == 0:
        memory.slots[bucket, way] = FIRST_SLOT + pool.arrivals - pool.evicted
    else:
        pool.evicted += 1.0
    pool.arrivals += 1.0
    memory.keys[bucket, way] = key
    slot = int(np.int64(memory.slots[bucket, way]))
    memory.labellers[slot] = memory.labellers[NEWCOMER]
    memory.labellers[slot].first_event = pool.events
    if slot < len(memory.details):
        fade_details(memory, slot, classes, 0.0)
        for vote in range(classes):
            for true in range(classes):
                memory.audited[slot, vote, true] = 0.0
    return slot


@inlined
def fade_details(memory: VoteTables, slot: int, classes: int, kept: float) -> None:
    for row in range(-2, classes):
        for true in range(classes):
            memory.details[slot, row, true] *= kept
