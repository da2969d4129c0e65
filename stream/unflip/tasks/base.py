"""What a job is made of."""

from collections.abc import Callable
from typing import NamedTuple

from unflip.batches import Observation
from unflip.features.batch import Batch
from unflip.learners.base import Learner
from unflip.monitors.base import HeldOut, Monitor
from unflip.review.suspects import Suspects
from unflip.targets.base import Target
from unflip_records.arrays import Ints
from unflip_records.records import Records


class Task(NamedTuple):
    target: Target
    learner: Learner
    monitors: dict[str, Monitor]  # by their key in a checkpoint
    suspects: Callable[[Observation], Suspects | None]  # called after the monitors' update
    held_out: Callable[[], HeldOut]
    block_rows: Callable[[], int]  # the most that one step should hold now
    flush: Callable[[], Suspects | None] = lambda: None  # learns an unfinished mini-batch now
    # For a learner that reads more than features: from records, their batch and their numbers.
    inputs: Callable[[Records, Batch, Ints], Batch] = lambda records, batch, events: batch
