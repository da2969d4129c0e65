"""Shares of wrong labels since they last changed, by audits alone.

Audits are summed by the number of their event, so it does not matter when an answer comes.
"""

import numpy as np

from unflip.evaluation.audits import (
    DESIGNS,
    LEAST_AUDITS,
    STRATA,
    AuditSample,
    Share,
    pooled_share,
    weights_of,
)
from unflip.evaluation.metrics import ratio
from unflip.evaluation.sums import Sums
from unflip_records.arrays import Floats, Ints

_FIRST, _PER_DOUBLING, _EPOCHS = 1024, 8, 200  # each epoch is 9% longer than the last
_PLAINLY = 4.5  # standard errors. Every cut is tried, again and again
_LEAST_CHANGE, _AMPLE_AUDITS = 0.05, 100


def add_errors(memory: Sums, events: Ints, stratum: Ints, chance: Floats, errors: Floats) -> None:
    """`errors[audit, :, share]` holds the labels that were wrong, and all of them."""
    designs, weights = weights_of(chance)
    epochs = (_PER_DOUBLING * np.log2(np.maximum(events / _FIRST, 1))).astype(np.int64)
    weighted = errors * weights[:, None, None]
    amounts = np.hstack([weighted, weighted[:, 1:] ** 2])
    places = np.minimum(epochs, _EPOCHS - 1), designs, stratum
    np.add.at(_table(memory, errors.shape[2]), places, amounts)


def since_change(memory: Sums, audits: AuditSample, overall: Share) -> Share:
    """`overall`, but for each share that has plainly changed."""
    found = np.array(overall).reshape(3, -1)
    table = np.einsum("edcns,ndc->snde", _table(memory, found.shape[1]), audits.powers[[1, 1, 2]])
    for at, sums in enumerate(table):
        while cut := _clearest_change(sums):
            # The change may lie within the epoch, which is left out once later audits suffice.
            is_spare = pooled_share(*sums[..., cut + 1 :].sum(axis=-1))[1] >= _AMPLE_AUDITS
            sums = sums[..., cut + int(is_spare) :]
            found[:, at] = Share.of(*sums.sum(axis=-1))
    return Share._make(found.reshape(np.shape(overall)))


def _table(memory: Sums, shares: int) -> Floats:
    return memory.table("errors_by_epoch", _EPOCHS, DESIGNS, STRATA, 3, shares)


def _clearest_change(sums: Floats) -> int:
    """The epoch that best parts the audits before it from the rest, or 0 if none does plainly."""
    total, before = sums.sum(axis=-1, keepdims=True), np.cumsum(sums, axis=-1) - sums
    (old, older), (new, newer) = pooled_share(*before), pooled_share(*(total - before))
    mean, gap = pooled_share(*total)[0], np.abs(new - old)
    proof = ratio(gap**2 * older * newer, mean * (1 - mean) * (older + newer))
    is_clear = (np.minimum(older, newer) >= LEAST_AUDITS) & (gap >= _LEAST_CHANGE)
    return int(np.where(is_clear & (proof > _PLAINLY**2), proof, 0).argmax())
