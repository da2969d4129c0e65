"""The rows that wait for their mini-batch to fill."""

from typing import NamedTuple

import numpy as np

from unflip.features.batch import NO_SOURCES, Batch, concatenate
from unflip.learners.nmld.linear import padded
from unflip.state import State
from unflip_records.arrays import Flags, Floats, Ints

# A garbled label is held to this size, so that its square cannot overflow.
LARGEST_LABEL = 1e6
_FEATURE_FIELDS = "dense", "starts", "slots", "values", "measured"
_NO_KEYS = np.empty(0, np.uint64)


class Examples(NamedTuple):
    """Labelled rows, after scaling."""

    batch: Batch
    seen: Floats
    events: Ints
    verified: Flags  # by an audit or a correction, and so not to be cleaned


class PendingRows:
    def __init__(self) -> None:
        self.rows = 0
        self._pieces: list[Examples] = []

    def add(self, piece: Examples) -> None:
        """Keep `piece`, whose arrays nobody else may change."""
        batch = piece.batch._replace(keys=_NO_KEYS, sources=NO_SOURCES)
        self._pieces.append(Examples(batch, *piece[1:]))
        self.rows += len(piece.events)

    def joined(self) -> Examples:
        """All the rows, of which there must be some. A label was absent until it appeared."""
        labels = max(piece.seen.shape[1] for piece in self._pieces)
        seen = np.vstack([padded(piece.seen, 0, labels, fill=-1.0) for piece in self._pieces])
        return Examples(
            concatenate([piece.batch for piece in self._pieces]),
            np.clip(seen, -LARGEST_LABEL, LARGEST_LABEL),
            np.concatenate([piece.events for piece in self._pieces]),
            np.concatenate([piece.verified for piece in self._pieces]),
        )

    def state(self) -> State:
        if not self.rows:
            return {}
        batch, seen, events, verified = self.joined()
        features = {name: getattr(batch, name) for name in _FEATURE_FIELDS}
        return {**features, "seen": seen, "events": events, "verified": verified}

    def restore(self, state: State) -> None:
        self.rows, self._pieces = 0, []
        if state:
            features = {name: np.array(state[name]) for name in _FEATURE_FIELDS}
            batch = Batch(**features, keys=_NO_KEYS)
            self.add(Examples(batch, *(np.array(state[name]) for name in Examples._fields[1:])))
