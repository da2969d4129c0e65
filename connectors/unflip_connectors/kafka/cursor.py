"""Where reading stands in each partition, and whether the topic still holds that place."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from unflip_connectors.kafka.client import Bounds, Epochs, Messages, Offsets
from unflip_records.blocks import Position


def to_position(offsets: Offsets) -> Position:
    """Offsets as JSON."""
    return {"offsets": _named(offsets)}


def to_offsets(position: Position, part: str = "offsets") -> Offsets:
    """One of a position's numbers by partition."""
    return {int(partition): number for partition, number in position.get(part, {}).items()}


def _named(numbers: dict[int, int]) -> dict[str, int]:
    return {str(partition): numbers[partition] for partition in sorted(numbers)}


class OffsetLoss(NamedTuple):
    """A way in which a partition has stopped holding the offset that reading has reached."""

    words: str
    offsets: int  # how many are gone; 0 where that cannot be known
    resume_at: int | None  # None if the partition is gone
    is_truncation: bool = False


@dataclass(frozen=True)
class Cursor:
    """The next offset of each partition. It is never changed, so another thread can look at it.

    An offset names a message only within one topic id, and in the log of one leader's epoch.
    A transaction marker takes an offset too, but no message shows its epoch. So the epochs vouch
    only for the offsets below `read_to`, and a log that differs between there and `next` has lost
    nothing that was learned.
    """

    next: Offsets
    read_to: Offsets  # just past the last message that was read, or dealt to a worker
    epochs: Epochs = field(default_factory=dict)  # the leaders whose logs led up to `read_to`
    topic_id: str | None = None
    stop: Offsets | None = None  # None while following the topic
    origin: Offsets = field(default_factory=dict)  # where progress counts from
    is_range: bool = False  # of a worker, which never goes back: its driver deals offsets again

    def position(self) -> Position:
        behind = {key: at for key, at in self.read_to.items() if at < self.next[key]}
        known = {
            "read_to": _named(behind),
            "epochs": _named(self.epochs),
            "topic_id": self.topic_id,
        }
        return to_position(self.next) | {key: value for key, value in known.items() if value}

    def only(self, partitions: Collection[int]) -> "Cursor":
        """The start of a range over these partitions."""
        offsets = {partition: self.next[partition] for partition in partitions}
        epochs = {key: epoch for key, epoch in self.epochs.items() if key in offsets}
        return Cursor(offsets, offsets, epochs, self.topic_id)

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

    def nearest_stop(self, ends: Offsets) -> int | None:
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
        return replace(self, next=self.next | offsets, read_to=self.read_to | offsets)

    def accept(self, messages: Messages) -> tuple["Cursor", Messages]:
        """Move past the messages, and return those that come before the stop."""
        reached = messages.reached
        if self.stop is not None:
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
        read_to = {
            key: max(self.read_to[key], min(at, reached[key]))
            for key, at in messages.read_to.items()
            if key in reached
        }
        return replace(
            self,
            next=self.next | reached,
            read_to=self.read_to | read_to,
            epochs=self.epochs if self.is_range else messages.epochs | self.epochs,
        ), messages

    def is_of_another_topic(self, bounds: Bounds) -> bool:
        return bool(self.topic_id and bounds.topic_id and self.topic_id != bounds.topic_id)

    def outdated(self, epochs: Epochs) -> Epochs:
        """Its own epochs, where `epochs` has a later one."""
        return {
            partition: epoch
            for partition, epoch in self.epochs.items()
            if epochs.get(partition, -1) > epoch and partition in self.next
        }

    def ahead_of(self, bounds: Bounds) -> set[int]:
        """The partitions whose bounds came from a leader that is known to have been replaced."""
        if self.topic_id is None or self.topic_id != bounds.topic_id:
            return set()
        return {key for key, epoch in bounds.epochs.items() if epoch < self.epochs.get(key, -1)}

    def loss(self, partition: int, bounds: Bounds, cut: int | None = None) -> OffsetLoss | None:
        """What the partition has lost, if anything. A new leader's log differs from `cut` on."""
        at, read_to = self.next[partition], self.read_to[partition]
        start, end = bounds.starts.get(partition), bounds.ends.get(partition, 0)
        if start is None:
            return OffsetLoss("no longer exists: the topic was recreated", 0, None)
        if self.is_of_another_topic(bounds):
            words = f"was read up to offset {at}, but the topic was recreated, and has a new id"
            return OffsetLoss(words, 0, start)
        if cut is not None and cut < read_to:
            words = (
                f"was truncated to offset {cut} by a change of leader, "
                f"after offsets {cut} to {read_to - 1} had been read"
            )
            return OffsetLoss(words, read_to - cut + max(start - cut, 0), max(cut, start), True)
        at = at if cut is None else min(at, cut)
        if at > end:
            words = f"ends at offset {end}, before {at}: the topic was recreated or truncated"
            return OffsetLoss(words, 0, start)
        first = start if self.stop is None else min(start, self.stop.get(partition, 0))
        if at < first:
            return OffsetLoss(
                f"has lost offsets {at} to {first - 1} to retention", first - at, first
            )
        return None

    def verified(self, partition: int, bounds: Bounds, cut: int | None, seen: int) -> "Cursor":
        """Fit a partition to its present log, whose messages have shown the epoch `seen`."""
        offsets, read_to, epochs = dict(self.next), dict(self.read_to), dict(self.epochs)
        end = bounds.ends.get(partition, 0)  # A stop beyond it would never be reached.
        if cut is not None:
            read_to[partition] = min(read_to[partition], cut)
            if self.is_range:
                end = min(end, cut)
            else:
                offsets[partition] = min(offsets[partition], cut)
        if (loss := self.loss(partition, bounds, cut)) and not (
            self.is_range and loss.is_truncation
        ):
            if loss.resume_at is None or (self.is_range and loss.resume_at <= offsets[partition]):
                del offsets[partition], read_to[partition]
            else:
                offsets[partition] = loss.resume_at
                if not self.is_range:
                    read_to[partition] = loss.resume_at
        known = [bounds.epochs.get(partition, -1)]
        earlier = epochs.pop(partition, -1)
        if not self.is_of_another_topic(bounds):
            known += [earlier, seen]
        if max(known) >= 0 and partition in offsets:
            epochs[partition] = max(known)
        stop = self.stop and self.stop | {partition: min(self.stop.get(partition, 0), end)}
        return replace(self, next=offsets, read_to=read_to, epochs=epochs, stop=stop)
