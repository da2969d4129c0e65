"""How predictions of one class out of several are graded. Of votes, the commonest counts."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from unflip.batches import Observation, Predictions, predicted_class
from unflip.evaluation import confidences, epochs
from unflip.evaluation.audits import (
    DESIGNS,
    DRAWS,
    STRATA,
    TAIL,
    AuditColumns,
    AuditSample,
    CellAudits,
    add_label_audits,
    effective_size,
    is_skewed,
    weights_of,
)
from unflip.evaluation.confidences import RIGHT_BY_STRATUM, SURE
from unflip.evaluation.grader import Correction, Grader, Grades, Reading
from unflip.evaluation.metrics import (
    Estimate,
    Statistics,
    are_pooled,
    known,
    measure,
    precision,
    ratio,
    recall,
)
from unflip.evaluation.sums import MOST_PAIRED, Sums, rounded
from unflip.noise.matrices.labellers import are_rules, labeller_metrics, matrix_by_name
from unflip.noise.matrices.memory import FIRST_SLOT, MAX_LABELLERS, NO_CLASS
from unflip.noise.matrices.model import MatrixModel
from unflip.options.declaring import mention
from unflip.summary import ByClass, KindFigures, Metrics, Noise, Notice, Trivial
from unflip.summary.classes import AtConfidence, LabellerTable
from unflip.targets.class_names import MAX_CLASSES, ClassNames, class_key
from unflip.targets.votes import ANONYMOUS, VoteLists
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled
from unflip_records.records import starts_of

_PREDICTED, _ACTUAL, _HITS, _LOSS, _SCORED = range(5)  # the loss is over the `_SCORED` events
_FEWEST_PER_CLASS = 5  # audits, for figures by class
_REFUTING = 2  # audits of a class's labels, all wrong, from which it is taken not to exist
_MISSED_ERRORS = 2  # audits' worth
_MOST_UNDONE = 64  # classes, for the matrix to be inverted
_WEAKEST_SIGNAL = 0.05  # the least singular value of a matrix that can be undone
_SHARED_ERRORS = 0.05  # those that labellers make together, and the model learns, pass for hits
_FEWEST_EVENTS = 100  # before which an estimated matrix is little but its prior
_LEAST_KAPPA = 0.55  # Cohen's. Below it, clean labels seemed up to 24% wrong
_LEAST_GAIN = 0.05  # of the way from chance agreement to a perfect score, for skill
_CLASS_DRAWS, _LISTED_LABELLERS, _LISTED_CONFUSIONS = 500, 1000, 32


class ClassGrader(Grader[VoteLists]):
    """Keeps each class's predictions, labels and hits. `noise` is in the model's numbers."""

    task = "multiclass"
    label_axes: ClassVar = {
        **dict.fromkeys(("seen", "true", "drawn", "audited_classes"), (0,)),
        "audit_labels": (1,),
        "confusion": (0, 1),  # by prediction and seen label
        confidences.PAIRS: (1, 2),
        "audited_votes": (1, 2),  # by design, true class and vote
    }

    def __init__(self, classes: ClassNames, noise: MatrixModel, *, corrects: bool) -> None:
        """Unless it `corrects`, the noise model takes every label as right, and gives no figure."""
        super().__init__()
        self._classes, self._noise, self._corrects = classes, noise, corrects

    def key(self, name: str) -> str:
        return class_key(name)

    def new_names(self, *columns: VoteLists) -> list[str]:
        used = [it.classes[at] for it in columns for at in np.flatnonzero(np.bincount(it.choice))]
        return self.unknown([*self._classes.names, *used], most=2 * MAX_CLASSES)

    def relabel(self, grades: Grades, places: Ints) -> None:
        for name in grades.keys() & {"predicted", "seen", "true", "drawn"}:
            grades[name] = np.append(places, NO_CLASS).astype(np.int16)[grades[name]]

    def as_labels(self, predictions: Predictions) -> VoteLists:
        predicted = predicted_class(predictions)
        choice, starts = predicted[predicted >= 0], starts_of((predicted >= 0).astype(np.int64))
        return VoteLists.whole([ANONYMOUS], list(self._classes.names), starts, 0 * choice, choice)

    def grade(self, predictions: Predictions, seen: VoteLists, true: VoteLists) -> Grades:
        grades = self._graded("predicted", predictions, predicted_class(predictions))
        grades["level"] = confidences.levels_of(grades["predicted_loss"])
        grades["is_sure"] = grades.pop("predicted_loss") < -math.log(SURE)
        for name, votes in ("seen", seen), ("true", true):
            word = votes.commonest(votes.choice)
            grades |= self._graded(name, predictions, _of(self._classes.find(votes.classes), word))
            grades[name] = _of(self.places(votes.classes), word).astype(np.int16)
        return grades

    def _graded(self, name: str, predictions: Predictions, column: Ints) -> Grades:
        """A class of the model's for each row, and its log loss. That is NaN if it was not met."""
        chances = np.empty(len(column))
        _pick_chances(predictions.scores, predictions.known, column, chances)
        own = _of(self.places(self._classes.names), column).astype(np.int16)
        return {name: own, f"{name}_loss": rounded(-np.log(chances))}

    def follow(self, grades: Grades, observation: Observation[VoteLists], rows: Ints) -> None:
        is_disputed = _are_disputed(observation.batch.labels.seen)[rows][grades["seen"] >= 0]
        self.memory.add("disputed", np.bincount(is_disputed, minlength=2))
        drawn = observation.posterior_draw
        drawn = np.full(len(rows), NO_CLASS) if drawn is None else drawn[rows]
        predictions = observation.predictions.take(rows)
        grades |= self._graded("drawn", predictions, np.where(grades["seen"] < 0, NO_CLASS, drawn))

    def add(self, sums: Sums, grades: Grades) -> None:
        classes, predicted, seen = len(self.names), grades["predicted"], grades["seen"]
        for name in grades.keys() & {"seen", "true", "drawn"}:
            _count(predicted, grades[name], grades[f"{name}_loss"], sums.table(name, classes, 5))
        sums.add("strata", np.bincount(_strata(grades)[seen >= 0], minlength=STRATA))
        if classes <= MOST_PAIRED:
            _count_pairs(predicted, seen, sums.table("confusion", classes, classes))
        if not sums.is_brief:
            confidences.add(sums, grades, classes)

    def grade_audits(self, grades: Grades, seen: VoteLists, chance: Floats) -> AuditColumns:
        classes, true, row = len(self.names), grades["true"], seen.row
        votes, (designs, weights) = self.places(seen.classes)[seen.choice], weights_of(chance)
        self.memory.add(
            "audited_classes", np.bincount(true[seen.present & (true >= 0)], None, classes)
        )
        by_dispute = self.memory.table(
            "audited_disputed", 2, DESIGNS, STRATA, 2
        )  # weights, squares
        cells = designs, _strata(grades), 1 * _are_disputed(seen)
        for table, amounts in zip(by_dispute, (weights, weights**2), strict=True):
            np.add.at(table, cells, amounts * seen.present)
        if classes <= MOST_PAIRED:
            table = self.memory.table("audited_votes", DESIGNS, classes, classes)
            np.add.at(table, (designs[row], true[row], votes), weights[row])
        errors = np.c_[np.bincount(row, votes != true[row], len(true)), seen.counts]
        epochs.add_errors(self.memory, grades["event"], _strata(grades), chance, errors[..., None])
        losses = np.array([grades["true_loss"], grades["seen_loss"]])
        loss, scored = np.nan_to_num(losses), 1.0 - np.isnan(losses)
        return AuditColumns(
            stratum=_strata(grades),
            is_right=grades["predicted"] == true,
            errors=errors,
            differences=np.c_[loss[0] - loss[1], scored[0] - scored[1]],
        )

    def add_audits(self, sums: Sums, grades: Grades) -> None:
        predicted, seen, true = (
            grades[name][:, None] == np.arange(len(self.names))
            for name in ("predicted", "seen", "true")
        )
        add_label_audits(sums, 4 * predicted + 2 * seen + true, grades["stratum"], grades["chance"])
        if not sums.is_brief:
            confidences.add_audits(sums, grades)

    def statistics(self, sums: Sums, reference: str) -> Statistics | None:
        table = sums.table(reference, len(self.names), 5).T
        loss = ratio(table[_LOSS].sum(), table[_SCORED].sum())
        return Statistics(*table[:_LOSS], {"log_loss": loss}) if table[_ACTUAL].any() else None  # type: ignore[call-arg]

    def by_audits(self, audits: AuditSample) -> Estimate:
        """Accuracy is by strata, and the log loss by what the audits change in the observed one."""
        sizes, outcomes = audits.sums.table("strata", STRATA), audits.outcomes()
        loss, scored = audits.sums.table("seen", len(self.names), 5).sum(axis=0)[_LOSS:]
        events = np.full(1, sizes.sum())

        def totals(by_outcome: Floats, changes: Floats) -> Statistics:
            log_loss = ratio(loss + changes[..., 0], scored + changes[..., 1])
            hits = by_outcome[..., 1:].sum(axis=-2)
            return Statistics(events, events, hits, {"log_loss": log_loss})

        change, changes = audits.differences(2, sizes.sum())
        point = totals(
            outcomes.totals(sizes, np.c_[1 - RIGHT_BY_STRATUM, RIGHT_BY_STRATUM]), change
        )
        draws = totals(outcomes.draws(sizes, np.full(2, 0.5), DRAWS), changes)
        pooled = Estimate.of(self.metrics, point, draws, TAIL)
        return pooled.where(are_pooled(self.metrics), self._over_classes(audits, sizes.sum()))

    def _over_classes(self, audits: AuditSample, events: float) -> Estimate | None:
        """The means over classes, which err on the high side.

        Audits that miss a rare class's lost events raise its recall, and the draws raise it again.
        So the interval reaches at least as far down as up, and allows for a few errors more.
        """
        if (by_class := self._by_class(audits)) is None:
            return None
        values, lows, highs = Estimate.of(self.metrics, *by_class, TAIL)
        missed = _MISSED_ERRORS * max(1 / audits.count - 1 / events, 0.0)
        lows = np.maximum(np.minimum(lows, 2 * values - highs) - missed, 0)
        # A class that no audit has confirmed, such as a model's refusal, may have no true event.
        found = audits.by_label(len(self.names))[0].sum(axis=(0, 2))  # by class, seen and true
        if (is_unconfirmed := (found[..., 1].sum(axis=1) == 0) & (found[:, 1, 0] > 0)).any():
            point, draws = (_without(it, is_unconfirmed) for it in by_class)
            fewer = Estimate.of(self.metrics, point, draws, TAIL)
            is_refuted = is_unconfirmed & (found[:, 1, 0] >= _REFUTING)
            values = measure(self.metrics, _without(by_class[0], is_refuted))
            lows, highs = np.minimum(lows, values), np.fmax.reduce([highs, fewer.highs, values])
        return Estimate(values, lows, highs)

    def _by_class(self, audits: AuditSample) -> tuple[Statistics, Statistics] | None:
        """Each class's true events and hits, and draws of them. None if the audits are too few.

        A class's events fall in four cells, by whether it was predicted and whether it was seen.
        A cell with few audits is taken to be like the same cell of the other classes.
        """
        classes, seen = len(self.names), self.statistics(audits.sums, "seen")
        cells = CellAudits(*audits.by_label(classes).reshape(3, DESIGNS, -1, 2))
        if seen is None or cells.found.sum() < _FEWEST_PER_CLASS * classes * classes:
            return None
        predicted, actual, hits, _ = seen
        sizes = np.c_[
            actual.sum() - predicted - actual + hits, actual - hits, predicted - hits, hits
        ]
        alike, random = (
            cells.worth.reshape(classes, 4, 2).sum(axis=0) + 0.5,
            np.random.default_rng(2),
        )
        # Of the events that nothing links to a class, more are truly of a common one.
        commonness = np.c_[
            (actual + predicted + 1) / (actual + predicted + 1).mean(), np.ones((classes, 3))
        ]

        def prior(shares: Floats) -> Floats:
            shares = np.clip(shares[..., None, :] * commonness, 1e-6, 1 - 1e-6)
            both: Floats = np.stack([1 - shares, shares], axis=-1).reshape(
                *shares.shape[:-2], -1, 2
            )
            scaled: Floats = both / (2 * both.min(axis=-1, keepdims=True))
            return scaled

        def statistics(totals: Floats) -> Statistics:
            true = totals.reshape(*totals.shape[:-1], classes, 4)
            return Statistics(predicted, true.sum(axis=-1), true[..., 2:].sum(axis=-1), seen.scores)

        point = cells.totals(sizes.ravel(), prior(alike[:, 1] / alike.sum(axis=1)))[:, 1]
        drawn_prior = prior(random.beta(alike[:, 1], alike[:, 0], (_CLASS_DRAWS, 4)))
        draws = cells.draws(sizes.ravel(), drawn_prior, _CLASS_DRAWS)[..., 1]
        # Classes are drawn apart, but each wrong label moves two, which may double the variance.
        draws = np.clip(point + math.sqrt(2) * (draws - point), 0, sizes.ravel())
        return statistics(point), statistics(draws)

    def is_representative(self, audits: AuditSample) -> bool:
        """Events on which the votes differ are often sent to a judge, and are no fair sample."""
        events = self.memory.table("disputed", 2)
        by_dispute = self.memory.table("audited_disputed", 2, DESIGNS, STRATA, 2)
        scales = np.array([audits.scale, audits.scale**2])
        weights, squares = np.einsum("ndsx,nds->nx", by_dispute, scales)
        worth = effective_size(weights.sum(), squares.sum())
        if (
            worth
            and events.any()
            and is_skewed(weights / weights.sum(), events / events.sum(), worth)
        ):
            return False
        seen = self.statistics(audits.sums, "seen")
        return seen is None or audits.matches_labels(seen, seen.actual.sum())

    def by_noise(self, sums: Sums, *, is_recent: bool) -> Correction | None:
        if (found := self._corrected(sums, is_recent=is_recent)) is None:
            return None
        point, draws, (down, up) = found
        values, lows, highs = Estimate.of(self.metrics, point, draws, 0.015)
        # The log loss rests on the model's own chances, whose error is not known.
        is_loss = np.array([metric.formula is None for metric in self.metrics])
        ends = np.where(is_loss, np.nan, np.clip([lows - down, highs + up], 0, 1))
        if not (is_identified := self._is_identified(point)):  # the labels may be right as they are
            observed = measure(self.metrics, self.statistics(sums, "seen") or point)
            ends = np.array([np.minimum(ends[0], observed), np.maximum(ends[1], observed)])
        return Correction(Estimate(values, *ends), self._noise.is_given, is_identified)

    def _is_identified(self, true: Statistics) -> bool:
        """Whether wrong labels can be told from classes that overlap, given the corrected counts.

        That takes labellers who check one another, or a model that keeps the classes well apart.
        """
        if self._noise.is_given or self._noise.memory.labellers["pairs"].any():
            return True
        events = true.actual.sum()
        chance = true.predicted @ true.actual / events**2
        return bool(true.hits.sum() / events - chance >= _LEAST_KAPPA * (1 - chance))

    def _corrected(
        self, sums: Sums, *, is_recent: bool
    ) -> tuple[Statistics, Statistics, tuple[float, float]] | None:
        """The true counts, draws of them, and how far below and above those a metric may lie."""
        noise, seen, drawn = (
            self._noise,
            self.statistics(sums, "seen"),
            self.statistics(sums, "drawn"),
        )
        if not (self._corrects and seen and drawn) or noise.classes < 2 or self._follows_rules:
            return None
        if (seen.actual.sum() < _FEWEST_EVENTS or not self.has_scores) and not noise.is_given:
            return None
        slack = 0.0 if noise.is_given else _slack(seen, drawn)
        if not self._can_undo:
            slack = max(slack, 0.02)
            by_posterior = drawn, _resampled(drawn), (slack + _SHARED_ERRORS, slack)
            return by_posterior if self.has_scores else None
        matrix = self._matrix(is_recent=is_recent)
        if np.linalg.svd(matrix, compute_uv=False).min() < _WEAKEST_SIGNAL:
            return None
        confusion = sums.table("confusion", *matrix.shape)
        confusion = np.vstack([seen.actual - confusion.sum(axis=0), confusion])  # first: no guess
        errors = np.random.default_rng(0).standard_normal((_CLASS_DRAWS, *confusion.shape))
        draws = confusion + errors * np.sqrt(confusion + 1 / confusion.size)
        return _undone(confusion, matrix, drawn), _undone(draws, matrix, drawn), (slack, slack)

    @property
    def _can_undo(self) -> bool:
        """Whether one matrix describes the labels, and is small enough to be inverted."""
        return not self._noise.pool["votes"] and len(self.names) <= _MOST_UNDONE

    def _matrix(self, *, is_recent: bool) -> Floats:
        """P(seen | true), in the grader's numbers."""
        noise = self._noise
        matrix, places = np.eye(len(self.names)), self.places(self._classes.names[: noise.classes])
        matrix[np.ix_(places, places)] = noise.now() if is_recent else noise.over_stream()
        return matrix

    @property
    def _follows_rules(self) -> bool:
        table = self._noise.memory.labellers
        return bool(2 * table["votes"][are_rules(table)].sum() > table["votes"].sum())

    def trivial(self, reading: Reading) -> Trivial | None:
        if (seen := self.statistics(reading.sums, "seen")) is None:
            return None
        events = seen.actual.sum()
        chance, accuracy = float(seen.predicted @ seen.actual / events**2), seen.hits.sum() / events
        return Trivial(
            accuracy=float(seen.actual.max() / events),
            chance=chance,
            labels=int(events),
            beaten=bool(accuracy - chance > _LEAST_GAIN * (1 - chance)),
        )

    def figures(self, stream: Reading, window: Reading) -> KindFigures:
        noise = self._noise
        tracked, evicted = len(noise.names) - FIRST_SLOT, int(noise.pool["evicted"])
        table = LabellerTable(tracked=tracked, capacity=MAX_LABELLERS, evicted=evicted)
        # The labellers' tables hold all audits as they came, so none may be set aside or reweighed.
        designs = stream.sums.table("audits", DESIGNS) > 0
        is_fair = bool(stream.audits and (stream.audits.scale[designs] == 1).all())
        labellers = labeller_metrics(
            noise, self._classes.names, _LISTED_LABELLERS, by_audits=is_fair
        )
        return KindFigures(
            noise=self._noise_figures(stream, window),
            by_class=self._table(stream),
            by_confidence={
                "stream": self._by_confidence(stream),
                "window": self._by_confidence(window),
            }
            if self.has_scores
            else None,
            labellers=labellers,
            labeller_table=table if tracked else None,
        )

    def _by_confidence(self, reading: Reading) -> list[AtConfidence]:
        matrix, slack, sums = None, 0.0, reading.sums
        if reading.trusted_correction and self._can_undo and not reading.audits:
            matrix = self._matrix(is_recent=reading.is_recent)
            seen, drawn = (self.statistics(sums, it) for it in ("seen", "drawn"))
            slack = _slack(seen, drawn) if seen and drawn and not self._noise.is_given else 0.0
        return confidences.rows(sums, reading.audits, matrix, slack)

    def _noise_figures(self, stream: Reading, window: Reading) -> Noise:
        model, audits = self._noise, int(stream.sums.table("audits", DESIGNS).sum())
        noise = Noise(
            source=None, audits=audits, rate=None, rate_interval=None, matrix=None, if_random=None
        )
        if (
            self._corrects
            and model.classes
            and (
                model.is_given
                or (model.pool["events"] and self.has_scores and not self._follows_rules)
            )
        ):
            matrix, shares = model.now(), model.memory.classes["events"][: model.classes] + 1e-9
            rate = float(1 - np.average(matrix.diagonal(), weights=shares))
            by_name = matrix_by_name(matrix, self._classes.names, _LISTED_CONFUSIONS)
            noise["identified"] = model.is_given or any(
                it.correction and it.correction.is_identified for it in (stream, window)
            )
            if model.is_given or (stream.trusts_noise and not stream.audits):
                noise["source"] = "given" if model.is_given else "estimated"
            if noise["identified"]:
                noise["if_random"] = {"rate": rate, "matrix": by_name}
            if noise["identified"] and noise["source"]:
                noise["rate"], noise["matrix"] = rate, by_name
        if stream.audits and not noise["source"]:
            recent = window.audits.wrong_share() if window.audits else None
            overall = stream.audits.wrong_share()
            wrong = epochs.since_change(self.memory, stream.audits, overall).unless_moved(recent)
            noise["source"], (noise["rate"], noise["rate_interval"]) = "audited", wrong.figure()
            noise["matrix"], noise["identified"] = self._audited_matrix(stream.audits), True
        return noise

    def _audited_matrix(self, audits: AuditSample) -> dict[str, dict[str, float]] | None:
        """The rows of the classes that enough audits have found."""
        classes = len(self.names)
        if classes > MOST_PAIRED or not np.isin(audits.scale, (0, 1)).all():
            return None
        votes = self.memory.table("audited_votes", DESIGNS, classes, classes)
        sizes = audits.sums.table("audits", DESIGNS) * audits.is_used
        counts = np.einsum("dts,d->ts", votes, sizes / np.maximum(votes.sum(axis=(1, 2)), 1))
        matrix = ratio(counts, counts.sum(axis=1, keepdims=True))
        is_known = self.memory.table("audited_classes", classes) >= _FEWEST_PER_CLASS
        rows = matrix_by_name(matrix, self._spelled(), _LISTED_CONFUSIONS).items()
        is_known &= counts.any(axis=1)
        return {name: row for (name, row), it in zip(rows, is_known, strict=True) if it} or None

    def _spelled(self) -> list[str]:
        """The names, as the model spells those that it has."""
        own = [*self._classes.names, ""]
        return [
            own[at] or it for it, at in zip(self.names, self._classes.find(self.names), strict=True)
        ]

    def _table(self, stream: Reading) -> dict[str, ByClass]:
        seen, true = (self.statistics(stream.sums, it) for it in ("seen", "true"))
        estimated = None
        if stream.audits:
            estimated = self._audited_rows(stream.audits)
        elif stream.trusted_correction and (found := self._corrected(stream.sums, is_recent=False)):
            estimated = _by_name(found[0])
        columns = [it and _by_name(it) for it in (seen, true)]
        names, in_model = self._spelled(), self._classes.find(self.names)
        return {
            names[at]: ByClass(
                labels=int(seen.actual[at]) if seen else 0,
                observed=columns[0][at] if columns[0] else None,
                estimated=estimated[at] if estimated else None,
                true=columns[1][at] if columns[1] else None,
            )
            for at in np.argsort(in_model % (2 * MAX_CLASSES), kind="stable").tolist()
        }

    def _audited_rows(self, audits: AuditSample) -> list[Metrics] | None:
        """A figure that rests on a handful of audits is left out."""
        if (found := self._by_class(audits)) is None:
            return None
        counts, (predicted, actual, hits, scores) = (
            audits.by_label(len(self.names))[0].sum(axis=0),
            found[0],
        )
        predicted = predicted * (counts[:, 1].sum(axis=(1, 2)) >= _FEWEST_PER_CLASS)
        actual = actual * (counts[..., 1].sum(axis=(1, 2)) >= _FEWEST_PER_CLASS)
        return _by_name(Statistics(predicted, actual, hits, scores))

    def notices(self, stream: Reading) -> Iterator[Notice]:
        if self._follows_rules and not stream.audits:
            yield Notice(
                "rule_votes",
                "Most votes are by rules that each name one class. The model learns to agree with "
                "them, right or wrong, so its true quality and theirs cannot be told. Audit a "
                f"small share of events, as with {mention('audit_queue')}.",
            )
        if evicted := int(self._noise.pool["evicted"]):
            text = f"The table of labellers is full: {evicted:,} times, an idle one made room."
            yield Notice("labellers_evicted", text)


def _without(counts: Statistics, classes: Flags) -> Statistics:
    """As if these classes had no true event."""
    return counts._replace(actual=counts.actual * ~classes, hits=counts.hits * ~classes)


def _of(numbers: Ints, at: Ints) -> Ints:
    """`numbers[at]`, where -1 stays NO_CLASS."""
    return np.append(numbers, NO_CLASS).take(at)


def _are_disputed(votes: VoteLists) -> Flags:
    """Per row: whether its votes name more than one class."""
    if votes.are_single:
        return np.zeros(len(votes.taught), np.bool_)
    row = votes.row
    differs = votes.choice != votes.choice[votes.starts[row]]
    return np.bincount(row[differs], minlength=len(votes.taught)) > 0


def _strata(grades: Grades) -> Ints:
    strata: Ints = 2 * (grades["predicted"] == grades["seen"]) + grades["is_sure"]
    return strata


def _by_name(counts: Statistics) -> list[Metrics]:
    pairs = zip(precision(counts).tolist(), recall(counts).tolist(), strict=True)
    return [{"precision": known(right), "recall": known(found)} for right, found in pairs]


def _undone(confusion: Floats, matrix: Floats, drawn: Statistics) -> Statistics:
    """Undo `matrix[true, seen]` in `confusion[1 + predicted, seen]`, which is unbiased.

    The result is held to counts that a stream can have.
    """
    inverse, predicted = np.linalg.inv(matrix), confusion[..., 1:, :].sum(axis=-1)
    actual = np.maximum(confusion.sum(axis=-2) @ inverse, 0.0)
    hits = np.clip(
        (confusion[..., 1:, :] * inverse.T).sum(axis=-1), 0, np.minimum(actual, predicted)
    )
    return Statistics(predicted, actual, hits, drawn.scores)


def _resampled(counts: Statistics) -> Statistics:
    random, shape = np.random.default_rng(0), (_CLASS_DRAWS, len(counts.hits))
    parts = counts.hits, counts.actual - counts.hits, counts.predicted - counts.hits
    hits, missed, false = (random.poisson(it, shape).astype(np.float64) for it in parts)
    return Statistics(hits + false, hits + missed, hits, counts.scores)


def _slack(seen: Statistics, drawn: Statistics) -> float:
    """How far a wrong matrix may move an estimate.

    A mistake of the model's looks like one of the labels', so the doubt grows with the part of
    their disagreement that the estimate lays on either.
    """
    observed, estimated = (float(it.hits.sum() / it.actual.sum()) for it in (seen, drawn))
    return 0.01 + 0.2 * abs(estimated - observed) + 0.2 * (1 - estimated)


@compiled
def _count(predicted: Ints, actual: Ints, loss: Floats, table: Floats) -> None:
    for row in range(len(actual)):
        which = actual[row]
        if which == NO_CLASS:
            continue
        table[which, _ACTUAL] += 1.0
        table[which, _HITS] += predicted[row] == which
        if predicted[row] != NO_CLASS:
            table[predicted[row], _PREDICTED] += 1.0
        if not math.isnan(loss[row]):
            table[which, _LOSS] += loss[row]
            table[which, _SCORED] += 1.0


@compiled
def _count_pairs(predicted: Ints, seen: Ints, table: Floats) -> None:
    for row in range(len(seen)):
        if predicted[row] != NO_CLASS and seen[row] != NO_CLASS:
            table[predicted[row], seen[row]] += 1.0


@compiled
def _pick_chances(chances: Floats, known: Ints, column: Ints, found: Floats) -> None:
    for row in range(len(known)):
        which = column[row]
        is_known = NO_CLASS < which < min(known[row], chances.shape[1])
        found[row] = chances[row, which] if is_known and chances[row, which] > 0 else math.nan
