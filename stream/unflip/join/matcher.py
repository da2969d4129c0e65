"""Events and labels that arrive apart. The rules are in docs/late-labels.md."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Self

import numpy as np

from unflip.batches import LabelledBatch, TrainingBatch
from unflip.features.cell_loop import Content
from unflip.join.buffer import Arrivals, BatchLimit, JoinBuffer
from unflip.join.clock import TICK, Clock
from unflip.join.packer import MAX_TAG_NAMES, Packer
from unflip.join.queues import COUNTS, DELAYED, EARLY, WAITING, JoinRules
from unflip.join.times import TIME_FORMS
from unflip.join.visits import Visits
from unflip.options.declaring import mention
from unflip.options.waiting import WaitingOptions
from unflip.state import State
from unflip.store.index import KEY_BYTES
from unflip.store.journal import SLACK
from unflip.summary import Notice
from unflip.summary.waiting import ClockFigures, WaitingFigures
from unflip.tables import Table
from unflip_records.arrays import Ints, Signs

_BEFORE_ALL = -1e300  # the time of a log that has not named one yet; JSON has no infinity
_MANY = 0.01  # of the events: enough to warn of
_MANY_REPORTS, _FEW_REPORTS = 0.05, 10  # unmatched ones, as a share of the joined and in all
_MEASURED_EVERY = 1024  # events, where predictions grow with the classes or tags


class Join:
    """Pairs events with their late labels, and decides when each is scored and learned.

    Its methods yield batches. Teach each one, and call its `settle`, before asking for the next.
    """

    def __init__(
        self,
        settings: WaitingOptions,
        packer: Packer,
        *,
        expects_labels: bool,
        has_labeller: bool,
        visits: Visits | None,
    ) -> None:
        """`expects_labels` says that labels have a source of their own."""
        settings.check_delay(has_labeller=has_labeller)
        settings.check_blocking()
        self._settings, self.visits = settings, visits
        self._doubts_sequel = False  # until the first record after `carry_on`
        # The ids of finished events, and the journal's wasted space, each have a share.
        share = settings.label_bytes // SLACK
        self._most_ids = max(min(settings.label_buffer, share // KEY_BYTES), 1)
        rules = JoinRules(
            settings.label_buffer,
            settings.label_bytes - 2 * share,
            *settings.wait,
            *settings.wait,
            *settings.hold,
            pause_every=1 << 62 if packer.task == "binary" else _MEASURED_EVERY,
            silence_is_negative=settings.unlabelled_as_negative,
            revises=not settings.keep_first_label,
            keeps_labelled=expects_labels or settings.max_wait is not None,
            gathers_votes=has_labeller,
            has_label_source=expects_labels,
        )
        explores = settings.explore is not None
        self._buffer = JoinBuffer(rules, packer, self._most_ids, visits, explores=explores)
        self._rules, self._tally = rules, self._buffer.tally
        self._tally["expects_labels"] = expects_labels or explores or settings.max_wait is not None
        self._start_clock()

    def _start_clock(self) -> None:
        self.clock, self._tally["clock"] = Clock(), _BEFORE_ALL if self._settings.time else 0.0

    @property
    def labels_taken(self) -> int:
        """The records that were only a label."""
        return int(self._tally["labels_taken"])

    @property
    def label_capacity(self) -> int:
        """How many more may wait before their source should be held back. Negative if it should."""
        return self._most_ids // 2 - int(self._buffer.queues["count"][EARLY])

    @property
    def holds_all(self) -> bool:
        """Whether silence is negative and reports come late, so that every event waits."""
        return self._rules.silence_is_negative and bool(self._tally["expects_labels"])

    @property
    def is_waiting_on_time(self) -> bool:
        """Whether `finish` has anything to teach."""
        counts, rules = self._buffer.queues["count"], self._rules
        if self.holds_all:
            return self.clock.is_in_doubt
        ends_waits = rules.gathers_votes or bool(self._tally["holds_verified"])
        return bool(counts[DELAYED] or (ends_waits and counts[WAITING])) or self.clock.is_in_doubt

    def route(self, sources: Sequence[Arrivals], max_rows: BatchLimit) -> Iterator[TrainingBatch]:
        """Take in records, in the order of their numbers."""
        sources = [source for source in sources if len(source.content)]
        if sources and self._doubts_sequel:
            self._doubts_sequel = False
            if not self._is_sequel(min((it.events for it in sources), key=_first_number)):
                self.forget_ids()
        if len(sources) == 1 and self._lets_pass(*sources[0]):
            yield from self.at_once(sources[0].events, max_rows)
        elif sources:
            places = _places([source.events.origins.events for source in sources])
            self._buffer.add(sources, places, self._ticks([it.events for it in sources], places))
        yield from self._buffer.batches(max_rows)

    def at_once(self, step: LabelledBatch, max_rows: BatchLimit) -> Iterator[TrainingBatch]:
        """Hand every row straight to the learner."""
        rows, first = np.arange(step.features.rows), 0
        seen = step.labels.seen
        self._tally["has_seen_labels"] |= seen.present.any()
        if self._rules.silence_is_negative:
            seen = seen.negative_where(~seen.present)
            step = step._replace(labels=step.labels._replace(seen=seen))
        if step.time is not None:
            self._ticks([step], [rows])
            self._catch_up()
        self._tally["arrivals"] += len(rows)
        while first < len(rows):
            start, first = first, min(first + max_rows(), len(rows))
            is_first = np.ones(first - start, np.bool_)
            yield TrainingBatch(step.between(start, first), is_first, self._buffer.measure)

    def pass_time(
        self, seconds: float, max_rows: BatchLimit, *, is_idle: bool = False
    ) -> Iterator[TrainingBatch]:
        """Count seconds of running, so that downtime makes nothing expire. Unused with `--time`."""
        if not (self._buffer.is_empty or self._settings.time):
            self._tally["clock"] += seconds
            self._tally["is_idle"] = is_idle
            yield from self._buffer.batches(max_rows)
            self._tally["is_idle"] = False

    def finish(self, max_rows: BatchLimit) -> Iterator[TrainingBatch]:
        """At the end of a log, learn all that waits for nothing but time."""
        self.clock.conclude()
        if self.holds_all:  # the end of a log is no evidence that a report will not come
            return
        self._catch_up()
        self._tally["is_ending"], self._tally["searched"] = True, 0
        yield from self._buffer.batches(max_rows)
        self._tally["is_ending"] = False

    def carry_on(self, state: State) -> None:
        """Begin with the events that still wait for a report in another job's `state`."""
        expects_labels = bool(self._tally["expects_labels"])
        self._buffer.carry_on(state)
        self._tally["expects_labels"] |= expects_labels
        counts = dict.fromkeys(("out_of_order", "missing", "far_ahead", "wrong"), 0)
        dates = state["clock"]["dates"][: state["clock"]["doubted"]]
        self.clock.restore({**state["clock"], **counts, "dates": dates})
        self._doubts_sequel = True

    def _is_sequel(self, step: LabelledBatch) -> bool:
        """Whether a log with this first record goes on from the waiting ones, and repeats none."""
        entries = self._buffer.journal.entries
        starts = entries["clock"][entries["queue"] == WAITING]
        if step.time is not None and len(starts) and step.time[0] < np.median(starts):
            return False
        ids, is_event = step.origins.ids, not step.labels.labelled[0]
        return not (ids and is_event and self._buffer.awaits_any(ids(np.arange(1)).keys))

    def forget_ids(self) -> None:
        """Start again before another pass, in which every id and every time comes again."""
        self._buffer.forget()
        self._start_clock()

    def _lets_pass(self, step: LabelledBatch, content: Signs) -> bool:
        """Whether the loop would hand every row straight to the learner, which is much quicker."""
        rules, expects_labels, ids = self._rules, self._tally["expects_labels"], step.origins.ids
        if (
            self.holds_all
            or rules.gathers_votes
            or min(rules.delay_events, rules.delay_seconds) < inf
        ):
            return False
        if self._tally["doubted"]:
            return False
        if ids is None:
            return True
        least = Content.FEATURES if expects_labels else Content.BLANK
        keeps = rules.revises and (rules.keeps_labelled or self.labels_taken)
        is_settled = rules.silence_is_negative or step.labels.seen.present.all()
        if keeps or not is_settled or (content < least).any():
            return False
        is_waiting = self._buffer.queues["count"][WAITING]
        return not (is_waiting and self._buffer.awaits_any(ids(np.arange(len(content))).keys))

    def _ticks(self, steps: Sequence[LabelledBatch], places: Sequence[Ints]) -> Table:
        """Move the clock over these records, whose order `places` gives."""
        size = sum(map(len, places))
        if not self._settings.time:
            return np.full(2 * size, -inf).view(TICK)
        times, events = np.empty(size), np.empty(size, np.int64)
        for step, at in zip(steps, places, strict=True):
            times[at], events[at] = step.time, step.origins.events

        def locate(event: int) -> str:
            [origins] = (it.origins for it in steps if event in it.origins.events)
            return origins.describe(int(np.argmax(origins.events == event)))

        ticks = self.clock.advance(times, events, locate)
        ticks["since"][ticks["since"] == -inf] = inf  # Before the first time, a wait starts there.
        return ticks

    def _catch_up(self) -> None:
        self._tally["clock"] = max(self._tally["clock"], self.clock.time)

    def report(self) -> dict[str, int]:
        """Return the counts of what waits, was joined and was dropped."""
        waiting = self._buffer.queues["count"].tolist()
        return {
            "waiting_events": waiting[WAITING] + waiting[DELAYED],
            "waiting_labels": waiting[EARLY],
            **{name: int(self._tally[name]) for name in COUNTS},
        }

    def figures(self) -> WaitingFigures:
        """Return the join's keys of the summary."""
        wait, visits = self._settings.wait, self.visits if self.holds_all else None
        given = wait.seconds if self._settings.time else wait.events
        limit = given if self._settings.max_wait else None
        return {
            "delays": visits.delays.report(limit) if visits else None,
            "late_labels": self.report(),
            "label_buffer": {
                "bytes": self._buffer.bytes,
                "byte_limit": self._settings.label_bytes,
                "evicted": int(self._tally["evicted"]),
                "learned_early": self._buffer.count_taught(),
            },
            "clock": self.clock.report() if self._settings.time else None,
        }

    def notices(self, figures: WaitingFigures, events: int, id_field: str) -> Iterator[Notice]:
        """Say what the counts show about the settings or the log, which has had these `events`."""
        about = self._settings, id_field, self._rules.gathers_votes
        left_out = self._buffer.packer.labels.left_out
        return _notices(figures, events, *about, left_out, self.clock.wrong_dates())

    def state(self) -> State:
        return {**self._buffer.state(), "clock": self.clock.state()}

    def restore(self, state: State) -> None:
        expects_labels = bool(self._tally["expects_labels"])
        self._buffer.restore(state)
        self._tally["expects_labels"] |= expects_labels
        self.clock.restore(state["clock"])

    def merge(self, parts: Sequence[Self]) -> None:
        """Workers hold nothing back, so only their clocks have moved."""
        self.clock.merge([part.clock for part in parts])


def _first_number(step: LabelledBatch) -> int:
    return int(step.origins.events[0])


def _places(numbers: list[Ints]) -> list[Ints]:
    """For each source: where its records stand among those of all."""
    if len(numbers) == 1:
        return [np.arange(len(numbers[0]))]
    ours, theirs = numbers
    first = min(ours[0], theirs[0])
    is_usable = np.zeros(max(ours[-1], theirs[-1]) - first + 1, np.bool_)
    is_usable[ours - first] = is_usable[theirs - first] = True
    before = np.cumsum(is_usable) - 1
    return [before[ours - first], before[theirs - first]]


def _notices(
    figures: WaitingFigures,
    events: int,
    settings: WaitingOptions,
    id_field: str,
    has_labeller: bool,
    tags_left_out: int,
    wrong_dates: list[str],
) -> Iterator[Notice]:
    late, buffer = figures["late_labels"], figures["label_buffer"]
    if late["duplicate_events"] > _MANY * events:
        yield Notice(
            "duplicate_ids",
            f"{late['duplicate_events']:,} events had the {id_field!r} of an earlier one. If it "
            f"does not name single events, pass {mention('ignore')} {id_field}.",
        )
    if late["dropped_labels"] or (late["dropped_events"] and late["joined"]):
        yield Notice(
            "dropped_unmatched",
            f"{late['dropped_events']:,} events and {late['dropped_labels']:,} labels were "
            f"dropped before they were matched. {mention('max_wait')} and "
            f"{mention('label_buffer')} let them wait longer.",
        )
    unmatched, few = late["waiting_labels"], max(_MANY_REPORTS * late["joined"], _FEW_REPORTS)
    if figures["delays"] and settings.time and unmatched > few:
        yield Notice(
            "reports_unmatched",
            f"{unmatched:,} reports have found no waiting event, and {late['joined']:,} have. If "
            "they are for events in this log, they came after the wait had ended, and those events "
            f"count as negatives. Give a longer {mention('max_wait')}.",
        )
    is_shortened = settings.unlabelled_as_negative or settings.delay or has_labeller
    if buffer["evicted"] and (is_shortened or late["joined"] or late["dropped_labels"]):
        yield Notice(
            "label_buffer_full",
            f"The label buffer was full, so {buffer['evicted']:,} events or labels left it before "
            f"their time. It holds {mention('label_buffer')} {settings.label_buffer:,} of each, in "
            f"{mention('label_memory')} {settings.label_memory}.",
        )
    if tags_left_out:
        yield Notice(
            "too_many_tag_names",
            f"Late labels had more than {MAX_TAG_NAMES:,} different names. The further ones were "
            f"left out, {tags_left_out:,} times.",
        )
    if figures["clock"]:
        yield from _about_time(figures["clock"], _MANY * events, settings, wrong_dates)


def _about_time(
    clock: ClockFigures, many: float, settings: WaitingOptions, wrong_dates: list[str]
) -> Iterator[Notice]:
    if clock["missing"] > many:
        yield Notice(
            "times_missing",
            f"{clock['missing']:,} records had no time in {settings.time!r} that could be read, "
            f"and were given that of the record before. {TIME_FORMS}.",
        )
    if clock["out_of_order"] > many:
        yield Notice(
            "times_out_of_order",
            f"{clock['out_of_order']:,} records came after one with a later {settings.time!r}. "
            "They were taken as they came, and their waits began then. Sort each source by time.",
        )
    if clock["far_ahead"] or (wrong_dates and clock["out_of_order"] <= many):
        total = f" In all, {clock['far_ahead']:,} were far ahead." * (clock["far_ahead"] > 1)
        text = f"{' '.join(wrong_dates)}{total} A wrong date does not move the clock."
        yield Notice("wrong_dates", text)
