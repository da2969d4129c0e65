"""The audit queue: events drawn for an audit, each with a known chance."""

import numpy as np

from unflip.batches import Column, Outputs
from unflip.columns import Values
from unflip.review.context import Contents
from unflip.review.memory import KeptEvents
from unflip.state import DeclaredState, Kept
from unflip.store.packed import Packed
from unflip.tables import Table, record_type
from unflip.targets.base import Target
from unflip_records.arrays import Flags, Floats, Hashes, Ints
from unflip_records.jit import compiled

OUTPUT = "audit_queue"
LISTED = 100  # the newest queued events, in the summary

# The share of the audits that follows uncertainty. The rest is spread evenly, so that no audit
# stands for more than twice the usual number of events, however wrong the model's doubts are.
_LEAN = 0.5
_MEMORY = 100.0  # events behind the usual uncertainty, which falls as the model learns
_MOST = 5.0  # times the rate
_LEAST = 1e-6
# The usual uncertainty, the events behind it, and the budget that later events are to use up.
_REMEMBERED = ("uncertainty", "events", "unspent")
_DIGITS = 3  # significant ones. A chance survives being written, and a spreadsheet


@compiled
def _lean(table: Table, uncertainty: Floats, rate: float, chances: Floats) -> None:
    memory, lean = table[0], _LEAN * (1.0 - rate)
    for row in range(len(uncertainty)):
        own = uncertainty[row] + _LEAST
        memory.events = min(memory.events + 1.0, _MEMORY)
        memory.uncertainty += (own - memory.uncertainty) / memory.events
        factor = 1.0 - lean + lean * own / memory.uncertainty + memory.unspent / _MEMORY
        factor = min(max(factor, 1.0 - lean), _MOST, 1.0 / rate)
        memory.unspent += 1.0 - factor
        chances[row] = rate * factor


class Chooser(DeclaredState):
    """Draws events for audit, and more often those that an audit would say most about."""

    _memory: Kept[Table]

    def __init__(self, seed: int) -> None:
        self._seed, self._memory = seed, np.zeros(1, record_type(*_REMEMBERED))

    def draw(self, uncertainty: Floats, numbers: Ints, rate: float) -> tuple[Flags, Floats]:
        """Whether each event is drawn, and its chance. Its coin depends on its number alone."""
        chance = np.empty(len(numbers))
        _lean(self._memory, uncertainty, rate, chance)
        chance = rounded_chance(chance)
        return coins(self._seed, numbers) / 2.0**64 < chance, chance


def coins(seed: int, numbers: Ints) -> Hashes:
    """64 random bits for each number."""
    return Packed.of_array(np.column_stack([np.full_like(numbers, seed % 2**63), numbers])).hashes()


def rounded_chance(chance: Floats) -> Floats:
    """To as many digits as a sheet shows."""
    scale = 10 ** (_DIGITS - np.ceil(np.log10(chance)))
    rounded: Floats = np.round(chance * scale) / scale
    return rounded


def columns_of(events: KeptEvents, target: Target) -> dict[str, Column]:
    """The label, the prediction and the chance of queued events."""
    numbers = events.batch.origins.events
    return {
        "label": target.words(events.batch.labels.seen, numbers),
        **target.columns(events.predictions, numbers),
        "chance": events.chance,
    }


def write_queue(events: KeptEvents, target: Target, answer_field: str, outputs: Outputs) -> None:
    """Write queued events with what a reviewer needs."""
    if outputs.wants(OUTPUT):
        origins = events.batch.origins
        blank = {answer_field: Values([None] * len(origins.events))}
        more: dict[str, Column] = {"event": origins.events, "record": Contents(origins)}
        outputs.write(OUTPUT, origins, {**blank, **columns_of(events, target), **more})
