"""The waiting events that a round of visits looks at, so that it need not look at all."""

from bisect import bisect_left

import numpy as np

from unflip.join.queues import HAS_SEEN, WAITING, event_of
from unflip.store.journal import CHAINED
from unflip.store.parts import NONE
from unflip.tables import Table
from unflip_records.arrays import Ints
from unflip_records.jit import compiled

_UNTAUGHT = np.dtype([("event", "i8"), ("arrived", "u8"), ("start", "f8")])


class Roster:
    """Lists waiting events by their entries in the journal, oldest first.

    It is not stored. When entries move, a new roster reads the journal from its start.
    """

    def __init__(self, *, by_time: bool) -> None:
        self.answered: Ints = np.empty(0, np.int64)  # those that have any label
        self.untaught: Table = np.empty(0, _UNTAUGHT)  # all, until the visits strike them off
        self._by_time, self._read = by_time, 0

    def update(self, entries: Table, doubted: int) -> None:
        """Take in the new ones among `entries`, which have all been routed.

        The times of the last `doubted` may still change, so the next update reads those again.
        """
        new, old = len(entries) - self._read, bisect_left(self.untaught["event"], self._read)
        answered, untaught = np.empty(new, np.int64), np.empty(old + new, _UNTAUGHT)
        kept = self.untaught[:old].view(np.uint8)  # NumPy would copy records field by field
        untaught.view(np.uint8)[: len(kept)] = kept
        with_labels, count = _sift(entries, self._read, self._by_time, answered, untaught[old:])
        answered = np.sort(np.append(self.answered, answered[:with_labels]))
        is_listed = (entries["queue"][answered] == WAITING) & (np.diff(answered, prepend=NONE) > 0)
        self.answered, self.untaught = answered[is_listed], untaught[: old + count]
        self._read = max(len(entries) - doubted, 0)


@compiled
def _sift(
    entries: Table, first: int, by_time: bool, answered: Ints, waiting: Table
) -> tuple[int, int]:
    """From `first` on, list the events that have or get a label, and those that wait.

    Return the length of each list.
    """
    with_labels = count = 0
    for place in range(first, len(entries)):
        entry = entries[place]
        if entry.queue == WAITING:
            own, count = waiting[count], count + 1
            own.event, own.arrived = place, entry.arrived
            own.start = entry.clock if by_time else entry.arrived
            if entry.head == place and not entry.marks & HAS_SEEN:
                continue
        elif entry.queue != CHAINED:
            continue
        answered[with_labels], with_labels = event_of(entries, place), with_labels + 1
    return with_labels, count
