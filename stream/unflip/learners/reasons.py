"""Why an event got its score, in the user's field names."""

from collections import defaultdict
from typing import TypedDict

import numpy as np

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.base import Explaining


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
    parts, bases = learner.contributions(batch)
    columns, explanations = np.arange(parts.dense.shape[1]), []
    for row, base in enumerate(np.broadcast_to(bases, parts.rows).tolist()):
        entries = slice(parts.starts[row], parts.starts[row + 1])
        slots = np.append(columns, parts.slots[entries]).tolist()
        values = np.append(parts.dense[row], parts.values[entries]).tolist()
        ranked = _by_field(encoder, slots, values)
        rest = sum((reason["contribution"] for reason in ranked[count:]), 0.0)
        explanations.append(
            Explanation(score=base + sum(values), base=base, reasons=ranked[:count], rest=rest)
        )
    return explanations


def _by_field(encoder: Encoder, slots: list[int], values: list[float]) -> list[Reason]:
    parts: dict[str, dict[int, float]] = defaultdict(dict)
    for slot, value in zip(slots, values, strict=True):
        if value:
            parts[encoder.field_name(slot)][slot] = value
    reasons = [
        Reason(
            field=field,
            contribution=sum(own.values()),
            feature=encoder.name(max(own.items(), key=lambda item: abs(item[1]))[0]),
        )
        for field, own in parts.items()
    ]
    return sorted(reasons, key=lambda reason: -abs(reason["contribution"]))
