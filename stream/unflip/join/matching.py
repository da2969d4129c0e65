"""Events and labels that arrive apart, matched by id."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unflip.features.cell_loop import Content
from unflip.features.encoder import Encoder
from unflip.join import held
from unflip.join.held import Answer, Held, contradicts, held_state, restore_held
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.options.waiting import Wait
from unflip.origins import Origins
from unflip.state import State
from unflip.steps import Labels, Lesson, Step
from unflip.summary import Summary
from unflip.targets.signs import SignList
from unflip.targets.tags import TagLists
from unflip_records.arrays import Ints, Signs

_COUNTS = ("joined", "dropped_events", "dropped_labels", "duplicate_events", "duplicate_labels")
_NO_ANSWER: Answer = [None, None, None]
_MANY = 0.01

Room = Callable[[], int]  # the most rows that the next lesson may hold


class Move(NamedTuple):
    """One row for the learner."""

    event: Held
    answer: Answer
    is_first: bool  # the event is scored for the first time


class Join:
    """Decides, one record at a time, what is scored and what is learned.

    Under --unlabelled-as-negative every event waits equally long, labelled or not. Learning the
    positives as they come, and the negatives only later, would skew the model.
    """

    def __init__(
        self, settings: Settings, encoder: Encoder, *, expects_labels: bool, with_places: bool
    ) -> None:
        self._settings, self._encoder, self._with_places = settings, encoder, with_places
        self._column: Any = TagLists if settings.kind == "multilabel" else SignList
        negative: Any = {} if settings.kind == "multilabel" else -1
        self._capacity, self._wait, self._delay = (
            settings.label_buffer,
            settings.wait,
            settings.delay,
        )
        self._label_wait = replace(settings, unlabelled_as_negative=False).wait
        self._negative = negative if settings.unlabelled_as_negative else None
        self._expects_labels = expects_labels or settings.max_wait is not None
        self._events: OrderedDict[str | int, Held] = OrderedDict()  # by id, or else by arrival
        self._labels: OrderedDict[str, Held] = OrderedDict()
        self._finished: OrderedDict[str, None] = OrderedDict()  # to know a duplicate by
        self._delayed: deque[Held] = deque()
        self._moves: list[Move] = []
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.labels_taken = 0  # records that were only a label
        self.arrivals = 0
        self.clock = 0.0  # seconds of running, so that downtime makes nothing expire

    @property
    def is_crowded_by_labels(self) -> bool:
        return 2 * len(self._labels) > self._capacity

    @property
    def _least_content(self) -> int:
        """That of an event. A blank record is one, until the log shows that labels come apart."""
        return Content.FEATURES if self._expects_labels else Content.BLANK

    @property
    def _holds_all(self) -> bool:
        return self._negative is not None and self._expects_labels

    def _lets_pass(self, step: Step, content: Signs) -> bool:
        """Whether `route` would hand every row straight to the learner, which is much quicker."""
        ids, rows = step.origins.ids, np.arange(step.batch.rows)
        if self._delay or self._holds_all or (content < self._least_content).any():
            return not len(rows)
        if ids is None or not len(rows):
            return True
        if self._negative is None and not step.labels.labelled.all():
            return False
        return not self._events or self._events.keys().isdisjoint(map(str, ids(rows)))

    def route(self, step: Step, content: Signs, room: Room) -> Iterator[Lesson]:
        if self._lets_pass(step, content):
            return self.at_once(step, room)
        events = held.pack(step, with_places=self._with_places)
        return self._lessons(self._route(events, content.tolist()), room)

    def at_once(self, step: Step, room: Room) -> Iterator[Lesson]:
        if self._negative is not None:
            step = step._replace(labels=step.labels.or_negative())
        for rows in _parts(step.batch.rows, room):
            yield Lesson(step.take(rows), np.ones(len(rows), np.bool_), lambda first: first)
        self.arrivals += step.batch.rows
        self._expire()

    def _lessons(self, moves: list[Move], room: Room) -> Iterator[Lesson]:
        for rows in _parts(len(moves), room):
            events, answers, is_first = zip(*moves[rows[0] : rows[-1] + 1], strict=True)
            columns = [self._column.of([row[part] for row in answers]) for part in range(3)]
            step = Step(
                held.unpack(events, self._encoder.keys)._replace(sources=self._encoder.sources),
                Labels(*columns, self._column.of([None] * len(rows))),
                Origins.of([event.stamp for event in events]),
                np.ones(len(rows)),
            )
            yield Lesson(step, np.array(is_first), partial(held.settle, events, is_first))

    def _route(self, records: Iterable[Held], content: Iterable[int]) -> list[Move]:
        for record, offers in zip(records, content, strict=True):
            record.arrived, record.clock = self.arrivals + 1, self.clock
            key = None if record.stamp[1] is None else str(record.stamp[1])
            if key is not None and (offers < self._least_content or self._answers(key, record)):
                self._take_label(key, record)
            else:
                self.arrivals += 1
                self._take_event(key, record)
            self._expire()
        return self._taken()

    def pass_time(self, seconds: float, room: Room) -> Iterator[Lesson]:
        if self._events or self._labels:
            self.clock += seconds
            self._expire()
        return self._lessons(self._taken(), room)

    def finish(self, room: Room) -> Iterator[Lesson]:
        """At the end of a log, learn all that waits for nothing but time."""
        while self._delayed:
            self._learn_late(self._delayed.popleft())
        while self._events and self._negative is not None:
            self._release_oldest()
        return self._lessons(self._taken(), room)

    def forget_ids(self) -> None:
        """Before another pass, in which every id comes again."""
        for table in (self._events, self._labels, self._finished):
            table.clear()

    def _answers(self, key: str, record: Held) -> bool:
        """Whether a record with features of its own is the label of a waiting event."""
        event = self._events.get(key)
        return event is not None and _is_labelled(record) and not contradicts(record, event)

    def _take_label(self, key: str, label: Held) -> None:
        self.labels_taken += 1
        self._expects_labels = True
        event = self._events.get(key)
        if key in self._labels or key in self._finished or (event and _is_labelled(event)):
            self.counts["duplicate_labels"] += 1
        elif event is None:
            self._labels[key] = label
        else:
            self._attach(event, label)
            if not self._holds_all:
                self._finish(key)
                self._learn_late(self._events.pop(key))

    def _take_event(self, key: str | None, event: Held) -> None:
        is_open = key is not None and not _is_labelled(event)
        if is_open and (key in self._events or key in self._finished):
            self.counts["duplicate_events"] += 1
            self._moves.append(Move(event, _NO_ANSWER, True))
            return
        if is_open and key and key in self._labels:
            self._attach(event, self._labels.pop(key))
            self._finish(key)
        if self._negative is not None and not self._holds_all and not _is_labelled(event):
            event.answer[0] = self._negative
        answer = _NO_ANSWER
        if self._holds_all or (key is not None and not _is_labelled(event)):
            self._expects_labels = True
            self._events[self.arrivals if key is None or key in self._events else key] = event
        elif self._delay and _is_labelled(event):
            self._delayed.append(event)
        else:
            answer = event.answer
        self._moves.append(Move(event, answer, True))

    def _attach(self, event: Held, label: Held) -> None:
        pairs = zip(label.answer, event.answer, strict=True)
        event.answer = [own if late is None else late for late, own in pairs]
        self.counts["joined"] += 1

    def _finish(self, key: str) -> None:
        self._finished[key] = None
        if len(self._finished) > self._capacity:
            self._finished.popitem(last=False)

    def _expire(self) -> None:
        while self._delayed and self.arrivals - self._delayed[0].arrived >= self._delay:
            self._learn_late(self._delayed.popleft())
        while self._is_overdue(self._events, self._wait):
            self._release_oldest()
        while self._is_overdue(self._labels, self._label_wait):
            self._labels.popitem(last=False)
            self.counts["dropped_labels"] += 1

    def _is_overdue(self, waiting: OrderedDict[Any, Held], wait: Wait) -> bool:
        if not waiting:
            return False
        oldest = next(iter(waiting.values()))
        return (
            len(waiting) > self._capacity
            or self.arrivals - oldest.arrived > wait.events
            or self.clock - oldest.clock > wait.seconds
        )

    def _release_oldest(self) -> None:
        key, event = self._events.popitem(last=False)
        if self._negative is None:
            self.counts["dropped_events"] += 1
            return
        if not _is_labelled(event):
            event.answer = [self._negative, *event.answer[1:]]
        elif isinstance(key, str):
            self._finish(key)
        self._learn_late(event)

    def _learn_late(self, event: Held) -> None:
        self._moves.append(Move(event, event.answer, False))

    def _taken(self) -> list[Move]:
        moves, self._moves = self._moves, []
        return moves

    def report(self) -> dict[str, int]:
        waiting = len(self._events) + len(self._delayed)
        return {"waiting_events": waiting, "waiting_labels": len(self._labels), **self.counts}

    def warnings(self, summary: Summary) -> Iterator[str]:
        late, id_ = self.counts, self._settings.id
        if late["duplicate_events"] > _MANY * summary["events"]:
            yield (
                f"{late['duplicate_events']:,} events had the {id_!r} of an earlier one. If it "
                f"does not name single events, pass {mention('ignore')} {id_}."
            )
        if late["dropped_labels"] or (late["dropped_events"] and late["joined"]):
            yield (
                f"{late['dropped_events']:,} events and {late['dropped_labels']:,} labels were "
                f"dropped before they were matched. {mention('max_wait')} and "
                f"{mention('label_buffer')} let them wait longer."
            )

    def state(self) -> State:
        return {
            "counts": self.counts,
            "labels_taken": self.labels_taken,
            "arrivals": self.arrivals,
            "clock": self.clock,
            "expects_labels": self._expects_labels,
            "event_keys": list(self._events),
            "events": held_state(list(self._events.values())),
            "labels": held_state(list(self._labels.values())),
            "delayed": held_state(self._delayed),
            "finished": list(self._finished),
        }

    def restore(self, state: State) -> None:
        self.counts, self.labels_taken = dict(state["counts"]), state["labels_taken"]
        self.arrivals, self.clock = state["arrivals"], state["clock"]
        self._expects_labels |= state["expects_labels"]
        self._events = OrderedDict(
            zip(state["event_keys"], restore_held(state["events"]), strict=True)
        )
        self._labels = OrderedDict(
            (str(held.stamp[1]), held) for held in restore_held(state["labels"])
        )
        self._delayed = deque(restore_held(state["delayed"]))
        self._finished = OrderedDict.fromkeys(state["finished"])


def _parts(rows: int, room: Room) -> Iterator[Ints]:
    first = 0
    while first < rows:
        stop = min(first + room(), rows)
        yield np.arange(first, stop)
        first = stop


def _is_labelled(event: Held) -> bool:
    return event.answer[0] is not None or event.answer[1] is not None
