"""Readable names for features: `price`, `vector[3]`, `city=Paris` and `note:refund`."""

import re

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import CATEGORY_SLOT, NUMBER_SLOT, UNLISTED, WORD_SLOT, sources_of
from unflip.features.cell_loop import WHOLE_CELL
from unflip.features.fields import BlockFields
from unflip.schema import folded
from unflip.state import State
from unflip_records.records import LIST_SUFFIX, Records


def slot_names(records: Records, features: NDArray[np.void]) -> list[bytes]:
    """A name for each of `features`, which are of `encoding.FEATURE`."""
    cells, at = records.cells, features["cell"]
    is_word = ~features["measured"] & (features["begin"] != WHOLE_CELL)
    begins = np.where(is_word, features["begin"], cells.begin[at])
    ends = np.where(is_word, features["end"], cells.end[at])
    text, fields = cells.text.data, [f"{field}=".encode() for field in records.fields]
    spans = zip(cells.field[at].tolist(), begins.tolist(), ends.tolist(), strict=True)
    names = [fields[field] + text[begin:end] for field, begin, end in spans]
    for index in np.flatnonzero(features["measured"] | is_word | (begins == ends)).tolist():
        field, place = records.fields[cells.field[at[index]]], features["place"][index]
        if is_word[index]:
            name = f"{field}:{str(text[begins[index] : ends[index]], 'utf-8', 'replace').lower()}"
        elif not features["measured"][index]:
            name = f"{field}={records.spelling(at[index])}"
        else:
            name = field if place == WHOLE_CELL else f"{field.removesuffix(LIST_SUFFIX)}[{place}]"
        names[index] = name.encode()
    return names


def slot_sources(fields: BlockFields, features: NDArray[np.void]) -> NDArray[np.void]:
    kinds = np.where(features["begin"] == WHOLE_CELL, CATEGORY_SLOT, WORD_SLOT)
    places = fields.places[fields.cells.field[features["cell"]]]
    return sources_of(places, np.where(features["measured"], NUMBER_SLOT, kinds))


def traced_sources(encoder: State) -> State:
    """The sources of a format-1 vocabulary, which stored only each slot's name."""
    fields, vocabulary = encoder["fields"], encoder["vocabulary"]
    exact = {name: place for place, name in enumerate(fields["names"])}
    places = {folded(name): place for name, place in exact.items()} | exact
    long = [(name.encode(), place) for name, place in exact.items() if len(name.encode()) > 70]
    numbers = dict(zip(fields["key"].tolist(), range(len(exact)), strict=True))

    def trace(key: int, stored: bytes) -> tuple[int, int]:
        if key in numbers:
            return numbers[key], NUMBER_SLOT
        name = stored.decode(errors="ignore")
        for mark in reversed(list(re.finditer(r"[=:]|\[\d+\]$", name))):
            kind = {"=": CATEGORY_SLOT, ":": WORD_SLOT}.get(mark[0], NUMBER_SLOT)
            field = name[: mark.start()] + LIST_SUFFIX * (kind == NUMBER_SLOT)
            if (place := places.get(field, places.get(folded(field)))) is not None:
                return place, kind
        cut_short = (place for field, place in long if field.startswith(stored))
        place = next(cut_short, UNLISTED)
        return place, CATEGORY_SLOT if place != UNLISTED or "=" in name else NUMBER_SLOT

    slots = zip(
        vocabulary["keys"].tolist(), vocabulary["names"].tobytes().split(b"\0"), strict=False
    )
    traced = np.array([trace(*slot) for slot in slots], np.int32).reshape(-1, 2)
    return {"fields": traced[:, 0].copy(), "kinds": traced[:, 1].copy()}
