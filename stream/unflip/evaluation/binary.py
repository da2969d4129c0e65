"""How predictions of two classes are graded."""

import math
from collections.abc import Iterator

import numpy as np

from unflip.batches import Observation, Predictions
from unflip.evaluation import epochs
from unflip.evaluation.audits import (
    DESIGNS,
    STRATA,
    AuditColumns,
    AuditSample,
    add_label_audits,
    effective_size,
)
from unflip.evaluation.flip_correction import NO_FLIPS, CorrectedHistogram, corrected
from unflip.evaluation.grader import Correction, Grader, Grades, Reading
from unflip.evaluation.histogram import Histogram, log_chances
from unflip.evaluation.metrics import POSITIVE, Estimate, Statistics, measure, ratio
from unflip.evaluation.strata import NEGATIVE, QUARTERS, ScoreStrata, add_scored_audits
from unflip.evaluation.sums import UNIT, Sums, rounded
from unflip.evaluation.thresholds import ThresholdTable
from unflip.noise.base import NoiseModel
from unflip.options.declaring import mention
from unflip.rates import RateEstimate, Rates
from unflip.summary import Assumption, KindFigures, Noise, Notice, Threshold, Trivial
from unflip.targets.signs import SignList
from unflip_records.arrays import Flags, Floats, Ints, Signs
from unflip_records.jit import compiled

_SKILL_PERIOD = 100  # events that count as neighbours in the test of skill
_FEWEST_FOR_SKILL, _SKILL_DEVIATIONS = 200, 3.0
# In standard errors. These tests are read again and again as a stream goes on, so they are strict.
_CONTRADICTS, _AGREES, _ABOVE_CEILING, _PLAINLY = 3.5, 2.0, 3.5, 5.0
_FEWEST_TO_AGREE = 100  # audits
_MOST_RANK_SHIFT = 0.15  # of the audits' scores, within their quarters
_FEWEST_EXPLORED = 20  # events that were let through
_STEADY = 0.05  # rates that have moved more say nothing about one day or segment


class BinaryGrader(Grader[SignList]):
    """Keeps a histogram of scores for each label. Without a `noise` model nothing is corrected."""

    task = "binary"

    def __init__(self, noise: NoiseModel[RateEstimate] | None) -> None:
        super().__init__()
        self._noise = noise

    def as_labels(self, predictions: Predictions) -> SignList:
        return SignList(np.where(predictions.predicted[:, 0], 1, -1).astype(np.int8))

    def grade(self, predictions: Predictions, seen: SignList, true: SignList) -> Grades:
        return {
            "predicted": np.ascontiguousarray(predictions.predicted[:, 0]),
            "probability": predictions.scores[:, 0],
            "seen": seen.signs,
            "true": true.signs,
        }

    def follow(self, grades: Grades, observation: Observation[SignList], rows: Ints) -> None:
        grades["excess"], grades["variance"] = skill = np.zeros((2, len(rows)))
        seen = np.ascontiguousarray(grades["seen"])
        _test_skill(self.unfinished.table("skill", 4), grades["predicted"], seen, skill)
        if observation.stands_for is not None:
            grades["stands_for"] = observation.stands_for[rows]

    def add(self, sums: Sums, grades: Grades) -> None:
        logs, seen = log_chances(grades["probability"]), Histogram.of(sums, "seen")
        seen.add(grades["predicted"], logs, grades["seen"])
        _count_quarters(sums.table("strata", STRATA), grades["predicted"], grades["seen"])
        if "stands_for" in grades:
            rows = np.flatnonzero((grades["stands_for"] > 1) & (grades["seen"] > 0))
            seen.add_stand_ins(sums, logs[:, rows], grades["stands_for"][rows])
            weights = grades["stands_for"][grades["seen"] != 0]
            columns = weights == 0, weights > 1, rounded(weights * (weights - 1))
            sums.add("exploration", np.sum(columns, axis=1))  # blocked, explored, unevenness
        if grades["true"].any():
            Histogram.of(sums, "true").add(grades["predicted"], logs, grades["true"])
        if "excess" in grades and not sums.is_brief:
            sums.add("skill", np.array([grades["excess"].sum(), grades["variance"].sum()]))

    def grade_audits(self, grades: Grades, seen: SignList, chance: Floats) -> AuditColumns:
        predicted, is_wrong = grades["predicted"], grades["seen"] != grades["true"]
        stratum = 2 * (grades["seen"] > 0) + predicted
        members = np.c_[grades["true"] < 0, grades["true"] > 0] & seen.present[:, None]
        errors = np.stack([members & is_wrong[:, None], members], axis=1)
        epochs.add_errors(self.memory, grades["event"], stratum, chance, 1.0 * errors)
        return AuditColumns(
            stratum=stratum,
            is_right=predicted == (grades["true"] > 0),
            errors=np.c_[is_wrong, np.ones(len(chance))],
            differences=np.empty((len(chance), 0)),
        )

    def add_audits(self, sums: Sums, grades: Grades) -> None:
        logs, quarter, chance = (
            log_chances(grades["probability"]),
            grades["stratum"],
            grades["chance"],
        )
        add_scored_audits(sums, quarter, logs[0] - logs[1], grades["true"] > 0, chance)
        cells = 4 * grades["predicted"] + 2 * (grades["seen"] > 0) + (grades["true"] > 0)
        add_label_audits(sums, np.c_[7 - cells, cells], quarter, chance)

    def statistics(self, sums: Sums, reference: str) -> Statistics | None:
        is_seen = reference == "seen"
        histogram = Histogram.with_stand_ins(sums) if is_seen else Histogram.of(sums, reference)
        return CorrectedHistogram(histogram).statistics() if histogram.counts.any() else None

    def mismatch(self, grades: Grades, one: str, other: str) -> Floats:
        return np.not_equal(grades[one] > 0, grades[other] > 0).astype(np.float64)

    @property
    def decision_names(self) -> list[str]:
        return ["negative", "positive"]

    def by_audits(self, audits: AuditSample) -> Estimate:
        return ScoreStrata(audits).estimate(self.metrics)

    def by_noise(self, sums: Sums, *, is_recent: bool) -> Correction | None:
        if (rates := self._rates(sums, is_recent=is_recent)) is None or self.is_obscured(sums):
            return None
        histogram, flips = Histogram.with_stand_ins(sums), Rates(rates.rho_pos, rates.rho_neg)
        estimate = CorrectedHistogram(histogram, flips).estimate(self.metrics, rates)
        if not rates.identified:  # the labels may be right as they are
            observed = measure(self.metrics, CorrectedHistogram(histogram).statistics())
            ends = np.fmin(estimate.lows, observed), np.fmax(estimate.highs, observed)
            estimate = Estimate(estimate.values, *ends)
        return Correction(estimate, rates.source == "given", rates.identified)

    def _rates(self, sums: Sums, *, is_recent: bool) -> RateEstimate | None:
        if self._noise is None:
            return None
        now, overall = self._noise.now(), self._noise.over_stream()
        moved = max(abs(now.rho_pos - overall.rho_pos), abs(now.rho_neg - overall.rho_neg))
        if sums.is_brief and moved > _STEADY:
            return None
        return now if is_recent else overall

    def is_obscured(self, sums: Sums) -> bool:
        blocked, explored, _ = sums.table("exploration", 3)
        return bool(blocked and explored < _FEWEST_EXPLORED)

    def is_representative(self, audits: AuditSample) -> bool:
        """The audits' scores must be like those of their quarters."""
        strata = ScoreStrata(audits)
        size = effective_size(strata.audits.weights.sum(), strata.audits.squares.sum())
        by_chance = _PLAINLY / math.sqrt(12 * float(size))  # the variance of a fair rank is 1/12
        return abs(strata.mean_rank() - 0.5) < max(_MOST_RANK_SHIFT, by_chance)

    def test_noise(self, audits: AuditSample, by_audits: Estimate, other: Correction) -> Assumption:
        """A true class must flip as often whatever was predicted, and as often as its rate says.

        Then the rates also give the accuracy that the audits find.
        """
        if (rates := self._rates(audits.sums, is_recent=False)) is None:
            return None
        if audits.sums.table("exploration", 3)[0]:  # blocked positives are silent at any rates
            return None
        strata = ScoreStrata(audits)
        positives = strata.drawn_positives().reshape(-1, 2, 2)  # by draw, seen label, prediction
        negatives = np.bincount(strata.quarters, strata.sizes, QUARTERS).reshape(2, 2) - positives
        classes = (
            (positives[:, 0], positives.sum(axis=1), rates.rho_pos_interval),
            (negatives[:, 1], negatives.sum(axis=1), rates.rho_neg_interval),
        )
        distances = [_apart(by_audits, other.estimate, self._place("accuracy"))]
        for flipped, members, (low, high) in classes:
            rate, each = (flipped.sum(axis=1) + 0.5) / (members.sum(axis=1) + 1), members + 1
            by_prediction = (flipped + rate[:, None]) / each
            gap = by_prediction[:, 1] - by_prediction[:, 0]
            # With every event audited the draws all agree, and chance still moves the flips.
            luck = (rate * (1 - rate)).mean() / each.mean(axis=0)
            distances.append(abs(gap.mean()) / np.sqrt(gap.var() + luck.sum()))
            outside = max(low - rate.mean(), rate.mean() - high, 0.0)
            distances.append(outside / np.sqrt(rate.var() + 1 / (1 / luck).sum()))
        if max(distances) > _CONTRADICTS:
            return "contradicted"
        return "holds" if audits.count >= _FEWEST_TO_AGREE and max(distances) < _AGREES else None

    def _place(self, metric: str) -> int:
        return [it.name for it in self.metrics].index(metric)

    def trivial(self, reading: Reading) -> Trivial | None:
        counts = Histogram.with_stand_ins(reading.sums).counts.sum(axis=(1, 2))
        excess, variance = reading.sums.table("skill", 2).tolist()
        # Half a hit is taken off, since counts of a rare class move in whole steps.
        is_beaten = excess - 0.5 > _SKILL_DEVIATIONS * math.sqrt(variance)
        beaten = is_beaten if counts.sum() >= _FEWEST_FOR_SKILL else None
        if reading.sums.table("exploration", 3)[0]:  # the test takes blocked events for misses
            beaten = beaten or None
        if reading.audits and reading.by_audits:
            share = ScoreStrata(reading.audits).positive_share()
            _, low, high = (ends[self._place("am")] for ends in reading.by_audits)
            beaten = bool(low > 0.5) if low > 0.5 or high <= 0.5 else beaten
        elif counts.any():
            rates = reading.trusted_correction and self._rates(
                reading.sums, is_recent=reading.is_recent
            )
            flips = (rates.rho_pos, rates.rho_neg) if rates else NO_FLIPS
            share = float(np.clip(corrected(counts, *flips) / counts.sum(), 0, 1))
        else:
            return None
        return Trivial(
            accuracy=max(share, 1 - share),
            positive_share=share,
            positive_labels=int(counts[POSITIVE]),
            labels=int(counts.sum()),
            beaten=beaten,
        )

    def figures(self, stream: Reading, window: Reading) -> KindFigures:
        return KindFigures(
            noise=self._noise_figures(stream, window), thresholds=self._table(window)
        )

    def _table(self, window: Reading) -> list[Threshold] | None:
        histogram = Histogram.with_stand_ins(window.sums)
        if not (histogram.counts.any() and self.has_scores):
            return None
        table, rates = ThresholdTable(histogram), self._rates(window.sums, is_recent=True)
        if window.audits:
            return table.rows(table.by_audits(ScoreStrata(window.audits)))
        if self.is_obscured(window.sums):
            return None
        return table.rows(table.by_rates(rates) if rates and window.trusted_correction else None)

    def _noise_figures(self, stream: Reading, window: Reading) -> Noise:
        rates = self._noise.now() if self._noise else None
        has_labels = bool(stream.sums.table("strata", STRATA).any())
        if rates and not (has_labels or rates.source == "given"):
            rates = None  # only a prior so far
        noise = Noise(
            source=None,
            rho_pos=None,
            rho_neg=None,
            rho_pos_interval=None,
            rho_neg_interval=None,
            identified=rates.identified if rates else None,
            audits=int(stream.sums.table("audits", DESIGNS).sum()),
            if_random=None,
        )
        if rates and rates.identified:
            noise["if_random"] = {"rho_pos": rates.rho_pos, "rho_neg": rates.rho_neg}
        if stream.audits and has_labels and not (rates and rates.source == "given"):
            recent = window.audits.label_errors(2)[0] if window.audits else None
            overall = stream.audits.label_errors(2)[0]
            flips = epochs.since_change(self.memory, stream.audits, overall).unless_moved(recent)
            noise["rho_pos"], noise["rho_pos_interval"] = flips.figure(POSITIVE)
            noise["rho_neg"], noise["rho_neg_interval"] = flips.figure(NEGATIVE)
            noise["source"] = "audited"
            noise["identified"] = None not in (noise["rho_pos"], noise["rho_neg"])
        elif rates and (stream.trusts_noise or rates.source == "given"):
            noise["source"] = "given" if rates.source == "given" else "estimated"
            noise["rho_pos_interval"] = list(rates.rho_pos_interval)
            noise["rho_neg_interval"] = list(rates.rho_neg_interval)
            if rates.identified:
                noise["rho_pos"], noise["rho_neg"] = rates.rho_pos, rates.rho_neg
        return noise

    def notices(self, stream: Reading) -> Iterator[Notice]:
        """Even a perfect model disagrees with every flipped label."""
        rates, trivial = self._rates(stream.sums, is_recent=False), self.trivial(stream)
        counts = self.statistics(stream.sums, "seen")
        if not (rates and trivial and counts and stream.trusts_noise) or stream.audits:
            return
        share, accuracy = trivial["positive_share"], counts.hits.sum() / counts.actual.sum()
        flipped = share * rates.rho_pos_interval[0] + (1 - share) * rates.rho_neg_interval[0]
        luck = _ABOVE_CEILING * math.sqrt(flipped * (1 - flipped) / counts.actual.sum())
        if accuracy > 1 - flipped + luck:
            yield Notice(
                "above_ceiling",
                f"Observed accuracy is {accuracy:.3f}, but at these flip rates a perfect model "
                f"would get only {1 - flipped:.3f}. The rates are too high, or the model has "
                "learned the label errors. Either way the estimates are too high: audit some "
                f"events with {mention('audit_queue')}.",
            )


def _apart(one: Estimate, other: Estimate, metric: int) -> float:
    """The two figures' distance in standard errors, each taken on the side of the other."""
    lower, upper = sorted((one, other), key=lambda estimate: estimate.values[metric])
    reach = np.hypot((lower.highs - lower.values)[metric], (upper.values - upper.lows)[metric])
    return float(np.nan_to_num(ratio((upper.values - lower.values)[metric], reach / 2)))


@compiled
def _count_quarters(quarters: Floats, predicted: Flags, seen: Signs) -> None:
    for row in range(len(seen)):
        quarters[2 * (seen[row] > 0) + predicted[row]] += seen[row] != 0


@compiled
def _test_skill(period: Floats, predicted: Flags, seen: Signs, out: Floats) -> None:
    """At the end of each period, write its hits beyond those of chance, and their variance.

    Events are compared only with their neighbours (Cochran, Mantel and Haenszel), so a model that
    merely follows a long run of one label shows no skill.
    """
    events, flagged, positives, hits = period[0], period[1], period[2], period[3]
    for row in range(len(seen)):
        events += seen[row] != 0
        flagged += predicted[row] & (seen[row] != 0)
        positives += seen[row] > 0
        hits += predicted[row] & (seen[row] > 0)
        if events >= _SKILL_PERIOD:
            expected = flagged * positives / events
            variance = (
                expected * (events - flagged) * (events - positives) / (events * (events - 1))
            )
            out[0, row] = np.rint((hits - expected) / UNIT) * UNIT
            out[1, row] = np.rint(variance / UNIT) * UNIT
            events = flagged = positives = hits = 0.0
    period[0], period[1], period[2], period[3] = events, flagged, positives, hits
