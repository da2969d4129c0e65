"""The little that the source and the sink need from a client library."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from unflip_records.arrays import Ints

Offsets = dict[int, int]  # by partition
Epochs = dict[int, int]  # by partition: a count that rises with each change of leader
NO_LEADER = -1


class ClientError(Exception):
    """A failure of either client library. Its message is a phrase with no secret in it."""


class Unavailable(ClientError):
    """It may pass: no answer in time, or no leader for now."""


class MissingTopic(Unavailable):
    """The cluster has no topic of this name."""

    def __init__(self) -> None:
        super().__init__("the topic does not exist")


class OutOfRange(ClientError):
    """The broker does not have the offset that was asked for."""


class Refused(ClientError):
    """Waiting will not help: wrong credentials, no permission, or damaged data."""


class Bounds(NamedTuple):
    """Each partition holds the offsets from its start up to, but not including, its end."""

    starts: Offsets
    ends: Offsets
    epochs: Epochs  # of the leaders that gave those ends, where the broker tells them
    topic_id: str | None = None  # new when the topic is made again
    leaderless: frozenset[int] = frozenset()  # no leader answered, so their figures are older


class Messages(NamedTuple):
    """The result of one poll."""

    values: list[bytes | None]
    keys: list[bytes | None]  # empty, unless keys are read
    partitions: Ints
    offsets: Ints
    reached: Offsets  # where reading goes on, past any gaps and transaction markers
    read_to: Offsets  # just past each partition's last message
    epochs: Epochs  # of the leader that wrote that message


def known_epochs(epochs: Mapping[int, int | None]) -> Epochs:
    """Without those that a library gives as None or -1."""
    return {key: epoch for key, epoch in epochs.items() if epoch is not None and epoch >= 0}


class Consumer(Protocol):
    """A connection to one topic, used by one thread at a time. Timeouts are in seconds."""

    decodes_in_python: bool  # if so, polling keeps the reading thread busy

    def leaders(self, timeout: float) -> dict[int, int]:
        """Each partition's broker, or `NO_LEADER`, freshly asked for."""

    def topic_id(self, timeout: float) -> str | None:
        """None if the cluster does not tell it."""

    def bounds(self, partitions: Collection[int], timeout: float) -> Bounds:
        """Their starts, ends and epochs. An open transaction is beyond the end."""

    def offsets_from(self, time: int, partitions: Collection[int], timeout: float) -> Offsets:
        """The first offset at or after a time in milliseconds, where there is one."""

    def epoch_ends(self, offsets: Offsets, epochs: Epochs, timeout: float) -> Offsets:
        """Where each of `epochs` ends in the present log, or its offset if that is less.

        A partition whose leader does not answer is left out. All that was fetched is dropped,
        since it may come from the old log: `assign` afterwards.
        """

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
