"""A caller's frame or dicts as blocks, and outputs in the same form."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from unflip.batches import Column
from unflip.engine.scoring import as_rows
from unflip.features.frames import frame_records
from unflip.origins import Origins
from unflip.review.cleaned import COLUMNS, CleanedLabels, own_name
from unflip_records.blocks import Block
from unflip_records.objects import from_objects

SOURCE, BLOCK_ROWS = "events", 8192


def as_events(events: Any) -> Any:
    """A Narwhals frame, or a list."""
    frame = nw.from_native(events, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    if isinstance(events, Mapping):
        return [events]
    if isinstance(events, str | bytes | np.ndarray) or not isinstance(events, Iterable):
        kinds = "a pandas, Polars or pyarrow frame, or a list of dicts"
        raise ValueError(f"events must be {kinds}, not {type(events).__name__}.")
    return list(events)


def blocks_of(events: Any, first_row: int, size: int) -> Iterator[Block]:
    for start in range(0, len(events), size):
        yield _block(events[start : start + size], first_row + start)


def _block(events: Any, first_row: int) -> Block:
    is_list = isinstance(events, list)

    def raw(row: int) -> str:
        return str(events[row] if is_list else events[row : row + 1].rows(named=True)[0])

    records = from_objects(events) if is_list else frame_records(events.to_native())
    return Block(records, SOURCE, {"row": np.arange(len(events)) + first_row}, raw, {})


class Collected:
    """Outputs that stay columns until somebody asks for them."""

    def __init__(self, *, has_queue: bool = False) -> None:
        self._has_queue = has_queue
        self._written: dict[str, list[tuple[Origins, Mapping[str, Column]]]] = {}

    def wants(self, name: str) -> bool:
        return name != "audit_queue" or self._has_queue  # to want one is to ask for audits

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if len(origins.events):
            self._written.setdefault(name, []).append((origins, columns))

    def rows(self, name: str, *, with_places: bool = False) -> list[dict[str, Any]]:
        written = self._written.get(name, [])
        return [row for it in written for row in as_rows(*it, with_places=with_places)]

    def like(self, events: Any, first_event: int) -> Any:
        """The predictions, in the form that `events` came in, and with their rows' index."""
        rows = self.rows("predictions")
        if isinstance(events, list):
            return rows
        keys = dict.fromkeys(key for row in rows for key in row) or ("prediction",)
        table = {key: _alike([row.get(key) for row in rows]) for key in keys}
        frame = nw.from_dict(table, backend=nw.get_native_namespace(events)).to_native()
        if (index := nw.maybe_get_index(events)) is not None:
            numbers = [origins.events for origins, _ in self._written.get("predictions", [])]
            frame.index = index[np.concatenate([[], *numbers]).astype(int) - first_event]
        return frame


def with_cleaned(slices: list[Any], cleaned: CleanedLabels) -> Any:
    """The events among all records so far, with their cleaned labels, in the first one's form."""
    parts: list[Any] = []
    first = 1
    for events in slices:
        at = np.arange(*np.searchsorted(cleaned.events, [first, first + len(events)]))
        rows, first = (cleaned.events[at] - first).tolist(), first + len(events)
        added = {name: it[at].tolist() for name, it in zip(COLUMNS, cleaned[1:], strict=True)}
        if rows and isinstance(events, list):
            own = ({own_name(name): it for name, it in events[row].items()} for row in rows)
            pairs = zip(own, *added.values(), strict=True)
            parts.append([event | dict(zip(COLUMNS, more, strict=True)) for event, *more in pairs])
        elif rows:
            frame = events[rows].rename(
                {it: own_name(it) for it in COLUMNS if it in events.columns}
            )
            backend = nw.get_native_namespace(frame)
            columns = (nw.new_series(name, it, backend=backend) for name, it in added.items())
            parts.append(frame.with_columns(*columns))
    if parts and not any(isinstance(it, list) for it in parts):
        return nw.concat(parts, how="diagonal").to_native()
    return [row for it in parts for row in (it if isinstance(it, list) else it.rows(named=True))]


def _alike(values: list[Any]) -> list[Any]:
    """A frame's column has one type: maps get the same keys, and mixed ids become text."""
    if values and isinstance(values[-1], dict):
        return [{**dict.fromkeys(values[-1], 0.0), **value} for value in values]
    if {int, str} <= set(map(type, values)):
        return [value if value is None else str(value) for value in values]
    return values
