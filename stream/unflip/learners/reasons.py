"""Why an event got its score, in the user's field names."""

from itertools import pairwise
from typing import NamedTuple, TypedDict, cast

import numpy as np

from unflip.batches import Column
from unflip.columns import ObjectLists, Words
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import Contributions, Explaining
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled, inlined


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


class _Parts(NamedTuple):
    """Rows of contributions. Their features are numbered, the dense ones first."""

    dense: Floats
    starts: Ints
    features: Ints
    values: Floats
    fields: Ints  # by feature


class _Tally(NamedTuple):
    """One row's parts, by field."""

    sums: Floats
    largest: Floats  # the size of the strongest feature's part, or 0 for a field with none
    strongest: Ints
    used: Ints  # the fields that have a part


class _Ranked(NamedTuple):
    """[place, row]: the strongest feature and the sum of each field that is named."""

    features: Ints
    sums: Floats
    counts: Ints
    rests: Floats


def contributions_of(learner: object, batch: Batch) -> Contributions:
    """Raises ValueError for a learner that cannot give them."""
    if not isinstance(learner, Explaining):
        raise ValueError("this learner cannot say what each field adds to a score.")
    return learner.contributions(batch)


def strongest_reasons(
    learner: object, encoder: Encoder, batch: Batch, count: int
) -> list[Explanation]:
    """For each row, the `count` fields that move its score most."""
    columns = reason_columns(contributions_of(learner, batch), encoder, count)
    rows = zip(*(it.tolist() for it in columns.values()), strict=True)
    return [cast(Explanation, dict(zip(columns, row, strict=True))) for row in rows]


def reason_columns(found: Contributions, encoder: Encoder, count: int) -> dict[str, Column]:
    """The keys of an `Explanation`: each row's parts by field, with the `count` largest named."""
    parts, rows = found.parts, found.parts.rows
    vectors = encoder.vector_fields() if parts.vector_width else []
    spans = pairwise([0, *(it.stop for it in vectors)])
    by_vector = [parts.vectors[:, start:stop].sum(axis=1, dtype=float) for start, stop in spans]
    dense = np.column_stack([parts.dense, *by_vector])
    used, features = np.unique(parts.slots, return_inverse=True)
    # The vectors stand as the slots ~0, ~1 and so on.
    slots = [*range(parts.dense.shape[1]), *range(-1, ~len(vectors), -1), *used.tolist()]
    spelled = [
        encoder.field_name(it) if it >= 0 else " + ".join(vectors[~it].fields) for it in slots
    ]
    names, fields = np.unique(np.array(spelled, object), return_inverse=True)

    shape = min(count, len(names)), rows
    ranked = _Ranked(
        np.zeros(shape, np.int64), np.zeros(shape), np.zeros(rows, int), np.zeros(rows)
    )
    tally = _Tally(*np.zeros((2, len(names))), *np.zeros((2, len(names)), np.int64))
    given = _Parts(dense, parts.starts, dense.shape[1] + features, parts.values, fields)
    _rank(given, tally, ranked)

    places: list[dict[str, Words | Floats]] = []
    for strongest, sums in zip(ranked.features, ranked.sums, strict=True):
        named, which = np.unique(strongest, return_inverse=True)
        own = (slots[it] for it in named.tolist())
        words = [encoder.name(it) if it >= 0 else vectors[~it].name for it in own]
        field = Words(names[fields[named]].tolist(), which)
        places.append({"field": field, "contribution": sums, "feature": Words(words, which)})
    return {
        "score": found.base + ranked.sums.sum(axis=0) + ranked.rests,
        "base": found.base,
        "reasons": ObjectLists(places, ranked.counts),
        "rest": ranked.rests,
    }


@inlined
def _add_part(tally: _Tally, used: int, field: int, feature: int, value: float) -> int:
    """Gives the number of fields that now have a part."""
    if value == 0.0:
        return used
    if tally.largest[field] == 0.0:
        tally.used[used], tally.sums[field], used = field, 0.0, used + 1
    tally.sums[field] += value
    if abs(value) > tally.largest[field]:
        tally.largest[field], tally.strongest[field] = abs(value), feature
    return used


@compiled
def _rank(parts: _Parts, tally: _Tally, ranked: _Ranked) -> None:
    for row in range(len(parts.dense)):
        used = 0
        for feature in range(parts.dense.shape[1]):
            used = _add_part(tally, used, parts.fields[feature], feature, parts.dense[row, feature])
        for entry in range(parts.starts[row], parts.starts[row + 1]):
            feature = parts.features[entry]
            used = _add_part(tally, used, parts.fields[feature], feature, parts.values[entry])
        fields, ranked.counts[row] = tally.used[:used], min(used, len(ranked.sums))
        for place in range(ranked.counts[row]):  # a selection sort, as far as it is needed
            best = place
            for other in range(place + 1, used):
                lead = abs(tally.sums[fields[other]]) - abs(tally.sums[fields[best]])
                best = other if lead > 0 or (lead == 0 and fields[other] < fields[best]) else best
            fields[place], fields[best] = fields[best], fields[place]
            ranked.features[place, row] = tally.strongest[fields[place]]
            ranked.sums[place, row] = tally.sums[fields[place]]
        for place, field in enumerate(fields):
            ranked.rests[row] += tally.sums[field] * (place >= ranked.counts[row])
            tally.largest[field] = 0.0
