"""What the parts of the streaming learner need to take in the workers' copies of themselves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unflip.learners.nmld.linear import LinearModel
from unflip.state import Alignment
from unflip_records.arrays import Floats, Indices


class Past(NamedTuple):
    """How much is still remembered of the model that all workers began with."""

    in_parts: list[float]
    in_whole: float

    @property
    def own_share(self) -> float:
        """Added to the parts' sums, this share of the first model's leaves one faded copy."""
        return self.in_whole - sum(self.in_parts)


def merged_shape(models: Sequence[LinearModel], alignments: Sequence[Alignment]) -> tuple[int, int]:
    """The slots and the labels that the models use together."""
    pairs = list(zip(models, alignments, strict=True))
    return (
        max(int(places.slots[: model.slots].max(initial=-1)) + 1 for model, places in pairs),
        max(int(places.labels[: model.labels].max(initial=-1)) + 1 for model, places in pairs),
    )


def add_aligned(total: Floats, table: Floats, *places: Indices) -> None:
    """Add a worker's `table` to `total`, where `places` says for each leading axis where to."""
    index = (place[:length] for place, length in zip(places, table.shape, strict=False))
    np.add.at(total, np.ix_(*index), table)
