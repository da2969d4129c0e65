"""Readable names for features: `price`, `vector[3]`, `city=Paris` and `note:refund`."""

import numpy as np
from numpy.typing import NDArray

from unflip.features.cell_loop import WHOLE_CELL
from unflip_records.records import LIST_SUFFIX, Records


def slot_names(records: Records, features: NDArray[np.void]) -> list[bytes]:
    """A name for each of `features`, which are of `encoding.FEATURE`."""
    cells, at = records.cells, features["cell"]
    is_word = ~features["measured"] & (features["begin"] != WHOLE_CELL)
    begins = np.where(is_word, features["begin"], cells.begin[at])
    ends = np.where(is_word, features["end"], cells.end[at])
    text, fields = cells.text.data, [f"{field}=".encode() for field in records.fields]
    spans = zip(cells.field[at].tolist(), begins.tolist(), ends.tolist(), strict=True)
    names = [fields[field] + text[begin:end] for field, begin, end in spans]
    for index in np.flatnonzero(features["measured"] | is_word | (begins == ends)).tolist():
        field, place = records.fields[cells.field[at[index]]], features["place"][index]
        if is_word[index]:
            name = f"{field}:{str(text[begins[index] : ends[index]], 'utf-8', 'replace').lower()}"
        elif not features["measured"][index]:
            name = f"{field}={records.spelling(at[index])}"
        else:
            name = field if place == WHOLE_CELL else f"{field.removesuffix(LIST_SUFFIX)}[{place}]"
        names[index] = name.encode()
    return names
