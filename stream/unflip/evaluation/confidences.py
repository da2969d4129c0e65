"""For classes: the share of events that can be decided at each confidence, and how well."""

import numpy as np

from unflip.evaluation.audits import (
    DESIGNS,
    DEVIATIONS,
    LEANINGS,
    LEAST_AUDITS,
    POWERS,
    STRATA,
    TAIL,
    AuditSample,
    CellAudits,
    weights_of,
)
from unflip.evaluation.grader import Grades
from unflip.evaluation.metrics import known, ratio
from unflip.evaluation.sums import MOST_PAIRED, UNIT, Sums
from unflip.summary.classes import AtConfidence
from unflip.tables import Array
from unflip_records.arrays import Floats, Ints
from unflip_records.jit import compiled

CONFIDENCES = np.array([0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
PAIRS = "confusion_by_level"  # by level, prediction and seen label
_LEVELS = len(CONFIDENCES)
SURE = 0.8  # a prediction's chance, which with its agreement makes an event's stratum
RIGHT_BY_STRATUM = np.array([0.3, 0.5, 0.7, 0.9])  # a guess, worth one audit
_LEAST_EVENTS, _DRAWS = 30, 500

_Estimate = tuple[float, float, float]  # with the ends of its interval


def levels_of(losses: Floats) -> Array:
    """Per event: the highest of `CONFIDENCES` that its prediction reaches, from its log loss."""
    levels = np.zeros(len(losses), np.int8)
    for most in -np.log(CONFIDENCES[1:]) + UNIT:  # the losses are rounded
        levels += losses <= most
    return levels


def add(sums: Sums, grades: Grades, classes: int) -> None:
    """Count graded events. Those that an older format kept have no level."""
    none = np.empty((0, 0, 0))
    pairs = sums.table(PAIRS, _LEVELS, classes, classes) if classes <= MOST_PAIRED else none
    for name, by_pair in ("seen", pairs), ("true", none):
        table = sums.table(f"{name}_by_level", _LEVELS, 2)
        _count(grades["level"], grades["predicted"], grades[name], table, by_pair)


@compiled
def _count(levels: Ints, predicted: Ints, labels: Ints, table: Floats, pairs: Floats) -> None:
    for row in range(len(levels)):
        if levels[row] >= 0 and labels[row] >= 0:
            table[levels[row], 1 * (predicted[row] == labels[row])] += 1.0
            if len(pairs) and predicted[row] >= 0:
                pairs[levels[row], predicted[row], labels[row]] += 1.0


def add_audits(sums: Sums, grades: Grades) -> None:
    """Count audits by power of their weight, design, stratum, level and outcome."""
    rows = grades["level"] >= 0
    designs, weights = weights_of(grades["chance"][rows])
    cells = designs, grades["stratum"][rows], grades["level"][rows], 1 * grades["is_right"][rows]
    for power, table in enumerate(_audits_in(sums)):
        np.add.at(table, cells, weights**power)


def _audits_in(sums: Sums) -> Floats:
    return sums.table("audits_by_level", POWERS, DESIGNS, STRATA, _LEVELS, 2)


def rows(
    sums: Sums, audits: AuditSample | None, matrix: Floats | None, slack: float
) -> list[AtConfidence]:
    """Estimates rest on the audits, or else on a noise `matrix` that may be `slack` off."""
    seen, true = (sums.table(f"{it}_by_level", _LEVELS, 2) for it in ("seen", "true"))
    # In a stream without labels, the audits' sums have each prediction as its own label.
    events, found = audits.sums.table("seen_by_level", _LEVELS, 2) if audits else seen, []
    for level, confidence in enumerate(CONFIDENCES.tolist() if events.any() else ()):
        sizes, by_labels, by_truth = (it[level:].sum(axis=0) for it in (events, seen, true))
        estimate = None
        if audits:
            estimate = _by_audits(audits, level, events)
        elif matrix is not None and sizes.sum() >= _LEAST_EVENTS:
            pairs = sums.table(PAIRS, _LEVELS, *matrix.shape)[level:].sum(axis=0)
            estimate = _by_matrix(pairs, sizes.sum(), matrix, slack)
        found.append(
            AtConfidence(
                confidence=confidence,
                decided=float(sizes.sum() / events.sum()),
                observed=known(float(ratio(by_labels[1], by_labels.sum()))),
                estimated=estimate[0] if estimate else None,
                interval=list(estimate[1:]) if estimate else None,
                true=known(float(ratio(by_truth[1], by_truth.sum()))),
            )
        )
    return found


def _by_audits(audits: AuditSample, level: int, events: Floats) -> _Estimate | None:
    """The events from this level up are stratified as the whole stream's are."""
    table = _audits_in(audits.sums) * audits.powers[..., None, None]
    by_agreement = table[..., level:, :].reshape(POWERS, DESIGNS, 2, 2, -1, 2).sum(axis=3)
    strata = (2 * np.arange(2)[:, None] + (CONFIDENCES[level:] >= SURE)).ravel()
    cells = CellAudits(*by_agreement.reshape(POWERS, DESIGNS, -1, 2)).pooled(strata, STRATA)
    sizes = np.bincount(strata, events[level:].T.ravel(), STRATA).astype(np.float64)
    if not LEAST_AUDITS <= cells.found.sum() <= sizes.sum():
        return None
    totals = cells.totals(sizes, np.c_[1 - RIGHT_BY_STRATUM, RIGHT_BY_STRATUM])
    value = float(totals[:, 1].sum() / totals.sum())
    hits = [cells.draws(sizes, prior, _DRAWS)[..., 1].sum(axis=1) for prior in LEANINGS]
    low, high = (np.quantile(hits, [TAIL, 1 - TAIL], axis=1).diagonal() / totals.sum()).tolist()
    return value, min(low, value), max(high, value)


def _by_matrix(pairs: Floats, events: float, matrix: Floats, slack: float) -> _Estimate:
    """An event counts as the inverse's entry for its label and prediction, whose mean is a hit."""
    worth = np.linalg.inv(matrix).T
    mean, square = ((pairs * worth**power).sum() / events for power in (1, 2))
    reach = DEVIATIONS * np.sqrt((max(square - mean**2, 0.0) + 1 / events) / events) + slack
    value = min(max(float(mean), 0.0), 1.0)
    return value, max(value - float(reach), 0.0), min(value + float(reach), 1.0)
