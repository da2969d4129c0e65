"""What has become of events and labels that came apart."""

from typing import TypedDict


class WaitingFigures(TypedDict):
    late_labels: dict[str, int]
