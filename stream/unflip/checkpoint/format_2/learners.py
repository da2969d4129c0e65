"""The learners gain a list of further experts, which is empty, and plainer names for some keys."""

from typing import Any

import numpy as np


def upgrade(saved: dict[str, Any]) -> None:
    learner = saved["job"]["learner"]
    if "words" in learner:  # several classes
        noise = learner["noise"]
        learner["experts"], noise["slots"] = {}, noise.pop("seats")
    rule = learner.get("rule", {})
    for kalman in rule, rule.get("rates", {}):  # gradient descent may run one to find the rates
        if "panel" in kalman:
            kalman["stack"] = {**(kalman["stack"] or _idle_stack()), "experts": {}}
    if forest := learner.get("forest"):
        forest["schedule"]["back_off"] = forest["schedule"].pop("nap")
        forest["rotation"]["attribution"] = forest["rotation"].pop("credit")


def _idle_stack() -> dict[str, Any]:
    """Without trees its numbers are unused, and they start afresh with the first forest."""
    shapes = {"share": (), "earned": (), "trust": (4,), "habit": (4,)}
    memory = {**shapes, "weights": (5,), "gain": (5,), "covariance": (5, 5)}
    return {
        "memory": {name: np.zeros((1, *shape)) for name, shape in memory.items()},
        "beliefs": {"mean": np.zeros((0, 4)), "variance": np.zeros((0, 4))},
        "values": np.zeros((0, 0)),
    }
