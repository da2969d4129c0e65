"""Checks of the inputs that a job reads late, made before it starts to learn."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from unflip.join.fields import name_as_events
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.runtime.plan import Plan
from unflip.runtime.sources import blocks_of, look_ahead
from unflip.schema import Role, Roles, folded
from unflip.wording import listing
from unflip_connectors.opening import SourceSpec
from unflip_records.blocks import Block
from unflip_records.errors import InputError

_ROWS = 2048
_TESTED: tuple[Role, ...] = "label", "true_label", "votes"
_LATE: tuple[Role, ...] = *_TESTED, "audit_label", "correction_label"


def check_inputs(plan: Plan, settings: Settings) -> None:
    """Refuse a later file, a source of labels or a test file that would fail after the work."""
    for address in plan.source.addresses[1 : -1 if plan.source.files.follow else None]:
        if not (later := replace(plan.source.finite(), addresses=(address,))).is_pipe:
            later.open().close()
    if plan.labels and (labels := _first_block(plan.labels)) and labels.records.tabular:
        _check_labels(labels, settings)
    if plan.test and not plan.test.is_pipe:
        _check_test(plan.test, _first_block(plan.source), settings)


def held_out_blocks(test: SourceSpec, settings: Settings, rows: int) -> Iterator[Block]:
    """The blocks of --test. Where a job learns from votes, a plain label there is the true one."""
    roles = settings.schema.roles
    with closing(test.open()) as source:
        for block in blocks_of(source, rows):
            names = block.records.fields
            fields = roles.fields_of(names)
            if roles.votes and not (fields["votes"] or fields["true_label"]):
                block.records.fields = [
                    settings.true_label if at in fields["label"] else name
                    for at, name in enumerate(names)
                ]
            yield block


def _first_block(spec: SourceSpec) -> Block | None:
    if spec.is_topic or spec.is_pipe:
        return None
    with closing(look_ahead(spec, 1)) as blocks:
        return next(blocks, None)


def _check_labels(block: Block, settings: Settings) -> None:
    name_as_events(block, settings)
    names = block.records.fields
    fields, columns = settings.schema.roles.fields_of(names), f"Columns: {listing(names)}."
    if not (fields["id"] or "id" in names):  # the audit queue has its own name for it
        raise InputError(
            f"{block.source}: no column {settings.id!r}, by which labels find their events. "
            f"{columns} Name it with {mention('label_id')}."
        )
    if not (any(fields[role] for role in _LATE) or settings.unlabelled_as_negative):
        raise InputError(
            f"{block.source}: no column {settings.label[0]!r}. {columns} "
            f"Name the label with {mention('label')}."
        )


def _check_test(test: SourceSpec, events: Block | None, settings: Settings) -> None:
    roles, names = settings.schema.roles, []
    for block in held_out_blocks(test, settings, _ROWS):
        records, names = block.records, block.records.fields
        if events and events.records.tabular and records.tabular:
            own = _features(events, roles)
            if own and own.isdisjoint(_features(block, roles)):
                raise InputError(
                    f"{block.source} has none of the features of {events.source}. It has: "
                    f"{listing(names)}."
                )
        fields = [field for role in _TESTED for field in roles.fields_of(names)[role]]
        cells, at = records.cells, records.cells_of(fields)
        is_filled = (cells.end[at] > cells.begin[at]) | ~np.isnan(cells.number[at])
        if is_filled.any() or settings.unlabelled_as_negative:
            return
        if records.tabular and not fields:
            raise InputError(
                f"{block.source}: no column {settings.label[0]!r} or {settings.true_label!r} to "
                f"test on. Columns: {listing(names)}."
            )
    raise InputError(f"{test.name}: no usable event with a label to test on.")


def _features(block: Block, roles: Roles) -> set[str]:
    kinds = None, "text", "categorical", "numeric"
    return {folded(name) for name in block.records.fields if roles.of(name) in kinds}
