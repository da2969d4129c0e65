"""The features that a learner relies on."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.batches import LabelledBatch
from unflip.features.encoder import Encoder
from unflip.learners.base import Ranking, ReadingVectors
from unflip.state import Alignment, State, grown
from unflip.summary.forest import Importance
from unflip_records.arrays import Floats

_COUNTED_IN_FULL = 1 << 14  # events. For speed, only a run in every period of later ones counts
_RUN, _PERIOD = 16, 1024


class FeatureImportance:
    """Counts how often each feature is there: a weight matters as far as its feature varies."""

    def __init__(self, learner: Ranking, encoder: Encoder) -> None:
        self._learner, self._encoder, self._events = learner, encoder, 0
        self._counts = np.zeros((0, 2), np.int64)  # by slot: as a word or category, as a number
        self._by_field: tuple[int, dict[str, float]] = -1, {}

    def add(self, events: LabelledBatch) -> None:
        numbers = events.origins.events
        is_sampled = (numbers <= _COUNTED_IN_FULL) | (numbers & _PERIOD - 1 < _RUN)
        if not len(rows := np.flatnonzero(is_sampled & events.labels.labelled)):
            return
        batch = events.features.take(rows)
        self._events += len(rows)
        self._counts = grown(self._counts, len(batch.keys))
        self._counts[: batch.dense.shape[1], 1] += len(rows)
        np.add.at(self._counts.reshape(-1), 2 * batch.slots + batch.measured, 1)

    def strongest(self, count: int) -> list[Importance] | None:
        shares, name = self._learner.importance(self._spreads()), self._encoder.name
        if shares is None:
            return None
        slots = np.flatnonzero(shares)
        slots = slots[np.argsort(-shares[slots], kind="stable")[:count]].tolist()
        found = [Importance(feature=name(slot), importance=shares.item(slot)) for slot in slots]
        if not (share := self._vector_share()):
            return found
        # The experts on vectors read them all at once, so they are listed as one.
        names = [it.name for it in self._encoder.vector_fields()]
        found = [it for it in found if it["feature"] not in names and share < 1]
        for it in found:
            it["importance"] *= 1 - share
        found.append(Importance(feature=" + ".join(names), importance=share))
        return sorted(found, key=lambda it: -it["importance"])[:count]

    def _vector_share(self) -> float:
        return self._learner.vector_share() if isinstance(self._learner, ReadingVectors) else 0.0

    def by_field(self) -> dict[str, float]:
        """Each field's share, found anew as the counts grow. Empty if the learner cannot say."""
        if self._by_field[0] != (age := int(16 * np.log1p(self._events))):
            shares, names = self._learner.importance(self._spreads()), self._encoder.fields.names
            totals = []
            if shares is not None and shares.any():
                fields = self._encoder.sources["field"][: len(shares)]
                totals = np.bincount(fields + 1, np.abs(shares[: len(fields)]))[1:].tolist()
            found = dict(zip(names, totals, strict=False))
            if share := self._vector_share():
                found = {name: (1 - share) * it for name, it in found.items()}
                for name in (it for own in self._encoder.vector_fields() for it in own.fields):
                    found[name] = found.get(name, 0.0) + share
            self._by_field = age, found
        return self._by_field[1]

    def _spreads(self) -> Floats:
        """Each slot's standard deviation after scaling. An upgraded model has no counts yet."""
        slots = len(self._encoder.vocabulary)
        if not self._events:
            return np.ones(slots)
        as_flag, as_number = grown(self._counts, slots)[:slots].T / self._events
        spreads: Floats = np.sqrt(as_flag * (1 - as_flag) + as_number)
        return spreads

    def state(self) -> State:
        used = np.flatnonzero(self._counts.any(axis=1)).max(initial=-1) + 1
        return {"events": self._events, "counts": self._counts[:used]}

    def restore(self, state: State) -> None:
        self._events, self._counts = state["events"], np.array(state["counts"], order="C")

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        slots = len(self._encoder.vocabulary)
        counts = (1 - len(parts)) * grown(self._counts, slots)
        for part, places in zip(parts, alignments, strict=True):
            own = part._counts[: len(places.slots)]
            np.add.at(counts, places.slots[: len(own)], own)
        self._events += sum(part._events - self._events for part in parts)
        self._counts = counts
