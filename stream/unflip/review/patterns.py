"""Patterns of error that audits reveal, such as "with the word 2FA, technical is truly account".

A model learns such errors from thousands of labels, and a few audits cannot outweigh those. But
the audits alone can show them, since nearly all that fit a pattern have the same other label.
"""

from typing import NamedTuple

import numpy as np

from unflip.evaluation.sampling import evidence_of_excess
from unflip.features.batch import Batch
from unflip_records.arrays import Ints

MOST_PATTERNS = 100
_FEWEST = 3  # audits that bear a pattern out
_LEAST_SHARE = 2 / 3  # of those that it fits
_FALSE_PATTERNS = 0.2  # in a whole log, by chance


class Pattern(NamedTuple):
    """Events with the feature in `slot` and the `label` truly have the label `true`."""

    slot: int
    label: int
    true: int
    confirmed: int  # audits, of the next
    audits: int

    @property
    def confidence(self) -> float:
        return (self.confirmed + 1) / (self.audits + 2)

    def holds_among(self, kept: float) -> bool:
        """Whether it holds for that share of its events, even if those have all its exceptions."""
        return 1 - self.confidence < (1 - _LEAST_SHARE) * kept


def words_and_categories(features: Batch) -> tuple[Ints, Ints]:
    """The row and the slot of each feature that is no measured number."""
    kept = ~features.measured
    return features.entry_rows()[kept], features.slots[kept].astype(np.int64)


def find_patterns(rows: Ints, slots: Ints, labels: Ints, true: Ints) -> list[Pattern]:
    """The clearest first. Each is found among the audits that no earlier one fits.

    Audit `rows[i]` has the feature `slots[i]`. `labels` and `true` number each audit's labels.
    """
    fits, group = np.unique(np.c_[slots, labels[rows]], axis=0, return_inverse=True)
    is_wrong = (labels != true)[rows]
    claims, claim = np.unique(np.c_[group, true[rows]][is_wrong], axis=0, return_inverse=True)
    errors, error = np.unique(np.c_[labels, true], axis=0, return_inverse=True)
    error_of_claim = np.zeros(len(claims), np.int64)
    error_of_claim[claim] = error[rows[is_wrong]]
    bar = np.log(max(int(np.sum(np.bincount(group) >= _FEWEST)), 1) / _FALSE_PATTERNS)
    is_left, found = np.ones(len(labels)), list[Pattern]()
    while len(claims) and len(found) < MOST_PATTERNS:
        confirmed = np.bincount(claim, is_left[rows[is_wrong]], len(claims))
        audits = np.bincount(group, is_left[rows])[claims[:, 0]]
        # A claim is held against the other audits with its label.
        others = np.bincount(labels, is_left)[fits[claims[:, 0], 1]] - audits
        elsewhere = np.bincount(error, is_left, len(errors))[error_of_claim] - confirmed
        share = confirmed / np.maximum(audits, 1)
        evidence = evidence_of_excess(audits, share, others, elsewhere / np.maximum(others, 1))
        evidence *= (confirmed >= _FEWEST) & (share >= _LEAST_SHARE)
        if evidence[best := int(evidence.argmax())] <= bar:
            break
        fit, truly = claims[best].tolist()
        slot, label = fits[fit].tolist()
        found.append(Pattern(slot, label, truly, int(confirmed[best]), int(audits[best])))
        is_left[rows[group == fit]] = 0.0
    return found
