"""Drawing events for audit, each with a known chance."""

import numpy as np

from unflip.join.packed import Packed
from unflip.state import State
from unflip_records.arrays import Flags, Floats, Ints
from unflip_records.jit import compiled

# The share of the audits that follows uncertainty. The rest is spread evenly, so that no audit
# stands for more than twice the usual number of events, however wrong the model's doubts are.
_LEAN = 0.5
_MEMORY = 100.0  # events behind the usual uncertainty, which falls as the model learns
_LEAST = 1e-6
_DIGITS = 3  # significant ones. A chance survives being written, and a spreadsheet


@compiled
def _relative(uncertainty: Floats, usual: Floats, out: Floats) -> None:
    """`usual` holds the running mean, and the events behind it."""
    for row in range(len(uncertainty)):
        usual[1] = min(usual[1] + 1.0, _MEMORY)
        usual[0] += (uncertainty[row] + _LEAST - usual[0]) / usual[1]
        out[row] = (uncertainty[row] + _LEAST) / usual[0]


class Chooser:
    def __init__(self, seed: int) -> None:
        self._seed, self._usual = seed % 2**63, np.zeros(2)

    def draw(self, uncertainty: Floats, numbers: Ints, rate: float) -> tuple[Flags, Floats]:
        """Whether each event is drawn, and its chance. Its coin depends on its number alone."""
        relative, lean = np.empty(len(numbers)), _LEAN * (1 - rate)
        _relative(uncertainty, self._usual, relative)
        chance = np.minimum(rate * (1 - lean + lean * relative), 1.0)
        scale = 10 ** (_DIGITS - np.ceil(np.log10(chance)))
        chance = np.round(chance * scale) / scale
        coins = Packed.of_array(np.column_stack([np.full_like(numbers, self._seed), numbers]))
        return coins.hashes() / 2.0**64 < chance, chance

    def state(self) -> State:
        return {"uncertainty": float(self._usual[0]), "events": float(self._usual[1])}

    def restore(self, state: State) -> None:
        self._usual = np.array([state["uncertainty"], state["events"]])
