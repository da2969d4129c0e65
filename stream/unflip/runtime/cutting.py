"""A block made of the records of others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.blocks import Block
from unflip_records.records import Records, concatenate, starts_of


class Rows(NamedTuple):
    block: Block
    rows: Ints  # rising


def block_of(parts: Sequence[Rows], order: Ints | None = None) -> Block:
    """The records of `parts`, which have one source, one after another or else in `order`."""
    block, rows = parts[0]
    if len(parts) == 1 and len(rows) == block.size:
        return block
    if len(parts) == 1:
        records, order = _some(block.records, rows), None
    else:
        records = concatenate([_some(it.block.records, it.rows) for it in parts])
    at = np.arange(len(records)) if order is None else order
    starts = starts_of([len(part.rows) for part in parts])

    def raw(row: int) -> str:
        index = int(np.searchsorted(starts, at[row], side="right")) - 1
        return parts[index].block.raw(int(parts[index].rows[at[row] - starts[index]]))

    places = {
        unit: np.concatenate([it.block.places[unit][it.rows] for it in parts])[at]
        for unit in block.places
    }
    is_stray = np.concatenate([np.isin(it.rows, it.block.undecodable) for it in parts])[at]
    undecodable = tuple(np.flatnonzero(is_stray).tolist())
    records = records if order is None else records.take(order)
    position = parts[-1].block.position
    return Block(records, block.source, places, raw, position, undecodable=undecodable)


def _some(records: Records, rows: Ints) -> Records:
    """A run of records shares its cells with the rest."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    if stop - start > len(rows):
        return records.take(rows)
    starts = records.cells.starts[start : stop + 1]
    return replace(
        records,
        cells=records.cells.select(starts - starts[0], slice(starts[0], starts[-1])),
        problems={row - start: it for row, it in records.problems.items() if start <= row < stop},
        weights=None if records.weights is None else records.weights[start:stop],
    )
