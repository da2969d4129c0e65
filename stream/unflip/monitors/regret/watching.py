"""Regret as one of a job's monitors, for the learners that have a linear model."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from unflip.batches import Observation
from unflip.monitors.base import Monitor
from unflip.monitors.regret.monitor import RegretMonitor
from unflip.state import Alignment, State


class WatchedRegret(Monitor):
    def __init__(self, learner: Any, window: int, exact: bool) -> None:
        self._learner = learner
        self._regret = RegretMonitor(learner.regret_terms(), window, exact)

    def update(self, observation: Observation) -> None:
        self._regret.update(observation.scored, observation.labels, observation.true)

    def report(self, *, solve: bool) -> dict[str, Any]:
        return self._regret.report(self._learner.regret_bound(), solve=solve)

    def background_work(self) -> Callable[[], None]:
        problem = self._regret.window_problem()
        return lambda: self._regret.accept(problem.solve())

    def state(self) -> State:
        return self._regret.state()

    def restore(self, state: State) -> None:
        self._regret.restore(state)

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._regret.merge([part._regret for part in parts], alignments)
