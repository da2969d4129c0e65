"""Which item of its list a cell belongs to, and paths such as `choices[0].text`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np

from unflip_records.arrays import Ints
from unflip_records.editing import without
from unflip_records.records import LIST_SUFFIX, Records

Place = tuple[int, ...]  # the number of a cell's item in each list around it, the outermost first
UNKNOWN = -1  # in a `Place`
_INDEX = re.compile(r"\[(-?\d*)\]")


def item_places(records: Records, cells: Ints) -> list[Place]:
    """The place of each of `cells`, which are in order."""
    names, own = records.fields, np.unique(records.cells.field[cells]).tolist()
    lists = tuple({names[at].partition(LIST_SUFFIX)[0] + LIST_SUFFIX for at in own})
    around = records.cells_of(
        [at for at, name in enumerate(names) if at in own or name.startswith(lists)]
    )
    spelled = [names[field] for field in records.cells.field[around].tolist()]
    starts = np.searchsorted(around, records.cells.starts).tolist()
    spans = pairwise(starts)
    found = [place for begin, end in spans for place in _places(tuple(spelled[begin:end]))]
    return [found[at] for at in np.searchsorted(around, cells).tolist()]


def with_chosen_items(records: Records, paths: Sequence[str]) -> Records:
    """`records`, where a path such as `a[0].b` is a field of its own. -1 is the last item.

    The other values of `a[].b` are dropped: they may be labels, and must not become features.
    """
    if not paths:
        return records
    fields, renamed = list(records.fields), records.cells.field.copy()
    listed: list[Ints] = []
    for path in paths:
        if _within(records.fields, path):  # chosen before, or a column of that very name
            continue
        whole = _INDEX.sub(LIST_SUFFIX, path)
        own = _within(records.fields, whole)
        listed.append(cells := records.cells_of(own))
        chosen = cells[_are_chosen(records, cells, _INDEX.findall(path))]
        renamed[chosen] = len(fields) + np.searchsorted(own, records.cells.field[chosen])
        fields += [path + records.fields[field][len(whole) :] for field in own]
    if len(fields) == len(records.fields):
        return records
    others = np.concatenate(listed)
    others = others[renamed[others] < len(records.fields)]
    named = replace(records, fields=fields, cells=records.cells._replace(field=renamed))
    return without(named, others)


def _within(fields: Sequence[str], path: str) -> list[int]:
    form = re.compile(rf"{re.escape(path)}($|\.|\[\])", re.I)
    return [at for at, name in enumerate(fields) if form.match(name)]


def _are_chosen(records: Records, cells: Ints, indices: list[str]) -> list[bool]:
    places = list(zip(records.rows_of(cells).tolist(), item_places(records, cells), strict=True))
    are_chosen = [True] * len(cells)
    for depth, index in enumerate(indices):
        if index:
            lengths = {(row, place[:depth]): place[depth] + 1 for row, place in places}
            for at, (row, place) in enumerate(places):
                wanted = int(index) + (lengths[row, place[:depth]] if int(index) < 0 else 0)
                are_chosen[at] &= UNKNOWN != place[depth] == wanted
    return are_chosen


@lru_cache(maxsize=64)  # most records have the shape of an earlier one
def _places(names: tuple[str, ...]) -> list[Place]:
    """For the cells of one record, or of one item, by their fields' names."""
    places: list[Place] = [()] * len(names)
    lists: dict[str, dict[int, str]] = defaultdict(dict)
    for at, name in enumerate(names):
        head, is_listed, rest = name.partition(LIST_SUFFIX)
        if is_listed:
            lists[head][at] = rest
    for members in lists.values():
        items: dict[int, list[int]] = defaultdict(list)
        for at, number in zip(members, _item_numbers(list(members.values())), strict=True):
            items[number].append(at)
        for number, own in items.items():
            rests = tuple(members[at] for at in own)
            inner = _places(rests) if any(LIST_SUFFIX in it for it in rests) else [()] * len(own)
            for at, place in zip(own, inner, strict=True):
                places[at] = (number, *place)
    return places


def _item_numbers(names: list[str]) -> list[int]:
    """Cells do not say where an item ends. JSON gives them item by item, and Arrow key by key."""
    counts = Counter(names)
    sizes = {count for name, count in counts.items() if LIST_SUFFIX not in name}
    is_flat = not any(LIST_SUFFIX in name for name in counts)
    is_by_key = len(list(groupby(names))) == len(counts) and max(sizes, default=0) > 1
    numbers: list[int] = []
    if len(sizes) == 1 and (is_flat or is_by_key):
        met = Counter[str]()
        for name in names:
            numbers.append(met[name] if counts[name] in sizes else UNKNOWN)
            met[name] += 1
        return numbers
    keys = [name.partition(LIST_SUFFIX)[0] for name in names]
    item, in_item = 0, set[str]()
    first_item: dict[str, int] = {}  # its keys keep their order, so an item ends where they go back
    for at, key in enumerate(keys):
        if not (at and key == keys[at - 1] and LIST_SUFFIX in names[at]):
            if key in in_item or first_item.get(key, at) < first_item.get(keys[at - 1], 0):
                item, in_item = item + 1, set()
            elif not item:
                first_item[key] = at
        in_item.add(key)
        numbers.append(item)
    return numbers
