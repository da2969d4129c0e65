"""Labels that are probably wrong."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from unflip.origins import Origins

_LISTED, _RECENT = 20, 100


class Suspects(NamedTuple):
    origins: Origins
    columns: dict[str, Any]  # arrays of the same length, by their key in the output

    def rows(self, last: int) -> list[dict[str, Any]]:
        """The `last` ones, as the summary lists them."""
        at = np.arange(len(self.origins.events))[-last:]
        origins = self.origins.take(at).tolist(with_places=False)
        values = {key: column[at].tolist() for key, column in self.columns.items()}
        return [
            {"event": event, "id": id_, **{key: column[row] for key, column in values.items()}}
            for row, (event, id_, _) in enumerate(origins)
        ]


class RecentSuspects:
    def __init__(self) -> None:
        self._listed: list[dict[str, Any]] = []
        self._unlisted: Suspects | None = None  # newer than `_listed`; listing them is slow

    def add(self, suspects: Suspects) -> None:
        if len(suspects.origins.events) < _RECENT:
            self._listed = self.state()
        self._unlisted = suspects

    def report(self) -> list[dict[str, Any]]:
        ranked = sorted(self.state(), key=lambda row: -abs(row.get("doubt") or row.get("noise", 0)))
        return ranked[:_LISTED]

    def state(self) -> list[dict[str, Any]]:
        return (self._listed + (self._unlisted.rows(_RECENT) if self._unlisted else []))[-_RECENT:]

    def restore(self, state: list[dict[str, Any]]) -> None:
        self._listed, self._unlisted = state, None

    def merge(self, parts: Sequence[Self]) -> None:
        """The parts began as copies of this one, so their news are the rows that it lacks."""
        known = self.state()
        news = [row for part in parts for row in part.state() if row not in known]
        self.restore(known + news)
