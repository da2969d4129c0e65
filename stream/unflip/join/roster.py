"""The waiting events that a round of visits looks at, so that it need not look at all."""

import numpy as np

from unflip.join.queues import HAS_SEEN, WAITING
from unflip.store.journal import CHAINED
from unflip.store.parts import NONE
from unflip.tables import Table
from unflip_records.arrays import Ints
from unflip_records.jit import compiled


class Roster:
    """Lists waiting events by their entries in the journal, oldest first.

    It is not stored. When entries move, a new roster reads the journal from its start.
    """

    def __init__(self) -> None:
        self.answered: Ints = np.empty(0, np.int64)  # those that have any label
        self.untaught: Ints = np.empty(0, np.int64)  # all, until the visits strike them off
        self._read = 0  # entries

    def update(self, entries: Table) -> None:
        """Take in the new ones among `entries`, which have all been routed."""
        answered, waiting = np.empty((2, len(entries) - self._read), np.int64)
        with_labels, count = _sift(entries, self._read, answered, waiting)
        answered = np.union1d(self.answered, answered[:with_labels])
        self.answered = answered[entries["queue"][answered] == WAITING]
        self.untaught, self._read = np.append(self.untaught, waiting[:count]), len(entries)


@compiled
def _sift(entries: Table, first: int, answered: Ints, waiting: Ints) -> tuple[int, int]:
    """From `first` on, list the events that have or get a label, and those that wait.

    Return the length of each list.
    """
    with_labels = count = 0
    for place in range(first, len(entries)):
        entry, event = entries[place], place
        if entry.queue == WAITING:
            waiting[count], count = place, count + 1
            if entry.head == place and not entry.marks & HAS_SEEN:
                continue
        elif entry.queue != CHAINED:
            continue
        while entries[event].link != NONE:  # a chain ends with its event
            event = entries[event].link + 0
        answered[with_labels], with_labels = event, with_labels + 1
    return with_labels, count
