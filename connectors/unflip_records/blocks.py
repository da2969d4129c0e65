"""Records with the place that each came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from unflip_records.arrays import Ints
from unflip_records.records import Records

Position = dict[str, Any]  # JSON, stored in checkpoints


@dataclass
class Block:
    """Records read in one go, with the place of each."""

    records: Records
    source: str  # a file's name or a topic's address, with no secret in it
    places: dict[str, Ints]  # per record: "line", or "row", or "partition" and "offset"
    raw: Callable[[int], str]  # a record as it came, for the rejects file
    position: Position  # where reading resumes after this block
    undecodable: tuple[int, ...] = field(default=(), kw_only=True)  # rows with stray bytes replaced

    @property
    def size(self) -> int:
        return len(self.records)

    def origin(self, row: int) -> dict[str, Any]:
        return {"source": self.source, **{unit: int(n[row]) for unit, n in self.places.items()}}

    def where(self, row: int) -> str:
        """A record's origin in words, such as `clicks.csv line 1042`."""
        (_, source), *places = self.origin(row).items()
        return " ".join([source, *(f"{unit} {number}" for unit, number in places)])
