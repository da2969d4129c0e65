"""The memory of one panel of experts, within a fixed number of bytes."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from unflip.features.batch import Batch
from unflip.learners.classes.softmax import BELIEF, INTERCEPT_VARIANCE, PRIOR_VARIANCE, SUMS, Panel
from unflip.noise.matrices.layout import room_for, spread
from unflip.state import State
from unflip.tables import Table
from unflip_records.arrays import Floats, Indices, Ints, aligned_zeros
from unflip_records.jit.lanes import LANES

MOST_BELIEFS = 1 << 22  # pairs of a feature and a class: 256 MB


def places_of(slots: Indices | Ints, classes: int) -> Indices:
    """Past the room that so many classes leave, features share places."""
    if slots.max(initial=0) >= most_slots(classes):
        slots = slots % most_slots(classes)
    return (1 + slots).astype(np.int32, copy=False)


def most_slots(classes: int) -> int:
    return MOST_BELIEFS // room_for(classes)


class Weights:
    def __init__(self) -> None:
        self.classes = 0
        self.beliefs: Table = aligned_zeros((1, room_for(0)), BELIEF)
        self.trust = np.full(LANES, 1 / LANES)

    def make_room(self, slots: int, classes: int) -> None:
        places, room = self.beliefs.shape
        if slots >= places or room_for(classes) > room:
            wanted = max(places - 1, 1 << max(slots - 1, 0).bit_length())
            places = 1 + min(wanted, most_slots(classes))
            if (places, room_for(classes)) != self.beliefs.shape:
                kept = self.beliefs[:places, : room_for(classes)]
                self.beliefs = aligned_zeros((places, room_for(classes)), BELIEF)
                self.beliefs[: len(kept), :room] = kept
        if classes > self.classes:
            variance = self.beliefs["variance"]
            variance[variance[:, 0, 0] > 0, self.classes : classes] = PRIOR_VARIANCE
            variance[0, self.classes : classes] = INTERCEPT_VARIANCE
            self.classes = classes

    def panel(self, rows: Batch) -> Panel:
        sums, places = aligned_zeros((self.classes,), SUMS), places_of(rows.slots, self.classes)
        return Panel(self.beliefs, self.trust, sums, rows.dense, rows.starts, places, rows.values)

    def mixed(self, shares: Floats, places: Indices | slice = slice(None)) -> Floats:
        """[place, class]: the experts' weights times their shares, less the classes' mean."""
        weights = self.beliefs["mean"][places, : self.classes] @ shares
        centred: Floats = weights - weights.sum(axis=1, keepdims=True) / max(self.classes, 1)
        return centred

    def state(self) -> State:
        met = np.flatnonzero(self.beliefs["variance"][:, 0, 0])
        used = self.beliefs[: met.max(initial=0) + 1, : self.classes]
        return {"mean": used["mean"], "variance": used["variance"], "trust": self.trust}

    def restore(self, state: State) -> None:
        places, self.classes, _ = state["mean"].shape
        self.beliefs = aligned_zeros((places, room_for(self.classes)), BELIEF)
        for field in "mean", "variance":
            self.beliefs[field][:, : self.classes] = state[field]
        self.trust = np.array(state["trust"])

    def merge(
        self, parts: Sequence[Self], places: Sequence[Indices], columns: Sequence[Indices]
    ) -> None:
        """Average each belief, by precision, over the parts that changed it, as for two classes.

        There must be room for all. `places` says where each part's places now lie.
        """
        start, room = self.beliefs, self.beliefs.shape[1]
        voters, precision, pull = np.zeros((3, *start.shape, LANES))
        for part, place, column in zip(parts, places, columns, strict=True):
            own = spread(part.beliefs[: len(place)], column, room, 1)
            rows = np.flatnonzero(
                (own["mean"] != start["mean"][place[: len(own)]]).any(axis=(1, 2))
            )
            mean, variance = own["mean"][rows], own["variance"][rows]
            sure = np.divide(1.0, variance, out=np.zeros_like(variance), where=variance > 0)
            np.add.at(voters, place[rows], sure > 0)
            np.add.at(precision, place[rows], sure)
            np.add.at(pull, place[rows], sure * mean)
        np.divide(pull, precision, out=start["mean"], where=voters > 0)
        np.divide(voters, precision, out=start["variance"], where=voters > 0)
        variance = start["variance"][:, : self.classes]
        variance += ((variance == 0) & variance.any(axis=1, keepdims=True)) * PRIOR_VARIANCE
        self.trust = np.mean([part.trust for part in parts], axis=0)
