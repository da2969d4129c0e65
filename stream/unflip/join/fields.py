"""The fields that the join reads: a record's time, and the id and time of a source of labels."""

import numpy as np

from unflip.features.times import unix_seconds
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import Roles, folded
from unflip.wording import listing
from unflip_records.arrays import Floats
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.records import Records
from unflip_records.values import MISSING_SPELLINGS

TIME_FORMS = (
    "Write times as 2026-12-25T09:30:00Z or as Unix time. A date such as 03/04/2026, or a zone "
    "such as CST, has several meanings"
)
_SAMPLED = 100


def read_times(records: Records, roles: Roles) -> Floats:
    """Unix seconds, or NaN."""
    cells, times = records.cells_of(roles.fields_of(records.fields)["time"]), np.empty(len(records))
    times[:] = np.nan
    times[records.rows_of(cells)] = unix_seconds(records, cells)
    times[list(records.problems)] = np.nan
    return times


def check_times(block: Block, times: Floats, settings: Settings) -> None:
    """Refuse a log whose first records have no time that can be read."""
    records = block.records
    if not np.isnan(times).all():
        return
    fields = settings.schema.roles.fields_of(records.fields)["time"]
    if records.tabular and not fields:
        raise _no_column(block, settings, "time")
    cells = records.cells_of(fields)
    for cell in cells[records.usable()[records.rows_of(cells)]][:_SAMPLED].tolist():
        if records.spelling(cell).lower() not in MISSING_SPELLINGS:
            where = block.where(int(records.rows_of(np.array([cell]))[0]))
            raise InputError(f"{where}: {records.quote(cell)}, which is no time. {TIME_FORMS}.")


def name_as_events(labels: Block, settings: Settings) -> None:
    """Give the id and the time of a block of labels the names that they have among the events."""
    renamed: dict[str, str] = {}
    for option, name in ("label_id", settings.id), ("label_time", settings.time or ""):
        if own := getattr(settings, option):
            renamed = {folded(name): f"{name} of the label", **renamed, folded(own): name}
            if labels.records.tabular and folded(own) not in map(folded, labels.records.fields):
                raise _no_column(labels, settings, option)
    if renamed:
        fields = labels.records.fields
        labels.records.fields = [renamed.get(folded(it.removesuffix(".$oid")), it) for it in fields]


def _no_column(block: Block, settings: Settings, option: str) -> InputError:
    return InputError(
        f"{block.source}: no column {getattr(settings, option)!r} for {mention(option)}. "
        f"Columns: {listing(block.records.fields)}."
    )
