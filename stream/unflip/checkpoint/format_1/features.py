"""The encoder and the scaler. Their fields are read and scaled as they were."""

import re

import numpy as np

from unflip.checkpoint.format_1.records import named
from unflip.schema import folded
from unflip.state import State

_OPEN = 1  # the kind of field in which numbers are numbers and strings are categories
_NUMBER, _CATEGORY, _WORD = range(3)  # kinds of slot
_UNLISTED = -1
_NAME_BYTES = 80


def upgrade(job: State) -> None:
    encoder, learner = job["encoder"], job["learner"]
    encoder["verbatim"] = True
    encoder["vocabulary"].update(_sources(encoder["fields"], encoder["vocabulary"]))
    _upgrade_fields(encoder["fields"])
    if scaler := learner.get("inputs", learner)["scaler"]:
        table = named(scaler["table"], "count origin total squares since centre gain due")
        added = "knee pause sampled last lowest low high highest usual_spread usual_size usual"
        added += " strange new_units positives logarithms is_signed restarts"
        table |= dict.fromkeys(added.split(), np.zeros(len(table["count"])))
        scaler["table"] = table | {"next_sample": np.where(table["count"] > 0, np.inf, 0.0)}


def _upgrade_fields(fields: State) -> None:
    names = fields["names"]
    added = "falls strays coded clock doubted day_first has_hours"
    fields |= dict.fromkeys(added.split(), np.zeros(len(names), np.int8))
    fields |= {"plain": np.ones(len(names), np.int8), "former": np.full(len(names), _OPEN)}


def _sources(fields: State, vocabulary: State) -> State:
    """The field and kind of each slot, from its name: `price`, `v[3]`, `city=Rome` or `note:hi`."""
    exact = {name: place for place, name in enumerate(fields["names"])}
    places = {folded(name): place for name, place in exact.items()} | exact
    long = [(it.encode(), at) for it, at in exact.items() if len(it.encode()) >= _NAME_BYTES]
    numbers = dict(zip(fields["key"].tolist(), range(len(exact)), strict=True))
    marks = re.compile(r"[=:]|\[\d+\]$")

    def source(key: int, stored: bytes) -> tuple[int, int]:
        if key in numbers:
            return numbers[key], _NUMBER
        name = stored.decode(errors="ignore")
        for mark in reversed(list(marks.finditer(name))):
            kind = {"=": _CATEGORY, ":": _WORD}.get(mark[0], _NUMBER)
            field = name[: mark.start()] + "[]" * (kind == _NUMBER)
            if (place := places.get(field, places.get(folded(field)))) is not None:
                return place, kind
        place = next((at for field, at in long if field.startswith(stored)), _UNLISTED)
        return place, _CATEGORY if place != _UNLISTED or "=" in name else _NUMBER

    names = vocabulary["names"].tobytes().split(b"\0")
    found = np.array(list(map(source, vocabulary["keys"].tolist(), names)), np.int32).reshape(-1, 2)
    return {"fields": found[:, 0].copy(), "kinds": found[:, 1].copy()}
