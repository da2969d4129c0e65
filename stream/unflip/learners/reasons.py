"""Why an event got its score, in the user's field names."""

from functools import cache
from itertools import pairwise
from typing import TypedDict

import numpy as np

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import Contributions, Explaining


class Reason(TypedDict):
    """One field's part in a score."""

    field: str
    contribution: float
    feature: str  # the field's strongest value, word or part


class Explanation(TypedDict):
    """A score as the sum of `base`, the reasons' contributions, and `rest`."""

    score: float
    base: float
    reasons: list[Reason]
    rest: float


def strongest_reasons(
    learner: object, encoder: Encoder, batch: Batch, count: int
) -> list[Explanation]:
    """For each row, the `count` fields that move its score most."""
    if not isinstance(learner, Explaining):
        raise ValueError("this learner cannot say what each field adds to a score.")
    return explanations(Contributions(*learner.contributions(batch)), encoder, count)


def explanations(found: Contributions, encoder: Encoder, count: int) -> list[Explanation]:
    """Each row's parts, summed by field, with the `count` largest named."""
    parts, bases = found.parts, np.broadcast_to(found.base, found.parts.rows)
    width, numbers = parts.dense.shape[1], np.arange(parts.rows)
    rows = np.append(numbers.repeat(width), parts.entry_rows())
    slots = np.append(np.tile(np.arange(width), parts.rows), parts.slots)
    values = np.append(parts.dense, parts.values)
    vectors = encoder.vector_fields() if parts.vector_width else []
    for at, (start, stop) in enumerate(pairwise([0, *(it.stop for it in vectors)])):
        rows, slots = np.append(rows, numbers), np.append(slots, np.full(parts.rows, ~at))
        values = np.append(values, parts.vectors[:, start:stop].sum(axis=1, dtype=float))

    def field_of(slot: int) -> str:
        return encoder.field_name(slot) if slot >= 0 else " + ".join(vectors[~slot].fields)

    @cache
    def feature_of(slot: int) -> str:
        return encoder.name(slot) if slot >= 0 else vectors[~slot].name

    rows, slots, values = (it[values != 0] for it in (rows, slots, values))
    used, places = np.unique(slots, return_inverse=True)
    names, fields = np.unique(
        np.array([field_of(slot) for slot in used.tolist()], object), return_inverse=True
    )
    # A run is one field of one row, with its strongest feature first.
    cells = rows * len(names) + fields[places]
    order = np.lexsort((-np.abs(values), cells))
    firsts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    sums, strongest = np.add.reduceat(values[order], firsts), order[firsts]
    ranked = np.lexsort((-np.abs(sums), rows[strongest]))
    sums, strongest = sums[ranked], strongest[ranked]
    owners = rows[strongest]
    is_named = np.arange(len(owners)) - np.searchsorted(owners, owners) < count
    rests = np.bincount(owners, sums * ~is_named, parts.rows)
    scores = bases + np.bincount(owners, sums, parts.rows)
    listed = [
        Explanation(score=score, base=base, reasons=[], rest=rest)
        for score, base, rest in zip(scores.tolist(), bases.tolist(), rests.tolist(), strict=True)
    ]
    named = strongest[is_named]
    columns = owners[is_named], names[fields[places[named]]], sums[is_named], slots[named]
    for row, field, part, slot in zip(*(it.tolist() for it in columns), strict=True):
        reason = Reason(field=field, contribution=part, feature=feature_of(slot))
        listed[row]["reasons"].append(reason)
    return listed
