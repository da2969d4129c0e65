"""A topic as a source: all its partitions, from offsets that the checkpoint decides."""

import logging
import time
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import numpy as np

from unflip_connectors.base import Range, SourceStatus
from unflip_connectors.kafka.client import Messages, OutOfRange, Refused, Trouble, Unavailable
from unflip_connectors.kafka.committer import Committer
from unflip_connectors.kafka.connect import open_consumer
from unflip_connectors.kafka.cursor import Cursor, Loss, to_offsets, to_position
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.shares import deal
from unflip_connectors.kafka.topic import Topic
from unflip_connectors.kafka.values import MessageBlock
from unflip_connectors.kafka.watcher import Watcher
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError, RunError

log = logging.getLogger("unflip")

_IDLE_SECONDS = 0.2  # the longest wait for a first message
_GATHER_SECONDS = 0.1  # the longest that a backlog is gathered into one block
_GATHER_BYTES = 8 * 2**20
_WORTH_GATHERING = 100  # messages; the last few of a burst are not waited for
_LAST_COMMIT_SECONDS = 5.0
_LOSSES_NAMED = 5


class _Doubt(NamedTuple):
    """The next offsets may not be in the topic."""

    since: float
    cause: Trouble | None = None  # what a fetch ran into


class KafkaSource:
    """Without `follow`, it ends at the end offsets that it saw at its start."""

    def __init__(self, url: str, settings: KafkaSettings, *, follow: bool) -> None:
        self._topic = Topic(url, settings)
        self._skip_lost = settings.skip_lost
        with self._topic.starting(), ExitStack() as on_failure:
            self._watcher = Watcher(self._topic, "Waiting; reading goes on from the same offsets.")
            on_failure.callback(self._watcher.close)
            self._consumer = open_consumer(self._topic)
            on_failure.pop_all()
        self._committer = Committer(self._topic)
        self._ends = None if follow else self._watcher.bounds.ends
        self._lost = 0
        self._closed = False
        self.seek({})

    def seek(self, start: Position, stop: Position | None = None) -> None:
        bounds, offsets = self._watcher.bounds, to_offsets(start)
        self._fresh = not offsets and stop is None
        self._assigned = False
        self._doubt: _Doubt | None = None
        if stop is not None:
            self._cursor = Cursor(offsets, to_offsets(stop), offsets)
            return
        # A partition that the position does not know was added later, and all of it is due.
        offsets = bounds.starts if self._fresh else dict.fromkeys(bounds.starts, 0) | offsets
        self._cursor = Cursor(offsets, self._ends, offsets)
        if self._cursor.losses(bounds):
            self._doubt = _Doubt(time.monotonic())
            self._settle_doubt(self._topic.start_timeout, InputError)

    def read(self, limit: int) -> Block | None:
        self._keep_up()
        if not self._settle_doubt(_IDLE_SECONDS, RunError):
            return self._block([])
        if self._cursor.finished():
            return None
        try:
            return self._block(self._gather(limit))
        except Refused as refusal:
            self._assigned = False
            raise self._stopped_by(refusal) from None

    def split(self, shards: int, size: int) -> list[Range] | None:
        self._keep_up()
        if self._cursor.finished():
            return None
        if self._ends is None and self._backlog(self._cursor) < shards * size:
            self._watcher.bounds_since(time.monotonic(), _IDLE_SECONDS)
        if self._doubt is None and self._cursor.losses(self._watcher.bounds):
            self._doubt = _Doubt(time.monotonic())
        if not self._settle_doubt(_IDLE_SECONDS, RunError):
            return []
        ranges = []
        for share in deal(self._cursor.backlog(self._watcher.bounds.ends), shards, size):
            start = {partition: self._cursor.next[partition] for partition in share}
            stop = {partition: start[partition] + count for partition, count in share.items()}
            ranges.append(Range(to_position(start), to_position(stop), sum(share.values())))
            self._cursor, self._assigned = self._cursor.moved(stop), False
        if not ranges:
            time.sleep(_IDLE_SECONDS / 2)
        return ranges

    def position(self) -> Position:
        return to_position(self._cursor.next)

    def commit(self, position: Position) -> None:
        self._committer.commit(to_offsets(position))

    def status(self) -> SourceStatus:
        cursor, ends = self._cursor, self._watcher.bounds.ends
        backlog = cursor.backlog(ends)
        lag = {str(partition): backlog.get(partition, 0) for partition in sorted(cursor.next)}
        return SourceStatus(self._watcher.connected, lag, cursor.progress(), self._lost)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._committer.close(_LAST_COMMIT_SECONDS if self._watcher.connected else 1.0)
            self._watcher.close()
            self._consumer.close()

    def _keep_up(self) -> None:
        """Act on what the watcher has seen."""
        if self._watcher.refusal is not None:
            raise self._stopped_by(self._watcher.refusal)
        starts = self._watcher.bounds.starts
        if self._fresh:  # What retention has removed before the first read was never due.
            self._cursor, self._fresh = self._cursor.moved(starts), False
        if self._cursor.stop is None and (added := starts.keys() - self._cursor.next.keys()):
            log.info("%s: reading new partitions %s.", self._topic, sorted(added))
            self._cursor, self._assigned = self._cursor.moved(dict.fromkeys(added, 0)), False

    def _gather(self, limit: int) -> list[Messages]:
        """Wait for some messages, and then take more for as long as there is a backlog."""
        polls: list[Messages] = []
        cursor, size = self._cursor, 0
        deadline = time.monotonic() + _IDLE_SECONDS
        while limit and size < _GATHER_BYTES and not cursor.finished():
            try:
                cursor, messages = self._poll(cursor, limit, max(deadline - time.monotonic(), 0))
            except (OutOfRange, Unavailable) as trouble:
                self._doubt, self._assigned = _Doubt(time.monotonic(), trouble), False
                break
            if messages.values:
                if not polls:
                    deadline = time.monotonic() + _GATHER_SECONDS
                polls.append(messages)
                limit -= len(messages.values)
                size += sum(map(len, filter(None, messages.values)))
            caught_up = cursor.stop is None and self._backlog(cursor) < _WORTH_GATHERING
            if (polls and caught_up) or time.monotonic() >= deadline:
                break
        self._cursor = cursor  # Only now, so that a failure leaves the position as it was.
        return polls

    def _poll(self, cursor: Cursor, limit: int, timeout: float) -> tuple[Cursor, Messages]:
        unfinished = cursor.unfinished()
        if not self._assigned:
            self._consumer.assign(unfinished)
            self._assigned = True
        limit = min(limit, max(1, self._topic.options["max_poll_records"]))
        if (room := cursor.nearest_cut(self._watcher.bounds.ends)) is not None:
            limit = min(limit, max(room, _WORTH_GATHERING))  # Decode little beyond the stop.
        cursor, messages = cursor.accept(self._consumer.poll(limit, timeout))
        if finished := unfinished.keys() - cursor.unfinished().keys():
            self._consumer.release(finished)
        return cursor, messages

    def _backlog(self, cursor: Cursor) -> int:
        return sum(cursor.backlog(self._watcher.bounds.ends).values())

    def _block(self, polls: list[Messages]) -> Block:
        values = list(chain.from_iterable(messages.values for messages in polls))
        none = np.empty(0, np.int64)
        places = {
            "partition": np.concatenate([none, *(messages.partitions for messages in polls)]),
            "offset": np.concatenate([none, *(messages.offsets for messages in polls)]),
        }
        return MessageBlock(values, str(self._topic), places, self.position())

    def _settle_doubt(self, timeout: float, error: type[Exception]) -> bool:
        """Hold doubted offsets against bounds newer than the doubt. False until those come."""
        if self._doubt is None:
            return True
        bounds = self._watcher.bounds_since(self._doubt.since, timeout)
        if bounds is None:
            return False
        if losses := self._cursor.losses(bounds):
            self._pass_over(losses, error)
        elif isinstance(self._doubt.cause, OutOfRange):
            words = "%s: %s. The offsets are in the topic now, so reading goes on from them."
            log.warning(words, self._topic, self._doubt.cause)
        self._doubt = None
        return True

    def _pass_over(self, losses: dict[int, Loss], error: type[Exception]) -> None:
        named = [f"partition {key} {loss.words}" for key, loss in sorted(losses.items())]
        if len(named) > _LOSSES_NAMED:
            named[_LOSSES_NAMED:] = [f"and {len(named) - _LOSSES_NAMED} more partitions"]
        words = f"{self._topic}: {'; '.join(named)}."
        if not self._skip_lost:
            raise error(
                f"{words} To go on from the earliest offsets left, use --skip-lost-offsets."
            )
        log.warning("%s Going on from the earliest offsets left.", words)
        self._lost += sum(loss.removed for loss in losses.values())
        self._cursor, self._assigned = self._cursor.past(losses), False

    def _stopped_by(self, refusal: Refused) -> RunError:
        return RunError(f"{self._topic} cannot be read any further: {refusal}.")
