"""The figures that only label sets have."""

from typing import TypedDict

from unflip.summary.quality import Metrics


class Tag(TypedDict):
    positives: int
    noise: float | None
    missing: float | None  # lately, of its true positives
    spurious: float | None  # lately, of its seen positives
    observed: Metrics | None
    true: Metrics | None


class TrivialRanking(TypedDict):
    """Ranking the tags by how common they have been."""

    average_precision: float
    beaten: bool | None


class LabelSetFigures(TypedDict):
    labels: dict[str, Tag] | None
