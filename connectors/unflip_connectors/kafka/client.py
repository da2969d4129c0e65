"""The little that the source and the sink need from a client library."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from unflip_records.arrays import Ints

Offsets = dict[int, int]  # by partition
Epochs = dict[int, int]  # by partition: a count that rises with each change of leader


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
    epochs: Epochs  # of the present leaders, where the broker tells them
    topic_id: str | None  # new when the topic is made again


class Messages(NamedTuple):
    values: list[bytes | None]
    keys: list[bytes | None]  # empty, unless keys are read
    partitions: Ints
    offsets: Ints
    reached: Offsets  # where reading goes on, past any gaps and transaction markers
    epochs: Epochs  # of the leader that wrote each partition's last message


def known_epochs(epochs: Mapping[int, int | None]) -> Epochs:
    return {key: epoch for key, epoch in epochs.items() if epoch is not None and epoch >= 0}


class Consumer(Protocol):
    """A connection to one topic, used by one thread at a time. Timeouts are in seconds."""

    def partitions(self, timeout: float) -> list[int]: ...

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        """An open transaction is beyond the end."""

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        """The first offset at or after a time in milliseconds, where there is one."""

    def cuts(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        """Where the log of each of `epochs` now ends, if before its offset. `assign` afterwards."""

    def assign(self, offsets: Offsets) -> None:
        """Fetch these partitions from these offsets, and no others."""

    def release(self, partitions: Collection[int]) -> None:
        """Stop fetching these partitions."""

    def pause(self, partitions: Collection[int]) -> None:
        """Give nothing from these partitions until `resume` or `assign`."""

    def resume(self, offsets: Offsets) -> None:
        """Go on with paused partitions, which had reached these offsets."""

    def poll(self, limit: int, timeout: float) -> Messages:
        """What has been fetched. It waits only while there is nothing."""

    def commit(self, offsets: Offsets, timeout: float) -> None: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """Sends to one topic, and tries each message until it is acknowledged or refused."""

    def send(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> int:
        """Queue as many of the values as can be queued now, and return their number."""

    def flush(self, timeout: float) -> int:
        """Wait for acknowledgements, and return the number of messages still without one."""

    def close(self) -> None:
        """Drop whatever is still queued."""
