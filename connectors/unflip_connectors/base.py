"""What the engine needs from a source and from a sink."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from unflip_records.blocks import Block, Position

Mark = list[int]  # a file's length, and a checksum of its last bytes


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
    lost: int = 0  # offsets that retention took unread, or that were cut from a log once read
    gaps: int = 0  # places where events may be missing, in unknown number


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
    @property
    def connected(self) -> bool:
        """False while `write` and `sync` may have to wait out an outage. Any thread may ask."""

    def write(self, lines: bytes) -> None:
        """Send whole JSON lines, without waiting for them to be durable."""

    def sync(self) -> Mark | None:
        """Make all that was written durable. A file returns a mark, to be cut back to."""

    def close(self) -> None: ...
