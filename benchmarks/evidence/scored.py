"""A log that is scored once, and then judged under many draws of audits.

The model learns from no audit, so that a seed chooses nothing but the audits.
"""

import copy
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.evidence.data import Log
from unflip.batches import Observation
from unflip.engine.frames import BLOCK_ROWS, blocks_of
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip.review.queue import Chooser

DESIGNS = "random", "chosen"  # the latter as by the audit queue


class ScoredLog:
    def __init__(self, log: Log) -> None:
        self._job = job = Job(Settings.of(log.options))
        self.observations: list[Observation[Any]] = []
        doubts, review = [], job.reviewer.review

        def record(observation: Any, suspects: Any, uncertainty: Any, outputs: Any) -> None:
            self.observations.append(observation)
            doubts.append(uncertainty())
            review(observation, suspects, uncertainty, outputs)

        with patch.object(job.reviewer, "review", record):
            for block in blocks_of(log.rows, 1, BLOCK_ROWS):
                job.process(block)
            job.finish_pass()
        self._uncertainty, self._state = (
            np.concatenate(doubts),
            copy.deepcopy(job.evaluator.state()),
        )
        self.unaudited: Any = job.summary(solve=False)

    def audited(self, design: str, rate: float, seed: int) -> Any:
        """The summary once this share of the events has been audited."""
        events, evaluator = len(self._uncertainty), self._job.evaluator
        is_drawn, chance = (
            np.random.default_rng(seed).random(events) < rate,
            np.full(events, np.nan),
        )
        if design == "chosen":
            is_drawn, chance = Chooser(seed).draw(self._uncertainty, np.arange(events), rate)
        evaluator.restore(copy.deepcopy(self._state))
        start = 0
        for it in self.observations:
            rows = np.flatnonzero(is_drawn[start : start + len(it.is_new)])
            if len(rows):
                batch = it.batch.take(rows)
                evaluator.audit(
                    batch, it.predictions.take(rows), batch.labels.true, chance[start + rows]
                )
            start += len(it.is_new)
        return self._job.summary(solve=False)
