"""What every part of a running job offers, so that it can be checkpointed and merged."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from unflip.tables import as_numbers, from_numbers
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


@runtime_checkable
class _NamedTuple(Protocol):
    def _asdict(self) -> State: ...

    def _replace(self, **fields: Any) -> Self: ...


class _Merge(Enum):
    KEEP = auto()
    GROWING = auto()
    SUM = auto()
    LARGEST = auto()
    NESTED = auto()


# The annotations that make a field of a `Declared` class part of its state, by what `merge` does.
Kept = Annotated[T, _Merge.KEEP]  # stays as it is, unless the class extends `merge`
Growing = Annotated[T, _Merge.GROWING]  # the same, for a table whose blank end need not be stored
Summed = Annotated[T, _Merge.SUM]  # a number, an array of fixed shape, or a dict of those
Largest = Annotated[T, _Merge.LARGEST]
Nested = Annotated[T, _Merge.NESTED]  # a `Stateful` part, or None, which sees to itself


class DeclaredState:
    """A part whose `state` and `restore` follow from its annotated fields.

    A field is stored under its name, less any leading underscore. A table of records, or a named
    tuple, is stored field by field, and takes its type from the value that it replaces.

    >>> class Counter(DeclaredState):
    ...     _events: Summed[int] = 0
    >>> Counter().state()
    {'events': 0}
    """

    def state(self) -> State:
        state = {}
        for name, rule in _fields_of(self).items():
            value = getattr(self, name)
            if rule is _Merge.NESTED and value is not None:
                value = value.state()
            state[name.lstrip("_")] = (
                as_numbers(value) if rule is _Merge.GROWING else _stored(value)
            )
        return state

    def restore(self, state: State) -> None:
        for name, rule in _fields_of(self).items():
            stored = state[name.lstrip("_")]
            if rule is not _Merge.NESTED:
                setattr(self, name, _restored(stored, getattr(self, name, None)))
            elif stored is not None and (part := getattr(self, name)) is not None:
                part.restore(stored)


class Declared(DeclaredState):
    """A `Stateful` part whose `merge` follows from its annotated fields too."""

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        for name, rule in _fields_of(self).items():
            own, theirs = getattr(self, name), [getattr(part, name) for part in parts]
            if rule is _Merge.SUM:
                setattr(self, name, with_gains(own, theirs))
            elif rule is _Merge.LARGEST:
                setattr(self, name, max(own, *theirs))
            elif rule is _Merge.NESTED and own is not None:
                own.merge(theirs, alignments)


def _fields_of(part: object) -> dict[str, _Merge]:
    kind: type = type(part)
    return _declared_fields(kind)


@cache
def _declared_fields(kind: type) -> dict[str, _Merge]:
    return {
        name: rule
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
        for rule in getattr(annotation, "__metadata__", ())
        if isinstance(rule, _Merge)
    }


def _stored(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, _NamedTuple):
        return {name: _stored(it) for name, it in value._asdict().items()}
    return value


def _restored(stored: Any, like: Any) -> Any:
    """A copy of what `_stored` gave, with the type of `like`."""
    if isinstance(like, np.ndarray) and like.dtype.names:
        return from_numbers(stored, like.dtype)
    if isinstance(like, _NamedTuple):
        fields = like._asdict().items()
        return like._replace(**{name: _restored(stored[name], it) for name, it in fields})
    return np.array(stored, order="C") if isinstance(stored, np.ndarray) else deepcopy(stored)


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
