"""Where reading stands in each partition, and where it ends."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from unflip_connectors.kafka.client import Bounds, Epochs, Messages, Offsets
from unflip_records.blocks import Position


def to_position(offsets: Offsets) -> Position:
    return {"offsets": _named(offsets)}


def to_offsets(position: Position, part: str = "offsets") -> Offsets:
    return {int(partition): number for partition, number in position.get(part, {}).items()}


def _named(numbers: dict[int, int]) -> dict[str, int]:
    return {str(partition): numbers[partition] for partition in sorted(numbers)}


@dataclass(frozen=True)
class Cursor:
    """It is replaced and never changed, so another thread can look at it.

    An offset names a message only within one topic id, and in the log of one leader's epoch.
    """

    next: Offsets
    stop: Offsets | None = None  # None while following the topic
    origin: Offsets = field(default_factory=dict)  # where progress counts from
    epochs: Epochs = field(default_factory=dict)  # the leaders whose logs led up to `next`
    topic_id: str | None = None

    def position(self) -> Position:
        known = {"epochs": _named(self.epochs), "topic_id": self.topic_id}
        return to_position(self.next) | {key: value for key, value in known.items() if value}

    def is_of_another_topic(self, bounds: Bounds) -> bool:
        return bool(self.topic_id and bounds.topic_id and self.topic_id != bounds.topic_id)

    def outdated(self, epochs: Epochs) -> Epochs:
        """Its own epochs, where `epochs` has a later one."""
        return {
            partition: epoch
            for partition, epoch in self.epochs.items()
            if epochs.get(partition, -1) > epoch and partition in self.next
        }

    def checked(self, bounds: Bounds, seen: Epochs) -> "Cursor":
        """Once its offsets are known to hold in `bounds`, and in the epochs `seen` in messages."""
        known = [bounds.epochs]
        if not self.is_of_another_topic(bounds):
            known += [self.epochs, seen]
        latest = {key: max(epochs.get(key, -1) for epochs in known) for key in self.next}
        # A stop beyond the end of a log that was cut would never be reached.
        stop = self.stop and {
            key: min(at, bounds.ends.get(key, 0)) for key, at in self.stop.items()
        }
        epochs = {partition: epoch for partition, epoch in latest.items() if epoch >= 0}
        return replace(self, stop=stop, epochs=epochs, topic_id=bounds.topic_id or self.topic_id)

    def unfinished(self) -> Offsets:
        """The next offset of each partition that is still to be read."""
        if self.stop is None:
            return self.next
        return {partition: self.next[partition] for partition in self.backlog(self.stop)}

    def finished(self) -> bool:
        return self.stop is not None and not self.backlog(self.stop)

    def backlog(self, ends: Offsets) -> Offsets:
        """How many offsets are left before the stop, or else the ends, where any are."""
        ends = ends if self.stop is None else self.stop
        left = {partition: ends.get(partition, 0) - at for partition, at in self.next.items()}
        return {partition: count for partition, count in left.items() if count > 0}

    def nearest_cut(self, ends: Offsets) -> int | None:
        """The fewest offsets left before a stop that has messages beyond it."""
        if self.stop is None:
            return None
        left = self.backlog(self.stop)
        return min((left[key] for key in left if self.stop[key] < ends.get(key, 0)), default=None)

    def progress(self) -> float | None:
        if self.stop is None:
            return None
        whole = sum(replace(self, next=self.origin).backlog(self.stop).values())
        return max(0.0, 1 - sum(self.backlog(self.stop).values()) / whole) if whole else 1.0

    def moved(self, offsets: Offsets) -> "Cursor":
        return replace(self, next=self.next | offsets)

    def accept(self, messages: Messages) -> tuple["Cursor", Messages]:
        """Move past the messages, and return those that come before the stop."""
        cursor = replace(self, epochs=messages.epochs | self.epochs)
        if self.stop is None:
            return cursor.moved(messages.reached), messages
        reached, wanted = {}, np.ones(len(messages.values), np.bool_)
        for partition, offset in messages.reached.items():
            stop = self.stop.get(partition, 0)
            if offset > stop:
                wanted &= (messages.partitions != partition) | (messages.offsets < stop)
            if self.next.get(partition, stop) < stop:
                reached[partition] = min(offset, stop)
        if not wanted.all():
            messages = messages._replace(
                values=list(compress(messages.values, wanted.tolist())),
                keys=list(compress(messages.keys, wanted.tolist())),
                partitions=messages.partitions[wanted],
                offsets=messages.offsets[wanted],
            )
        return cursor.moved(reached), messages

    def not_past_stop(self, partition: int, offset: int) -> int:
        return offset if self.stop is None else min(offset, self.stop.get(partition, 0))
