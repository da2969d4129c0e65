"""The one evaluator: sums over scopes, and the rule for what may be claimed from them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from unflip.batches import L, LabelledBatch, Observation, Predictions
from unflip.evaluation.audits import (
    DESIGNS,
    DEVIATIONS,
    LEAST_AUDITS,
    STRATA,
    AuditSample,
    audits_to_halve,
    sampling_scale,
)
from unflip.evaluation.grader import Grader, Reading, take
from unflip.evaluation.metrics import Estimate, measure, named
from unflip.evaluation.scopes import MOST_PERIODS, WITHDRAWN, Groups, Periods, Scope, Whole, Window
from unflip.evaluation.search import SegmentSearch
from unflip.evaluation.segments import MISSING, FieldSegments
from unflip.evaluation.sums import Sums
from unflip.features.encoder import Encoder
from unflip.options.declaring import mention
from unflip.state import Alignment, State
from unflip.summary import (
    Assumption,
    Basis,
    Evidence,
    GroupFigures,
    KindFigures,
    Metrics,
    Notice,
    Period,
    PeriodTable,
    ScopeFigures,
    WindowFigures,
)
from unflip.summary.segments import Rise, WeakSegment
from unflip_records.arrays import Floats, Ints
from unflip_records.records import Records

# Further ways to split the events, by the name under which the summary's `segments` shows each.
GROUPINGS: dict[str, Callable[[Grader[Any]], Groups]] = {}

_PART_OF_RATES = 0.25  # in a figure by audits. A small departure from them passes any test
_SETTLED = 0.1  # half the width of an interval that settles how good a model is
_FAR = 0.05
OF_AGREEMENT = ("accuracy", "log_loss")  # with the labels, whatever blocking has hidden
# All that is known of events which an older format counted only by their decisions.
_OF_DECISIONS = ("accuracy", "precision", "recall", "f1", "micro_f1")


class Evaluation(NamedTuple):
    """All that the evaluator has to say, for the summary."""

    stream: ScopeFigures
    window: WindowFigures
    periods: PeriodTable | None
    segments: dict[str, dict[str, GroupFigures]]
    evidence: Evidence
    own: KindFigures
    notices: list[Notice]
    weak_segments: list[WeakSegment]
    rises: list[Rise]


class Evaluator(Generic[L]):
    """Judges predictions against seen, verified and true labels, over several scopes.

    A figure is called an estimate only on evidence: audits, a noise model that the user gave, or
    `errors_are_random`, the user's word that the noise model's assumption holds.
    """

    def __init__(
        self,
        grader: Grader[L],
        window: int,
        *,
        by_time: bool,
        errors_are_random: bool,
        segments: Mapping[str, bool] = {},
        encoder: Encoder | None = None,
    ) -> None:
        """`segments` has the fields to split by, each with whether its numbers are categories.

        With the `encoder` of the batches, their fields are searched for weak segments.
        """
        self._search = encoder and SegmentSearch(grader, encoder)
        self._grader, self._errors_are_random = grader, errors_are_random
        self._stream, self._window = Whole(grader), Window(grader, window)
        self._periods = Periods(grader) if by_time else None
        self._by_field = {
            name: FieldSegments(grader, name, place, is_categorical=segments[name])
            for place, name in enumerate(sorted(segments))
        }
        self._segments = {name: make(grader) for name, make in GROUPINGS.items()} | self._by_field
        self._scopes: dict[str, Scope] = {"stream": self._stream, "window": self._window}
        self._scopes |= {f"by {name}": scope for name, scope in self._segments.items()}
        self._scopes |= {"periods": self._periods} if self._periods else {}
        # Until a seen label comes, each prediction stands in for one, so that audits alone can
        # speak for a stream that never has any.
        self._unlabelled: Whole | None = Whole(grader)
        self._group_figures: dict[tuple[str, Any], tuple[object, GroupFigures]] = {}

    def read_segments(self, records: Records, rows: Ints) -> Floats | None:
        """What the events in these rows must carry as `Origins.segments`."""
        columns = [scope.read(records, rows) for scope in self._by_field.values()]
        return np.hstack(columns) if columns else None

    def update(self, observation: Observation[L]) -> None:
        """Count a batch that has been scored and taught."""
        batch, grader = observation.batch, self._grader
        seen, true, predictions = batch.labels.seen, batch.labels.true, observation.predictions
        has_seen = seen.present & observation.is_new
        if has_seen.any():
            self._unlabelled = None
        elif self._unlabelled and len(first := np.flatnonzero(observation.is_first)):
            self._count_once(self._unlabelled, predictions.take(first), None, seen.take(first))
        rows = np.flatnonzero(has_seen | (true.present & observation.is_new))
        if len(rows) < len(has_seen):
            seen, true, predictions = seen.take(rows), true.take(rows), predictions.take(rows)
        grades = {}
        if len(rows):
            self._admit(grader.new_names(seen, true))
            grades = grader.grade(predictions, seen, true)
            grades["event"] = batch.origins.events[rows]
            grader.follow(grades, observation, rows)
        if self._search and len(judged := np.flatnonzero(has_seen[rows])):
            own = grades if len(judged) == len(rows) else take(grades, judged)
            self._search.add(batch, rows[judged], own, observation.predictions)
        for scope in self._scopes.values():
            scope.add(batch, observation.is_first, rows, grades)

    def _count_once(self, scope: Whole, predictions: Predictions, seen: L | None, true: L) -> None:
        self._admit(self._grader.new_names(true))
        seen = self._grader.as_labels(predictions) if seen is None else seen
        self._grader.add(scope.sums, self._grader.grade(predictions, seen, true))

    def audit(
        self,
        batch: LabelledBatch[L],
        predictions: Predictions,
        true: L,
        chance: Floats,
        *,
        is_withdrawn: bool = False,
    ) -> None:
        """Count the verified labels of events that were drawn by chance, and counted before.

        `predictions` are those made when each event first came. `chance` is NaN where it is only
        said to be the same for all events. `is_withdrawn` undoes an earlier call with these audits.
        """
        grader, seen, scopes = self._grader, batch.labels.seen, list(self._scopes.values())
        if self._unlabelled:
            self._admit(grader.new_names())
            seen, scopes = grader.as_labels(predictions), [self._unlabelled]
        if not len(rows := np.flatnonzero(seen.present)):
            return
        batch, seen, true, chance = batch.take(rows), seen.take(rows), true.take(rows), chance[rows]
        self._admit(grader.new_names(seen, true))
        grades = grader.grade(predictions.take(rows), seen, true)
        grades |= {"event": batch.origins.events, "chance": chance}
        memory, grader.memory = grader.memory, Sums() if is_withdrawn else grader.memory
        grades |= grader.grade_audits(grades, batch.labels.seen, chance)._asdict()
        if is_withdrawn:
            memory.absorb(grader.memory, -1)
            grader.memory, grades[WITHDRAWN] = memory, np.ones(len(rows), np.bool_)
        for scope in scopes:
            scope.audit(batch, grades)
        if self._search and not self._unlabelled:
            self._search.audit(batch, grades, predictions.take(rows), -1 if is_withdrawn else 1)

    def hold_out(self, predictions: Predictions, labels: L) -> None:
        """Count a test set, in an evaluator that has no other events. See `held_out`."""
        self._count_once(self._stream, predictions, labels, labels)

    def held_out(self) -> Metrics | None:
        """The metrics of the test set."""
        return self._measured(self._stream.sums, "true")

    def _admit(self, new: list[str]) -> None:
        if new:
            old = self._grader.names
            self._grader.rename([*old, *new])
            self._relabel(old)

    def _relabel(self, old_names: list[str]) -> None:
        grader, places = self._grader, self._grader.places(old_names)
        grader.memory.relabel(grader.label_axes, places, len(grader.names))
        for scope in *self._scopes.values(), *filter(None, [self._unlabelled]):
            scope.relabel(places)

    def report(self, *, solve: bool) -> Evaluation:
        """Without `solve`, a period or segment that has had no events since is as last read."""
        grader = self._grader
        self._admit(grader.new_names())
        audited = (self._unlabelled or self._stream).sums
        scale = self._audit_scale(audited)
        stream = self._read(self._stream.sums, AuditSample(audited, scale), is_recent=False)
        assumption = None
        if stream.audits and stream.by_audits and stream.correction:
            assumption = grader.test_noise(stream.audits, stream.by_audits, stream.correction)

        def reading(sums: Sums, *, is_recent: bool = False) -> Reading:
            found = self._read(sums, AuditSample(sums, scale), is_recent=is_recent)
            return found._replace(trusts_noise=found.trusts_noise and assumption != "contradicted")

        def groups(name: str, scope: Scope) -> dict[Any, GroupFigures]:
            found = {}
            for key, sums in scope.groups().items():
                version = _counts(sums), scale.any(axis=1).tolist(), assumption
                cached = self._group_figures.get((name, key))
                if solve or cached is None or cached[0] != version:
                    cached = version, self._group(reading(sums), assumption)
                found[key], self._group_figures[name, key] = cached[1], cached
            return found

        recent, periods = self._window.groups()[None], self._periods
        window = reading(recent, is_recent=True)
        if len(self._group_figures) > 2 * MOST_PERIODS * (1 + len(self._segments)):
            self._group_figures.clear()
        return Evaluation(
            self._figures(stream, assumption),
            WindowFigures(
                events=len(self._window),
                audits=AuditSample(recent, scale).count,
                **self._figures(window, assumption),
            ),
            _period_table(periods.days, groups("periods", periods)) if periods else None,
            {
                name: {str(key): it for key, it in groups(f"by {name}", scope).items()}
                for name, scope in self._segments.items()
            },
            self._evidence(stream, AuditSample(audited, scale), assumption),
            grader.figures(stream, window),
            [*self._notices(stream, audited, scale, assumption), *grader.notices(stream)],
            # Audits that were set aside or reweighed do not speak for a segment.
            self._search.weak_segments(with_audits=bool(stream.audits and (scale == 1).all()))
            if self._search
            else [],
            self._search.rises() if self._search else [],
        )

    def _audit_scale(self, sums: Sums) -> Floats:
        """The weights that make the audits look like the stream, or 0 where none can."""
        scale = sampling_scale(sums)
        for design in np.flatnonzero(sums.table("audits", DESIGNS) >= LEAST_AUDITS).tolist():
            alone = AuditSample(sums, scale * (np.arange(DESIGNS) == design)[:, None])
            if alone.count and not self._grader.is_representative(alone):
                scale[design] = 0.0
        return scale

    def _read(self, sums: Sums, audits: AuditSample, *, is_recent: bool) -> Reading:
        grader = self._grader
        if sums.table("unscored", 1).any():
            return Reading(sums, None, None, None, is_recent, trusts_noise=False)
        correction = grader.by_noise(sums, is_recent=is_recent) if _counts(sums)[1] else None
        trusts_noise = self._errors_are_random or bool(correction and correction.is_given)
        if audits.count < LEAST_AUDITS or not _counts(audits.sums)[1]:
            return Reading(sums, None, None, correction, is_recent, trusts_noise)
        return Reading(sums, audits, grader.by_audits(audits), correction, is_recent, trusts_noise)

    def _measured(self, sums: Sums, reference: str) -> Metrics | None:
        metrics, counts = self._grader.metrics, self._grader.statistics(sums, reference)
        if counts is None:
            return None
        values = named(metrics, measure(metrics, counts))
        if sums.table("unscored", 1).any():
            return {name: it if name in _OF_DECISIONS else None for name, it in values.items()}
        if reference == "seen" and self._grader.is_obscured(sums):
            if sums.is_brief:  # in a day or a segment, one explored event can move any figure
                return None
            return {name: it if name in OF_AGREEMENT else None for name, it in values.items()}
        return values

    def _figures(self, reading: Reading, assumption: Assumption) -> ScopeFigures:
        """The rule: an estimate, its interval and its basis exist only on evidence."""
        metrics, correction = self._grader.metrics, reading.correction
        estimate, has_point = reading.by_audits, True
        basis: Basis | None = "audits" if estimate else None
        if correction and reading.trusts_noise and estimate is None:
            estimate, has_point = correction.estimate, correction.is_identified
            basis = "given rates" if correction.is_given else "estimated rates"
        elif estimate and assumption == "holds" and reading.trusted_correction:
            estimate = _narrowed(estimate, reading.trusted_correction.estimate)
        if_random = correction.estimate if correction and correction.is_identified else None
        return ScopeFigures(
            basis=basis,
            metrics={
                "observed": self._measured(reading.sums, "seen"),
                "estimated": named(metrics, estimate.values) if estimate and has_point else None,
                "if_random": if_random and named(metrics, if_random.values),
                "true": self._measured(reading.sums, "true"),
            },
            intervals=estimate and estimate.intervals(metrics),
            trivial=None if reading.sums.is_brief else self._grader.trivial(reading),
        )

    def _group(self, reading: Reading, assumption: Assumption) -> GroupFigures:
        figures, (scored, labelled, audits) = (
            self._figures(reading, assumption),
            _counts(reading.sums),
        )
        errors, interval = reading.audits.wrong_share().figure() if reading.audits else (None, None)
        return GroupFigures(
            events=scored,
            labelled=labelled,
            audits=audits,
            basis=figures["basis"],
            metrics=figures["metrics"],
            intervals=figures["intervals"],
            label_errors=errors,
            label_errors_interval=interval,
        )

    def _evidence(self, stream: Reading, audits: AuditSample, assumption: Assumption) -> Evidence:
        counts = self._grader.statistics(audits.sums, "seen")
        events = max(_counts(audits.sums)[1], audits.count)
        to_settle = None
        if counts is not None and not stream.audits:
            to_settle = max(
                _audits_to_settle(self._grader.task, counts.actual, events), LEAST_AUDITS
            )
        return Evidence(
            set_aside=_counts(audits.sums)[2] - audits.count,
            to_halve=audits_to_halve(audits.count, events) if stream.audits else None,
            to_settle=to_settle and to_settle - audits.count,
            assumption=assumption,
        )

    def _notices(
        self, stream: Reading, audited: Sums, scale: Floats, assumption: Assumption
    ) -> Iterator[Notice]:
        for name, scope in self._by_field.items():
            if scope.groups().keys() == {MISSING}:
                text = f"No event has a value in {name!r}, which {mention('segment')} names."
                yield Notice("segment_missing", text)
        if self._grader.is_obscured(stream.sums) and not stream.audits:
            yield Notice(
                "few_explored",
                "Too few of the flagged events that were let through have ended their wait, so "
                "precision and recall are not known yet.",
            )
        audits, is_used = audited.table("audits", DESIGNS), scale.any(axis=1)
        if set_aside := int(audits @ ~is_used):
            yield Notice(
                "audits_not_random",
                f"{set_aside:,} audits were plainly not drawn by chance, as their events are "
                "unlike the stream. They teach as corrections do, and no estimate rests on them. "
                f"Draw audits with {mention('audit_queue')}, and answer without picking.",
            )
        if reweighed := int(audits @ (is_used & (scale != 1).any(axis=1))):
            yield Notice(
                "audits_reweighed",
                f"{reweighed:,} audits favour some predictions or labels, and were reweighed to "
                "stand for the stream. That holds only if nothing else decided which were checked.",
            )
        if assumption == "contradicted":
            yield Notice(
                "contradicted",
                "The audits contradict the flip rates: the label errors follow the features, as a "
                "rule's do, or the rates are wrong. The estimates rest on the audits alone.",
            )
        correction = stream.correction if stream.trusts_noise and not stream.audits else None
        if correction and not correction.is_identified:
            yield Notice(
                "not_identified",
                "The data does not identify the flip rates, so quality has only an interval. Audit "
                f"some events with {mention('audit_queue')}, or give the rates with "
                f"{mention('noise')}. Leaving out fields that say nothing of the label can help.",
            )
        true = (self._measured(stream.sums, "true") or {}).get("accuracy")
        ends = correction and correction.estimate.intervals(self._grader.metrics)["accuracy"]
        if ends and true is not None and not ends[0] - _FAR <= true <= ends[1] + _FAR:
            yield Notice(
                "refuted",
                "The true accuracy lies well outside the estimate's interval: the noise is not as "
                "given, or the errors depend on the features, as a rule's do. Audits can correct "
                "this.",
            )

    def state(self) -> State:
        self._admit(self._grader.new_names())
        return {
            "names": list(self._grader.names),
            "memory": self._grader.memory.state(),
            "unfinished": self._grader.unfinished.state(),
            "scopes": {name: scope.state() for name, scope in self._scopes.items()},
            "search": self._search and self._search.state(),
            "unlabelled": self._unlabelled and self._unlabelled.state(),
        }

    def restore(self, state: State) -> None:
        """A scope that is newer than the state starts from nothing."""
        self._grader.rename(state["names"])
        self._group_figures = {}
        self._grader.memory.restore(state["memory"])
        self._grader.unfinished.restore(state["unfinished"])
        for name in self._scopes.keys() & state["scopes"].keys():
            self._scopes[name].restore(state["scopes"][name])
        if self._search and state.get("search"):
            self._search.restore(state["search"])
        self._unlabelled = None if state["unlabelled"] is None else Whole(self._grader)
        if self._unlabelled:
            self._unlabelled.restore(state["unlabelled"])
        if self._grader.names != state["names"]:  # they were stored in another order
            self._relabel(state["names"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        names = [name for it in (self, *parts) for name in it._grader.names]
        for evaluator in self, *parts:
            evaluator._admit(evaluator._grader.unknown(names, len(names)))
        self._grader.memory.merge([part._grader.memory for part in parts])
        for name, scope in self._scopes.items():
            scope.merge([part._scopes[name] for part in parts])
        if self._search:
            self._search.merge([part._search for part in parts if part._search], alignments)
        unlabelled = [part._unlabelled for part in parts if part._unlabelled]
        if len(unlabelled) < len(parts):
            self._unlabelled = None
        elif self._unlabelled:
            self._unlabelled.merge(unlabelled)


def _counts(sums: Sums) -> tuple[int, int, int]:
    """The events that were scored, that had a seen label, and that were audited.

    An older format did not keep the strata of all events.
    """
    labelled = sums.table("strata", STRATA).sum() + sums.table("unstratified", 1).sum()
    return int(sums.table("scored", 1)[0]), int(labelled), int(sums.table("audits", DESIGNS).sum())


def _audits_to_settle(task: str, by_label: Floats, events: int) -> int:
    """About how many audits give the leading metric to within `_SETTLED`, to two digits.

    Precision and recall of a rare class rest only on the audits of that class.
    """
    needed = (DEVIATIONS / _SETTLED) ** 2 / 4
    if task == "binary" and 0 < (rarer := by_label.min() / by_label.sum()) < 0.15:
        needed /= 2 * rarer  # the queue leans toward doubtful events
    needed = needed * events / (needed + events)
    step = 10 ** max(int(math.log10(max(needed, 1))) - 1, 0)
    return int(min(math.ceil(needed / step) * step, events))


def _narrowed(by_audits: Estimate, by_rates: Estimate) -> Estimate:
    """Part of the way to each figure that the rates know more closely, and that audits allow.

    Where two intervals hold the truth, so does a mean of them, however they are related.
    """
    is_closer = by_rates.highs - by_rates.lows < by_audits.highs - by_audits.lows
    is_allowed = (by_audits.lows <= by_rates.values) & (by_rates.values <= by_audits.highs)
    moved = Estimate._make(
        own + _PART_OF_RATES * (other - own) for own, other in zip(by_audits, by_rates, strict=True)
    )
    return moved.where(is_closer & is_allowed, by_audits)


def _period_table(days: int, groups: Mapping[int, GroupFigures]) -> PeriodTable:
    def row(day: int, figures: GroupFigures) -> Period:
        # A period's F1 is called `f1` for label sets too.
        observed, estimated, true = (
            it and ({**it, "f1": it["micro_f1"]} if "micro_f1" in it else it)
            for it in map(figures["metrics"].get, ("observed", "estimated", "true"))
        )
        return Period(
            start=float(day * 86400),
            date=str(np.datetime64(day, "D")),
            events=figures["events"],
            labelled=figures["labelled"],
            basis=figures["basis"],
            observed=observed,
            estimated=estimated,
            true=true,
            intervals=figures["intervals"],
        )

    unit = {1: "day", 7: "week"}.get(days, f"{days // 7} weeks")
    return PeriodTable(unit=unit, seconds=days * 86400, rows=[row(*it) for it in groups.items()])
