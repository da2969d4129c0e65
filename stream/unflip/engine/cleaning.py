"""What a job keeps so that it can give cleaned labels at its end."""

from copy import deepcopy
from typing import Literal

from unflip.engine.trainer import Trainer
from unflip.join.packer import Packer
from unflip.review.cleaned import CleanedLabels, Cleaner, VerifiedWords
from unflip.review.reviewer import Reviewer
from unflip.tasks.base import Task

Retained = Literal["nothing", "verified labels", "events"]


class Cleaning:
    """Follows a job's verified labels and, if they are retained, its events."""

    def __init__(
        self, retained: Retained, task: Task, trainer: Trainer, reviewer: Reviewer, packer: Packer
    ) -> None:
        self._task, self.verified = task, VerifiedWords(task.target, reviewer.book)
        self._cleaner = Cleaner(task.target, packer, self.verified)
        if retained != "nothing":
            reviewer.on_verified = self.verified.note
        if retained == "events":
            trainer.on_taught = self._cleaner.add

    def labels(self) -> CleanedLabels:
        """Judge every event so far with the model as it is now, and leave that model so."""
        learner = self._task.learner
        before = deepcopy(learner.state())
        try:
            return self._cleaner.labels(self._task.likeliest)
        finally:
            learner.restore(before)
