"""Whether a log's first labels are classes, and whether they can be."""

import numpy as np

from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import FieldsByRole
from unflip.targets.class_names import class_key
from unflip.targets.signs import SignReader, classes
from unflip.wording import listing
from unflip_records.blocks import Block
from unflip_records.errors import InputError
from unflip_records.objects import from_objects

_CLASS_EVENTS, _CLASS_SHARE = 10, 0.2  # labels that are no yes or no are then no slips either
_MOST_FRACTIONS = 30  # as half stars or grades are
_LEAST_IDS, _ID_SHARE, _PEEKED = 30, 0.95, 500


def claims(block: Block, fields: FieldsByRole, settings: Settings) -> bool:
    """Whether the block's labels call for a job of classes. A few strays do not."""
    records = block.records
    found, reader = classes(records, fields["label"]), SignReader(None, settings.abstain)
    signs, unknown = reader.read(records, fields["label"], settings.label[0])
    strays = len(np.intersect1d(records.rows_of(unknown), np.flatnonzero(records.usable())))
    are_many = len(found) > 1 and strays >= max(_CLASS_EVENTS, _CLASS_SHARE * sum(found.values()))
    names = [records.class_names.get(records.fields[field], ()) for field in fields["label"]]
    if settings.positive:
        return False
    if any(len(it) > 2 for it in names):
        return True
    if not (are_many or (strays and not signs.present.any())):
        return False
    _refuse_measurements(f"{block.source}: {settings.label[0]}", found)
    return True


def _refuse_measurements(where: str, found: dict[str, int]) -> None:
    words, labels = list(dict.fromkeys(map(class_key, found))), sum(found.values())
    numbers = from_objects([{"": words}]).cells.number
    # A longer run of new values may be many classes in turn. The limit will tell.
    is_all_new = len(words) >= max(_LEAST_IDS, _ID_SHARE * labels) and labels < _PEEKED
    fractions = np.count_nonzero(np.nan_to_num(numbers, posinf=0, neginf=0) % 1)
    if fractions > _MOST_FRACTIONS:
        cause = "It is continuous, and unflip learns classes: cut it into ranges first"
    elif is_all_new:
        cause = (
            f"That is an id or a measurement, and no class: name the label with {mention('label')}"
        )
    else:
        return
    raise InputError(
        f"{where} has {len(words):,} values in {labels:,} events: {listing(list(found), 5)}. "
        f"{cause}. If these are classes after all, give {mention('task')} multiclass."
    )
