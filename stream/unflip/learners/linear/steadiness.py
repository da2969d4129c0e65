"""Telling a batch of one label, which passes, from a change of concept, which stays."""

from unflip.tables import Record
from unflip_records.jit import inlined

_SHARE_MEMORY = 1000.0  # events behind the share of positive labels
_BATCH_STARTS, _BATCH_ENDS = 1e-4, 0.03  # chances per event
_PURITY = 0.95  # of a batch
_LEAST_LIKELIHOOD = 0.02  # so that it takes three labels, however unlikely, to make a batch
_MOST_EXPLAINED = 3.0  # times its share: a run of a rare label is a batch, whatever its features
_BATCHED_MEMORY, _BATCHED_PRIOR = 1000.0, 100.0  # labels of one class
_USUAL = 0.25  # once this share of a class comes in batches they are heeded, and at twice it fully
_LOST = 5e8  # the odds, about 20 nats, at which the model counts as worse than none
_ALLOWANCE = 0.08  # by which it may be worse at no cost, times the variance of the labels


@inlined
def base_rate(panel: Record, label: int) -> float:
    """The chance of this label by its recent share alone."""
    return float(panel.label_share if label > 0 else 1.0 - panel.label_share)


@inlined
def heed(panel: Record, label: int, likelihood: float) -> float:
    """How much this label should count, from 0 in a batch to 1 outside. Call once per label.

    A hidden Markov model has three states: labels follow the model, or a batch of positives is
    arriving, or one of negatives. A stream whose labels often come in batches is taken as it is.
    """
    side = 0 if label > 0 else 1
    alike = panel.batch[side] * (1.0 - _BATCH_ENDS) + _BATCH_STARTS
    unlike = panel.batch[1 - side] * (1.0 - _BATCH_ENDS) + _BATCH_STARTS
    share = base_rate(panel, label)
    usual = max(min(likelihood, _MOST_EXPLAINED * share), share, _LEAST_LIKELIHOOD)
    usual *= 1.0 - alike - unlike
    alike, unlike = alike * _PURITY, unlike * (1.0 - _PURITY)
    scale = 1.0 / (usual + alike + unlike)
    panel.batch[side], panel.batch[1 - side] = alike * scale, unlike * scale

    panel.labels[side] = min(panel.labels[side] + 1.0, _BATCHED_MEMORY)
    change = panel.batch[side] - panel.batched[side]
    panel.batched[side] += change / (panel.labels[side] + _BATCHED_PRIOR)
    memory = min(panel.labels[0] + panel.labels[1] + 1.0, _SHARE_MEMORY)
    panel.label_share += ((label > 0) - panel.label_share) / memory
    shown = min(max(panel.batched[side] * (1.0 / _USUAL) - 1.0, 0.0), 1.0)
    return float(1.0 - panel.batch[side] * (1.0 - shown))


@inlined
def is_lost(panel: Record, watch: int, advantage: float, heeded: float) -> bool:
    """A CUSUM test: whether a part of the model has become worse than the base rate alone.

    `advantage` is the label's chance by the base rate, over its chance by that part.
    """
    allowance = _ALLOWANCE * panel.label_share * (1.0 - panel.label_share)
    odds = (1.0 + heeded * (min(advantage, 1.0 / _LEAST_LIKELIHOOD) - 1.0)) * (1.0 - allowance)
    panel.lost[watch] = max(panel.lost[watch] * odds, 1.0)
    return bool(panel.lost[watch] > _LOST)
