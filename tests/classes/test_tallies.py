import numpy as np
from sklearn.metrics import confusion_matrix

from unflip.learners.classes.labels import ScoredClasses, predicted_class
from unflip.monitors.classes.tallies import Tally, losses


def test_predictions_losses_and_counts_are_those_of_plain_numpy():
    random = np.random.default_rng(0)
    chances = random.integers(0, 4, (500, 5)) / 4  # with ties, and classes that are ruled out
    known, actual = random.integers(0, 6, 500), random.integers(-1, 6, 500)
    predicted = predicted_class(ScoredClasses(chances, known, chances, known > 9).predictions)
    assert (predicted == np.where(known, chances.argmax(axis=1), -1)).all()

    chance = chances[np.arange(500), actual % 5]
    is_scored = (actual >= 0) & (actual < known) & (chance > 0)
    [loss] = losses(chances, known, actual[None])
    np.testing.assert_allclose(loss, -np.log(np.where(is_scored, chance, np.nan)), atol=1e-5)

    tally, table = Tally.of(predicted, actual, loss, 6), confusion_matrix(actual, predicted)[1:]
    by_class = [np.bincount(actual[is_scored], it, 6) for it in (loss[is_scored], None)]
    expected = [table.sum(axis=0)[1:], table.sum(axis=1), table.diagonal(1), *by_class]
    np.testing.assert_array_equal(tally, expected)
