"""The figures that only label sets have."""

from typing import TypedDict

from unflip.summary.quality import Metrics


class Tag(TypedDict):
    positives: int
    noise: float | None
    observed: Metrics | None
    true: Metrics | None


class LabelSetFigures(TypedDict):
    labels: dict[str, Tag] | None
