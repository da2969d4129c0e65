"""The events that are worth an audit."""

from typing import Any

import numpy as np

from unflip.batches import Column, Outputs
from unflip.columns import Values
from unflip.options.settings import Settings
from unflip.review.context import Contents
from unflip.review.listing import Row, listed
from unflip.review.memory import Kept
from unflip.store.ids import Ids
from unflip_records.arrays import Hashes

OUTPUT = "audit_queue"
_LISTED = 100


class QueueWriter:
    """Writes queued events with what a reviewer needs, and lists the newest for the summary."""

    def __init__(self, settings: Settings, target: Any) -> None:
        """`target` is an `Auditable` one."""
        self._audit_field, self._target = settings.audit_label, target
        self.newest: list[Row] = []

    def write(self, events: Kept, ids: Ids, outputs: Outputs, *, is_listed: bool) -> None:
        if not (is_listed or outputs.wants(OUTPUT)):
            return
        origins = events.step.origins._replace(ids=ids.take)
        rows = np.arange(len(origins.events))
        columns: dict[str, Column] = {
            "label": self._target.words(events.step.labels.seen, origins.events),
            **self._target.columns(events.predictions, origins.events),
            "chance": events.chance,
        }
        if outputs.wants(OUTPUT):
            answer = {self._audit_field: Values([None] * len(rows))}
            more: dict[str, Column] = {
                "event": origins.events,
                "record": Contents(origins),
            }
            outputs.write(OUTPUT, origins, {**answer, **columns, **more})
        if is_listed:
            self.newest = (self.newest + listed(origins, columns, rows[-_LISTED:]))[-_LISTED:]

    def keys(self) -> Hashes:
        return Ids.of([row["id"] for row in self.newest]).keys
