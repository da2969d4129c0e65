"""Quick ways for one dict, which skip the set-up that a block of records needs."""

import struct
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from unflip.features.batch import Batch
from unflip.features.fields import FieldTable
from unflip.features.kinds import Kind
from unflip.features.vocabulary import Vocabulary
from unflip_records.objects import Event

_NUMBERS = (float, int, bool, np.float64)
_MAX_REMEMBERED = 1 << 17


class DenseRow:
    """The quick encoding of an event that is just the dense fields, all finite."""

    def __init__(self, names: list[Any], width: int, vocabulary: Vocabulary) -> None:
        self.names = names
        self.batch = Batch.from_dense(np.zeros((1, width)), vocabulary.keys, vocabulary.sources)
        self._bytes = self.batch.dense.data
        self._pack = struct.Struct(f"{width}d").pack_into
        self._count = len(names) or -1
        self._pick: Callable[[Event], Any] = (
            itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        )

    def fill(self, x: Event) -> bool:
        """Write `x` into `batch` if it is such an event. Say if it was."""
        try:
            if len(x) != self._count or type(x) is not dict:
                return False
            values = self._pick(x)
            total = sum(values, 0.0)
            self._pack(self._bytes, 0, *values)
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return False
        return bool(total - total == 0)


class KnownFeatures:
    """The quick encoding of a flat event whose numeric fields and categories all have slots."""

    def __init__(self, columns: list[Any], width: int) -> None:
        self._width = width
        self._slots: dict[Any, int] = {name: slot for slot, name in enumerate(columns)}
        self._categories: set[Any] = set()  # the fields in which even a number is one

    def encode(self, x: Event, vocabulary: Vocabulary) -> Batch | None:
        dense, slots, values, measured = [np.nan] * self._width, [], [], []
        for name, value in x.items():
            is_number = type(value) in _NUMBERS and name not in self._categories
            is_plain = is_number and type(name) is str  # the usual case, without a call
            slot = self._slots.get(name if is_plain else _identity(name, value, is_number))
            if slot is None or (is_number and not abs(value) < 1e300):
                return None
            if slot < self._width:
                dense[slot] = value
            else:
                slots.append(slot)
                values.append(value if is_number else 1.0)
                measured.append(is_number)
        if len(set(slots)) < len(slots):  # one field under two spellings
            return None
        starts = np.array([0, len(slots)], np.int64)
        sparse = (
            np.array(slots, np.int32),
            np.array(values, np.float64),
            np.array(measured, np.bool_),
        )
        return Batch(
            np.array([dense], np.float64), starts, *sparse, vocabulary.keys, vocabulary.sources
        )

    def remember(self, x: Event, batch: Batch, fields: FieldTable) -> None:
        """Note the slots of `batch`, if each of its sparse entries is one value of `x`."""
        items = []
        for name, value in x.items():
            is_number = type(value) in _NUMBERS
            is_known = is_number and name in self._slots
            kind = Kind.NUMBER if is_known else fields.settled_as(str(name), is_number)
            if kind is None:
                return
            if kind == Kind.CATEGORY and is_number:
                self._categories.add(name)
            items.append((name, value, kind == Kind.NUMBER))
        identities = [_identity(*item) for item in items]
        sparse = [it for it in identities if self._slots.get(it, self._width) >= self._width]
        kinds = [not isinstance(identity, tuple) for identity in sparse]
        fits = None not in sparse and kinds == batch.measured.tolist()
        if fits and len(self._slots) < _MAX_REMEMBERED:
            self._slots.update(zip(sparse, batch.slots.tolist(), strict=True))


def _identity(name: Any, value: Any, is_number: bool) -> Any:
    if type(name) not in (str, int):
        return None
    if is_number:
        return name
    is_short = (
        len(value) <= 64 if type(value) is str else type(value) in _NUMBERS and abs(value) < 1e15
    )
    return (name, value) if is_short else None
