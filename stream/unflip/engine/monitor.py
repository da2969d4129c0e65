"""The true quality of a model from elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unflip.engine.engine import Engine, spoken_in_python
from unflip.engine.frames import BLOCK_ROWS, blocks_of
from unflip.engine.job import Job, NoOutputs
from unflip.features.frames import as_frame
from unflip.summary import Summary
from unflip_records.blocks import Block


class Monitor:
    """Estimates how good any model really is, from what it says and from noisy labels.

    It estimates only on evidence: audits, the noise as `noise`, or `noise="auto"`, which declares
    that the labels are wrong at random. `classes` names the columns of a matrix of probabilities.
    `options` are those of `Engine`, such as `threshold` or `segment`.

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

    def __init__(
        self, noise: Any = None, *, classes: Sequence[Any] | None = None, **options: Any
    ) -> None:
        self._options = {"noise": noise, **options}
        self._classes = None if classes is None else np.asarray(classes).tolist()
        self._engine = Engine(score="probability", **self._options)

    def update(
        self,
        probability: Any,
        label: Any,
        audit: Any = None,
        true: Any = None,
        *,
        prediction: Any = None,
        fields: Any = None,
    ) -> None:
        """One event, or a column of each. The first call settles the kind of label.

        For classes or tags, `probability` is a map from each to its probability, a list of such
        maps, a frame or a matrix. It may be None beside `prediction`, the model's decision.
        `label` may be `{labeller: class}`. `audit` is a verified label, on events drawn by chance.
        `fields` is a dict or a frame of other values, for segments.

        A value that cannot be used raises ValueError, and then nothing is counted.
        """
        lead = prediction if probability is None else probability
        if lead is None:
            raise ValueError("give a probability or a prediction.")
        is_one = isinstance(lead, str | Mapping | set) or not isinstance(lead, Iterable)
        is_one = (is_one and as_frame(lead) is None) or getattr(lead, "ndim", None) == 0
        given = probability, prediction, label, audit, true, fields
        columns = [None if it is None else [it] if is_one else _as_list(it) for it in given]
        if len({len(column) for column in columns if column is not None}) > 1:
            raise ValueError("give as many labels as probabilities.")
        if columns[0] and self._classes:
            columns[0] = list(map(self._by_class, columns[0]))
        with spoken_in_python():
            self._take(columns)

    def _take(self, columns: list[list[Any] | None]) -> None:
        scores, decisions, labels, audits, true, fields = columns
        if not (count := len(scores or decisions or ())):
            return
        if is_first := not self._engine._job.ledger.events:
            self._engine = Engine(
                score=scores and "probability",
                prediction=decisions and "prediction",
                **{"votes": "votes" if _are_votes(labels or []) else None, **self._options},
            )
        job, settings = self._engine._job, self._engine._job.settings
        if (bool(scores), bool(decisions)) != (bool(settings.score), bool(settings.prediction)):
            raise ValueError("give `probability` and `prediction` as the first call did.")
        named = {"probability": scores, "prediction": decisions, settings.true_label: true}
        named[(settings.votes or settings.label)[0]], named[settings.audit_label] = labels, audits
        rows = [
            {**(fields[at] if fields else {}), **{key: it[at] for key, it in named.items() if it}}
            for at in range(count)
        ]
        blocks = list(blocks_of(rows, 0, BLOCK_ROWS))
        if is_first:
            job.infer_task(blocks[0])
        for block in blocks:
            _check(job, block)
        job.outputs = NoOutputs()
        for block in blocks:
            block.places["row"] += job.ledger.events + 1 - block.places["row"][0]
            job.process(block)

    def _by_class(self, row: Any) -> Any:
        if not (isinstance(row, list) and self._classes):
            return row
        if len(row) != len(self._classes):
            raise ValueError(f"{len(row)} probabilities do not fit {len(self._classes)} classes.")
        return dict(zip(self._classes, row, strict=True))

    def summary(self) -> Summary:
        """The same object as `unflip replay --score --json`."""
        return self._engine.summary()

    def __repr__(self) -> str:
        return repr(self._engine)


def _check(job: Job, block: Block) -> None:
    job.unpack(block)
    records = block.records
    job.task.target.read(records, job.encoder.roles.fields_of(records.fields))
    job.encoder.encode(records, learn=False)
    job.model.source.read(records, np.ones(block.size, np.bool_), job.task.target)
    for row in sorted(records.problems)[:1]:
        raise ValueError(f"row {block.places['row'][row]}: {records.problems[row].detail}.")


def _as_list(values: Any) -> list[Any]:
    """A value for each event. A frame, or a dict of columns, gives dicts."""
    if (frame := as_frame(values)) is not None:
        return frame.rows(named=True)
    if isinstance(values, Mapping):
        rows = zip(*map(_as_list, values.values()), strict=True)
        return [dict(zip(values, row, strict=True)) for row in rows]
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    found = list(values) if isinstance(values, list | tuple) else np.asarray(values, object)
    return [it.tolist() if isinstance(it, np.ndarray) else it for it in found]


def _are_votes(labels: list[Any]) -> bool:
    """A map with a word in it names labellers. One of numbers or truth values names tags."""
    maps = (label for label in labels if isinstance(label, Mapping))
    return any(isinstance(value, str) for label in maps for value in label.values())
