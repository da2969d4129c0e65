"""Events whose outcome is hidden: for now, as its report is late, or for good, by a block."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from unflip.batches import Column, LabelledBatch, Observation, Predictions, TrainingBatch
from unflip.columns import Values
from unflip.engine.withholding import without_baseless
from unflip.evaluation.histogram import Bins, log_chances
from unflip.join.predictions import NOTED_COLUMNS
from unflip.join.visits import coins
from unflip.learners.base import BinaryLearner, Learner
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.origins import Origins
from unflip.state import Alignment, Declared, Kept, Summed
from unflip.summary import Notice, Summary
from unflip.summary.waiting import Coverage
from unflip.targets.signs import BinaryLabels, SignList
from unflip.tasks.base import Assessment
from unflip_records.arrays import Flags, Floats

_ACTION, _START = range(1, NOTED_COLUMNS)  # the columns that follow an event's first prediction
_EXPLORE_COIN = 2
_HEAVIEST = 4.0  # events that an explored one may stand for in the learner
_SUREST = 0.9  # the chance of a report, so that a model that is sure and wrong still meets silence
_MOST_UNEXPLORED = 0.05  # of the blocked events, that may have had no chance to pass
_ABOUT_RATES = ("contradicted", "not_identified", "above_ceiling")  # codes of notices
_MOST_UNCERTAIN = 0.5  # the standard deviation of a fair coin
_BINS = Bins(per_root=25, half=151)
_FEWEST_MISSED, _VANISHED = 10.0, 0.2  # reports that flagged events should have, and have


class Treatment(NamedTuple):
    """What was done with some events when they were scored. It waits with their predictions."""

    chance: Floats  # of being let through
    is_blocked: Flags
    is_blind: Flags  # the model had learned nothing
    audit_chance: Floats  # as in `Observation`

    @classmethod
    def of(cls, noted: Predictions) -> Self:
        """Columns that were never noted are 0, which stands for an ordinary event."""
        scores, flags, _ = noted
        return cls(1 - scores[:, _ACTION], flags[:, _ACTION], flags[:, _START], scores[:, _START])

    def beside(self, predictions: Predictions) -> Predictions:
        """The predictions with this treatment as further columns, for the join to keep."""
        scores = np.column_stack([predictions.scores, 1 - self.chance, self.audit_chance])
        flags = np.column_stack([predictions.predicted, self.is_blocked, self.is_blind])
        return Predictions(scores, flags, np.full(len(scores), NOTED_COLUMNS))


class Censoring(Declared):
    """Keeps hidden outcomes from being learned or judged as negatives, and explores.

    It also counts the events that the figures cover, and says when blocking leaves them baseless.
    """

    _counts: Summed[dict[str, int]]
    _reports: Summed[Floats]  # judged events by prediction, bin of their score and seen label
    _span: Kept[list[float]]  # the first and last time of a judged event
    _first_score: Kept[float | None] = None
    _has_learned: Kept[bool]

    def __init__(self, settings: Settings) -> None:
        self._explore, self._seed = settings.explore, settings.seed
        self._is_silent, self._is_declared = settings.unlabelled_as_negative, settings.blocked
        names = "judged", "before_learning", "blocked", "unexplored", "explored"
        self._counts, self._reports = dict.fromkeys(names, 0), np.zeros((2, _BINS.size, 2))
        self._span, self._has_learned = [], bool(settings.watched_option)

    def start_trained(self) -> None:
        """For a job that begins with a model that has learned."""
        self._has_learned = True

    def hidden(self, due: TrainingBatch) -> Flags:
        """The rows whose events are known to be blocked before they are scored again."""
        blocked = np.zeros_like(due.is_first) if due.events.blocked is None else due.events.blocked
        return blocked | Treatment.of(due.waiting.noted).is_blocked if due.waiting else blocked

    def to_learn(self, due: TrainingBatch) -> LabelledBatch[SignList]:
        """The rows with no label where a block hid it, and no weight where it was taught."""
        events, waiting = due.events, due.waiting
        seen = SignList(events.labels.seen.signs * ~self.hidden(due))
        weight = events.weight
        if waiting:
            stands_for = 1 / np.maximum(Treatment.of(waiting.noted).chance, 1 / _HEAVIEST)
            is_verified = events.labels.verified.present
            weight = weight * np.where(is_verified, 1.0, waiting.factor * stands_for)
        return events._replace(labels=events.labels._replace(seen=seen), weight=weight)

    def early_lessons(self, due: TrainingBatch, learner: Learner) -> LabelledBatch[SignList]:
        """The lessons, in which a silent event keeps its weight by its chance of no report.

        If q is its chance of a report, and a share F of reports has come by its age, that is
        (1 - q) / (1 - q F).
        """
        assert due.waiting
        events = self.to_learn(due)
        if (due.waiting.shown == 1).all():
            return events
        none = np.zeros(events.features.rows, np.int8)
        unlabelled = BinaryLabels(none, none, np.ones(len(none)))
        scored = cast(BinaryLearner, learner).process(events.features, unlabelled)
        reported = scored.rho_neg + (1 - scored.rho_pos - scored.rho_neg) * scored.probability
        reported = np.minimum(np.nan_to_num(reported), _SUREST)
        is_taught = due.waiting.coins * (1 - reported * due.waiting.shown) < 1 - reported
        return events._replace(weight=events.weight * is_taught)

    def act(self, flagged: Flags, origins: Origins) -> tuple[Floats, Flags]:
        """Each event's chance of being let through, and whether it is blocked.

        The coin follows from the id, so that asking twice about an event gives one answer.
        """
        chance, is_blocked = np.ones(len(flagged)), np.zeros_like(flagged)
        if self._explore is not None and len(rows := np.flatnonzero(flagged)):
            numbers = origins.events[rows]
            if origins.ids:
                ids = origins.ids(rows)
                numbers = np.where(ids.present, ids.keys.view(np.int64), numbers)
            chance[rows] = self._explore
            is_blocked[rows] = coins(self._seed, _EXPLORE_COIN, numbers) >= self._explore
        return chance, is_blocked

    def columns(self, predictions: Predictions, origins: Origins) -> dict[str, Column]:
        """What predictions gain with `--explore`."""
        if self._explore is None:
            return {}
        chance, is_blocked = self.act(predictions.predicted[:, 0], origins)
        return {"action": Values(np.where(is_blocked, "block", "allow").tolist()), "chance": chance}

    def treat(self, due: TrainingBatch, now: Predictions) -> Treatment:
        """How the events that are scored for the first time are treated, before any audit draw."""
        is_blind = self._blind_rows(now.scores[:, 0], due.is_first)
        action = self.act(now.predicted[:, 0] & due.is_first, due.events.origins)
        return Treatment(*action, is_blind, np.zeros(len(is_blind)))

    def uncertainty(self, due: TrainingBatch, now: Predictions) -> Floats:
        """What an audit would say of events that were just scored: most, if they are flagged."""
        scores, is_flagged = np.clip(now.scores[:, 0], 0, 1), now.predicted[:, 0] | self.hidden(due)
        return np.where(is_flagged, _MOST_UNCERTAIN, np.sqrt(scores * (1 - scores)))

    def settle(
        self, due: TrainingBatch, now: Predictions, treatment: Treatment
    ) -> tuple[Predictions, Treatment]:
        """`due.settle`, which also notes how new events are treated, and recalls the old ones'."""
        if not due.waiting:
            return due.settle(now), treatment
        noted = due.settle(treatment.beside(now))
        scores, predicted = noted.scores[:, :1].copy(), noted.predicted[:, :1].copy()
        return Predictions(scores, predicted, now.known), Treatment.of(noted)

    def _blind_rows(self, scores: Floats, is_first: Flags) -> Flags:
        """A model has learned nothing as long as it gives every event the same score."""
        is_blind = np.zeros_like(is_first)
        if not self._has_learned and len(rows := np.flatnonzero(is_first)):
            if self._first_score is None:
                self._first_score = float(scores[rows[0]])
            is_blind[rows] = np.logical_and.accumulate(scores[rows] == self._first_score)
            self._has_learned = not is_blind[rows[-1]]
        return is_blind

    def reassess(
        self, assessment: Assessment[SignList], due: TrainingBatch, treatment: Treatment
    ) -> Assessment[SignList]:
        """Allow for hidden outcomes. An audit says most of a blocked event."""
        is_blocked = treatment.is_blocked | self.hidden(due)
        return Assessment(
            self._to_judge(assessment.observation, due, treatment),
            assessment.suspects,
            lambda: np.where(is_blocked, _MOST_UNCERTAIN, assessment.uncertainty()),
        )

    def _to_judge(
        self, observation: Observation[SignList], due: TrainingBatch, treatment: Treatment
    ) -> Observation[SignList]:
        """What the evaluation and the review are to see of these rows.

        A blocked event counts as silent. Explored events or audits then make up for that.
        """
        events, predictions = observation.batch, observation.predictions
        is_final = due.events.labels.seen.present
        is_blind = treatment.is_blind & ~due.is_first
        is_left_out = is_blind | due.waiting.is_carried if due.waiting else is_blind
        is_blocked = treatment.is_blocked | self.hidden(due)
        is_judged = is_final & ~is_left_out
        seen = np.where(is_blocked, -1, events.labels.seen.signs).astype(np.int8) * is_judged
        is_explored = is_judged & ~is_blocked & (treatment.chance < 1)
        # Without silence a blocked event may never get a label, so it counts when it is scored.
        is_hidden = is_blocked & (is_judged if self._is_silent else due.is_first)
        has_stand_in = treatment.is_blocked & (self._explore is not None) & (treatment.chance > 0)
        for name, rows in (
            ("judged", is_judged),
            ("before_learning", is_final & is_blind),
            ("blocked", is_hidden),
            ("unexplored", is_hidden & ~has_stand_in),
            ("explored", is_explored),
        ):
            self._counts[name] += int(np.count_nonzero(rows))
        if len(judged := np.flatnonzero(is_judged)):
            self._count(predictions.take(judged), seen[judged] > 0)
            times = np.empty(0) if events.time is None else events.time[judged]
            if len(times := times[np.isfinite(times)]):
                self._widen([float(times.min()), float(times.max())])
        true = SignList(events.labels.true.signs * ~is_left_out)
        labels = events.labels._replace(seen=SignList(seen), true=true)
        chance = np.where(is_explored, treatment.chance, 1.0)
        stands_for = ~is_blocked / chance if self._explore else None
        events = events._replace(labels=labels, weight=due.events.weight)
        audit_chance = treatment.audit_chance * is_judged
        return observation._replace(batch=events, stands_for=stands_for, audit_chance=audit_chance)

    def _count(self, predictions: Predictions, is_reported: Flags) -> None:
        logs = log_chances(predictions.scores[:, 0])
        bins = predictions.predicted[:, 0] * _BINS.size + _BINS.of_log_odds(logs[0] - logs[1])
        cells = np.bincount(2 * bins + is_reported, minlength=self._reports.size)
        self._reports += cells.reshape(self._reports.shape)

    def _widen(self, times: list[float]) -> None:
        ends = self._span + times
        self._span = [min(ends), max(ends)] if ends else []

    def _reports_vanish(self) -> bool:
        """Whether flagged events have far fewer reports than as many just below the threshold."""
        if self._is_declared or self._explore is not None or not self._is_silent:
            return False
        below, flagged = np.cumsum(self._reports[0, ::-1], axis=0), self._reports[1].sum(axis=0)
        nearest = below[min(np.searchsorted(below.sum(axis=1), flagged.sum()), len(below) - 1)]
        expected = flagged.sum() * nearest[1] / max(nearest.sum(), 1)
        return bool(expected >= _FEWEST_MISSED and flagged[1] <= _VANISHED * expected)

    def amend(self, summary: Summary, notices: list[Notice]) -> tuple[Summary, list[Notice]]:
        """Give a summary its `coverage`, and withhold what blocking leaves without a basis."""
        summary["coverage"] = coverage = self._coverage(summary["late_labels"]["waiting_events"])
        if coverage["blocked"]:  # the search would take a blocked event's silence for its label
            summary["weak_segments"] = []
        if coverage["withheld"]:  # only where silence is negative can a blocked event be audited
            summary = without_baseless(summary, trusts_audits=self._is_silent)
            notices = [it for it in notices if it.code not in _ABOUT_RATES]
        return summary, [*notices, *self._notices(coverage, has_audits=bool(summary["basis"]))]

    def _coverage(self, waiting: int) -> Coverage:
        counts, withheld = self._counts, None
        if counts["unexplored"] > _MOST_UNEXPLORED * counts["blocked"]:
            withheld = "blocked"
        elif self._reports_vanish():
            withheld = "reports_vanish"
        return Coverage(
            judged=counts["judged"],
            first_time=self._span[0] if self._span else None,
            last_time=self._span[1] if self._span else None,
            waiting=waiting,
            before_learning=counts["before_learning"],
            blocked=counts["blocked"],
            explored=counts["explored"],
            withheld=withheld,
        )

    def _notices(self, coverage: Coverage, *, has_audits: bool) -> Iterator[Notice]:
        if coverage["withheld"] == "blocked" and not has_audits:
            yield Notice(
                "blocked",
                f"{self._counts['unexplored']:,} events were blocked with no chance to pass, so "
                "nobody knows what they were. Precision and recall are withheld. Let some through "
                f"with {mention('explore')}, or audit some with {mention('audit_queue')}.",
            )
        if coverage["withheld"] == "reports_vanish":
            yield Notice(
                "reports_vanish",
                "Flagged events are hardly ever reported, though those just below the threshold "
                "are. Most likely they are blocked, and the model is learning them as negatives. "
                f"Its figures are withheld. Name the field that says so with {mention('blocked')}, "
                f"and let some through with {mention('explore')}.",
            )
        if coverage["waiting"] and not coverage["judged"] and self._is_silent:
            yield Notice(
                "nothing_judged",
                "There are no figures of quality yet. An event is judged only when its wait for a "
                f"report has ended, and {coverage['waiting']:,} still wait. {mention('max_wait')} "
                "sets how long.",
            )

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        super().merge(parts, alignments)
        self._widen([time for part in parts for time in part._span])
        self._has_learned = any(part._has_learned for part in parts)
