"""What flagging at other thresholds would have given."""

import numpy as np

from unflip.monitors.audits.cells import Evidence
from unflip.monitors.binary.audited import POSITIVE, QUARTERS, AuditedMetrics
from unflip.monitors.binary.formulas import from_top, ratio
from unflip.monitors.binary.metrics import corrected
from unflip.monitors.binary.tally import HALF_BINS, Tally, bins_of
from unflip.rates import Rates
from unflip.summary.quality import Threshold
from unflip_records.arrays import Floats

THRESHOLDS = np.r_[0.001, 0.002, 0.005, 0.01, 0.02, 0.03, np.arange(1, 20) / 20]
_FIRST_BINS = bins_of(np.log(THRESHOLDS / (1 - THRESHOLDS)))
# A model that has met no label scores exactly ½. With late labels that can be many events, and
# they say nothing about any threshold.
_NO_OPINION = HALF_BINS
_LEAST_FLAGGED = 30  # events, for a precision to be worth giving


def by_rates(tally: Tally, rates: Rates) -> list[Threshold]:
    counts = tally.histogram.sum(axis=1).astype(np.float64)
    counts[:, _NO_OPINION] = 0
    above = from_top(counts)
    events, hits = above.sum(axis=0), corrected(above, *rates)
    return _table(events[_FIRST_BINS], hits[_FIRST_BINS], hits[0], events[0])


def by_audits(audited: AuditedMetrics) -> list[Threshold]:
    """Each threshold splits the quarters anew, and the audits on each side speak for that side."""
    flagged, hits, positives = np.zeros((3, len(THRESHOLDS)))
    # A side with hardly any audits is taken to be like the rest of its quarter.
    guess = np.repeat(audited.shares(), 2)
    has_opinion = audited.bins != _NO_OPINION
    evidence = Evidence._make(sums * has_opinion[:, None] for sums in audited.evidence)
    for row, first in enumerate(_FIRST_BINS):
        groups = 2 * audited.quarters + (audited.bins >= first)
        sizes = np.bincount(groups, audited.sizes * has_opinion, 2 * QUARTERS).astype(np.int64)
        found = evidence.pooled(groups, 2 * QUARTERS).totals(sizes, np.c_[1 - guess, guess])
        found = found[:, POSITIVE]
        flagged[row], hits[row], positives[row] = sizes[1::2].sum(), found[1::2].sum(), found.sum()
    return _table(flagged, hits, positives, audited.sizes @ has_opinion)


def _table(flagged: Floats, hits: Floats, positives: Floats, events: float) -> list[Threshold]:
    precision = np.clip(ratio(hits, np.where(flagged < _LEAST_FLAGGED, 0, flagged)), 0, 1)
    recall = np.clip(ratio(hits, positives), 0, 1)
    # The true recall never rises with the threshold. Noise in the estimates may say that it does.
    recall = (np.minimum.accumulate(recall) + np.maximum.accumulate(recall[::-1])[::-1]) / 2
    rows = np.column_stack([THRESHOLDS, flagged / max(events, 1), precision, recall]).tolist()
    return [
        Threshold(threshold=at, flagged=share, precision=_known(right), recall=_known(found))
        for at, share, right, found in rows
    ]


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value
