"""Two trained jobs on the same events."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unflip.engine import scoring
from unflip.engine.job import Job
from unflip.evaluation.paired import PairedCounts
from unflip.noise.flips.model import FlipModel
from unflip.options.learner import LearningOptions
from unflip.targets.signs import BinaryLabels
from unflip_records.blocks import Block
from unflip_records.errors import InputError


def compare(
    a: Job, b: Job, blocks: Iterable[Block], noise_options: LearningOptions
) -> dict[str, Any]:
    """Labels are read as A's job read them. Unless given, the rates come from these events.

    They are estimated from the mean of the two probabilities, which favours neither model.
    """
    counts, noise = PairedCounts(), FlipModel(noise_options.known_rates)
    for block, rows, batch, labels in scoring.labelled_rows(a, blocks):
        theirs = replace(block, records=replace(block.records, problems={}))
        first, second = (
            a.trainer.score(batch),
            b.trainer.score(scoring.inputs_of(b, theirs).take(rows)),
        )
        kept = np.flatnonzero(theirs.records.usable()[rows])
        first, second = first.take(kept), second.take(kept)
        seen, audited, true = (column.signs[kept] for column in labels[:3])
        counts.add(first.predicted[:, 0], second.predicted[:, 0], seen, audited, true)
        mean = (first.scores[:, 0] + second.scores[:, 0]) / 2
        watched = BinaryLabels(seen, audited, np.ones(len(kept)))
        noise.watch(mean, watched)
    rates = noise.over_stream()
    report = counts.report(rates, errors_are_random=noise_options.noise is not None)
    if not report["events"]:
        raise InputError("no usable event has a label to compare the models on.")
    shown = asdict(rates)
    if not (rates.identified and (noise_options.noise or report["basis"] == "audits")):
        shown |= dict.fromkeys(
            ("source", "rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval")
        )
    return {**report, "noise": shown}
