"""What every part of a running job offers, so that it can be checkpointed and merged."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from unflip_records.arrays import Indices

# Nested dicts whose leaves are JSON values or NumPy arrays of plain numbers. This is the
# checkpoint format: a key that is renamed or changes meaning needs a migration.
State = dict[str, Any]

T = TypeVar("T")
Scalar = TypeVar("Scalar", bound=np.generic)


class Alignment(NamedTuple):
    """Where one worker's feature slots and label columns lie in the merged model.

    Those that it started with keep their place. When the vocabulary is full, two of a worker's
    slots may share one.
    """

    slots: Indices
    labels: Indices


class Stateful(Protocol):
    """A part whose whole memory is data."""

    def state(self) -> State:
        """Everything learned so far. The arrays may be views: use them before the next update."""

    def restore(self, state: State) -> None:
        """Continue, bit for bit, from the `state()` of a part with the same settings."""

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """Take in `parts`, each of which began as a copy of this one and saw its own events."""


class _Merge(Enum):
    KEEP = auto()
    SUM = auto()
    LARGEST = auto()
    NESTED = auto()


# The annotations that make a field of a `Declared` class part of its state, by what `merge` does.
Kept = Annotated[T, _Merge.KEEP]  # stays as it is, unless the class extends `merge`
Summed = Annotated[T, _Merge.SUM]  # a number, an array of fixed shape, or a dict of those
Largest = Annotated[T, _Merge.LARGEST]
Nested = Annotated[T, _Merge.NESTED]  # a `Stateful` part, or None, which sees to itself


class Declared:
    """A `Stateful` part whose `state`, `restore` and `merge` follow from its annotated fields.

    A field is stored under its name, less any leading underscore.

    >>> class Counter(Declared):
    ...     _events: Summed[int] = 0
    >>> Counter().state()
    {'events': 0}
    """

    def state(self) -> State:
        state = {}
        for name, rule in _declared_fields(self.__class__).items():
            value = getattr(self, name)
            is_part = rule is _Merge.NESTED and value is not None
            state[name.lstrip("_")] = value.state() if is_part else value
        return state

    def restore(self, state: State) -> None:
        for name, rule in _declared_fields(self.__class__).items():
            stored = state[name.lstrip("_")]
            if rule is not _Merge.NESTED:
                is_array = isinstance(stored, np.ndarray)
                setattr(self, name, np.array(stored, order="C") if is_array else deepcopy(stored))
            elif stored is not None and (part := getattr(self, name)) is not None:
                part.restore(stored)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        for name, rule in _declared_fields(self.__class__).items():
            own, theirs = getattr(self, name), [getattr(part, name) for part in parts]
            if rule is _Merge.SUM:
                setattr(self, name, with_gains(own, theirs))
            elif rule is _Merge.LARGEST:
                setattr(self, name, max(own, *theirs))
            elif rule is _Merge.NESTED and own is not None:
                own.merge(theirs, alignments)


@cache
def _declared_fields(kind: type) -> dict[str, _Merge]:
    return {
        name: rule
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
        for rule in getattr(annotation, "__metadata__", ())
        if isinstance(rule, _Merge)
    }


def with_gains(start: Any, ends: Sequence[Any]) -> Any:
    """`start` plus what each of `ends` has gained since it was `start`. Dicts go key by key."""
    if isinstance(start, dict):
        keys = dict.fromkeys(key for it in (start, *ends) for key in it)
        return {
            key: with_gains(start.get(key, 0), [end.get(key, 0) for end in ends]) for key in keys
        }
    return start + sum(end - start for end in ends)


def grown(table: NDArray[Scalar], rows: int) -> NDArray[Scalar]:
    """`table` with room for at least `rows` rows. New rows are zero."""
    if rows <= len(table):
        return table
    larger = np.zeros((1 << (rows - 1).bit_length(), *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
