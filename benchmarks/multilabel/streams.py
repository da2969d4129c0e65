"""The default for label sets beside NMLD, scored before each event is learned."""

from pathlib import Path

import numpy as np

from benchmarks.multilabel.data import AS_GIVEN, load
from unflip import MiniBatchNMLD
from unflip.evaluation.label_sets import RANKING, rank_tags
from unflip.noise.injection import Injection

UNEVEN = "uneven"


def noisy(true: np.ndarray, noise: str, seed: int) -> np.ndarray:
    """Under uneven noise each tag loses 3% or 60%, and one in three joins 15% of other events."""
    if noise == AS_GIVEN:
        return true
    if noise != UNEVEN:
        return Injection.parse(noise, seed).corrupt(true, np.full(len(true), true.shape[1]), 0)
    random, tags = np.random.default_rng([seed, 1]), true.shape[1]
    lost = np.where(random.random(tags) < 0.5, 0.03, 0.6)
    added = 0.15 * (random.random(tags) < 1 / 3)
    return np.where(random.random(true.shape) < np.where(true > 0, lost, added), -true, true)


def precision(model: MiniBatchNMLD, folder: Path, name: str, noise: str, seed: int) -> float:
    """Average precision over a shuffled stream, on the events that have a true tag."""
    features, _, true = load(folder, name)
    order = np.random.default_rng(seed).permutation(len(true))
    batch = model.encoder.encode_frame(features[order], learn=True)
    tags = model.tags.encode_frame(noisy(true[order], noise, seed))
    scored, _ = model.learner.process(batch, tags, np.ones(len(true), np.bool_), order)
    return tagged_precision(scored.scores, true[order] > 0)


def tagged_precision(scores: np.ndarray, true: np.ndarray) -> float:
    scores, true = scores[true.any(axis=1)], true[true.any(axis=1)]
    ranked = rank_tags(scores, true, true, np.ones(len(true), np.bool_))
    return float(ranked.mean(axis=0)[list(RANKING).index("average_precision")])
