"""Rows as JSON lines in files and topics, or as tables."""

from collections.abc import Mapping

from unflip.batches import Column
from unflip.engine.scoring import as_rows
from unflip.origins import Origins
from unflip.review.sheet import Sheet, is_sheet
from unflip.runtime.lines import json_lines
from unflip_connectors.base import Mark, Sink
from unflip_connectors.files.sink import FileSink
from unflip_connectors.opening import is_topic

_PLACED = ("rejects", "suspects", "audit_queue")  # as are all lines for a topic


class SinkOutputs:
    """The sinks in use, by the name of their option."""

    def __init__(self, sinks: Mapping[str, Sink] = {}, addresses: Mapping[str, str] = {}) -> None:
        self.sinks, self.addresses = dict(sinks), dict(addresses)
        self._sheets = {
            name: Sheet(sink.header)
            for name, sink in sinks.items()
            if isinstance(sink, FileSink) and is_sheet(name, addresses[name])
        }

    @property
    def connected(self) -> bool:
        return all(sink.connected for sink in self.sinks.values())

    def wants(self, name: str) -> bool:
        return name in self.sinks

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if name not in self.sinks or not len(origins.events):
            return
        if name in self._sheets:
            lines = self._sheets[name].lines(as_rows(origins, columns, with_places=name in _PLACED))
        else:
            with_places = name in _PLACED or is_topic(self.addresses[name])
            lines = json_lines(origins, columns, with_places=with_places)
        self.sinks[name].write(lines)

    def sync(self) -> dict[str, Mark | None]:
        """Make every output durable, and give the mark of each file."""
        return {name: sink.sync() for name, sink in self.sinks.items()}
