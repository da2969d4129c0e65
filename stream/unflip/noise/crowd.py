"""Seeded endless streams of classes with known truth, labelled by one source or by a crowd."""

from typing import NamedTuple

import numpy as np

from unflip.noise.injection import ClassInjection, uniform
from unflip.noise.synthetic import TURN, Concept, generators
from unflip_records.arrays import Floats, Ints

SEPARATION = 3.5  # from the origin to each class's centre, in standard deviations
# Of every ten labellers, six err this often, three guess, and one always names the next class.
_ERROR_RATES = 0.05, 0.14, 0.23, 0.32, 0.41, 0.5
_TEAM = 10
_WHO, _ERRS, _OTHER = range(3)


class ClassEvents(NamedTuple):
    features: Floats
    true: Ints
    seen: Ints  # (rows, votes)
    labeller: Ints | None  # the same shape


def labeller_name(number: int) -> str:
    return f"w{number + 1}"


class Crowd:
    def __init__(self, labellers: int, votes_per_event: int, seed: int) -> None:
        self.labellers, self._votes, self._seed = labellers, min(votes_per_event, labellers), seed
        self._events = 0

    def votes(self, true: Ints, classes: int) -> tuple[Ints, Ints]:
        """For the next events: who votes on each, and for which class."""
        events = np.arange(self._events, self._events + len(true))[:, None]
        coins = [uniform(self._seed, it, events, np.arange(self._votes)) for it in range(3)]
        self._events += len(true)
        who = np.empty(coins[_WHO].shape, np.int64)
        for vote in range(self._votes):  # one of those who have not voted yet
            who[:, vote] = coins[_WHO][:, vote] * (self.labellers - vote)
            for earlier in np.sort(who[:, :vote]).T:
                who[:, vote] += who[:, vote] >= earlier
        who.sort()
        rates = np.array([*_ERROR_RATES, *[1 - 1 / classes] * 3, 1.0])[who % _TEAM]
        steps = 1 + (coins[_OTHER] * (classes - 1)).astype(np.int64) * (who % _TEAM < _TEAM - 1)
        return who, (true[:, None] + steps * (coins[_ERRS] < rates)) % classes


class ClassStream:
    """Equally common Gaussian classes. Every `drift` events their centres turn by 60 degrees."""

    def __init__(
        self, features: int, classes: int, source: ClassInjection | Crowd, drift: int, seed: int
    ) -> None:
        concept, self._classes, self._spread = generators(seed, 3)
        self._concept, self._source = Concept((classes, features), drift, TURN, concept), source
        self.names = [f"c{number + 1}" for number in range(classes)]
        self.labellers = source.labellers if isinstance(source, Crowd) else 0

    def take(self, rows: int) -> ClassEvents:
        """The next `rows` events."""
        concept, classes, first = self._concept, len(self.names), self._concept.events
        true = (self._classes.random(rows) * classes).astype(np.int64)
        features = self._spread.standard_normal((rows, concept.directions.shape[1]))
        for run in concept.stretches(rows):
            features[run] += SEPARATION * concept.directions[true[run]]
        if isinstance(self._source, Crowd):
            labeller, seen = self._source.votes(true, classes)
            return ClassEvents(features, true, seen, labeller)
        seen = self._source.move(true, np.full(rows, classes), self.names, first)
        return ClassEvents(features, true, seen[:, None], None)
