"""Seeded endless streams with known true labels, for simulations and benchmarks.

Each kind of random number has a generator of its own, so the events do not depend on how many are
taken at a time.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from unflip.noise.injection import ClassInjection, Injection, uniform
from unflip.rates import Rates
from unflip_records.arrays import Floats, Ints, Signs

CLEAN = Rates(0.0, 0.0)
# From the midpoint to either class's centre, in standard deviations. With balanced classes the best
# accuracy is 96%, and most events lie where the true label is nearly certain.
SEPARATION = 1.75
TURN = math.radians(60)  # of the boundary at each change
TOPICS = 6  # directions that the labels of a multi-label stream share, which correlates them
TAG_BLUR = 0.25  # the part of a label's score that the features do not explain
TAG_SHARES = (0.3, 0.05)  # of the commonest and of the rarest label


_CLASS_SEPARATION = 3.5  # from the origin to each class's centre, in standard deviations
# Of every ten labellers, six err this often, three guess, and one always names the next class.
_ERROR_RATES = 0.05, 0.14, 0.23, 0.32, 0.41, 0.5
_TEAM = 10
_WHO, _ERRS, _OTHER = range(3)


class BinaryEvents(NamedTuple):
    """Simulated events with their seen and true binary labels."""

    features: Floats
    seen: Signs
    true: Signs


class MultiLabelEvents(NamedTuple):
    """Simulated events with their seen and true label sets."""

    features: Floats
    seen: Floats  # (rows, labels)
    true: Floats


class Concept:
    """Unit directions in feature space, one per row, which turn every `drift` events."""

    def __init__(
        self, shape: tuple[int, int], drift: int, angle: float, random: np.random.Generator
    ) -> None:
        if shape[1] < 1:
            raise ValueError(f"a stream needs at least 1 feature, not {shape[1]}.")
        if drift < 0:
            raise ValueError(f"the events between changes must be at least 0, not {drift}.")
        self._drift = drift
        self._angle = angle
        self._random = random
        self.directions = _unit(random.standard_normal(shape))
        self.events = 0
        self.changes = 0

    def stretches(self, rows: int) -> Iterator[slice]:
        """Go through the next `rows` events in runs that have no change inside them."""
        start = 0
        while start < rows:
            length = rows - start
            if self._drift:
                length = min(length, self._drift - self.events % self._drift)
            yield slice(start, start + length)
            start += length
            self.events += length
            if self._drift and self.events % self._drift == 0:
                self._turn()

    def _turn(self) -> None:
        self.changes += 1
        old = self.directions
        if old.shape[1] == 1:  # a line leaves only one way to turn
            self.directions = -old if self._angle else old
            return
        aside = self._random.standard_normal(old.shape)
        aside -= old * (aside * old).sum(axis=1, keepdims=True)
        self.directions = math.cos(self._angle) * old + math.sin(self._angle) * _unit(aside)


class BinaryStream:
    """Two Gaussian classes, so that the chance of a true positive is logistic in the features.

    Every `drift` events (never, if 0) the boundary turns by 60 degrees. If `other_noise` is given,
    the flip rates alternate between `noise` and it at the same moments. With `turn=False` only the
    rates change.

    >>> events = BinaryStream(noise=Rates(0.3, 0.1)).take(100_000)
    >>> print(f"{(events.seen != events.true)[events.true > 0].mean():.2f}")
    0.30
    """

    def __init__(
        self,
        features: int = 10,
        positive_share: float = 0.5,
        noise: Rates = CLEAN,
        drift: int = 0,
        seed: int = 0,
        *,
        other_noise: Rates | None = None,
        turn: bool = True,
    ) -> None:
        if not 0 < positive_share < 1:
            raise ValueError(f"the share of positives must be inside (0, 1), not {positive_share}.")
        concept, self._classes, self._spread, flips = generators(seed, 4)
        self._concept = Concept((1, features), drift, TURN if turn else 0.0, concept)
        self._positive_share = positive_share
        # Not `seed` itself: noise injected later with that seed must not repeat these flips.
        flip_seed = int(flips.integers(2**63))
        self._injections = [
            Injection(Rates.checked(*rates), flip_seed) for rates in (noise, other_noise or noise)
        ]

    def take(self, rows: int) -> BinaryEvents:
        """The next `rows` events."""
        concept = self._concept
        true = np.where(self._classes.random(rows) < self._positive_share, 1, -1).astype(np.int8)
        features = self._spread.standard_normal((rows, concept.directions.shape[1]))
        seen = np.empty_like(true)
        for run in concept.stretches(rows):
            features[run] += true[run, None] * (SEPARATION * concept.directions)
            seen[run] = self._injections[concept.changes % 2].flip(true[run], concept.events)
        return BinaryEvents(features, seen, true)


class MultiLabelStream:
    """Gaussian features, and correlated labels that are each nearly linear in them.

    The first label is on 30% of events and the last on 5%. Every `drift` events (never, if 0) the
    topics behind the labels turn by 60 degrees.
    """

    def __init__(
        self,
        features: int = 10,
        labels: int = 8,
        injection: Injection | None = None,
        drift: int = 0,
        seed: int = 0,
    ) -> None:
        if labels < 1:
            raise ValueError(f"a multi-label stream needs at least 1 label, not {labels}.")
        if injection and not injection.multilabel:
            raise ValueError("multi-label noise must be extra:R, missing:R or dirty:R.")
        concept, self._spread, self._blur, corruptions = generators(seed, 4)
        self._topic_mix = concept.standard_normal((labels, TOPICS))
        self._concept = Concept((TOPICS, features), drift, TURN, concept)
        score = NormalDist(sigma=math.hypot(1, TAG_BLUR))
        shares = np.geomspace(*TAG_SHARES, labels)
        self._thresholds = np.array([score.inv_cdf(1 - share) for share in shares])
        injection = injection or Injection(CLEAN)
        own_seed = injection.seed + int(corruptions.integers(2**63))
        self._injection = replace(injection, seed=own_seed)

    def take(self, rows: int) -> MultiLabelEvents:
        """The next `rows` events."""
        concept, labels = self._concept, len(self._thresholds)
        first_event = concept.events
        features = self._spread.standard_normal((rows, concept.directions.shape[1]))
        scores = TAG_BLUR * self._blur.standard_normal((rows, labels))
        for run in concept.stretches(rows):
            scores[run] += features[run] @ _unit(self._topic_mix @ concept.directions).T
        true = np.where(scores > self._thresholds, 1.0, -1.0)
        seen = self._injection.corrupt(true, np.full(rows, labels), first_event)
        return MultiLabelEvents(features, seen, true)


def generators(seed: int, count: int) -> list[np.random.Generator]:
    return np.random.default_rng(seed % 2**64).spawn(count)


def _unit(rows: Floats) -> Floats:
    unit: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit


class ClassEvents(NamedTuple):
    """Simulated events with their true class and the votes on it."""

    features: Floats
    true: Ints
    seen: Ints  # (rows, votes)
    labeller: Ints | None  # the same shape


def labeller_name(number: int) -> str:
    """The name of a simulated labeller: w1, w2 and so on."""
    return f"w{number + 1}"


class Crowd:
    """Simulated labellers of mixed skill, a few of whom vote on each event."""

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
            features[run] += _CLASS_SEPARATION * concept.directions[true[run]]
        if isinstance(self._source, Crowd):
            labeller, seen = self._source.votes(true, classes)
            return ClassEvents(features, true, seen, labeller)
        seen = self._source.move(true, np.full(rows, classes), self.names, first)
        return ClassEvents(features, true, seen[:, None], None)
