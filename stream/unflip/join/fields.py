"""The fields that the join reads: the id and the time of a source of labels."""

from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import folded
from unflip.wording import listing
from unflip_records.blocks import Block
from unflip_records.errors import InputError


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
