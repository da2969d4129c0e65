"""Which entries of a cleaned mini-batch count as noise."""

from typing import NamedTuple

import numpy as np

from unflip.learners.base import Cleaned
from unflip_records.arrays import Flags, Floats, Ints


class SuspectTags(NamedTuple):
    """Label entries that are probably wrong, by event and then by label."""

    events: Ints
    labels: Ints  # columns
    seen: Floats
    correction: Flags  # whether the label should be present
    noise: Floats  # the distance between seen and cleaned: 2 for a flip beyond doubt


def is_noisy(cleaned: Cleaned) -> Flags:
    """The entries that change sides when cleaned, or were garbled by more than 1."""
    flipped: Flags = (cleaned.seen > 0) != (cleaned.cleaned > 0)
    return flipped | (np.abs(cleaned.seen - cleaned.cleaned) > 1)


def find_suspects(cleaned: Cleaned) -> SuspectTags:
    rows, labels = np.nonzero(is_noisy(cleaned))
    seen, corrected = cleaned.seen[rows, labels], cleaned.cleaned[rows, labels]
    return SuspectTags(cleaned.events[rows], labels, seen, corrected > 0, np.abs(seen - corrected))
