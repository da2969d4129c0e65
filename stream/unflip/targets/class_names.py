"""A number for each class, in order of first appearance."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from unflip.schema import folded
from unflip.state import State
from unflip_records.arrays import Indices, Ints

MAX_CLASSES = 1024
TOO_MANY_CLASSES = f"it would take the number of classes past the limit of {MAX_CLASSES:,}"
_WHOLE = re.compile(r"(-?\d+)\.0+")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def word_of(value: Any) -> str:
    """A class of the library's callers, as a log would spell it."""
    value = _plain(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _tidy(word: str) -> str:
    whole = _WHOLE.fullmatch(word := word.strip())
    return whole[1] if whole else word


@lru_cache(maxsize=4 * MAX_CLASSES)
def class_key(word: str) -> str:
    """Case, spaces and a final .0 make no other class. Single letters keep their case."""
    word = _tidy(word)
    return word if len(word) == 1 else folded(word)


class ClassNames:
    """The classes met so far, each with its number. Case and spaces make no other class."""

    def __init__(self, most: int = MAX_CLASSES) -> None:
        self.names: list[str] = []  # as each was first spelled
        self.values: list[Any] = []  # as a caller of the library gave it, or else its name
        self._most = most
        self._places: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def find(self, words: Sequence[str]) -> Ints:
        """The number of each word, or -1."""
        return np.array([self._places.get(class_key(word), -1) for word in words], np.int64)

    def has(self, word: str) -> bool:
        return class_key(word) in self._places

    def find_value(self, value: Any) -> int:
        return self._places.get(class_key(word_of(value)), -1)

    def admit_value(self, value: Any) -> int:
        """The number of a class, new or not, or -1 if there is no room."""
        word = word_of(value)
        if class_key(word) not in self._places and len(self) < self._most:
            self._places[class_key(word)] = len(self)
            self.names.append(_tidy(word))
            self.values.append(self.names[-1] if isinstance(value, str) else _plain(value))
        return self._places.get(class_key(word), -1)

    def admit(self, words: Sequence[str], choice: Ints) -> Ints:
        """`admit_value` for each of `words[choice]` in turn."""
        places = self.find(words)
        new = choice[places[choice] < 0] if (places < 0).any() else choice[:0]
        used, firsts = np.unique(new, return_index=True)
        for index in used[np.argsort(firsts)].tolist():
            places[index] = self.admit_value(words[index])
        return places[choice]

    def copy(self) -> "ClassNames":
        copy = ClassNames(self._most)
        copy.names, copy.values, copy._places = self.names[:], self.values[:], dict(self._places)
        return copy

    def take_over(self, other: "ClassNames") -> None:
        """Become `other`, which began as a copy."""
        self.names, self.values, self._places = other.names, other.values, other._places

    def state(self) -> State:
        """A value that JSON cannot hold comes back as its name."""
        values = [it if isinstance(it, int | float) else None for it in self.values]
        return {"names": list(self.names), "values": values}

    def restore(self, state: State) -> None:
        self.names = list(state["names"])
        pairs = zip(self.names, state["values"], strict=True)
        self.values = [name if value is None else value for name, value in pairs]
        self._places = {class_key(name): place for place, name in enumerate(self.names)}

    def merge(self, parts: Sequence[Self]) -> list[Indices]:
        """Where each part's classes now lie."""
        places = [np.array(list(map(self.admit_value, it.values)), np.int32) for it in parts]
        if any((place < 0).any() for place in places):
            raise ValueError(f"the workers have met more than {self._most:,} classes in all.")
        return places
