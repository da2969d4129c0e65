"""Predictions, suspects and rejects as JSON lines."""

import io
import signal
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from unflip.steps import Origins, Predictions, Suspects, to_json
from unflip_connectors.base import Mark, Sink
from unflip_records.blocks import Block


class Outputs:
    """The sinks in use, by the name of their option. Lines for `topics` carry their origin."""

    def __init__(
        self, sinks: Mapping[str, Sink] = {}, topics: frozenset[str] = frozenset()
    ) -> None:
        self.sinks, self.topics = dict(sinks), topics

    def sync(self) -> dict[str, Mark | None]:
        """Make every output durable, and give the mark of each file."""
        return {name: sink.sync() for name, sink in self.sinks.items()}

    def write_predictions(
        self, origins: Origins, verdicts: Predictions, names: list[str] | None
    ) -> None:
        if "predictions" not in self.sinks or not len(origins.events):
            return
        if names is None:
            columns = {"prediction": verdicts.predicted[:, 0], "probability": verdicts.scores[:, 0]}
            self._write("predictions", origins, columns)
            return
        lines = map(
            to_json, predictions(origins, verdicts, names, with_places="predictions" in self.topics)
        )
        self.sinks["predictions"].write(("\n".join(lines) + "\n").encode())

    def write_suspects(self, suspects: Suspects) -> None:
        if "suspects" in self.sinks and len(suspects.origins.events):
            self._write(
                "suspects", suspects.origins, {"event": suspects.origins.events, **suspects.columns}
            )

    def write_rejects(self, block: Block, rows: list[int]) -> None:
        if "rejects" in self.sinks and rows:
            problems = block.records.problems
            lines = (
                {**block.origin(r), **problems[r]._asdict(), "record": block.raw(r)} for r in rows
            )
            self.sinks["rejects"].write("".join(to_json(line) + "\n" for line in lines).encode())

    def _write(self, name: str, origins: Origins, columns: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        frame = {
            key: c.tolist() if c.dtype == object else np.ascontiguousarray(c)
            for key, c in columns.items()
        }
        _polars().DataFrame(frame).write_ndjson(buffer)
        lines = buffer.getvalue()
        if origins.ids or name in self.topics:
            stamped = origins.tolist(with_places=name in self.topics)
            heads = (_head(id_, place) for _, id_, place in stamped)
            lines = b"".join(
                head + line[1:] for head, line in zip(heads, lines.splitlines(True), strict=True)
            )
        self.sinks[name].write(lines)


def predictions(
    origins: Origins, verdicts: Predictions, names: list[str] | None, *, with_places: bool = False
) -> list[dict[str, Any]]:
    """One object for each row: its id if it has one, the prediction, and how sure that is."""
    rows = zip(
        origins.tolist(with_places=with_places), *(part.tolist() for part in verdicts), strict=True
    )
    objects = []
    for (_, id_, place), scores, predicted, known in rows:
        head = {} if id_ is None else {"id": id_}
        if names is None:
            body = {"prediction": predicted[0], "probability": scores[0]}
        else:
            chosen = [
                name for name, is_chosen in zip(names[:known], predicted, strict=False) if is_chosen
            ]
            body = {"prediction": chosen, "scores": dict(zip(names[:known], scores, strict=False))}
        objects.append({**head, **(place or {}), **body})
    return objects


@cache
def _polars() -> Any:
    """Importing Polars hooks SIGINT, which would then interrupt a write and skip the checkpoint."""
    import polars

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return polars


def _head(id_: str | int | None, place: dict[str, Any] | None) -> bytes:
    """The start of a JSON object, up to where its other keys follow."""
    if place is None and isinstance(id_, int):
        return b'{"id":%d,' % id_
    fields = {**({} if id_ is None else {"id": id_}), **(place or {})}
    return to_json(fields)[:-1].encode() + b"," * bool(fields)
