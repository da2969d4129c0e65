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
    doubt: Floats


def is_noisy(cleaned: Cleaned) -> Flags:
    """The entries that change sides when cleaned, or were garbled by more than 1."""
    _, seen, mean = cleaned
    noisy: Flags = np.where(seen > 0, mean <= 0, mean > 0) | (np.abs(seen - mean) > 1)
    return noisy


def find_suspects(cleaned: Cleaned, least_doubt: float = 0.5) -> SuspectTags:
    """Doubt is the chance that an entry is on the wrong side, or half its noise if that is more."""
    _, seen, mean = cleaned
    noise = np.abs(seen - mean)
    doubt = np.clip(np.maximum(noise, 1 - np.where(seen > 0, mean, -mean)) / 2, 0.0, 1.0)
    at = np.nonzero(doubt >= least_doubt)  # NaN, for an entry that was not judged, never is
    return SuspectTags(cleaned.events[at[0]], at[1], seen[at], mean[at] > 0, noise[at], doubt[at])
