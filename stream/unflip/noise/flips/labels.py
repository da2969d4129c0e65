"""The optional parts of binary labels."""

from typing import Any

import numpy as np

from unflip_records.arrays import Floats, Ints


def audit_weights(labels: Any) -> Floats:
    drawn: Floats | None = getattr(labels, "audit_weight", None)
    return np.ones(len(labels.seen)) if drawn is None else drawn


def is_late(labels: Any) -> bool:
    return getattr(labels, "is_late", False)


def take(labels: Any, rows: Ints | slice) -> Any:
    return labels._make(part[rows] if isinstance(part, np.ndarray) else part for part in labels)
