"""The outputs that a replay holds until its end, when every verified label has come."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from unflip.batches import Column
from unflip.columns import Values
from unflip.engine.job import Job
from unflip.origins import Origins
from unflip.overwrite import table_format
from unflip.review.cleaned import COLUMNS, Spool, own_name
from unflip.review.context import rows_as_read
from unflip.runtime.lines import ColumnTable
from unflip.runtime.outputs import SinkOutputs, table_of
from unflip.summary import Row
from unflip_connectors.opening import is_topic
from unflip_records.arrays import Ints
from unflip_records.blocks import Block

_SORTED_ROWS = 8192  # in one write


class FinalOutputs:
    """A job's `Outputs`, of which `cleaned` and `inferred` are written only by `finish`."""

    def __init__(
        self, job: Job, outputs: SinkOutputs, addresses: Mapping[str, str], *, is_shuffled: bool
    ) -> None:
        self._job, self._outputs, self._addresses = job, outputs, addresses
        self._is_shuffled, self._format = is_shuffled, table_format(addresses.get("cleaned", ""))
        self._inferred, self._input = Spool(), Spool()

    def wants(self, name: str) -> bool:
        return self._outputs.wants(name)

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if name != "inferred":
            self._outputs.write(name, origins, columns)
        elif self.wants(name) and len(origins.events):
            self._inferred.add(
                table_of(origins, columns, with_places=is_topic(self._addresses[name]))
            )

    def record(self, block: Block, numbers: Ints) -> None:
        """Keep a block's records as the input had them."""
        rows = rows_as_read(block.records, keeps_spelling=self._format in ("csv", "tsv"))
        if not block.records.tabular:  # JSON keeps its nesting
            for row in np.flatnonzero(block.records.usable()).tolist():
                with suppress(ValueError, RecursionError):
                    whole = json.loads(block.raw(row), parse_constant=lambda _: None)
                    rows[row] = whole if isinstance(whole, dict) else rows[row]
        places = [tuple(block.origin(row).values()) for row in range(len(rows) * self._is_shuffled)]
        self._input.add((numbers, rows, places))

    def finish(self) -> None:
        """Write what was held."""
        verified = self._job.cleaning.verified.by_event()
        for table in self._inferred:
            self._outputs.append("inferred", _with_verified(table, verified))
        if not self.wants("cleaned"):
            return
        cleaned = self._job.cleaning.labels()

        def blocks() -> Iterator[tuple[Ints, list[Row]]]:
            """The records that are events, each with its place among the cleaned labels."""
            for numbers, rows in self._in_input_order():
                at = np.minimum(np.searchsorted(cleaned.events, numbers), len(cleaned.events) - 1)
                if len(kept := np.flatnonzero(cleaned.events[at] == numbers)):
                    yield at[kept], [rows[row] for row in kept.tolist()]

        if not len(cleaned.events):
            return
        header = dict.fromkeys(name for _, rows in blocks() for row in rows for name in row)
        for at, rows in blocks():
            added = {name: it[at].tolist() for name, it in zip(COLUMNS, cleaned[1:], strict=True)}
            self._write_cleaned(list(header), rows, added)

    def _in_input_order(self) -> Iterator[tuple[Ints, list[Row]]]:
        if not self._is_shuffled:
            yield from ((numbers, rows) for numbers, rows, _ in self._input)
            return
        records = [it for block in self._input for it in zip(*block, strict=True)]
        records.sort(key=lambda it: it[2])
        for start in range(0, len(records), _SORTED_ROWS):
            numbers, rows, _ = zip(*records[start : start + _SORTED_ROWS], strict=True)
            yield np.array(numbers), list(rows)

    def _write_cleaned(
        self, header: list[str], rows: list[Row], added: dict[str, list[Any]]
    ) -> None:
        if self._format:
            own = {own_name(name): [row.get(name) for row in rows] for name in header}
            columns = {name: Values(it) for name, it in (own | added).items()}
            self._outputs.append("cleaned", ColumnTable(len(rows), columns))
            return
        objects = (
            {
                **{own_name(name): it for name, it in row.items()},
                **dict(zip(added, more, strict=True)),
            }
            for row, *more in zip(rows, *added.values(), strict=True)
        )
        lines = "".join(json.dumps(it, ensure_ascii=False) + "\n" for it in objects)
        self._outputs.append("cleaned", lines.encode(errors="replace"))


def _with_verified(table: ColumnTable, verified: Mapping[int, Any]) -> ColumnTable:
    columns, events = dict(table.columns), table.columns["event"].tolist()
    if not (is_verified := np.array([event in verified for event in events])).any():
        return table
    words = zip(events, columns["label"].tolist(), strict=True)
    columns["label"] = Values([verified.get(event, word) for event, word in words])
    columns["confidence"] = np.where(is_verified, 1.0, columns["confidence"].tolist())
    columns["calibrated"] = is_verified | columns["calibrated"].tolist()
    return ColumnTable(table.rows, columns)
