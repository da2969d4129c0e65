"""The interval of a share that audits have found."""

import numpy as np

from unflip_records.arrays import Floats

_TAIL = 0.01  # outside each end, as for all figures by audits


def exact_interval(share: Floats, count: Floats) -> tuple[Floats, Floats]:
    """Clopper and Pearson's. Shorter intervals take a single error for a habit."""
    from scipy.special import betaincinv  # slow to import, and only audits need it

    found, others = share * count, (1 - share) * count
    return (
        np.where(found > 0, betaincinv(found, others + 1, _TAIL), 0.0),
        np.where(others > 0, betaincinv(found + 1, others, 1 - _TAIL), 1.0),
    )
