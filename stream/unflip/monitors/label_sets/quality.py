"""How good multi-label predictions are, and which labels are dirty."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from unflip.learners.base import Cleaned, ScoredTags
from unflip.monitors.label_sets.agreement import Agreement, Metrics
from unflip.monitors.label_sets.recent import RecentRows
from unflip.monitors.label_sets.suspects import is_noisy
from unflip.state import Alignment, State
from unflip.targets.tags import Tags
from unflip_records.arrays import Flags, Floats, Ints


class MultiLabelMonitor:
    """The multi-label metrics over the whole stream, and over its last `window` labelled events."""

    def __init__(self, window: int) -> None:
        self.observed, self._true = Agreement(window), Agreement(window)
        self._noise = np.zeros((0, 2), np.int64)  # per label: entries found noisy, entries judged
        self._recent_noise = RecentRows(window, 2)  # the same per event

    def update(
        self, scored: ScoredTags, seen: Tags, true: Tags | None, has_true: Flags | None
    ) -> None:
        """Count labelled rows. `true` has its own columns; `has_true` of None means every row."""
        every_row = np.ones(len(seen.known), np.bool_)
        self.observed.update(scored, seen.names, seen.known, seen, every_row)
        if true is None:
            self._true.skip(len(every_row))
        else:
            counted = every_row if has_true is None else has_true
            self._true.update(scored, seen.names, seen.known, true, counted)

    def note_noise(self, cleaned: Cleaned) -> None:
        """Count the noise that was found in a finished mini-batch."""
        self._noise = self._noise_with(cleaned)
        self._recent_noise.add(_by_event(cleaned))

    def report(self, names: list[str], pending: Cleaned) -> dict[str, Any]:
        """The summary's `metrics`, `intervals`, `window`, `labels` and `noise`."""
        noise = _lengthened(self._noise_with(pending), len(names))
        recent_noise = self._recent_noise.joined(_by_event(pending)).sum(axis=0)
        recent = _by_basis(self.observed.window_metrics(), self._true.window_metrics())
        return {
            **_by_basis(self.observed.metrics(), self._true.metrics()),
            "window": {"events": self.observed.window_rows, **recent},
            "labels": {
                name: {
                    "positives": self.observed.positives(name),
                    "noise": _share(*noise[column]),
                    "observed": self.observed.label_metrics(name),
                    "true": self._true.label_metrics(name),
                }
                for column, name in enumerate(names)
            },
            "noise": {
                "source": "estimated",
                **dict.fromkeys(("rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval")),
                "identified": None,
                "audits": 0,
                "share": _share(*noise.sum(axis=0)),
                "recent_share": _share(*recent_noise),
            },
        }

    def state(self) -> State:
        return {
            "observed": self.observed.state(),
            "true": self._true.state(),
            "noise": self._noise,
            "recent_noise": self._recent_noise.state(),
        }

    def restore(self, state: State) -> None:
        self.observed.restore(state["observed"])
        self._true.restore(state["true"])
        self._noise = np.array(state["noise"])
        self._recent_noise.restore(state["recent_noise"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self.observed.merge([part.observed for part in parts])
        self._true.merge([part._true for part in parts])
        labels = max(int(alignment.labels.max(initial=-1)) + 1 for alignment in alignments)
        noise = (1 - len(parts)) * _lengthened(self._noise, labels)
        for part, alignment in zip(parts, alignments, strict=True):
            np.add.at(noise, alignment.labels[: len(part._noise)], part._noise)
        self._noise = noise
        self._recent_noise.merge([part._recent_noise for part in parts])

    def _noise_with(self, cleaned: Cleaned) -> Ints:
        labels = cleaned.seen.shape[1]
        noise = _lengthened(self._noise, labels)
        noise[:labels, 0] += is_noisy(cleaned).sum(axis=0)
        noise[:labels, 1] += np.count_nonzero(_judged(cleaned), axis=0)
        return noise


class HeldOutMetrics:
    """The metrics of a fixed model, whose labels are `names`, on blocks of a test set."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._agreement = Agreement()

    def update(self, scored: ScoredTags, true: Tags) -> None:
        rows = len(true.known)
        met = np.full(rows, len(self._names))
        self._agreement.update(scored, self._names, met, true, np.ones(rows, np.bool_))

    def metrics(self) -> Metrics | None:
        return self._agreement.metrics()


def evaluate(scored: ScoredTags, names: list[str], true: Tags) -> Metrics | None:
    """`HeldOutMetrics` for a test set that comes in one block."""
    held_out = HeldOutMetrics(names)
    held_out.update(scored, true)
    return held_out.metrics()


def _by_basis(observed: Metrics | None, true: Metrics | None) -> dict[str, Any]:
    return {"metrics": {"observed": observed, "estimated": None, "true": true}, "intervals": None}


def _judged(cleaned: Cleaned) -> Flags:
    return ~np.isnan(cleaned.cleaned)


def _by_event(cleaned: Cleaned) -> Floats:
    return np.column_stack([is_noisy(cleaned).sum(axis=1), _judged(cleaned).sum(axis=1)]).astype(
        float
    )


def _share(noisy: int, judged: int) -> float | None:
    return float(noisy / judged) if judged else None


def _lengthened(noise: Ints, labels: int) -> Ints:
    """A copy with rows for at least this many labels."""
    return np.pad(noise, ((0, max(labels - len(noise), 0)), (0, 0)))
