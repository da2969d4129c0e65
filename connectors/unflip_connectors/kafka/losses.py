"""The ways in which a topic stops holding the offset that reading has reached."""

from dataclasses import replace
from typing import NamedTuple

from unflip_connectors.kafka.client import Bounds, Offsets
from unflip_connectors.kafka.cursor import Cursor

_MOST_NAMED = 5


class Loss(NamedTuple):
    words: str
    offsets: int  # how many are gone; 0 where that cannot be known
    resume_at: int | None  # None if the partition is gone


def find_losses(cursor: Cursor, bounds: Bounds, cuts: Offsets) -> dict[int, Loss]:
    """By partition. `cuts` has the offsets from which a new leader's log differs."""
    recreated = cursor.is_of_another_topic(bounds)
    losses = {}
    for partition, at in cursor.next.items():
        start, end = bounds.starts.get(partition), bounds.ends.get(partition, 0)
        if start is None:
            losses[partition] = Loss("no longer exists: the topic was recreated", 0, None)
        elif recreated:
            words = f"was read up to offset {at}, but the topic was recreated, and has a new id"
            losses[partition] = Loss(words, 0, start)
        elif (cut := cuts.get(partition, at)) < at:
            words = (
                f"was truncated to offset {cut} by a change of leader, "
                f"after offsets {cut} to {at - 1} had been read"
            )
            losses[partition] = Loss(words, at - cut + max(start - cut, 0), max(cut, start))
        elif at > end:
            words = f"ends at offset {end}, before {at}: the topic was recreated or truncated"
            losses[partition] = Loss(words, 0, start)
        elif at < (resume_at := cursor.not_past_stop(partition, start)):
            words = f"has lost offsets {at} to {resume_at - 1} to retention"
            losses[partition] = Loss(words, resume_at - at, resume_at)
    return losses


def describe(losses: dict[int, Loss]) -> str:
    named = [f"partition {key} {loss.words}" for key, loss in sorted(losses.items())]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more partitions"]
    return "; ".join(named)


def past(cursor: Cursor, losses: dict[int, Loss], *, may_go_back: bool) -> Cursor:
    """A worker may not go back: it gives up its range, and the driver deals the offsets again."""
    offsets = dict(cursor.next)
    for partition, loss in losses.items():
        if loss.resume_at is not None and (may_go_back or loss.resume_at > offsets[partition]):
            offsets[partition] = loss.resume_at
        else:
            del offsets[partition]
    return replace(cursor, next=offsets)
