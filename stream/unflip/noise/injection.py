"""Corrupting true labels on purpose, for experiments."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unflip.rates import Rates
from unflip_records.arrays import Flags, Floats, Hashes, Ints, Signs

TAG_KINDS = ("extra", "missing", "dirty")
DIRTY_ENTRY_SHARE = 0.5
DIRTY_DEVIATION = 2.0

# What a random number is for. Each purpose has numbers of its own.
_CORRUPT, _CHOOSE, _RADIUS, _ANGLE = range(4)
_GOLDEN_GAP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Injection:
    """A kind of label noise, and a seed.

    What happens to a label depends only on the seed, the event's number and the label's column,
    so neither block boundaries nor a resume change it.
    """

    rates: Rates
    seed: int = 0
    multilabel: bool = False
    dirty_share: float = 0.0  # of the labels; these get Gaussian noise in place of flips

    @classmethod
    def parse(cls, spec: str, seed: int) -> Self:
        """Read `RP,RN`, `extra:R`, `missing:R` or `dirty:R`."""
        kind, colon, rest = spec.lower().partition(":")
        kind = kind.strip()
        numbers = _numbers(rest if colon else spec)
        if not colon and len(numbers) == 2:
            return cls(Rates.checked(*numbers), seed)
        if kind not in TAG_KINDS or len(numbers) != 1:
            raise ValueError(
                f"cannot inject {spec!r}: give two flip rates such as 0.3,0.1, "
                "or for multi-label data extra:R, missing:R or dirty:R."
            )
        [rate] = numbers
        if not 0 <= rate <= 1:
            raise ValueError(f"cannot inject {spec!r}: the rate must be between 0 and 1.")
        rates = Rates(rate if kind == "missing" else 0.0, rate if kind == "extra" else 0.0)
        return cls(rates, seed, multilabel=True, dirty_share=rate if kind == "dirty" else 0.0)

    def flip(self, true: Signs, first_event: int) -> Signs:
        """The binary labels as they arrive. A 0, for no label, stays 0."""
        events = np.arange(first_event, first_event + len(true))
        chance = self._uniform(_CORRUPT, events, np.zeros(1, np.int64))
        return np.where(self._flipped(true > 0, chance), -true, true)

    def corrupt(self, true: Floats, known: Ints, first_event: int) -> Floats:
        """The matrix of ±1 as it arrives. In row i, the columns from `known[i]` on are kept."""
        events = np.arange(first_event, first_event + len(true))[:, None]
        columns = np.arange(true.shape[1])
        exists = columns < known[:, None]
        chance = self._uniform(_CORRUPT, events, columns)
        seen = np.where(exists & self._flipped(true > 0, chance), -true, true)
        dirty = self._uniform(_CHOOSE, np.zeros(1, np.int64), columns) < self.dirty_share
        row, column = np.nonzero(exists & dirty & (chance < DIRTY_ENTRY_SHARE))
        seen[row, column] += DIRTY_DEVIATION * self._normal(first_event + row, column)
        return seen

    def _flipped(self, positive: Flags, chance: Floats) -> Flags:
        return chance < np.where(positive, self.rates.rho_pos, self.rates.rho_neg)

    def _uniform(self, purpose: int, events: Ints, columns: Ints) -> Floats:
        return uniform(self.seed, purpose, events, columns)

    def _normal(self, events: Ints, columns: Ints) -> Floats:
        """Standard normal numbers, by the Box-Muller transform."""
        radius = np.sqrt(-2 * np.log1p(-self._uniform(_RADIUS, events, columns)))
        normal: Floats = radius * np.cos(math.tau * self._uniform(_ANGLE, events, columns))
        return normal


@dataclass(frozen=True)
class ClassInjection:
    """Noise that moves a share of the labels to any other class (sym) or the next one (pair).

    Only the classes that the stream has shown so far can be moved to. Next means by name.
    """

    kind: str
    rate: float
    seed: int = 0

    @classmethod
    def parse(cls, spec: str, seed: int) -> Self:
        kind, _, rest = spec.lower().partition(":")
        numbers = _numbers(rest)
        if len(numbers) != 1 or not 0 <= numbers[0] <= 1:
            raise ValueError(f"give one rate between 0 and 1, as in {kind.strip()}:0.3.")
        return cls(kind.strip(), numbers[0], seed)

    def move(self, true: Ints, known: Ints, names: Sequence[str], first_event: int) -> Ints:
        """The classes as they arrive. Label i can become one of the first `known[i]` names."""
        events, column = np.arange(first_event, first_event + len(true)), np.zeros(1, np.int64)
        steps = uniform(self.seed, _CHOOSE, events, column) * (known - 1)
        other = (true + 1 + steps.astype(np.int64)) % known
        for count in np.unique(known).tolist() if self.kind == "pair" else ():
            order = np.array(sorted(range(count), key=lambda at: _in_order(names[at])))
            following = np.roll(order, -1)[np.argsort(order)]
            other[known == count] = following[true[known == count]]
        return np.where(uniform(self.seed, _CORRUPT, events, column) < self.rate, other, true)


def _in_order(name: str) -> list[str | int]:
    """So that class 10 follows class 9."""
    return [int(it) if at % 2 else it for at, it in enumerate(re.split(r"([0-9]+)", name))]


def uniform(seed: int, purpose: int, events: Ints, columns: Ints) -> Floats:
    """A number in [0, 1) for each event and column. The two arrays are broadcast."""
    start = np.array([seed % 2**64], np.uint64)
    key = _draw(_draw(_draw(start, np.array([0])), np.array([purpose])), columns)
    return (_draw(key, events) >> np.uint64(11)).astype(np.float64) / 2**53


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return []


def _draw(key: Hashes, position: Ints) -> Hashes:
    """The output of the SplitMix64 generator at any position. NumPy's cannot jump per element."""
    bits = key + (position + 1).astype(np.uint64) * _GOLDEN_GAP
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
