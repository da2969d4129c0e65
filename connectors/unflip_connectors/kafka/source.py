"""A topic as a source: all its partitions, from offsets that the checkpoint decides."""

import logging
import time
from collections.abc import Collection
from contextlib import ExitStack
from itertools import chain

import numpy as np

from unflip_connectors.base import Range, SourceStatus
from unflip_connectors.kafka.beginning import first_offsets
from unflip_connectors.kafka.client import Messages, OutOfRange, Refused, Trouble, Unavailable
from unflip_connectors.kafka.committer import Committer
from unflip_connectors.kafka.connect import open_consumer
from unflip_connectors.kafka.cursor import Cursor, to_offsets, to_position
from unflip_connectors.kafka.decoding import Decoding
from unflip_connectors.kafka.fetcher import IDLE_SECONDS, Doubt, Fetcher
from unflip_connectors.kafka.losses import Loss, describe, find_losses, past
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.shares import deal
from unflip_connectors.kafka.topic import Topic, persist
from unflip_connectors.kafka.values import MessageBlock
from unflip_connectors.kafka.watcher import Watcher
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError, RunError

log = logging.getLogger("unflip")

_LAST_COMMIT_SECONDS = 5.0
_CHECK_SECONDS = 5.0  # for asking new leaders where their logs were cut
_MEANWHILE = "Waiting; reading goes on from the same offsets."


class KafkaSource:
    """Without `follow`, it ends at the end offsets that it saw at its start."""

    def __init__(self, url: str, settings: KafkaSettings, *, follow: bool, label: str = "") -> None:
        self._topic = topic = Topic(url, settings)
        self._skip_lost = settings.skip_lost
        self._decoding = Decoding(topic, settings, label)
        self._outage = Outage(str(topic), _MEANWHILE)  # of what the watcher does not see
        with topic.starting(), ExitStack() as on_failure:
            self._watcher = Watcher(topic, _MEANWHILE)
            on_failure.callback(self._watcher.close)
            self._consumer = open_consumer(topic)
            on_failure.callback(self._consumer.close)
            if topic.client == "confluent":  # or its first fetch may wait a second for the leaders
                persist(self._consumer.partitions, topic.start_timeout)
            bounds = self._watcher.bounds
            self._first = first_offsets(settings, self._consumer, bounds, topic.start_timeout)
            on_failure.pop_all()
        self._fetcher = Fetcher(self._consumer, topic.options["max_poll_records"])
        self._committer = Committer(topic)
        self._ends = None if follow else bounds.ends
        self._lost = self._gaps = 0
        self._closed = False
        self.seek({})

    def seek(self, start: Position, stop: Position | None = None) -> None:
        bounds, offsets = self._watcher.bounds, to_offsets(start)
        self._fresh, self._is_range = not offsets and stop is None, stop is not None
        self._fetcher.forget()
        self._doubt: Doubt | None = None
        if stop is not None:
            self._cursor = Cursor(
                offsets, to_offsets(stop), offsets, bounds.epochs, bounds.topic_id
            )
            return
        # A partition that the position does not know was added later, and all of it is due.
        offsets = dict.fromkeys(bounds.starts, 0) | (offsets or self._first)
        epochs = bounds.epochs | to_offsets(start, "epochs")
        topic_id = start.get("topic_id", bounds.topic_id)
        self._cursor = Cursor(offsets, self._ends, offsets, epochs, topic_id)
        if not self._fresh:
            self._notice_changes(losses=True)
            self._settle_doubt(self._topic.start_timeout, InputError)

    def read(self, limit: int) -> Block | None:
        self._keep_up()
        self._notice_changes(losses=False)  # The watcher's ends may be older than the last fetch.
        if not self._settle_doubt(IDLE_SECONDS, RunError):
            return self._block([], self._cursor)
        if self._cursor.finished():
            return None
        try:
            ends = self._watcher.bounds.ends
            polls, cursor, self._doubt = self._fetcher.gather(self._cursor, limit, ends)
            block = self._block(polls, cursor)
        except Refused as refusal:
            self._fetcher.forget()
            raise self._stopped_by(refusal) from None
        except Unavailable as trouble:  # of the Schema Registry
            self._fetcher.forget()
            self._outage.report(trouble)
            time.sleep(IDLE_SECONDS)
            return self._block([], self._cursor)
        if polls:
            self._outage.end()
        self._cursor = cursor  # Only now, so that a failure leaves the position as it was.
        return block

    def split(self, shards: int, size: int) -> list[Range] | None:
        self._keep_up()
        ends = self._watcher.bounds.ends
        if self._ends is None and sum(self._cursor.backlog(ends).values()) < shards * size:
            self._watcher.bounds_since(time.monotonic(), IDLE_SECONDS)
        self._notice_changes(losses=True)
        if not self._settle_doubt(IDLE_SECONDS, RunError):
            return []
        if self._cursor.finished():
            return None
        ranges = []
        for share in deal(self._cursor.backlog(self._watcher.bounds.ends), shards, size):
            start = {partition: self._cursor.next[partition] for partition in share}
            stop = {partition: start[partition] + count for partition, count in share.items()}
            ranges.append(Range(to_position(start), to_position(stop), sum(share.values())))
            self._cursor = self._cursor.moved(stop)
            self._fetcher.forget()
        if not ranges:
            time.sleep(IDLE_SECONDS / 2)
        return ranges

    def pause(self, partitions: Collection[int]) -> None:
        """Read nothing from these partitions until the next call. For the reading thread."""
        self._fetcher.pause(partitions)

    def unfinished(self) -> list[int]:
        """The partitions that may still bring records, as of the last read."""
        return sorted(self._cursor.unfinished())

    def position(self) -> Position:
        return self._cursor.position()

    def commit(self, position: Position) -> None:
        self._committer.commit(to_offsets(position))

    def status(self) -> SourceStatus:
        cursor, ends = self._cursor, self._watcher.bounds.ends
        backlog = cursor.backlog(ends)
        lag = {str(partition): backlog.get(partition, 0) for partition in sorted(cursor.next)}
        connected = self._watcher.connected and not self._outage.active
        return SourceStatus(connected, lag, cursor.progress(), self._lost, self._gaps)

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
            left = {key: max(at, self._cursor.next.get(key, 0)) for key, at in starts.items()}
            self._cursor, self._fresh = self._cursor.moved(left), False
        if self._cursor.stop is None and (added := starts.keys() - self._cursor.next.keys()):
            log.info("%s: reading new partitions %s.", self._topic, sorted(added))
            self._cursor = self._cursor.moved(dict.fromkeys(added, 0))
            self._fetcher.forget()

    def _block(self, polls: list[Messages], cursor: Cursor) -> Block:
        values = list(chain.from_iterable(messages.values for messages in polls))
        keys = list(chain.from_iterable(messages.keys for messages in polls))
        none = np.empty(0, np.int64)
        places = {
            "partition": np.concatenate([none, *(messages.partitions for messages in polls)]),
            "offset": np.concatenate([none, *(messages.offsets for messages in polls)]),
        }
        parse = self._decoding.parser(values, keys)
        block = MessageBlock(values, parse, str(self._topic), places, cursor.position())
        if self._topic.client == "confluent":  # It leaves the reading thread time to spare.
            block.records = parse()
        return block

    def _notice_changes(self, *, losses: bool) -> None:
        cursor, bounds = self._cursor, self._watcher.bounds
        if self._doubt is None and (
            cursor.is_of_another_topic(bounds)
            or cursor.outdated(bounds.epochs)
            or (losses and find_losses(cursor, bounds, {}))
        ):
            self._doubt = Doubt.now()

    def _settle_doubt(self, timeout: float, error: type[Exception]) -> bool:
        """Hold doubted offsets against bounds newer than the doubt. False until those come."""
        if self._doubt is None:
            return True
        bounds = self._watcher.bounds_since(self._doubt.since, timeout)
        if bounds is None:
            return False
        cursor, seen = self._cursor, self._doubt.epochs
        self._fetcher.forget()
        outdated = cursor.outdated(bounds.epochs) | cursor.outdated(seen)
        cuts = {}
        if outdated and not cursor.is_of_another_topic(bounds):
            try:
                cuts = self._consumer.cuts(cursor.next, outdated, _CHECK_SECONDS)
            except Refused as refusal:
                raise self._stopped_by(refusal) from None
            except Trouble as trouble:
                self._outage.report(f"the log of a new leader cannot be checked: {trouble}")
                self._doubt = Doubt.now(self._doubt.cause, seen)
                time.sleep(IDLE_SECONDS)
                return False
            self._outage.end()
        if losses := find_losses(cursor, bounds, cuts):
            self._pass_over(losses, error)
        elif isinstance(self._doubt.cause, OutOfRange):
            words = "%s: %s. The offsets are in the topic now, so reading goes on from them."
            log.warning(words, self._topic, self._doubt.cause)
        self._cursor, self._doubt = self._cursor.checked(bounds, seen), None
        return True

    def _pass_over(self, losses: dict[int, Loss], error: type[Exception]) -> None:
        words = f"{self._topic}: {describe(losses)}."
        if not self._skip_lost:
            raise error(f"{words} To go on with what the topic holds, use --skip-lost-offsets.")
        log.warning("%s Going on with what the topic holds.", words)
        self._lost += sum(loss.offsets for loss in losses.values())
        self._gaps += sum(not loss.offsets for loss in losses.values())
        self._cursor = past(self._cursor, losses, may_go_back=not self._is_range)

    def _stopped_by(self, refusal: Refused) -> RunError:
        return RunError(f"{self._topic} cannot be read any further: {refusal}.")
