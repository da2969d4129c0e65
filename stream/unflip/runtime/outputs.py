"""Rows as JSON lines, in files and topics."""

from collections.abc import Mapping

from unflip.origins import Origins
from unflip.runtime.lines import json_lines
from unflip.steps import Column
from unflip_connectors.base import Mark, Sink
from unflip_connectors.opening import is_topic

_PLACED = ("rejects",)  # as are all lines for a topic


class SinkOutputs:
    """The sinks in use, by the name of their option."""

    def __init__(self, sinks: Mapping[str, Sink] = {}, addresses: Mapping[str, str] = {}) -> None:
        self.sinks, self.addresses = dict(sinks), dict(addresses)

    @property
    def connected(self) -> bool:
        return all(sink.connected for sink in self.sinks.values())

    def wants(self, name: str) -> bool:
        return name in self.sinks

    def write(self, name: str, origins: Origins, columns: Mapping[str, Column]) -> None:
        if name in self.sinks and len(origins.events):
            with_places = name in _PLACED or is_topic(self.addresses[name])
            self.sinks[name].write(json_lines(origins, columns, with_places=with_places))

    def sync(self) -> dict[str, Mark | None]:
        """Make every output durable, and give the mark of each file."""
        return {name: sink.sync() for name, sink in self.sinks.items()}
