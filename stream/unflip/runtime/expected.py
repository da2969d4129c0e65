"""A look ahead at files of answers, so that a new job is ready for them."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from unflip.engine.job import Job
from unflip.review.returns import cut_sheet
from unflip.runtime.plan import Plan
from unflip.runtime.sources import look_ahead
from unflip.store.ids import read_ids
from unflip_connectors.opening import SourceSpec
from unflip_records.arrays import Hashes

_ROWS = 4096
_LAST_FILES = 20  # answers follow their log


def expect_answers(plan: Plan, job: Job) -> None:
    """Have the job keep the events that are answered, and know every label that its log has.

    Otherwise a long log would be forgotten before its answers, and an answer that comes ahead of
    a rare class would be taken for a typo.
    """
    specs = [replace(plan.source, addresses=(it,)) for it in plan.source.addresses]
    files = [it for it in (*specs, plan.labels) if it and not (it.is_topic or it.is_pipe)]
    answered = [(spec, _answered(spec, job)) for spec in files[1:][-_LAST_FILES:]]
    keys = [job.reviewer.expected, *(it for _, parts in answered for it in parts)]
    job.reviewer.expected = np.unique(np.concatenate(keys))
    if len(keys) == 1 or not plan.labels:
        return
    for spec in files:
        for block in look_ahead(spec, _ROWS):
            if not cut_sheet(block, job.encoder.roles):
                job.unpack(block)
                job.reviewer.screen.expect_labels(block.records, job.encoder.roles)


def _answered(spec: SourceSpec, job: Job) -> list[Hashes]:
    """The keys of the ids in a file of answers. Any other file is left after its first block."""
    keys = []
    with closing(look_ahead(spec, _ROWS)) as blocks:
        for block in blocks:
            cut_sheet(block, job.encoder.roles)
            fields = job.encoder.roles.fields_of(block.records.fields)
            if fields["label"] or not (fields["audit_label"] or fields["correction_label"]):
                break
            keys.append(read_ids(block.records, fields["id"]).keys)
    return keys
