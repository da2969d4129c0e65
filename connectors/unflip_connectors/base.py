"""What the engine needs from a source and from a sink."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from unflip_records.arrays import Ints
from unflip_records.records import Records

Position = dict[str, Any]  # JSON, stored in checkpoints
Mark = list[int]  # a file's length, and a checksum of its last bytes


@dataclass
class Block:
    """Records read in one go, with the place of each."""

    records: Records
    source: str  # a file's name or a topic's address, with no secret in it
    places: dict[str, Ints]  # per record: "line", or "row", or "partition" and "offset"
    raw: Callable[[int], str]  # a record as it came, for the rejects file
    position: Position  # where reading resumes after this block

    @property
    def size(self) -> int:
        return len(self.records)

    def origin(self, row: int) -> dict[str, Any]:
        return {"source": self.source, **{unit: int(n[row]) for unit, n in self.places.items()}}

    def where(self, row: int) -> str:
        """A record's origin in words, such as `clicks.csv line 1042`."""
        (_, source), *places = self.origin(row).items()
        return " ".join([source, *(f"{unit} {number}" for unit, number in places)])


class Range(NamedTuple):
    """A stretch of a source that one worker reads."""

    start: Position
    stop: Position
    records: int  # at most


@dataclass(frozen=True)
class SourceStatus:
    connected: bool = True
    lag: dict[str, int] = field(default_factory=dict)  # records not yet read, by partition
    progress: float | None = None  # the share read, where the end is known
    lost: int = 0  # offsets skipped because retention removed them


class Source(Protocol):
    """One thread reads. `commit` and `status` may be called from another."""

    def seek(self, start: Position, stop: Position | None = None) -> None:
        """Read on from `start`, and end at `stop` if there is one."""

    def read(self, limit: int) -> Block | None:
        """At most `limit` records, or None at the end.

        A live source waits briefly, and returns an empty block if nothing came.
        """

    def split(self, shards: int, size: int) -> list[Range] | None:
        """Pass over up to `shards` ranges of about `size` records, without parsing them.

        The list is empty while a live source has nothing new, and None at the end.
        """

    def position(self) -> Position:
        """Where the next `read` or `split` begins."""

    def commit(self, position: Position) -> None:
        """Tell whoever watches the source that all before `position` is checkpointed."""

    def status(self) -> SourceStatus:
        """The latest known health. It never blocks."""

    def close(self) -> None: ...


class Sink(Protocol):
    def write(self, lines: bytes) -> None:
        """Send whole JSON lines, without waiting for them to be durable."""

    def sync(self) -> Mark | None:
        """Make all that was written durable. A file returns a mark, to be cut back to."""

    def close(self) -> None: ...
