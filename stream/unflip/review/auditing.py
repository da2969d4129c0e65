"""Audits and corrections, from wherever they come to the monitors and the learner."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from unflip.monitors.audits.base import LEAST_AUDITS, Audits
from unflip.options.declaring import mention
from unflip.review.lessons import LateLessons
from unflip.review.memory import Answers, EventMemory, Kept
from unflip.state import State
from unflip_records.arrays import Hashes

COUNTS = ("used", "queued", "answered", "repeated", "corrections")
_LEAST_SPAN = 0.5  # of the stream


class Auditing:
    def __init__(self, memory: EventMemory, listeners: list[Callable[[Audits], None]]) -> None:
        self._memory, self._listeners = memory, listeners
        self.lessons = LateLessons(memory)
        self.counts = dict.fromkeys(COUNTS, 0)
        self._span: list[int] = []  # the first and last event that an audit was counted for

    def count(self, events: Kept) -> None:
        """Events with their audit or their correction."""
        labels = events.step.labels
        rows = np.flatnonzero(labels.audited.present)
        self.counts["corrections"] += len(events.chance) - len(rows)
        if len(rows):
            numbers, found = events.step.origins.events[rows], labels.audited.take(rows)
            predictions, seen = events.predictions.take(rows), labels.seen.take(rows)
            for listener in self._listeners:
                listener(Audits(numbers, predictions, seen, found, events.chance[rows]))
            self.counts["used"] += len(rows)
            self._widen([int(numbers.min()), int(numbers.max())])

    def accept(self, events: Kept, answers: Answers) -> None:
        """Answers, each beside its event, which has been learned already."""
        labels = events.step.labels._replace(audited=answers.audited, corrected=answers.corrected)
        chance = np.where(np.isnan(answers.chance), events.chance, answers.chance)
        self.counts["answered"] += int((answers.audited.present & ~np.isnan(events.chance)).sum())
        events = Kept(events.step._replace(labels=labels), events.predictions, chance)
        self.count(events)
        self.lessons.add(events, np.maximum(answers.numbers, events.step.origins.events))

    def match(self, answers: Answers) -> None:
        """Find the answers' events. One that has not come yet is waited for."""
        marks = _marks(answers)
        firsts = np.sort(np.unique(marks, return_index=True)[1])
        firsts = firsts[~self._memory.stores["answered"].has(marks[firsts])]
        self.counts["repeated"] += len(marks) - len(firsts)
        answers = answers.take(firsts)
        self._memory.note_answered(marks[firsts])
        self.resolve(answers)

    def resolve(self, answers: Answers) -> None:
        rows, events = self._memory.recall(answers)
        if events:
            self.accept(events, answers.take(rows))
        if len(rows) < len(answers.keys):
            self._memory.hold(answers.take(np.delete(np.arange(len(answers.keys)), rows)))

    def report(self) -> dict[str, Any]:
        stores = self._memory.stores
        return {
            **self.counts,
            "waiting": len(stores["queued"]),
            "expired": stores["queued"].evicted,
            "unmatched": len(stores["early"]) + stores["early"].evicted,
            "forgotten": self._memory.recent.forgotten,
        }

    def warnings(self, last_event: int) -> Iterator[str]:
        report, more_room = self.report(), f"{mention('audit_memory')} keeps more"
        if report["unmatched"]:
            why = f"Its event may have been forgotten: {more_room}. " * bool(
                report["forgotten"] or report["expired"]
            )
            yield (
                f"{report['unmatched']:,} audits or corrections match no event. {why}"
                "Check that both sides spell ids alike."
            )
        if report["expired"]:
            yield f"{report['expired']:,} queued events were never answered in time: {more_room}."
        if report["used"] >= LEAST_AUDITS:
            first, last = self._span
            if last - first < _LEAST_SPAN * last_event:
                yield (
                    f"The audits cover only events {first:,} to {last:,} of {last_event:,}. The "
                    "estimates take the label errors of the other events to be like theirs."
                )

    def _widen(self, span: list[int]) -> None:
        ends = self._span + span
        self._span = [min(ends), max(ends)] if ends else []

    def state(self) -> State:
        return {"counts": dict(self.counts), "span": self._span}

    def restore(self, state: State) -> None:
        self.counts, self._span = dict(state["counts"]), list(state["span"])

    def merge(self, parts: Sequence[Self]) -> None:
        self.counts = {
            name: count + sum(part.counts[name] - count for part in parts)
            for name, count in self.counts.items()
        }
        self._widen([event for part in parts for event in part._span])


def _marks(answers: Answers) -> Hashes:
    """An event may have one audit and one correction."""
    return np.where(answers.audited.present, answers.keys, ~answers.keys)
