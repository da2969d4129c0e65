"""Gathers messages into blocks, and keeps the consumer's partitions in step with a cursor."""

import time
from collections.abc import Collection
from typing import NamedTuple

from unflip_connectors.kafka.client import (
    Consumer,
    Epochs,
    Messages,
    Offsets,
    OutOfRange,
    Trouble,
    Unavailable,
)
from unflip_connectors.kafka.cursor import Cursor

IDLE_SECONDS = 0.2  # the longest wait for a first message
_GATHER_SECONDS = 0.1  # the longest that a backlog is gathered into one block
_GATHER_BYTES = 8 * 2**20
_WORTH_GATHERING = 100  # messages; the last few of a burst are not waited for


class Doubt(NamedTuple):
    """The next offsets may not be in the topic."""

    since: float
    cause: Trouble | None  # what a fetch ran into
    epochs: Epochs  # those of fetched messages

    @classmethod
    def now(cls, cause: Trouble | None = None, epochs: Epochs | None = None) -> "Doubt":
        return cls(time.monotonic(), cause, epochs or {})


class Fetcher:
    def __init__(self, consumer: Consumer, most_polled: int) -> None:
        self._consumer, self._most_polled = consumer, max(1, most_polled)
        self._assigned = False
        self._paused: set[int] = set()
        self._held: set[int] = set()  # what the consumer has been told to pause

    def forget(self) -> None:
        """The next cursor will not be the one that `gather` gave."""
        self._assigned = False

    def pause(self, partitions: Collection[int]) -> None:
        self._paused = set(partitions)

    def gather(
        self, cursor: Cursor, limit: int, ends: Offsets
    ) -> tuple[list[Messages], Cursor, Doubt | None]:
        """Wait for some messages, and then take more for as long as there is a backlog."""
        polls: list[Messages] = []
        size, deadline = 0, time.monotonic() + IDLE_SECONDS
        while limit and size < _GATHER_BYTES and not cursor.finished():
            try:
                moved, messages = self._poll(cursor, limit, ends, deadline)
            except (OutOfRange, Unavailable) as trouble:
                return polls, cursor, Doubt.now(trouble)
            if cursor.outdated(messages.epochs):  # A new leader's log may not join the old one.
                return polls, cursor, Doubt.now(epochs=messages.epochs)
            cursor = moved
            if messages.values:
                if not polls:
                    deadline = time.monotonic() + _GATHER_SECONDS
                polls.append(messages)
                limit -= len(messages.values)
                size += sum(map(len, filter(None, messages.values)))
            backlog = sum(n for key, n in cursor.backlog(ends).items() if key not in self._paused)
            caught_up = backlog < (_WORTH_GATHERING if cursor.stop is None else 1)
            if (polls and caught_up) or time.monotonic() >= deadline:
                break
        return polls, cursor, None

    def _poll(
        self, cursor: Cursor, limit: int, ends: Offsets, deadline: float
    ) -> tuple[Cursor, Messages]:
        unfinished = cursor.unfinished()
        self._keep_in_step(unfinished)
        limit = min(limit, self._most_polled)
        if (room := cursor.nearest_cut(ends)) is not None:
            limit = min(limit, max(room, _WORTH_GATHERING))  # Decode little beyond the stop.
        timeout = max(deadline - time.monotonic(), 0)
        cursor, messages = cursor.accept(self._consumer.poll(limit, timeout))
        if finished := unfinished.keys() - cursor.unfinished().keys():
            self._consumer.release(finished)
        return cursor, messages

    def _keep_in_step(self, unfinished: Offsets) -> None:
        if not self._assigned:
            self._consumer.assign(unfinished)
            self._assigned, self._held = True, set()
        held = self._paused & unfinished.keys()
        if newly := held - self._held:
            self._consumer.pause(newly)
        if freed := self._held - held:
            self._consumer.resume({partition: unfinished[partition] for partition in freed})
        self._held = held
