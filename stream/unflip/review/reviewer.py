"""What a job hands to people to check, and what it does with their answers."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.batches import LabelledBatch, Observation, Outputs, UnmatchedAudits
from unflip.features.encoder import Encoder
from unflip.join.packing import Packer
from unflip.options.declaring import mention
from unflip.options.review import DEFAULT_RATE
from unflip.options.settings import Settings
from unflip.origins import Origins
from unflip.review import queue
from unflip.review.auditing import Auditing
from unflip.review.base import Auditable
from unflip.review.choice import Chooser
from unflip.review.context import Contents
from unflip.review.lessons import Schedule
from unflip.review.listing import opened, without_records
from unflip.review.memory import Answers, EventMemory, Keeping, Kept
from unflip.review.returns import returned
from unflip.review.suspects import Suspects, WorstSuspects
from unflip.state import Alignment, State
from unflip.store.ids import Ids
from unflip.tasks.base import Task
from unflip_records.arrays import Floats, Ints
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import TOMBSTONE

_MEBIBYTE = 1 << 20
_NO_EVENTS = np.empty(0, np.int64)


class Returns(NamedTuple):
    """What a block holds of the audit queue."""

    chances: dict[int, float]
    unanswered: int


class Reviewer:
    def __init__(self, settings: Settings, task: Task, encoder: Encoder, keeping: Keeping) -> None:
        self._settings, self._task, self._keeping = settings, task, keeping
        self._auditable = task.target if isinstance(task.target, Auditable) else None
        _check_options(settings, is_auditable=bool(self._auditable))
        packer = Packer(settings.kind, encoder, with_places=False)
        self._memory = EventMemory(packer, int(settings.audit_memory * _MEBIBYTE))
        monitors: list[Any] = list(task.monitors.values())
        self._auditing = Auditing(
            self._memory, [it.audit for it in monitors if hasattr(it, "audit")]
        )
        self._queue = queue.QueueWriter(settings, task.target)
        self._chooser, self._suspects = Chooser(settings.seed), WorstSuspects()
        self._schedule, self._encoder = Schedule(), encoder
        self._labelled = self._last_event = 0
        self.chances: dict[int, float] = {}  # as the block at hand gives them, by key

    def read_back(self, block: Block) -> Returns | None:
        """Cut rows of the queue down to their answers. Skip those that have none."""
        roles = self._encoder.roles
        found = returned(block.records, roles.fields_of(block.records.fields), self._settings.id)
        if found is None:
            return None
        block.records = found.records
        labels = self._task.target.read(block.records, roles.fields_of(block.records.fields))
        blank = np.flatnonzero(found.is_row & ~labels.labelled & block.records.usable())
        block.records.problems.update(dict.fromkeys(blank.tolist(), TOMBSTONE))
        return Returns(found.chances, len(blank))

    def room(self, most: int, answers: Ints) -> int:
        """The rows that the next lesson may hold, so that it ends where late lessons are due."""
        waiting = len(answers) or self._auditing.lessons or self._memory.stores["early"]
        return min(most, self._schedule.room(answers)) if waiting or self._is_simulated else most

    def answer(self, strays: UnmatchedAudits, rows: Ints, *, are_newest: bool) -> None:
        """Take some of `strays`. `are_newest`: the last of them came after all rows so far."""
        if not (len(rows) and strays.origins.ids):
            return
        keys, (_, audited, _, corrected) = strays.origins.ids(rows).keys, strays.labels.take(rows)
        chance = np.array([self.chances.get(key, np.nan) for key in keys.tolist()])
        self._auditing.match(Answers(keys, audited, corrected, chance, strays.origins.events[rows]))
        if are_newest:
            self._schedule.note_answers()

    def late_lesson(self, *, is_last: bool = False) -> LabelledBatch | None:
        """Events that were learned before, with the verified labels that are due."""
        if not (self._auditing.lessons and (is_last or self._schedule.is_due)):
            return None
        step = self._auditing.lessons.taken()
        self._suspects.remove(step.origins.events)
        return step

    def pass_over(self, rows: int) -> None:
        """Count rows that are not reviewed."""
        self._schedule.rows += rows

    def review(self, observation: Observation, outputs: Outputs) -> None:
        self.pass_over(observation.step.batch.rows)
        if not self._auditable:
            self.note(self._task.suspects(observation), outputs)
            return
        step = observation.step._replace(labels=self._auditable.labels(observation))
        events = Kept(step, observation.predictions, np.full(step.batch.rows, np.nan))
        is_checked = step.labels.audited.present | step.labels.corrected.present
        if len(checked := np.flatnonzero(is_checked)):
            self._auditing.count(events.take(checked))
        suspects = self._task.suspects(observation)
        self.note(suspects, outputs, step.origins.events[checked])
        self._last_event = max(self._last_event, int(step.origins.events.max(initial=0)))

        rate = self._settings.simulate_audits or self._settings.audit_rate
        rate = rate or DEFAULT_RATE * outputs.wants(queue.OUTPUT)
        has_label, before = step.labels.seen.present, self._labelled
        self._labelled += int(np.count_nonzero(has_label))
        if not (rate or self._memory.stores["early"] or self._keeps(step.origins)):
            return
        uncertainty = self._auditable.uncertainty(observation)
        if len(rows := np.flatnonzero(has_label & ~is_checked & ~np.isnan(uncertainty))):
            numbers, events = before + np.cumsum(has_label), events.take(rows)
            if rate:
                self._draw(events, uncertainty[rows], numbers[rows], rate, outputs)
            self._keep(events, numbers[rows], suspects)

    def note(self, suspects: Suspects | None, outputs: Outputs, checked: Ints = _NO_EVENTS) -> None:
        if suspects is None:
            return
        self._suspects.add(suspects, checked)
        if outputs.wants("suspects"):
            origins = suspects.origins
            columns = {"event": origins.events, **suspects.columns, "record": Contents(origins)}
            outputs.write("suspects", origins, columns)

    def _draw(
        self, events: Kept, uncertainty: Floats, numbers: Ints, rate: float, outputs: Outputs
    ) -> None:
        is_drawn, chance = self._chooser.draw(uncertainty, numbers, rate)
        if not len(rows := np.flatnonzero(is_drawn)):
            return
        events, is_simulated = events._replace(chance=chance).take(rows), self._is_simulated
        ids, labels = _ids(events.step.origins, numbers[rows]), events.step.labels
        self._auditing.counts["queued"] += len(rows)
        self._queue.write(events, ids, outputs, is_listed=not is_simulated)
        is_answered = labels.true.present & is_simulated
        if len(waiting := np.flatnonzero(~is_answered)):
            packed = self._memory.pack(events.take(waiting))
            self._memory.stores["queued"].put(ids.keys[waiting], packed)
        if len(answered := np.flatnonzero(is_answered)):
            answers = Answers(ids.keys, labels.true, labels.corrected, events.chance, 0 * rows)
            self._auditing.accept(events.take(answered), answers.take(answered))

    def _keep(self, events: Kept, numbers: Ints, suspects: Suspects | None) -> None:
        """Keep events for late answers, and give any that were answered ahead their answers."""
        origins, stores = events.step.origins, self._memory.stores
        if not (self._keeps(origins) or stores["early"]):
            return
        ids = _ids(origins, numbers)
        if self._keeps(origins):
            self._memory.keep(events, ids)
            if suspects and self._settings.correction_label:
                rows = np.flatnonzero(np.isin(origins.events, suspects.origins.events))
                stores["suspects"].put(ids.keys[rows], self._memory.pack(events.take(rows)))
        if stores["early"]:
            found, answers = self._memory.held_for(ids.keys)
            if len(rows := np.flatnonzero(found)):
                if not self._keeps(origins):
                    self._memory.keep(events.take(rows), ids.take(rows))
                self._auditing.resolve(answers)

    def _keeps(self, origins: Origins) -> bool:
        return self._keeping == "all" or (self._keeping == "with ids" and bool(origins.ids))

    @property
    def _is_simulated(self) -> bool:
        return bool(self._settings.simulate_audits)

    def report(self, *, solve: bool = True) -> dict[str, Any]:
        if solve:
            self._memory.recent.pack_all()
        is_waiting = self._memory.stores["queued"].has(self._queue.keys())
        audits = {
            **self._auditing.report(),
            "queue": opened(list(compress(self._queue.newest, is_waiting))),
        }
        return {"suspects": self._suspects.report(), "audits": audits}

    def warnings(self) -> Iterator[str]:
        yield from self._auditing.warnings(self._last_event)
        if self._is_simulated and (waiting := len(self._memory.stores["queued"])):
            yield (
                f"{mention('simulate_audits')} could not answer {waiting:,} events, which have no "
                f"{self._settings.true_label!r}."
            )

    def state(self) -> State:
        return {
            "schedule": self._schedule.state(),
            "labelled": self._labelled,
            "last_event": self._last_event,
            "suspects": self._suspects.state(),
            "queue": opened(self._queue.newest),
            "chooser": self._chooser.state(),
            "auditing": self._auditing.state(),
            "events": {"memory": self._memory.state(), "lessons": self._auditing.lessons.state()},
        }

    @staticmethod
    def shareable(state: State) -> State:
        """Without the contents of events."""
        return {
            **state,
            "suspects": without_records(state["suspects"]),
            "queue": [],
            "events": None,
        }

    def restore(self, state: State) -> None:
        self._schedule.restore(state["schedule"])
        self._labelled = state["labelled"]
        self._last_event, self._queue.newest = state["last_event"], state["queue"]
        self._suspects.restore(state["suspects"])
        self._chooser.restore(state["chooser"])
        self._auditing.restore(state["auditing"])
        if state["events"]:
            self._memory.restore(state["events"]["memory"])
            self._auditing.lessons.restore(state["events"]["lessons"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.pass_over(sum(part._schedule.rows - self._schedule.rows for part in parts))
        self._labelled += sum(part._labelled - self._labelled for part in parts)
        self._last_event = max(part._last_event for part in parts)
        self._suspects.merge([part._suspects for part in parts])
        self._auditing.merge([part._auditing for part in parts])


def _check_options(settings: Settings, *, is_auditable: bool) -> None:
    if settings.audit_rate and settings.simulate_audits:
        rate, simulation = mention("audit_rate"), mention("simulate_audits")
        raise InputError(f"{simulation} is the rate of its audits. Leave out {rate}.")
    for name in "audit_rate", "simulate_audits", "correction_label":
        if getattr(settings, name) and not is_auditable:
            raise InputError(f"{mention(name)} is not for {settings.kind} labels.")


def _ids(origins: Origins, numbers: Ints) -> Ids:
    """An event with no id goes by its number among the labelled ones, which no answer shifts."""
    if not origins.ids:
        return Ids.of(numbers.tolist())
    ids = origins.ids(np.arange(len(numbers)))
    if ids.present.all():
        return ids
    pairs = zip(ids.tolist(), numbers.tolist(), strict=True)
    return Ids.of([number if id_ is None else id_ for id_, number in pairs])
