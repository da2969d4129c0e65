"""A tag's flip rates, from how often it is seen among the events that rank highest and lowest.

Where the features set a tag apart, that share has two plateaus. What the upper one lacks of 1 went
missing, and the lower one is spurious. Only ranks count, since missing tags shrink the scores.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.evaluation.alarms import PERIOD
from unflip.evaluation.scopes import window_shares
from unflip.state import Alignment, Declared, Kept, Summed
from unflip.summary import Metrics
from unflip.tables import add_aligned, padded
from unflip.targets.tags import Tags, TagVocabulary
from unflip_records.arrays import Flags, Floats

BINS = 96
_LOWEST_SCORE, _BIN_WIDTH = -1.6, 0.03
_LEAST_POSITIVES = 20
_ROUNDS = 3
_WARM_UP = 200  # events whose scores say more about the model's youth than about the labels
_MOST_OF_THE_TAGS = 0.8  # of all occurrences, that must be of judged tags for a figure over all
_DEVIATIONS = 5.0
_LEAST_SEPARATION = 0.62  # from 0 for a random ranking to 1 for a step between the plateaus


class TagFlips(NamedTuple):
    """Expected counts of events."""

    lost: float = 0.0
    true: float = 0.0
    added: float = 0.0
    seen: float = 0.0


class TagNoise(Declared):
    """How often each of the model's tags is wrong, if that is at random.

    It counts scores against the seen tags, and the past fades every `PERIOD` labelled events. It
    also counts the entries that a learner has found noisy.
    """

    _events: Summed[int] = 0
    _fresh: Kept[Floats]  # [tag, bin, (events, those that had the tag)]
    _recent: Kept[Floats]
    _found: Kept[Floats]  # [tag, (entries found noisy, entries judged)]
    _found_lately: Kept[Floats]  # the same by event, for the latest ones

    def __init__(self, tags: TagVocabulary, window: int) -> None:
        self._tags, self._window = tags, window
        self._fresh, self._recent = np.zeros((2, 0, BINS, 2))
        self._found, self._found_lately = np.zeros((2, 0, 2))

    def add(self, scores: Floats, seen: Tags) -> None:
        """Count labelled events by their linear scores, which lie around ±1."""
        rows = np.arange(len(scores))
        while len(rows):
            taken, rows = np.split(rows, [PERIOD - self._events % PERIOD])
            known = seen.known[taken]
            values = seen.values[taken, : known[-1]]
            if self._events >= _WARM_UP:
                # A garbled value says nothing about flips, nor does a tag that had not appeared.
                counted = (np.abs(values) == 1) & (np.arange(known[-1]) < known[:, None])
                fresh = _tally(scores[taken, : known[-1]], values > 0, counted)
                self._fresh = padded(self._fresh, known[-1]) + padded(fresh, len(self._fresh))
            self._events += len(taken)
            if self._events % PERIOD == 0:  # on average the counts are then as old as the window
                self._recent = math.exp(-2 * PERIOD / self._window) * self._tallies()
                self._fresh = np.zeros_like(self._fresh)

    def add_found(self, is_noisy: Flags, is_judged: Flags) -> None:
        """Count a learner's judgement of each tag of some events."""
        both = np.stack([is_noisy, is_judged], axis=2)
        self._found = padded(self._found, both.shape[1]) + padded(
            both.sum(axis=0), len(self._found)
        )
        self._found_lately = np.vstack([self._found_lately, both.sum(axis=1)])[-self._window :]

    def _tallies(self) -> Floats:
        return padded(self._recent, len(self._fresh)) + self._fresh

    def figures(self) -> tuple[Metrics, dict[str, Metrics]]:
        """Over all tags, and by tag. A tag with no plateaus cannot be judged, and has nulls."""
        names = self._tags.names
        tallies, found = padded(self._tallies(), len(names)), padded(self._found, len(names))
        flips = np.reshape(list(map(_flips_in, tallies)), (-1, 4))
        by_tag = {
            name: {**_shares(own), "noise": _share(*entries)}
            for name, own, entries in zip(names, flips, found, strict=True)
        }
        is_general = flips[:, 3].sum() >= _MOST_OF_THE_TAGS * tallies[..., 1].sum()
        overall = {
            **_shares(flips.sum(axis=0) * is_general),
            "share": _share(*found.sum(axis=0)),
            "recent_share": _share(*self._found_lately[-self._window :].sum(axis=0)),
        }
        return overall, by_tag

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """The workers saw the same stretch side by side, so their recent counts are averaged."""
        added, tags = [part._events - self._events for part in parts], len(self._tags.names)
        if not any(added):
            return
        self._fresh, self._recent = np.zeros((2, tags, BINS, 2))
        self._found, lately = (1 - len(parts)) * padded(self._found, tags), [self._found_lately]
        shares = window_shares(added, self._window)
        for part, places, events, rows in zip(parts, alignments, added, shares, strict=True):
            add_aligned(self._recent, part._recent * (events / sum(added)), places.labels)
            add_aligned(self._fresh, part._fresh * (events / sum(added)), places.labels)
            add_aligned(self._found, part._found, places.labels)
            lately.append(part._found_lately[max(len(part._found_lately) - rows, 0) :])
        self._found_lately = np.vstack(lately)[-self._window :]
        super().merge(parts, alignments)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _shares(flips: Floats) -> Metrics:
    lost, true, added, seen = flips.tolist()
    return {"missing": _share(lost, true), "spurious": _share(added, seen)}


def _tally(scores: Floats, is_seen: Flags, counted: Flags) -> Floats:
    """Per tag and bin of scores: the events, and those that had the tag."""
    tags = scores.shape[1]
    bins = np.clip((scores - _LOWEST_SCORE) / _BIN_WIDTH, 0, BINS - 1).astype(np.int64)
    cells = 2 * (bins + BINS * np.arange(tags)) + is_seen
    counts = np.bincount(cells[counted], minlength=2 * BINS * tags).reshape(tags, BINS, 2)
    return np.stack([counts.sum(axis=2), counts[..., 1]], axis=2, dtype=np.float64)


def _flips_in(tallied: Floats) -> TagFlips:
    """Of one tag. All 0 unless it has plateaus: else weak features and noise look alike."""
    if tallied[:, 1].sum() < _LEAST_POSITIVES:
        return TagFlips()
    ranks, hits = np.vstack([np.zeros(2), np.cumsum(tallied[::-1], axis=0)]).T
    events, seen = float(ranks[-1]), float(hits[-1])

    def level(end: float, reach: float) -> float:
        """The share at one end of the ranking: of the nearest third, and on as it still slopes."""
        near, far = np.diff(np.interp(end + reach * np.arange(3) / 3, ranks, hits)) * 3 / reach
        slopes_on = (near > far) == (reach > 0)
        return min(max(float(2 * near - far if slopes_on else (near + far) / 2), 0.0), 1.0)

    true = min(seen, events - 1)
    for _ in range(_ROUNDS):
        top, floor = level(0.0, true), level(events, true - events)
        true = (seen - floor * events) / (top - floor) if top > floor else 0.0
        if not 1 < true < events - 1:
            return TagFlips()
    above_chance = np.interp(true, ranks, hits) - seen * true / events
    added = floor * (events - true)
    spread, share = true * (1 - true / events), seen / events
    by_chance = _DEVIATIONS * math.sqrt(spread * share * (1 - share))
    is_apart = above_chance > max(_LEAST_SEPARATION * (top - floor) * spread, by_chance)
    # If the two shares of errors add up to 1, a ripple in a flat ranking has passed for a step.
    return (
        TagFlips((1 - top) * true, true, added, seen)
        if is_apart and added / seen < top
        else TagFlips()
    )
