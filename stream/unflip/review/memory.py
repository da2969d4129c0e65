"""The events that an audit or a correction may still come for, within a cap in bytes."""

from typing import Any, Literal, NamedTuple

import numpy as np

from unflip.batches import LabelledBatch, Predictions
from unflip.join.packing import Packer
from unflip.join.predictions import pack_predictions, unpack_predictions
from unflip.origins import Origins
from unflip.review.recent import RecentEvents
from unflip.state import State
from unflip.store.ids import Ids
from unflip.store.packed import Packed
from unflip.store.parts import Part, Rows, joined, part
from unflip.store.places import Places
from unflip.store.rows import Store
from unflip_records.arrays import Flags, Floats, Hashes, Ints

Keeping = Literal["none", "with ids", "all"]  # of the recent events

# Each kind has its own part of the cap, so that a busy stream cannot push out the queue.
_SHARES = {"queued": 0.45, "suspects": 0.2, "early": 0.05, "answered": 0.05}
_RECENT_SHARE = 0.25
_STEP, _PREDICTION, _CHANCE = range(3)


class Kept(NamedTuple):
    """Events as they were learned."""

    step: LabelledBatch
    predictions: Predictions
    chance: Floats  # of being queued, or NaN for one that was not

    def take(self, rows: Ints) -> "Kept":
        if len(rows) == len(self.chance):
            return self
        return Kept(self.step.take(rows), self.predictions.take(rows), self.chance[rows])


class Answers(NamedTuple):
    """Verified labels that came apart from their events."""

    keys: Hashes
    audited: Any  # label columns
    corrected: Any
    chance: Floats  # as a row of the queue gives it, or NaN
    numbers: Ints  # of their records, or 0 for one that came before its event

    def take(self, rows: Ints) -> "Answers":
        labels = self.audited.take(rows), self.corrected.take(rows)
        return Answers(self.keys[rows], *labels, self.chance[rows], self.numbers[rows])


class EventMemory:
    def __init__(self, packer: Packer, limit: int) -> None:
        self._packer = packer
        self.stores = {name: Store(int(limit * share)) for name, share in _SHARES.items()}
        self.recent = RecentEvents(int(limit * _RECENT_SHARE), self.pack)

    def keep(self, events: Kept, ids: Ids) -> None:
        """As recent ones. Their block is let go."""
        step = events.step._replace(origins=Origins(events.step.origins.events, ids.take, _nowhere))
        other_bytes = events.predictions.scores.nbytes + ids.text.data.nbytes
        self.recent.put(ids.keys, events._replace(step=step), step.batch, other_bytes)

    def pack(self, events: Kept) -> Packed:
        step, predictions, chance = events
        parts = self._packer.pack(step), pack_predictions(predictions), Packed.of_array(chance)
        return joined(parts)

    def unpack(self, packed: Packed) -> Kept:
        predictions = unpack_predictions(part(packed, _PREDICTION))
        chance = part(packed, _CHANCE).as_array(np.float64)
        return Kept(self._packer.unpack(part(packed, _STEP)), predictions, chance)

    def recall(self, answers: Answers) -> tuple[Ints, Kept | None]:
        """The answers whose events are kept, and those events, which are then let go.

        A queued event outlasts a correction, as its audit is still to come.
        """
        keys, is_audit = answers.keys, answers.audited.present
        is_found, rows, pieces = np.zeros(len(keys), np.bool_), [], []
        queued, every = self.stores["queued"], np.arange(len(keys))
        for store in queued, self.recent.store, self.stores["suspects"]:
            wanted = np.flatnonzero(is_audit) if store is queued else every
            found, packed = store.take(keys[wanted])
            is_new = ~is_found[wanted[found]]
            rows.append(wanted[found][is_new])
            pieces += packed.take(np.flatnonzero(is_new)).tolist()
            is_found[rows[-1]] = True
        left = np.flatnonzero(~is_found & ~is_audit)
        found, packed = queued.get(keys[left])
        at, pieces = np.concatenate([*rows, left[found]]), pieces + packed.tolist()
        order = np.argsort(at)
        return at[order], self.unpack(Packed.of(pieces).take(order)) if pieces else None

    def hold(self, answers: Answers) -> None:
        """Until their events come."""
        labels = answers.audited, answers.corrected
        parts = [Part(self._packer.labels.pack(column), column.present) for column in labels]
        self.stores["early"].put(answers.keys, joined([*parts, Packed.of_array(answers.chance)]))

    def held_for(self, keys: Hashes) -> tuple[Flags, Answers]:
        found, packed = self.stores["early"].take(keys)
        labels = (self._packer.labels.unpack(Rows.of(packed).part(at)) for at in range(2))
        audited, corrected = labels
        chance = part(packed, _CHANCE).as_array(np.float64)
        return found, Answers(keys[found], audited, corrected, chance, np.zeros(len(chance), int))

    def note_answered(self, keys: Hashes) -> None:
        self.stores["answered"].put(keys, Packed.of_array(np.empty((len(keys), 0))))

    def state(self) -> State:
        stores = {name: store.state() for name, store in self.stores.items()}
        stores["recent"] = self.recent.state()
        return {"packer": self._packer.state(), **stores}

    def restore(self, state: State) -> None:
        self._packer.restore(state["packer"])
        self.recent.restore(state["recent"])
        for name, store in self.stores.items():
            store.restore(state[name])


def _nowhere(rows: Ints) -> Places:
    return Places.of([None] * len(rows))
