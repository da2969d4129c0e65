"""Lists such as [0, 1, 0, 1], which give labels by place and not by name."""

from collections.abc import Iterable

import numpy as np

from unflip.targets.tags import TagLists
from unflip_records.arrays import Flags, Floats
from unflip_records.records import starts_of

_BITS = {"0": -1.0, "0.0": -1.0, "0.": -1.0, "-1": -1.0, "-1.0": -1.0, "false": -1.0}
_BITS |= {"1": 1.0, "1.0": 1.0, "1.": 1.0, "true": 1.0}


def are_bits(names: Iterable[str]) -> bool:
    return all(name.lower() in _BITS for name in names)


def places_in(lists: TagLists) -> int:
    """The length of multi-hot lists, or 0 if these are names.

    Nearly all must hold only bits and be equally long. Some must repeat one, as no set of ids does.
    """
    lengths, bits = np.diff(lists.starts), _bits(lists)
    places = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    fits = _fitting(lists, bits, places)
    if places < 2 or fits.sum() < 0.9 * np.count_nonzero(lengths):
        return 0
    firsts = lists.starts[:-1][fits]
    return places if places > 2 or (lists.name[firsts] == lists.name[firsts + 1]).any() else 0


def by_place(lists: TagLists, places: int) -> tuple[TagLists, Flags]:
    """The labels "0", "1" and so on, and the rows that are neither empty nor such a list."""
    lengths, bits = np.diff(lists.starts), _bits(lists)
    fits = _fitting(lists, bits, places)
    misfits = ~fits & (lengths > 0)
    names, name = list(map(str, range(places))), np.tile(np.arange(places), fits.sum())
    values = bits[fits.repeat(lengths)]
    return TagLists(
        names, starts_of(lengths * fits), name, values, lists.present & ~misfits
    ), misfits


def _bits(lists: TagLists) -> Floats:
    """Per entry: ±1, or 0 for what is no bit."""
    by_name = np.array([_BITS.get(name.lower(), 0.0) for name in lists.names])
    bits: Floats = by_name[lists.name] * (lists.value == 1)
    return bits


def _fitting(lists: TagLists, bits: Floats, places: int) -> Flags:
    counts = np.diff(starts_of((bits != 0).astype(np.int64))[lists.starts])
    fits: Flags = (np.diff(lists.starts) == places) & (counts == places)
    return fits
