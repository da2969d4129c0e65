"""Readable names for features: `price`, `vector[3]`, `city=Paris`, `note:refund`, `when@hour=9`."""

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, WORD_SLOT, sources_of
from unflip.features.calendar import part_names
from unflip.features.cell_loop import AS_LEVEL, AS_NUMBER, AS_WORDS, Readings
from unflip.features.fields import BlockFields
from unflip.features.vocabulary import NAME_BYTES, stored_name
from unflip_records.arrays import Bytes, Flags, Indices
from unflip_records.characters import LOWER_CASE_BIT, SPACE
from unflip_records.records import LIST_SUFFIX, Records


def describe_slots(
    records: Records, fields: BlockFields, readings: Readings, origins: NDArray[np.void]
) -> tuple[list[bytes], NDArray[np.void]]:
    """The name and the source of each new slot. `origins` are of `slot_loop.ORIGIN`."""
    cells, items = records.cells, readings.items.take(origins["item"])
    at, is_word, is_number = items["cell"], items["form"] == AS_WORDS, items["form"] >= AS_NUMBER
    begins = np.where(is_word, origins["begin"], cells.begin[at])
    ends = np.where(is_word, origins["end"], cells.end[at])
    values = _spans(cells.text, begins, ends, is_word)
    used, which = np.unique(2 * cells.field[at] + is_word, return_inverse=True)
    prefixes = [stored_name(records.fields[it // 2] + "=:"[it % 2]) for it in used.tolist()]
    joined = np.char.add(np.array(prefixes)[which], values.view(f"S{values.shape[1]}").ravel())
    names: list[bytes] = joined.astype(f"S{min(joined.itemsize, NAME_BYTES)}").tolist()

    table = fields.cells.field[at]
    is_time = ((fields.rows["clock"] != 0) | (fields.rows["strays"] > 0))[table]
    parts: dict[int, str] = {}
    for key in np.unique(fields.rows["key"][table[is_time]]):
        parts |= part_names(key)
    is_special = is_number | is_time | (begins == ends) | (is_word & (values >= 0x80).any(axis=1))
    for index in np.flatnonzero(is_special).tolist():
        key, _, cell, form = items[index].item()
        name = records.fields[cells.field[cell]]
        if key in parts:
            name += f"@{parts[key]}"
        elif form == AS_WORDS:
            name += (
                f":{str(cells.text[begins[index] : ends[index]].data, 'utf-8', 'replace').lower()}"
            )
        elif form < AS_NUMBER:
            name += f"={records.spelling(cell)}"
        elif form > AS_NUMBER:
            name = f"{name.removesuffix(LIST_SUFFIX)}[{form}]"
        names[index] = stored_name(name)
    is_number |= items["form"] == AS_LEVEL
    kinds = np.where(is_number, NUMBER_SLOT, np.where(is_word, WORD_SLOT, CATEGORY_SLOT))
    return names, sources_of(fields.places[table], kinds)


def _spans(text: Bytes, begins: Indices, ends: Indices, lower: Flags) -> Bytes:
    """A row of bytes for each span, filled up with zeros."""
    offsets = np.arange(np.clip((ends - begins).max(), 1, NAME_BYTES), dtype=np.int32)
    rows: Bytes = text.take(begins[:, None] + offsets, mode="clip")
    rows[rows == 0] = SPACE
    rows[lower[:, None] & (rows >= ord("A")) & (rows <= ord("Z"))] += LOWER_CASE_BIT
    rows *= offsets < (ends - begins)[:, None]
    return rows
