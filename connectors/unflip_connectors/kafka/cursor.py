"""Where reading stands in each partition, and where it ends."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from unflip_connectors.kafka.client import Bounds, Messages, Offsets
from unflip_records.blocks import Position


def to_position(offsets: Offsets) -> Position:
    return {"offsets": {str(partition): offsets[partition] for partition in sorted(offsets)}}


def to_offsets(position: Position) -> Offsets:
    return {int(partition): offset for partition, offset in position.get("offsets", {}).items()}


class Loss(NamedTuple):
    """A partition's next offset is not in the topic."""

    words: str
    removed: int  # offsets that retention took
    resume_at: int | None  # None if the partition is gone


@dataclass(frozen=True)
class Cursor:
    """It is replaced and never changed, so another thread can look at it."""

    next: Offsets
    stop: Offsets | None = None  # None while following the topic
    origin: Offsets = field(default_factory=dict)  # where progress counts from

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
        if self.stop is None:
            return self.moved(messages.reached), messages
        reached, wanted = {}, np.ones(len(messages.values), np.bool_)
        for partition, offset in messages.reached.items():
            stop = self.stop.get(partition, 0)
            if offset > stop:
                wanted &= (messages.partitions != partition) | (messages.offsets < stop)
            if self.next.get(partition, stop) < stop:
                reached[partition] = min(offset, stop)
        if not wanted.all():
            values = list(compress(messages.values, wanted.tolist()))
            messages = Messages(
                values, messages.partitions[wanted], messages.offsets[wanted], reached
            )
        return self.moved(reached), messages

    def losses(self, bounds: Bounds) -> dict[int, Loss]:
        losses = {}
        for partition, at in self.next.items():
            start, end = bounds.starts.get(partition), bounds.ends.get(partition, 0)
            if start is None:
                words = "no longer exists: the topic was recreated"
                losses[partition] = Loss(words, 0, None)
            elif at > end:
                words = f"ends at offset {end}, before {at}: the topic was recreated or truncated"
                losses[partition] = Loss(words, 0, start)
            elif at < (resume_at := self._not_past_stop(partition, start)):
                words = f"has lost offsets {at} to {resume_at - 1} to retention"
                losses[partition] = Loss(words, resume_at - at, resume_at)
        return losses

    def past(self, losses: dict[int, Loss]) -> "Cursor":
        offsets = self.next | {partition: loss.resume_at for partition, loss in losses.items()}
        return replace(self, next={key: at for key, at in offsets.items() if at is not None})

    def _not_past_stop(self, partition: int, offset: int) -> int:
        return offset if self.stop is None else min(offset, self.stop.get(partition, 0))
