"""`--score` and `unflip.Monitor`: the true quality of a model from elsewhere."""

import numpy as np
import pytest

from tests.logs import delayed, write
from unflip import Monitor

MODELS = {
    "calibrated": lambda chance: chance,
    "overconfident": lambda chance: chance**2 / (chance**2 + (1 - chance) ** 2),
    "trained on the noisy labels": lambda chance: 0.1 + 0.6 * chance,
}


def stream(events, seed=0):
    random = np.random.default_rng(seed)
    true = random.random(events) < 0.5
    chance = 1 / (1 + np.exp(-3 * (random.standard_normal(events) + np.where(true, 1.5, -1.5))))
    return chance, true ^ (random.random(events) < np.where(true, 0.3, 0.1)), true


@pytest.mark.parametrize("model", MODELS)
def test_the_estimate_is_close_with_the_rates_and_covers_without(model):
    chance, seen, true = stream(20_000)
    probability, given, blind = MODELS[model](chance), Monitor((0.3, 0.1)), Monitor("auto")
    truth = np.mean((probability > 0.5) == true)
    given.update(probability, seen), blind.update(probability, seen)
    assert given.summary()["metrics"]["estimated"]["accuracy"] == pytest.approx(truth, abs=0.02)
    low, high = blind.summary()["intervals"]["accuracy"]
    assert low <= truth <= high
    assert blind.summary()["metrics"]["observed"]["accuracy"] < truth - 0.1


def test_the_command_line_gives_the_monitors_figures_even_with_late_labels(cli):
    chance, seen, _ = stream(600)
    rows = [
        {
            "id": number + 1,
            "p": float(chance[number]),
            "other": number % 7,
            "label": int(seen[number]),
        }
        for number in range(600)
    ]
    monitor = Monitor()
    for row in rows:
        monitor.update(row["p"], row["label"])
    for log in write("a.csv", rows), write("a.jsonl", delayed(rows, 10)):
        summary = cli.replay(log, "--score", "p")
        assert summary["metrics"] == monitor.summary()["metrics"]
        assert summary["fields"]["p"]["read_as"] == "score"


def test_what_is_no_probability_is_refused_with_its_place(cli):
    monitor = Monitor()
    with pytest.raises(ValueError, match=r"row 1: probability is 1\.5"):
        monitor.update([0.2, 1.5], [0, 1])
    assert monitor.summary()["events"] == 0
    write("a.csv", "p,label\n0.2,0\n7,1\n,1\n0.9,1\n")
    assert cli.replay("a.csv", "--score", "p")["rejected"] == 2
    assert "--kernel" in cli.refusal("replay", "a.csv", "--score", "p", "--kernel", "rbf")
    assert "no column 'q'" in cli.refusal("replay", "a.csv", "--score", "q")
