"""How predicted sets of tags are graded."""

import math
from typing import ClassVar

import numpy as np

from unflip.batches import Observation, Predictions
from unflip.evaluation.audits import (
    DESIGNS,
    STRATA,
    TAIL,
    AuditColumns,
    AuditSample,
    add_label_audits,
)
from unflip.evaluation.grader import Grader, Grades, Reading
from unflip.evaluation.metrics import (
    Estimate,
    Statistics,
    are_pooled,
    f1,
    known,
    pooled,
    precision,
    ratio,
    recall,
)
from unflip.evaluation.plateaus import TagNoise
from unflip.evaluation.sums import Sums, rounded
from unflip.summary import KindFigures, Metrics, Noise, Tag, Trivial
from unflip.tables import Array
from unflip.targets.tags import MAX_LABELS, TagLists, TagVocabulary
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled

RANKING = ("average_precision", "ranking_loss", "one_error", "coverage")
# An event's scores are its `RANKING` metrics, a 1 that counts it, and the tags that were ranked.
_EVENTS, _ENTRIES = len(RANKING), len(RANKING) + 1
# An audit's differences are those of the `RANKING` metrics, and then these.
_MORE_HITS, _LOST, _ADDED = range(len(RANKING), len(RANKING) + 3)
_BITS = ("predicted", "seen", "true")

_FEWEST_FOR_SKILL, _SKILL_DEVIATIONS = 200, 3.0
_LEAST_GAIN = 0.02  # of the way from the trivial guess to a perfect ranking
_UNBEATABLE = 0.95  # a guess this good, as with a single tag, leaves ranking nothing to show


class TagGrader(Grader[TagLists]):
    """Keeps each tag's predictions, labels and hits, and each event's ranking metrics.

    An event is ranked among the tags that the model had met and its own, which rank last if new.
    """

    task = "multilabel"
    label_axes: ClassVar = {**dict.fromkeys(("seen", "true", "so_far"), (0,)), "audit_labels": (1,)}

    def __init__(self, tags: TagVocabulary, noise: TagNoise | None) -> None:
        super().__init__()
        self._tags, self._noise = tags, noise

    def key(self, name: str) -> str:
        return name.casefold() if self._tags.fold_case else name

    def new_names(self, *columns: TagLists) -> list[str]:
        used = [it.names[at] for it in columns for at in np.flatnonzero(np.bincount(it.name))]
        return self.unknown([*self._tags.names, *used], most=2 * MAX_LABELS)

    def relabel(self, grades: Grades, places: Ints) -> None:
        for name in _BITS:
            moved = np.zeros((len(grades[name]), len(self.names)), np.bool_)
            moved[:, places] = _unpacked(grades[name], len(places))
            grades[name] = np.packbits(moved, axis=1)

    def as_labels(self, predictions: Predictions) -> TagLists:
        rows = len(predictions.known)
        row, column = np.nonzero(self._spread(predictions, predictions.predicted))
        starts, present = np.searchsorted(row, np.arange(rows + 1)), np.ones(rows, np.bool_)
        return TagLists(list(self.names), starts, column, np.ones(len(row)), present)

    def _spread(self, predictions: Predictions, table: Array, fill: float = 0) -> Array:
        """A table of the model's tags, in the grader's columns. Those not met yet get `fill`."""
        width = table.shape[1]
        spread = np.full((len(table), len(self.names)), fill, table.dtype)
        is_met = np.arange(width) < predictions.known[:, None]
        spread[:, self.places(self._tags.names[:width])] = np.where(is_met, table, fill)
        return spread

    def _flags(self, lists: TagLists) -> tuple[Flags, Flags]:
        """Per row and tag: whether it is present, and whether it is named at all."""
        row, column = lists.rows(), self.places(lists.names)[lists.name]
        present, named = np.zeros((2, len(lists.present), len(self.names) + 1), np.bool_)
        present[row, column], named[row, column] = lists.value > 0, True  # -1 is the spare column
        return present[:, :-1], named[:, :-1]

    def grade(self, predictions: Predictions, seen: TagLists, true: TagLists) -> Grades:
        scores = self._spread(predictions, predictions.scores, np.nan)
        grades: Grades = {
            "predicted": np.packbits(self._spread(predictions, predictions.predicted), axis=1)
        }
        for name, lists in ("seen", seen), ("true", true):
            present, named = self._flags(lists)
            grades[name] = np.packbits(present, axis=1)
            grades[f"{name}_scores"] = rank_tags(scores, present, named, lists.present)
        return grades

    def follow(self, grades: Grades, observation: Observation[TagLists], rows: Ints) -> None:
        """Compare the model with a guess that puts the commonest tags first."""
        tags, is_seen = len(self.names), grades["seen_scores"][:, _EVENTS] > 0
        predicted, present = (_unpacked(grades[name], tags) for name in _BITS[:2])
        totals, events = self.memory.table("so_far", tags), self.memory.table("events_so_far", 1)
        so_far = totals + np.cumsum(present, axis=0) - present
        before = np.maximum(events + np.cumsum(is_seen) - is_seen, 1)
        totals += present.sum(axis=0)
        events += is_seen.sum()
        # Equal counts go by name, since a tie would count against the guess.
        order = np.where(so_far > 0, so_far - np.arange(tags) / 2**20, np.nan)
        guess = rank_tags(order, present, present, is_seen)[:, 0]
        gain = grades["seen_scores"][:, 0] - guess
        excess = (predicted & present).sum(axis=1) - (predicted * so_far).sum(axis=1) / before
        columns = np.ones(len(rows)), guess, gain, excess, gain**2, excess**2
        grades["baseline"] = rounded(np.column_stack(columns) * is_seen[:, None])

    def add(self, sums: Sums, grades: Grades) -> None:
        tags = len(self.names)
        for name in "seen", "true":
            if len(rows := np.flatnonzero(grades[f"{name}_scores"][:, _EVENTS])):
                predicted, present = grades["predicted"][rows], grades[name][rows]
                counts = (
                    _unpacked(it, tags).sum(axis=0)
                    for it in (predicted, present, predicted & present)
                )
                sums.add(name, np.column_stack(list(counts)))
                sums.add(f"{name}_scores", grades[f"{name}_scores"].sum(axis=0))
        strata = _strata(grades)[grades["seen_scores"][:, _EVENTS] > 0]
        sums.add("strata", np.bincount(strata, minlength=STRATA))
        if "baseline" in grades and not sums.is_brief:
            sums.add("baseline", grades["baseline"].sum(axis=0))

    def grade_audits(self, grades: Grades, seen: TagLists, chance: Floats) -> AuditColumns:
        predicted, given, true = (_unpacked(grades[name], len(self.names)) for name in _BITS)
        more_hits = (predicted & true).sum(axis=1) - (predicted & given).sum(axis=1)
        lost, added = (true & ~given).sum(axis=1), (given & ~true).sum(axis=1)
        ranking = (grades["true_scores"] - grades["seen_scores"])[:, :_EVENTS]
        return AuditColumns(
            stratum=_strata(grades),
            is_right=(predicted == true).all(axis=1),
            errors=np.c_[lost + added, (given | true).sum(axis=1)].astype(np.float64),
            differences=np.column_stack([ranking, more_hits, lost, added]),
        )

    def add_audits(self, sums: Sums, grades: Grades) -> None:
        if not sums.is_brief:
            predicted, seen, true = (_unpacked(grades[name], len(self.names)) for name in _BITS)
            add_label_audits(
                sums, 4 * predicted + 2 * seen + true, grades["stratum"], grades["chance"]
            )

    def statistics(self, sums: Sums, reference: str) -> Statistics | None:
        scores = sums.table(f"{reference}_scores", _ENTRIES + 1)
        predicted, actual, hits = sums.table(reference, len(self.names), 3).T
        return (
            _statistics(predicted, actual, hits, scores[:_EVENTS], scores)
            if scores[_EVENTS]
            else None
        )

    def mismatch(self, grades: Grades, one: str, other: str) -> Floats:
        """The share of the tags in either set that are not in both."""
        apart, either = (
            _unpacked(it, len(self.names)).sum(axis=1)
            for it in (grades[one] ^ grades[other], grades[one] | grades[other])
        )
        return np.asarray(apart / np.maximum(either, 1))

    def decisions(self, grades: Grades) -> Ints:
        return np.full(len(grades["predicted"]), -1)

    def by_audits(self, audits: AuditSample) -> Estimate:
        """The observed totals, plus what the audits change. They hold too few of a rare tag."""
        scores = audits.sums.table("seen_scores", _ENTRIES + 1)
        predicted, actual, hits = audits.sums.table("seen", len(self.names), 3).sum(axis=0)[:, None]

        def changed(by: Floats) -> Statistics:
            true = actual + (by[..., _LOST] - by[..., _ADDED])[..., None]
            ranking = scores[:_EVENTS] + by[..., :_EVENTS]
            return _statistics(predicted, true, hits + by[..., _MORE_HITS, None], ranking, scores)

        point, draws = map(changed, audits.differences(_ADDED + 1, scores[_EVENTS]))
        return Estimate.of(self.metrics, point, draws, TAIL).where(are_pooled(self.metrics))

    def is_representative(self, audits: AuditSample) -> bool:
        seen, events = (
            self.statistics(audits.sums, "seen"),
            audits.sums.table("seen_scores", _ENTRIES + 1),
        )
        return not (seen and self.names) or audits.matches_labels(seen, events[_EVENTS])

    def trivial(self, reading: Reading) -> Trivial | None:
        sums = reading.sums.table("baseline", 6)
        if not (events := float(sums[0])):
            return None
        _, guess, gain, excess, gain_square, excess_square = (sums / events).tolist()

        def is_clear(mean: float, square: float) -> bool:
            return mean > _SKILL_DEVIATIONS * math.sqrt(max(square - mean**2, 0.0) / events)

        ranks_better = is_clear(gain, gain_square) and gain > _LEAST_GAIN * (1 - guess)
        beaten = ranks_better or (guess > _UNBEATABLE and is_clear(excess, excess_square))
        beaten = beaten if self.has_scores else is_clear(excess, excess_square)
        trivial = Trivial(
            labels=int(events), beaten=beaten if events >= _FEWEST_FOR_SKILL else None
        )
        return {"average_precision": guess, **trivial} if self.has_scores else trivial

    def figures(self, stream: Reading, window: Reading) -> KindFigures:
        overall, by_tag = self._noise.figures() if self._noise else (None, {})
        audits = int(stream.sums.table("audits", DESIGNS).sum())
        noise = Noise(
            source=None,
            audits=audits,
            share=None,
            recent_share=None,
            missing=None,
            spurious=None,
            if_random=overall,
        )
        if stream.audits and audits:
            noise["source"] = "audited"
            noise["share"] = self._audited_errors(stream.audits)[0]
            recent = self._audited_errors(window.audits or stream.audits)
            noise["recent_share"], noise["missing"], noise["spurious"] = recent
        elif stream.trusts_noise and overall:
            noise["source"] = "estimated"
            noise["missing"], noise["spurious"] = overall["missing"], overall["spurious"]
            if overall["missing"] is not None:  # else finding no errors says nothing
                noise["share"], noise["recent_share"] = overall["share"], overall["recent_share"]
        return KindFigures(noise=noise, labels=self._table(stream, by_tag, noise["source"]))

    def _audited_errors(self, audits: AuditSample) -> list[float | None]:
        """The shares of entries that are wrong, of true tags missing, and of seen ones spurious."""
        scores = audits.sums.table("seen_scores", _ENTRIES + 1)
        seen = audits.sums.table("seen", len(self.names), 3)[:, 1].sum()
        lost, added = audits.differences(_ADDED + 1, scores[_EVENTS])[0][_LOST:]
        parts, wholes = [lost + added, lost, added], [scores[_ENTRIES], seen + lost - added, seen]
        return list(map(known, np.clip(ratio(np.array(parts), np.array(wholes)), 0, 1).tolist()))

    def _table(
        self, stream: Reading, if_random: dict[str, Metrics], source: str | None
    ) -> dict[str, Tag]:
        tags = len(self.names)
        observed, true = (self._by_tag(stream.sums, reference) for reference in ("seen", "true"))
        positives = stream.sums.table("seen", tags, 3)[:, 1]
        audits = stream.audits if source == "audited" else None
        missing, spurious = audits.label_errors(tags) if audits else (None, None)
        weights = audits.by_label(tags)[1].sum(axis=(0, 2)) if audits else np.zeros((tags, 2, 2))
        audited = audits.outcomes().weights.sum() if audits else 0.0
        wrong = ratio(weights[:, 0, 1] + weights[:, 1, 0], np.full(tags, audited))
        table = {}
        for name, at in zip(self._tags.names, self.places(self._tags.names).tolist(), strict=True):
            blind = if_random.get(name)
            is_judged = blind and source == "estimated" and blind["missing"] is not None
            claimed = blind if blind and is_judged else {}
            table[name] = tag = Tag(
                positives=int(positives[at]),
                noise=known(wrong[at]) if audits else claimed.get("noise"),
                missing=claimed.get("missing"),
                spurious=claimed.get("spurious"),
                missing_interval=None,
                spurious_interval=None,
                if_random=blind,
                observed=observed[at] if observed else None,
                true=true[at] if true else None,
            )
            if missing and spurious:
                tag["missing"], tag["missing_interval"] = missing.figure(at)
                tag["spurious"], tag["spurious_interval"] = spurious.figure(at)
        return table

    def _by_tag(self, sums: Sums, reference: str) -> list[Metrics] | None:
        if (counts := self.statistics(sums, reference)) is None:
            return None
        events = sums.table(f"{reference}_scores", _ENTRIES + 1)[_EVENTS]
        columns = precision(counts), recall(counts), f1(counts), _errors(counts) / events
        names = "precision", "recall", "f1", "hamming_loss"
        return [
            dict(zip(names, map(known, row), strict=True)) for row in np.array(columns).T.tolist()
        ]


def _statistics(
    predicted: Floats, actual: Floats, hits: Floats, ranking: Floats, scores: Floats
) -> Statistics:
    means = {name: ranking[..., at] / scores[_EVENTS] for at, name in enumerate(RANKING)}
    counts = Statistics(predicted, actual, hits, means)
    means["hamming_loss"] = ratio(_errors(pooled(counts))[..., 0], scores[_ENTRIES])
    return counts


def _errors(counts: Statistics) -> Floats:
    return counts.predicted + counts.actual - 2 * counts.hits


def _strata(grades: Grades) -> Ints:
    """By whether a predicted tag was not seen, and whether a seen one was not predicted."""
    predicted, seen = grades["predicted"], grades["seen"]
    return np.asarray(2 * (predicted & ~seen).any(axis=1) + (seen & ~predicted).any(axis=1))


def _unpacked(bits: Array, tags: int) -> Flags:
    return np.unpackbits(bits, axis=1, count=tags).view(np.bool_) if tags else bits[:, :0] > 0


def rank_tags(scores: Floats, present: Flags, named: Flags, is_labelled: Flags) -> Floats:
    """Per labelled row: the `RANKING` metrics, a 1, and how many tags were ranked.

    A tag whose score is NaN is ranked, at 0, only if it is named.
    """
    found = np.zeros((len(scores), _ENTRIES + 1))
    if is_labelled.any():
        scores = np.where(named & np.isnan(scores), 0.0, scores)
        _rank_rows(scores, np.ascontiguousarray(present), np.ascontiguousarray(is_labelled), found)
    return rounded(found)


@compiled
def _rank_rows(scores: Floats, present: Flags, is_labelled: Flags, found: Floats) -> None:
    """Ties count against the model, as in scikit-learn.

    Coverage is the share of the tags that must be read, from the top, to find all that are
    present. A row with no tag present has nothing to get wrong, and counts as perfect.
    """
    for row in range(len(scores)):
        if not is_labelled[row]:
            continue
        tags, positives, misordered, deepest = 0, 0, 0, 0
        precisions, best_score, wrong_on_top = 0.0, -math.inf, False
        for tag in range(scores.shape[1]):
            score = scores[row, tag]
            tags += not math.isnan(score)
            if not present[row, tag]:
                continue
            rank, right = 0, 0
            for other in range(scores.shape[1]):
                ahead = scores[row, other] >= score
                rank += ahead
                right += ahead & present[row, other]
            positives += 1
            precisions += right / rank
            misordered += rank - right
            deepest = max(deepest, rank)
            if score >= best_score:
                best_score, wrong_on_top = score, rank > right
        found[row, 0] = precisions / positives if positives else 1.0
        found[row, 1] = misordered / max(positives * (tags - positives), 1)
        found[row, 2] = wrong_on_top
        found[row, 3] = deepest / max(tags, 1)
        found[row, _EVENTS], found[row, _ENTRIES] = 1.0, tags
