"""The true quality of a model from elsewhere."""

from typing import Any

import numpy as np

from unflip.engine import scoring
from unflip.engine.engine import Engine
from unflip.engine.frames import BLOCK_ROWS, blocks_of
from unflip.engine.job import NoOutputs
from unflip.summary import Summary


class Monitor:
    """Estimates how good any model really is, from its probabilities and from noisy labels.

    It estimates only on evidence: audits, the two flip rates as `noise`, or `noise="auto"`, which
    declares that the labels are wrong at random. `options` are those of `Engine`, such as
    `threshold` or `window`.

    Examples
    --------
    >>> import numpy as np
    >>> from unflip import Monitor
    >>> random = np.random.default_rng(0)
    >>> probability = random.beta(0.2, 0.2, 20_000)
    >>> true = random.random(20_000) < probability
    >>> monitor = Monitor(noise=(0.3, 0.1))
    >>> monitor.update(probability, true ^ (random.random(20_000) < np.where(true, 0.3, 0.1)))
    >>> estimated = monitor.summary()["metrics"]["estimated"]["accuracy"]
    >>> print(f"{estimated:.1f} {np.mean(true == (probability > 0.5)):.1f}")
    0.9 0.9
    """

    def __init__(self, noise: Any = None, **options: Any) -> None:
        self._engine = Engine(score="probability", noise=noise, **options)

    def update(self, probability: Any, label: Any, audit: Any = None, true: Any = None) -> None:
        """One event, or a column of each. `audit` is a verified label, on events drawn by chance.

        A value that cannot be used raises ValueError, and then nothing is counted.
        """
        settings = self._engine._job.settings
        names = settings.score, settings.label[0], settings.audit_label, settings.true_label
        given = zip(names, (probability, label, audit, true), strict=True)
        columns = {name: _as_list(it) for name, it in given if it is not None or name in names[:2]}
        if len({len(column) for column in columns.values()}) > 1:
            raise ValueError("give as many labels as probabilities.")
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        job = self._engine._job
        blocks = list(blocks_of(rows, 0, BLOCK_ROWS))
        for block in blocks:
            records = block.records
            job.task.target.read(records, job.encoder.roles.fields_of(records.fields))
            scoring.inputs_of(job, block)
            for row in sorted(records.problems)[:1]:
                raise ValueError(f"row {block.places['row'][row]}: {records.problems[row].detail}.")
        job.outputs = NoOutputs()
        for block in blocks:
            block.places["row"] += job.ledger.events + 1 - block.places["row"][0]
            job.process(block)

    def summary(self) -> Summary:
        """The same object as `unflip replay --score --json`."""
        return self._engine.summary()

    def __repr__(self) -> str:
        return repr(self._engine)


def _as_list(values: Any) -> list[Any]:
    return [values] if np.ndim(values) == 0 else np.asarray(values, object).tolist()
