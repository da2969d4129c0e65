"""What the compiled binary loops read and write for each event."""

from typing import NamedTuple, Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.base import BinaryLabels
from unflip_records.arrays import Bytes, Floats, Indices, Ints, Signs

# Rows of the output matrix, in the order of the fields of `Scored`.
OUTPUTS = 6
SCORE, PROBABILITY, DOUBT, RHO_POS, RHO_NEG, ALPHA = range(OUTPUTS)
# Then what a later forest needs to know of a learned event. OWN_CHANCE is that of its label on a
# true positive, over the sum with that on a true negative. It is NaN unless audits have set it.
NOTES = 4
TAUGHT, OWN_CHANCE, WEIGHT, LINEAR_ODDS = range(OUTPUTS, OUTPUTS + NOTES)

NO_LEAVES = np.zeros((0, 0), np.uint8)


class Rows(NamedTuple):
    """Prepared inputs, their labels, and room for the answers."""

    dense: Floats
    starts: Ints
    slots: Indices
    values: Floats
    leaves: Bytes  # of each row in each tree, while a forest is at work
    seen: Signs
    audited: Signs
    weights: Floats
    audit_weights: Floats
    is_late: bool
    out: Floats

    @classmethod
    def of(cls, inputs: Batch, labels: BinaryLabels, leaves: Bytes = NO_LEAVES) -> Self:
        known = labels.seen, labels.audited, labels.weight, labels.audit_weights(), labels.is_late
        out = np.empty((OUTPUTS + NOTES, inputs.rows))
        return cls(inputs.dense, inputs.starts, inputs.slots, inputs.values, leaves, *known, out)
