"""Reasons as a column of predictions."""

from unflip.batches import Column
from unflip.columns import Values
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.learners.reasons import strongest_reasons
from unflip.options.declaring import mention
from unflip.tasks.base import Task
from unflip_records.errors import InputError


def reasons(task: Task, encoder: Encoder, batch: Batch, count: int) -> dict[str, Column]:
    if not count:
        return {}
    try:
        found = strongest_reasons(task.learner, encoder, batch, count)
    except ValueError as error:
        raise InputError(f"{mention('explain')}: {error}") from error
    return {
        key: Values([row[key] for row in found]) for key in ("score", "base", "reasons", "rest")
    }
