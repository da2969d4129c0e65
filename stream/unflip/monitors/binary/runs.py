"""Whether a log's labels are in an order, or of a kind, that makes its figures misleading."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from unflip.batches import Observation
from unflip.monitors.base import Monitor
from unflip.options.declaring import mention
from unflip.state import Alignment, State
from unflip.summary import Summary

_LEAST_EXPECTED = 20  # changes of label, before their lack means anything
_SORTED_SHARE = 0.05  # of the changes that a shuffled log would have


class LabelRuns(Monitor):
    def __init__(self) -> None:
        self._counts = dict.fromkeys(("positive", "negative", "changes"), 0)
        self._last = 0

    def update(self, observation: Observation) -> None:
        labels = observation.step.labels.seen.signs
        given = labels if labels.all() else labels[labels != 0]
        if len(given) and not observation.is_repeat:
            positives = int(np.count_nonzero(given > 0))
            changes = int(np.count_nonzero(given[1:] != given[:-1]) + (given[0] == -self._last))
            self._add(positive=positives, negative=len(given) - positives, changes=changes)
            self._last = int(given[-1])

    @property
    def only_class(self) -> str | None:
        seen = [name for name in ("positive", "negative") if self._counts[name]]
        return seen[0] if len(seen) == 1 else None

    @property
    def looks_sorted(self) -> bool:
        positive, negative = self._counts["positive"], self._counts["negative"]
        expected = 2 * positive * negative / max(positive + negative, 1)
        return expected >= _LEAST_EXPECTED and self._counts["changes"] <= _SORTED_SHARE * expected

    def warnings(self, summary: Summary) -> Iterator[str]:
        if only := self.only_class:
            advice = f" If no label means negative, pass {mention('unlabelled_as_negative')}."
            advice *= only == "positive"
            yield f"Every label is {only}, so the figures say little.{advice}"
        if self.looks_sorted:
            yield (
                "The labels come in very long runs. If the log is sorted by label, the figures "
                f"flatter the model, which only follows the last label: use {mention('shuffle')}."
            )

    def state(self) -> State:
        return {"counts": self._counts, "last": self._last}

    def restore(self, state: State) -> None:
        self._counts, self._last = dict(state["counts"]), state["last"]

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        before = dict(self._counts)
        for part in parts:
            self._add(**{name: part._counts[name] - count for name, count in before.items()})
            self._last = part._last

    def _add(self, **counts: int) -> None:
        self._counts = {name: count + counts[name] for name, count in self._counts.items()}
