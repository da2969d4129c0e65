"""Gathers messages into blocks, and keeps the consumer's partitions in step with a cursor."""

import time
from collections.abc import Collection
from typing import NamedTuple

from unflip_connectors.kafka.client import (
    ClientError,
    Consumer,
    Epochs,
    Messages,
    Offsets,
    OutOfRange,
    Unavailable,
)
from unflip_connectors.kafka.cursor import Cursor

IDLE_SECONDS = 0.2  # the longest wait for a first message
_GATHER_SECONDS = 0.1  # the longest that a backlog is gathered into one block
_GATHER_BYTES = 8 * 2**20
_WORTH_GATHERING = 100  # messages; the last few of a burst are not waited for


class Fetched(NamedTuple):
    """The messages of one block, and any sign that the log is not the one that was being read."""

    polls: list[Messages]
    cursor: Cursor
    failure: ClientError | None = None
    new_epochs: Epochs | None = None  # of messages that were dropped until their log is checked


class Fetcher:
    """Polls a consumer from wherever a cursor stands."""

    def __init__(self, consumer: Consumer, most_polled: int) -> None:
        self._consumer, self._most_polled = consumer, max(1, most_polled)
        self._assigned = False
        self._paused: set[int] = set()  # what the consumer has been told to pause

    def forget(self) -> None:
        """The next cursor will not be the one that `gather` gave."""
        self._assigned = False

    def gather(self, cursor: Cursor, limit: int, ends: Offsets, paused: Collection[int]) -> Fetched:
        """Wait for some messages, and then take more for as long as there is a backlog."""
        polls: list[Messages] = []
        size, deadline = 0, time.monotonic() + IDLE_SECONDS
        while limit and size < _GATHER_BYTES and not cursor.finished():
            try:
                self._keep_in_step(cursor.unfinished(), paused)
                moved, messages = self._poll(cursor, limit, ends, deadline)
            except (OutOfRange, Unavailable) as error:
                self.forget()
                return Fetched(polls, cursor, failure=error)
            if outdated := cursor.outdated(messages.epochs):
                self.forget()
                new_epochs = {partition: messages.epochs[partition] for partition in outdated}
                return Fetched(polls, cursor, new_epochs=new_epochs)
            cursor = moved
            if messages.values:
                if not polls:
                    deadline = time.monotonic() + _GATHER_SECONDS
                polls.append(messages)
                limit -= len(messages.values)
                size += sum(map(len, filter(None, messages.values)))
            backlog = sum(n for key, n in cursor.backlog(ends).items() if key not in paused)
            caught_up = backlog < (_WORTH_GATHERING if cursor.stop is None else 1)
            if (polls and caught_up) or time.monotonic() >= deadline:
                break
        return Fetched(polls, cursor)

    def _poll(
        self, cursor: Cursor, limit: int, ends: Offsets, deadline: float
    ) -> tuple[Cursor, Messages]:
        unfinished = cursor.unfinished()
        limit = min(limit, self._most_polled)
        if (left := cursor.nearest_stop(ends)) is not None:
            limit = min(limit, max(left, _WORTH_GATHERING))  # Decode little beyond the stop.
        timeout = max(deadline - time.monotonic(), 0)
        cursor, messages = cursor.accept(self._consumer.poll(limit, timeout))
        if finished := unfinished.keys() - cursor.unfinished().keys():
            self._consumer.release(finished)
        return cursor, messages

    def _keep_in_step(self, unfinished: Offsets, paused: Collection[int]) -> None:
        if not self._assigned:
            self._consumer.assign(unfinished)
            self._assigned, self._paused = True, set()
        paused = unfinished.keys() & paused
        if newly := paused - self._paused:
            self._consumer.pause(newly)
        if freed := self._paused - paused:
            self._consumer.resume({partition: unfinished[partition] for partition in freed})
        self._paused = paused
