"""Where records lie in their sources, as columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.blocks import Block

Place = dict[str, Any]  # such as {"source": "clicks.csv", "line": 1042}
Form = tuple[str, ...]  # a source's name, and then its units
MOST_UNITS = 2  # a partition and an offset


class Places(NamedTuple):
    """Where some records lie in their sources: a file and line, or a partition and offset."""

    forms: list[Form]  # an empty one stands for an unknown place
    form: Ints  # per row: an index into `forms`
    numbers: Ints  # (rows, MOST_UNITS)

    @classmethod
    def of_block(cls, block: Block) -> "Places":
        if not block.places:  # its records come from many blocks, as when they are shuffled
            return cls.of([block.origin(row) for row in range(block.size)])
        numbers = np.zeros((block.size, MOST_UNITS), np.int64)
        for unit, values in enumerate(block.places.values()):
            numbers[:, unit] = values
        return cls([(block.source, *block.places)], np.zeros(block.size, np.int64), numbers)

    @classmethod
    def of(cls, places: Sequence[Place | None]) -> "Places":
        forms: dict[Form, int] = {}
        form, numbers = np.empty(len(places), np.int64), np.zeros((len(places), MOST_UNITS), int)
        for row, place in enumerate(places):
            units = {unit: n for unit, n in (place or {}).items() if unit != "source"}
            form[row] = forms.setdefault((place["source"], *units) if place else (), len(forms))
            numbers[row, : len(units)] = list(units.values())
        return cls(list(forms), form, numbers)

    def take(self, rows: Ints) -> "Places":
        return Places(self.forms, self.form[rows], self.numbers[rows])

    def tolist(self) -> list[Place | None]:
        forms = map(self.forms.__getitem__, self.form.tolist())
        return [
            {"source": form[0], **dict(zip(form[1:], numbers, strict=False))} if form else None
            for form, numbers in zip(forms, self.numbers.tolist(), strict=True)
        ]
