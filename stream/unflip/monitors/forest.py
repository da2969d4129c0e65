"""What a binary learner says of itself: its forest, and the features that it relies on."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from unflip.monitors.base import Monitor
from unflip.state import Alignment, State
from unflip.steps import Observation
from unflip.summary.forest import Importance

STRONGEST = 20


class ModelFigures(Monitor):
    """It reads the model when asked, and remembers nothing."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def update(self, observation: Observation) -> None:
        """The learner has it all."""

    def report(self, *, solve: bool) -> Mapping[str, Any]:
        learner = self._model.learner
        return {
            "forest": learner.forest_report() if hasattr(learner, "forest_report") else None,
            "features": {"strongest": self._strongest()},
        }

    def _strongest(self) -> list[Importance] | None:
        shares = getattr(self._model.learner, "importance", lambda: None)()
        if shares is None:
            return None
        slots = np.flatnonzero(shares)
        slots = slots[np.argsort(-shares[slots], kind="stable")[:STRONGEST]].tolist()
        name = self._model.encoder.name
        return [Importance(feature=name(slot), importance=shares.item(slot)) for slot in slots]

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        """There is no memory."""

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        """There is no memory."""
