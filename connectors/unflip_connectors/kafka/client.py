"""The little that the source and the sink need from a client library."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from unflip_records.arrays import Ints

Offsets = dict[int, int]  # by partition


class Trouble(Exception):
    """A client's failure. Its message is a phrase with no secret in it."""


class Unavailable(Trouble):
    """It may pass: no answer in time, or no leader for now."""


class MissingTopic(Unavailable):
    def __init__(self) -> None:
        super().__init__("the topic does not exist")


class OutOfRange(Trouble):
    """The broker does not have the offset that was asked for."""


class Refused(Trouble):
    """Waiting will not help: wrong credentials, no permission, or damaged data."""


class Bounds(NamedTuple):
    """Each partition holds the offsets from its start up to, but not including, its end."""

    starts: Offsets
    ends: Offsets


class Messages(NamedTuple):
    values: list[bytes | None]
    partitions: Ints
    offsets: Ints
    reached: Offsets  # where reading goes on, past any gaps and transaction markers


class Consumer(Protocol):
    """A connection to one topic, used by one thread at a time. Timeouts are in seconds."""

    def partitions(self, timeout: float) -> list[int]: ...

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        """An open transaction is beyond the end."""

    def assign(self, offsets: Offsets) -> None:
        """Fetch these partitions from these offsets, and no others."""

    def release(self, partitions: Collection[int]) -> None:
        """Stop fetching these partitions."""

    def poll(self, limit: int, timeout: float) -> Messages:
        """What has been fetched. It waits only while there is nothing."""

    def commit(self, offsets: Offsets, timeout: float) -> None: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """Sends to one topic, and tries each message until it is acknowledged or refused."""

    def send(self, values: Sequence[bytes]) -> int:
        """Queue as many of the values as can be queued now, and return their number."""

    def flush(self, timeout: float) -> int:
        """Wait for acknowledgements, and return the number of messages still without one."""

    def close(self) -> None:
        """Drop whatever is still queued."""
