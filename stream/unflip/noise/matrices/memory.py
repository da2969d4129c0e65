"""What the compiled steps remember about the labellers, and the votes that they are given."""

from typing import Any, NamedTuple

from unflip.tables import Record, Table, record_type
from unflip_records.arrays import Floats, Hashes, Indices, Ints
from unflip_records.jit import inlined

NO_CLASS = -1
UNNAMED, STRANGER = 0, 1  # seats that stay blank: for a plain label, and for one not yet seated
FIRST_SEAT = 2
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
    "arrivals",  # labellers who were given a seat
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
    "credit",  # the sum over votes of the chance that each was right
    "recent",  # the same as a mean, over the latest votes
    "informed",  # the sum over votes of how much the rest of the event said
    "audits",
    "audit_weight",  # the sum of the audits' weights
    "audit_squares",
    "audit_right",
    "first_event",  # the pool's count of events at the first vote
    "last_event",
    "only_class",  # the class of every vote so far, or NO_CLASS
    "sameness",  # minus the log of the chance of keeping to it by luck
    "support",  # how far varied labellers agreed with those votes, beyond luck
    "full_support",  # what that would be if they were all right
    "checks",  # votes on events whose class the rest made fairly plain
    "agreement",  # the share of those that named that class
    "cusum",  # the log likelihood ratio for a fall in that share
    "alarms",
    "accuracy_before",  # the latest alarm
)


class Memory(NamedTuple):
    """The axes of classes have room for more classes than there are."""

    pool: Table  # one POOL
    classes: Table  # of CLASS
    counts: Floats  # [vote, true class], over all labellers
    past: Floats  # the same: what has faded from `counts`, since they settled
    labellers: Table  # of LABELLER, by seat
    details: Floats  # [seat, vote or TOTALS or AUDITED, true class], for the first seats
    keys: Hashes  # [bucket, way]: the hash of a labeller's name, or 0
    seats: Indices  # the same shape: that labeller's seat


TOTALS, AUDITED = -2, -1  # the last two rows of a labeller's details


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
def class_share(memory: Memory, which: int, classes: int) -> float:
    events = memory.pool[0].share_events + _SHARE_PRIOR * classes
    share: float = (memory.classes[which].events + _SHARE_PRIOR) / events
    return share


@inlined
def shrunk_accuracy(skill: Record, prior: float, strength: float) -> float:
    accuracy: float = (skill.right + strength * prior) / (skill.weight + strength)
    return accuracy
