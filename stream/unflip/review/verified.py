"""A verified label: the one form that it takes, however it arrives."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np

from unflip.batches import L
from unflip_records.arrays import Flags, Floats, Hashes, Ints


class VerifiedLabels(NamedTuple, Generic[L]):
    """Labels that somebody has checked, each for the event with that key."""

    keys: Hashes
    label: L  # absent where an answer was taken back
    # With which the event was drawn. NaN if it is only said to be random, and 0 for a correction:
    # an event that somebody picked stands for no others.
    chance: Floats
    numbers: Ints  # of their records, or 0 for one that did not come after its event

    @classmethod
    def of(
        cls, keys: Hashes, audited: L, corrected: L, chance: Floats, numbers: Ints
    ) -> "VerifiedLabels[L]":
        """From the two columns that they are read in. An audit overrules a correction."""
        return cls(keys, audited.filled(corrected), np.where(audited.present, chance, 0.0), numbers)

    @property
    def is_audit(self) -> Flags:
        return np.not_equal(self.chance, 0)

    @property
    def marks(self) -> Hashes:
        """Keys that tell an event's audit from its correction, since it may have both."""
        return np.where(self.is_audit, self.keys, ~self.keys)

    def take(self, rows: Ints) -> "VerifiedLabels[L]":
        return VerifiedLabels(
            self.keys[rows], self.label.take(rows), self.chance[rows], self.numbers[rows]
        )

    def runs(self) -> Iterator[Ints]:
        """The rows in order, cut wherever an event comes again."""
        start, met = 0, set[int]()
        for row, key in enumerate(self.keys.tolist()):
            if key in met:
                yield np.arange(start, row)
                start, met = row, set()
            met.add(key)
        yield np.arange(start, len(self.keys))


class Provenance(NamedTuple):
    """Who gave an answer, and what else its record says of it."""

    reviewer: str = ""
    chance: float = np.nan
    is_withdrawn: bool = False  # the reviewer takes their answer back
    settles: bool = False  # it overrules all others on its event
