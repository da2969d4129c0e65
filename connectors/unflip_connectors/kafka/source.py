"""A topic as a source: all its partitions, from offsets that the checkpoint decides."""

import logging
import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from unflip_connectors.base import Range, SourceStatus
from unflip_connectors.kafka.client import (
    Bounds,
    ClientError,
    Epochs,
    Messages,
    Offsets,
    OutOfRange,
    Refused,
    Unavailable,
)
from unflip_connectors.kafka.committer import Committer
from unflip_connectors.kafka.cursor import Cursor, OffsetLoss, to_offsets, to_position
from unflip_connectors.kafka.fetcher import IDLE_SECONDS, Fetcher
from unflip_connectors.kafka.libraries import open_consumer
from unflip_connectors.kafka.messages import MessageBlock, MessageDecoder
from unflip_connectors.kafka.outage import Outage
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.shares import deal
from unflip_connectors.kafka.topic import Topic, retry
from unflip_connectors.kafka.watcher import Watcher
from unflip_records.blocks import Block, Position
from unflip_records.errors import InputError, RunError

log = logging.getLogger("unflip")

_LAST_COMMIT_SECONDS = 5.0
_ANSWER_SECONDS = 3.0  # for a broker to answer one question
_MOST_NAMED = 5  # partitions, in a message
_MEANWHILE = "Waiting; reading goes on from the same offsets."


@dataclass
class _Unverified:
    """Partitions that may no longer hold their next offsets. They are not read until checked."""

    partitions: set[int] = field(default_factory=set)
    since: float = 0.0  # only bounds that were asked for after this can settle it
    epochs: Epochs = field(default_factory=dict)  # those that their messages have shown
    failure: ClientError | None = None  # what a fetch ran into

    def add(self, partitions: Collection[int]) -> None:
        self.partitions.update(partitions)
        self.since = time.monotonic()


class KafkaSource:
    """The `Source` for a topic. Without `follow`, it stops at the ends that it first saw."""

    def __init__(self, url: str, settings: KafkaSettings, *, follow: bool, label: str = "") -> None:
        self._topic = topic = Topic(url, settings)
        self._skip_lost = settings.skip_lost
        self._decoder = MessageDecoder(topic, settings, label)
        # For what the watcher does not see.
        self._registry_outage = Outage(str(topic), _MEANWHILE)
        self._check_outage = Outage(str(topic), _MEANWHILE, _ANSWER_SECONDS)
        with topic.starting(), ExitStack() as on_failure:
            self._watcher = Watcher(topic, _MEANWHILE)
            on_failure.callback(self._watcher.close)
            self._consumer = open_consumer(topic)
            on_failure.callback(self._consumer.close)
            self._first, bounds = retry(
                lambda left: self._begin(settings, left), topic.start_timeout
            )
            on_failure.pop_all()
        self._fetcher = Fetcher(self._consumer, topic.options["max_poll_records"])
        self._committer = Committer(topic)
        self._ends = None if follow else bounds.ends
        self._paused: set[int] = set()
        self._lost = self._gaps = 0
        self._closed = False
        self.seek({})

    def seek(self, start: Position, stop: Position | None = None) -> None:
        bounds, offsets = self._watcher.bounds, to_offsets(start)
        epochs, topic_id = to_offsets(start, "epochs"), start.get("topic_id", bounds.topic_id)
        self._fresh = not offsets and stop is None
        self._fetcher.forget()
        self._unverified = _Unverified()
        if stop is not None:
            stops = to_offsets(stop)
            self._cursor = Cursor(offsets, stops, epochs, topic_id, stops, offsets, is_range=True)
            return
        # A partition that the position does not know was added later, and all of it is due.
        offsets = dict.fromkeys(bounds.starts, 0) | (offsets or self._first)
        read_to = to_offsets(start, "read_to")
        read_to = {key: min(at, read_to.get(key, at)) for key, at in offsets.items()}
        epochs = bounds.epochs | epochs
        self._cursor = Cursor(offsets, read_to, epochs, topic_id, self._ends, offsets)
        if not self._fresh:
            self._notice_changes(bounds, losses=True)
            self._verify(self._topic.start_timeout, InputError)

    def read(self, limit: int) -> Block | None:
        self._keep_up()
        # The watcher's ends may be older than the last fetch, so they show no losses here.
        self._notice_changes(self._watcher.bounds, losses=False)
        self._verify(IDLE_SECONDS, RunError)
        unverified = self._unverified
        if unverified.partitions and self._cursor.unfinished().keys() <= unverified.partitions:
            time.sleep(IDLE_SECONDS / 2)
            return self._block([], self._cursor)
        if self._cursor.finished():
            return None
        try:
            ends, paused = self._watcher.bounds.ends, self._paused | unverified.partitions
            fetched = self._fetcher.gather(self._cursor, limit, ends, paused)
            block = self._block(fetched.polls, fetched.cursor)
        except Refused as refusal:
            self._fetcher.forget()
            raise self._stopped_by(refusal) from None
        except Unavailable as error:  # of the Schema Registry
            self._fetcher.forget()
            self._registry_outage.report(error)
            time.sleep(IDLE_SECONDS)
            return self._block([], self._cursor)
        if fetched.polls:
            self._registry_outage.end()
        if fetched.failure:
            unverified.failure = fetched.failure
            unverified.add(fetched.cursor.next)
        elif fetched.new_epochs:
            unverified.epochs |= fetched.new_epochs
            unverified.add(fetched.new_epochs)
        self._cursor = fetched.cursor  # Only now, so that a failure leaves the position as it was.
        return block

    def split(self, shards: int, size: int) -> list[Range] | None:
        self._keep_up()
        ends = self._watcher.bounds.ends
        if self._ends is None and sum(self._cursor.backlog(ends).values()) < shards * size:
            self._watcher.bounds_since(time.monotonic(), IDLE_SECONDS)
        self._notice_changes(self._watcher.bounds, losses=True)
        self._verify(IDLE_SECONDS, RunError)
        bounds = self._watcher.bounds  # One look, so that the ends belong to the epochs.
        self._notice_changes(bounds, losses=False)
        if self._cursor.finished() and not self._unverified.partitions:
            return None
        # A range of a partition with no leader would hold up the whole round.
        waiting = self._unverified.partitions | bounds.leaderless
        backlog = self._cursor.backlog(bounds.ends)
        ranges = []
        for share in deal(
            {key: backlog[key] for key in backlog if key not in waiting}, shards, size
        ):
            start = self._cursor.only(share)
            stop = {partition: start.next[partition] + count for partition, count in share.items()}
            ranges.append(Range(start.position(), to_position(stop), sum(share.values())))
            self._cursor = self._cursor.moved(stop)
            self._fetcher.forget()
        if not ranges:
            time.sleep(IDLE_SECONDS / 2)
        return ranges

    def pause(self, partitions: Collection[int]) -> None:
        """Read nothing from these partitions until the next call. For the reading thread."""
        self._paused = set(partitions)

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
        waiting = self._registry_outage.active or self._check_outage.active
        connected = self._watcher.connected and not waiting
        return SourceStatus(connected, lag, cursor.progress(), self._lost, self._gaps)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._committer.close(_LAST_COMMIT_SECONDS if self._watcher.connected else 1.0)
            self._watcher.close()
            self._consumer.close()

    def _begin(self, settings: KafkaSettings, left: float) -> tuple[Offsets, Bounds]:
        """Where a new state begins. A partition with nothing from the start time on, at its end."""
        bounds, timeout = self._watcher.bounds, min(left, _ANSWER_SECONDS)
        self._consumer.leaders(timeout)  # or the first fetch may wait a second for them
        if (moment := settings.start_time) is None:
            return bounds.ends if settings.start == "latest" else bounds.starts, bounds
        found = self._consumer.offsets_from(moment, bounds.ends, left)
        return {key: min(found.get(key, end), end) for key, end in bounds.ends.items()}, bounds

    def _keep_up(self) -> None:
        """Act on what the watcher has seen."""
        if self._watcher.refusal is not None:
            raise self._stopped_by(self._watcher.refusal)
        cursor, bounds = self._cursor, self._watcher.bounds
        if cursor.is_of_another_topic(bounds):
            return
        if self._fresh:  # What retention has removed before the first read was never due.
            left = {key: max(at, cursor.next.get(key, 0)) for key, at in bounds.starts.items()}
            cursor, self._fresh = cursor.moved(left), False
        if cursor.stop is None and (added := bounds.starts.keys() - cursor.next.keys()):
            log.info("%s: reading new partitions %s.", self._topic, sorted(added))
            cursor = cursor.moved(dict.fromkeys(added, 0))
            self._fetcher.forget()
        if not cursor.is_range and bounds.epochs.keys() - cursor.epochs.keys():
            cursor = replace(cursor, epochs=bounds.epochs | cursor.epochs)
        self._cursor = cursor

    def _block(self, polls: list[Messages], cursor: Cursor) -> Block:
        block = MessageBlock(polls, self._decoder, str(self._topic), cursor.position())
        if not self._consumer.decodes_in_python:  # The reading thread has time to spare.
            block.parse()
        return block

    def _notice_changes(self, bounds: Bounds, *, losses: bool) -> None:
        cursor = self._cursor
        if cursor.is_of_another_topic(bounds):
            changed = set(cursor.next)
        else:
            changed = set(cursor.outdated(bounds.epochs))
            changed.update(key for key in cursor.next if losses and cursor.loss(key, bounds))
        if not changed <= self._unverified.partitions:
            self._unverified.add(changed)

    def _verify(self, timeout: float, error: type[Exception]) -> None:
        """Check the unverified partitions against fresh bounds. Those with no leader stay."""
        cursor, unverified = self._cursor, self._unverified
        if not unverified.partitions:
            return
        if (bounds := self._watcher.bounds_since(unverified.since, timeout)) is None:
            return
        due = unverified.partitions - bounds.leaderless
        cuts: Offsets = {}
        if cursor.is_of_another_topic(bounds):
            due = set() if bounds.leaderless else set(cursor.next)
        elif due:
            due, cuts = self._ask_new_leaders(due, bounds)
        if not due:
            return
        losses = {key: loss for key in due if (loss := cursor.loss(key, bounds, cuts.get(key)))}
        if losses:
            self._pass_over(losses, error)
        elif isinstance(unverified.failure, OutOfRange) and not cuts:
            words = "%s: %s. The offsets are in the topic now, so reading goes on from them."
            log.warning(words, self._topic, unverified.failure)
        for key in due:
            cursor = cursor.verified(key, bounds, cuts.get(key), unverified.epochs.pop(key, -1))
        self._cursor = replace(cursor, topic_id=bounds.topic_id or cursor.topic_id)
        unverified.partitions -= due
        if not unverified.partitions:
            self._check_outage.end()
        unverified.failure = None
        self._fetcher.forget()

    def _ask_new_leaders(self, due: set[int], bounds: Bounds) -> tuple[set[int], Offsets]:
        """The partitions that can be judged now, and how far each new leader has the old log."""
        cursor = self._cursor
        outdated = cursor.outdated(bounds.epochs) | cursor.outdated(self._unverified.epochs)
        outdated = {key: epoch for key, epoch in outdated.items() if key in due}
        cuts, cause, began = {}, "its broker does not answer", time.monotonic()
        if outdated:
            self._fetcher.forget()
            offsets = {key: max(cursor.next[key], cursor.read_to[key]) for key in outdated}
            try:
                cuts = self._consumer.epoch_ends(offsets, outdated, _ANSWER_SECONDS)
            except Refused as refusal:
                raise self._stopped_by(refusal) from None
            except ClientError as error:
                cause = str(error)
        # Bounds from a leader older than a message that was seen say nothing about that message.
        latest = replace(cursor, epochs=cursor.epochs | self._unverified.epochs)
        unanswered = (outdated.keys() - cuts.keys()) | (latest.ahead_of(bounds) & due)
        if unanswered:
            self._unverified.add(unanswered)
            self._check_outage.report(f"the log of a new leader cannot be checked: {cause}", began)
        return due - unanswered, cuts

    def _pass_over(self, losses: dict[int, OffsetLoss], error: type[Exception]) -> None:
        named = [f"partition {key} {loss.words}" for key, loss in sorted(losses.items())]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more partitions"]
        words = f"{self._topic}: {'; '.join(named)}."
        if not self._skip_lost:
            raise error(f"{words} To go on with what the topic holds, use --skip-lost-offsets.")
        log.warning("%s Going on with what the topic holds.", words)
        self._lost += sum(loss.offsets for loss in losses.values())
        self._gaps += sum(not loss.offsets for loss in losses.values())

    def _stopped_by(self, refusal: Refused) -> RunError:
        return RunError(f"{self._topic} cannot be read any further: {refusal}.")
