import copy

import numpy as np
import pytest

from tests.nmld.streams import average_precision, corrupted, label_sets, word_problem
from unflip import MiniBatchNMLD
from unflip.state import Alignment


def learn_in_shards(model, X, Y, shards):
    """One round: each worker starts from the model and meets words and labels in its own order."""
    workers = [copy.deepcopy(model) for _ in range(shards)]
    for shard, worker in enumerate(workers):
        worker.learn_many(X[shard::shards], Y[shard::shards])
    slots = model.encoder.merge([worker.encoder for worker in workers])
    labels = model.tags.merge([worker.tags for worker in workers])
    alignments = list(map(Alignment, slots, labels))
    model.learner.merge([worker.learner for worker in workers], alignments)


def quality(model, X, true):
    columns = [model.labels.index(f"tag{label}") for label in range(true.shape[1])]
    return average_precision(true, model.predict_proba_many(X[:400])[:, columns])


@pytest.mark.parametrize("shards", [2, 8])
@pytest.mark.parametrize(
    "settings", [{}, {"narrow_limit": 100}, {"kernel": 1.0, "half_life": 5000}], ids=str
)
def test_shards_learn_as_well_as_one_process(shards, settings):
    X, true = word_problem(rows=6400)
    Y = label_sets(corrupted(true, "missing:0.3"))
    single, merged = MiniBatchNMLD(**settings), MiniBatchNMLD(**settings)
    single.learn_many(X[400:], Y[400:])
    merged.learn_many(X[400:403], Y[400:403])
    for start in range(403, 6400, 2000):
        learn_in_shards(merged, X[start : start + 2000], Y[start : start + 2000], shards)
    assert quality(merged, X, true) == pytest.approx(quality(single, X, true), abs=0.01)
    assert merged.learner.state()["learned"] == 6000


@pytest.mark.parametrize("narrow_limit", [2048, 0])
@pytest.mark.parametrize("half_life", [None, 50])
def test_every_row_counts_once(narrow_limit, half_life):
    X, true = word_problem(rows=400)
    Y = label_sets(true)
    model = MiniBatchNMLD(narrow_limit=narrow_limit, half_life=half_life)
    model.learn_many(X[:100], Y[:100])
    assert len(model.learner.pending().events)
    reference = copy.deepcopy(model)
    reference.learner.flush()
    remembered = reference.learner.state()["model"]["rows"]
    learn_in_shards(model, X[100:], Y[100:], 3)
    rows = model.learner.state()["model"]["rows"]
    if half_life is None:
        assert rows == 400
    else:  # Each worker's hundred rows have faded by less than two half-lives.
        assert 300 / 4 < rows - remembered / 2**6 < 300


def test_merged_model_turns_wide_when_the_workers_words_add_up():
    model = MiniBatchNMLD(narrow_limit=3)
    texts = np.array([["cat"], ["oak"], ["dog"], ["elm"]] * 100, object)
    learn_in_shards(model, texts, [["pet"], ["tree"]] * 200, 2)
    assert model.learner.state()["wide"]
    assert model.predict_one({0: "dog"})["pet"]
    assert model.predict_one({0: "elm"})["tree"]
