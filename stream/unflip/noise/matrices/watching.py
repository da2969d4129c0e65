"""Page's CUSUM test for a labeller who has begun to agree less with everybody else."""

import math

from unflip.tables import Record
from unflip_records.jit import inlined

_THRESHOLD = 12.0  # a steady labeller raises about one alarm in e¹² checks, or fewer
_SUSPICION = 3.0  # above this the baseline stands still, so as not to follow a fall
_FALL = 0.25  # of the agreement: the change that is found soonest
_MOST_AGREEMENT = 0.95  # that is expected of anybody, so that a few slips raise no alarm
_LEAST_CHECKS = 20.0
_BASELINE_CHECKS = 1000.0
_RECENT_CHECKS = 100.0  # of the whole pool


@inlined
def _check_pool(pool: Record, agrees: bool) -> float:
    """The pool's recent agreement as a part of its usual one. A fall there is nobody's own."""
    pool.checks += 1.0
    pool.agreement += (agrees - pool.agreement) / min(pool.checks, 5 * _BASELINE_CHECKS)
    pool.recent_agreement += (agrees - pool.recent_agreement) / min(pool.checks, _RECENT_CHECKS)
    part: float = min((pool.recent_agreement + 1e-9) / (pool.agreement + 1e-9), 1.0)
    return part


@inlined
def has_worsened(labeller: Record, pool: Record, agrees: bool) -> bool:
    """Take in whether a vote named the class that the model and the other votes point to."""
    usual, checks = labeller.agreement, labeller.checks
    error = math.sqrt(usual * (1.0 - usual) / (checks + 1.0))
    expected = min(max(usual - error, 0.0), _MOST_AGREEMENT) * _check_pool(pool, agrees)
    if checks >= _LEAST_CHECKS:
        ratio = 1.0 - _FALL if agrees else 1.0 + _FALL * expected / (1.0 - expected)
        labeller.cusum = max(labeller.cusum + math.log(ratio), 0.0)
    if labeller.cusum > _THRESHOLD:
        labeller.cusum = labeller.checks = 0.0
        return True
    if labeller.cusum < _SUSPICION:
        labeller.checks = min(checks + 1.0, _BASELINE_CHECKS)
        labeller.agreement += (agrees - usual) / labeller.checks
    return False
