"""The kind of label, for a caller whose first slice may be too short to show it."""

from typing import Any

from unflip.engine.frames import blocks_of
from unflip.engine.job import OPENING_ROWS, Job, task_for
from unflip_records.blocks import Block
from unflip_records.records import concatenate


class TaskGuess:
    """Keeps the first events. If they come to call for another task, the job begins again."""

    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings
        self._slices: list[Any] = []
        self._rows = 0 if job.settings.task is None else OPENING_ROWS
        self._so_far: Block | None = None

    def job_for(self, events: Any) -> Job:
        """The job to give `events` to, which has been given all the earlier ones."""
        if self._rows >= OPENING_ROWS:
            self._slices.clear()
            return self._job
        earlier, head = list(self._slices), events[: OPENING_ROWS - self._rows]
        [block] = blocks_of(head, self._rows + 1, OPENING_ROWS)
        if self._so_far:
            block.records = concatenate([self._so_far.records, block.records])
        self._slices.append(head)
        self._rows, self._so_far = self._rows + len(head), block
        task = task_for(block, self._settings)
        if task != self._job.settings.task:
            self._begin_again(task, earlier)
        return self._job

    def _begin_again(self, task: str | None, earlier: list[Any]) -> None:
        job = Job(self._settings.for_task(task or "binary"), self._job.conditions)
        for events in earlier:
            for block in blocks_of(events, job.ledger.events + 1, OPENING_ROWS):
                job.process(block)
        self._job = job
