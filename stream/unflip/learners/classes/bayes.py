"""Naive Bayes on words and categories, which learns more than a softmax from a first sighting."""

import math
from typing import NamedTuple

from unflip_records.arrays import Flags, Floats, Indices, Ints
from unflip_records.jit import inlined

SMOOTHING = 0.2
CLASS_PRIOR = 20.0  # words of each class
LENGTH_POWER = 0.4  # words are far from independent, so a long text counts for less than their sum
_LARGE = 1e150


class WordCounts(NamedTuple):
    """How often each word has come with each class, and the words of the rows to score."""

    counts: Floats  # [place, class], with the sum in the last column. Place 0 has all words
    starts: Ints
    places: Indices
    measured: Flags  # per entry: it is a number, and so left out


@inlined
def score_words(words: WordCounts, row: int, scores: Floats, products: Floats) -> float:
    """Fill in each class's score, and return the factor on each word's log ratio."""
    known, classes = 0, len(scores)
    for which in range(classes):
        scores[which], products[which] = 0.0, 1.0
    for entry in range(words.starts[row], words.starts[row + 1]):
        counts = words.counts[words.places[entry]]
        if words.measured[entry] or counts[-1] == 0.0:
            continue
        known += 1
        for which in range(classes):
            products[which] *= 1.0 + counts[which] * (1.0 / SMOOTHING)
            if products[which] > _LARGE:  # a logarithm for every word would take most of the time
                scores[which], products[which] = scores[which] + math.log(products[which]), 1.0
    if not known:
        return 0.0
    factor: float = (known + 1.0) ** -LENGTH_POWER
    for which in range(classes):
        volume = known * math.log(words.counts[0, which] + CLASS_PRIOR)
        scores[which] = factor * (scores[which] + math.log(products[which]) - volume)
    return factor


@inlined
def word_advantage(words: WordCounts, entry: int, classes: int, best: int) -> float:
    """By how much a word's log ratio for the class `best` exceeds its mean over the classes."""
    counts, gap = words.counts[words.places[entry]], 0.0
    if words.measured[entry] or counts[-1] == 0.0:
        return gap
    for which in range(classes):
        ratio = (1.0 + counts[which] / SMOOTHING) / (words.counts[0, which] + CLASS_PRIOR)
        gap += math.log(ratio) * ((which == best) - 1.0 / classes)
    return gap


@inlined
def count_words(words: WordCounts, row: int, posterior: Floats, weight: float) -> None:
    length = 0.0
    for entry in range(words.starts[row], words.starts[row + 1]):
        if not words.measured[entry]:
            counts, length = words.counts[words.places[entry]], length + weight
            counts[-1] += weight
            for which in range(len(posterior)):
                counts[which] += weight * posterior[which]
    for which in range(len(posterior)):
        words.counts[0, which] += length * posterior[which]
