"""The scope of `--segment`: the events by their value of one field."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any, Self

import numpy as np

from unflip.batches import LabelledBatch
from unflip.evaluation.grader import Grader
from unflip.evaluation.scopes import Groups
from unflip.evaluation.sums import Sums
from unflip.schema import folded
from unflip.state import State
from unflip_records.arrays import Floats, Ints
from unflip_records.distinct import distinct
from unflip_records.records import Records

OTHER, MISSING = "other", "(missing)"
MOST_KEPT = 100  # texts with sums of their own
MOST_SHOWN = 30  # texts, and numbers that are not yet cut into bands

_MOST_BANDS = 64
_LEAST_BAND = 0.08  # of the events with a number. Thinner bands are shown with their neighbours
_LONGEST = 100  # letters of a value
_NUMBER, _TEXT = "#", "="  # the first letter of a group's key
_DIGITS = 15
_POWERS = 10.0 ** np.arange(-_DIGITS, _DIGITS)
# The leading digits at which bands begin, once a single significant digit gives too many.
_COARSEST = np.array([1, 2, 5, 10]), np.array([1, 10])


class FieldSegments(Groups):
    """Keeps sums for each text in a field, and for each band of its numbers.

    An event carries its value as two numbers from `read`, so that a late label or audit finds its
    segment. Bands lie on nested grids, and are joined when there are too many. So they depend
    neither on the order of the events nor on which worker had them.
    """

    def __init__(self, grader: Grader[Any], field: str, place: int, *, is_categorical: bool):
        """`place` is the field's among those of `--segment`."""
        super().__init__(grader)
        self._field, self._place, self._is_categorical = field, place, is_categorical
        self._codes: dict[str, float] = {}  # of the texts that are kept
        self._coarseness = 0

    def read(self, records: Records, rows: Ints) -> Floats:
        """For these records: the number, and the code of the text. NaN where there is none."""
        name, cells = folded(self._field), records.cells
        fields = [at for at, it in enumerate(records.fields) if folded(it) == name]
        own, values = records.cells_of(fields), np.full((len(records), 2), np.nan)
        own = own[np.isin(records.rows_of(own), rows)]
        is_number = (np.abs(cells.number[own]) < 10.0**_DIGITS) & ~cells.quoted[own]
        is_declared = any(records.declared.get(records.fields[at]) == "category" for at in fields)
        is_number &= not (self._is_categorical or is_declared)
        values[records.rows_of(own[is_number]), 0] = cells.number[own[is_number]]
        texts, which = distinct(records, own[~is_number])
        codes = np.empty(len(texts))
        for index in np.argsort(np.unique(which, return_index=True)[1]).tolist():
            codes[index] = self._code(texts[index].strip()[:_LONGEST])
        values[records.rows_of(own[~is_number]), 1] = codes[which]
        return values[rows]

    def _code(self, text: str) -> float:
        """A hash, which means the same on every worker. It is 0 for a text that is not kept."""
        if text and text not in self._codes and len(self._codes) < MOST_KEPT:
            digest = blake2b(text.encode(errors="replace"), digest_size=6).digest()
            self._codes[text] = float(int.from_bytes(digest))
        return self._codes.get(text, 0.0) if text else np.nan

    def split(self, batch: LabelledBatch) -> tuple[Sequence[str], Ints]:
        values, which = batch.origins.segments, np.full(len(batch.weight), -1)
        if values is None or values.shape[1] <= 2 * self._place:
            return [], which
        numbers, codes = values[:, 2 * self._place], values[:, 2 * self._place + 1]
        is_number, is_text = ~np.isnan(numbers), ~np.isnan(codes)
        self._make_room(numbers[is_number])
        edges, bands = np.unique(
            _lower_edges(numbers[is_number], self._coarseness), return_inverse=True
        )
        used, texts = np.unique(codes[is_text], return_inverse=True)
        which[:], which[is_number], which[is_text] = 0, 1 + bands, 1 + len(edges) + texts
        names = {code: text for text, code in self._codes.items()}
        text_keys = (_TEXT + names.get(code, OTHER) for code in used.tolist())
        return [_TEXT + MISSING, *map(_number_key, edges.tolist()), *text_keys], which

    def _edges(self) -> list[float]:
        return sorted(float(key[1:]) for key in self._sums if key[0] == _NUMBER)

    def _make_room(self, numbers: Floats, least_coarseness: int = 0) -> None:
        numbers, level = np.append(numbers, self._edges()), max(self._coarseness, least_coarseness)
        while len(np.unique(_lower_edges(numbers, level))) > _MOST_BANDS:
            level += 1
        if level > self._coarseness:
            self._coarseness = level
            self.regroup(self._key_now)

    def _key_now(self, key: str) -> str:
        if key[0] == _NUMBER:
            return _number_key(_lower_edges(np.array([float(key[1:])]), self._coarseness).item())
        return key if key[1:] in self._codes or key[1:] == MISSING else _TEXT + OTHER

    def groups(self) -> Mapping[str, Sums]:
        """The bands in order, then the commonest texts, and then the rest."""
        texts = {key[1:]: it for key, it in self._sums.items() if key[0] == _TEXT}
        named = sorted(texts.keys() - {OTHER, MISSING}, key=lambda it: (-_events(texts[it]), it))
        members = self._bands()
        for text in named[:MOST_SHOWN]:
            members.setdefault(text, []).append(texts.pop(text))
        members[MISSING] = [texts.pop(MISSING)] if MISSING in texts else []
        members[OTHER] = list(texts.values())
        return {name: _together(sums) for name, sums in members.items() if sums}

    def _bands(self) -> dict[str, list[Sums]]:
        edges = self._edges()
        sums = [self._sums[_number_key(edge)] for edge in edges]
        if not self._coarseness and len(edges) <= MOST_SHOWN:
            return {f"{edge:.15g}": [it] for edge, it in zip(edges, sums, strict=True)}
        below, starts = np.cumsum([0, *map(_events, sums)]), [0]
        for at in range(1, len(edges)):
            if min(below[at] - below[starts[-1]], below[-1] - below[at]) >= _LEAST_BAND * below[-1]:
                starts.append(at)
        ends = [-np.inf, *edges[1:], np.inf]
        spans = pairwise([*starts, len(edges)])
        return {band_name(ends[start], ends[stop]): sums[start:stop] for start, stop in spans}

    def state(self) -> State:
        return {**super().state(), "texts": list(self._codes), "coarseness": self._coarseness}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._codes, self._coarseness = {}, state["coarseness"]
        for text in state["texts"]:
            self._code(text)

    def merge(self, parts: Sequence[Self]) -> None:
        edges = np.array([edge for part in parts for edge in part._edges()])
        self._make_room(edges, max(part._coarseness for part in parts))
        for text in (text for part in parts for text in part._codes):
            self._code(text)
        for part in parts:
            part.regroup(self._key_now)
        super().merge(parts)


def band_name(low: float, high: float) -> str:
    """The numbers from `low` up to, but without, `high`."""
    if low == -np.inf:
        return "any number" if high == np.inf else f"under {high:.15g}"
    return f"{low:.15g} or more" if high == np.inf else f"{low:.15g} to {high:.15g}"


def _lower_edges(numbers: Floats, coarseness: int) -> Floats:
    """Each number rounded down, to one significant digit fewer for each step of `coarseness`."""
    power = _POWERS[np.searchsorted(_POWERS[1:], np.abs(numbers), side="right")]
    digits = np.rint(numbers / power * 10.0 ** (_DIGITS - 1)) * (np.abs(numbers) >= _POWERS[0])
    if coarseness < _DIGITS:
        digits = np.floor(digits / 10.0**coarseness) * 10.0**coarseness
    else:
        leading = _COARSEST[coarseness - _DIGITS]
        grid = np.r_[-leading[::-1], 0, leading] * 10.0 ** (_DIGITS - 1)
        digits = grid[np.searchsorted(grid, digits, side="right") - 1]
    # 10 times a power and 1 times the next must be one edge, whatever the rounding.
    edges, which = np.unique(digits / 10.0 ** (_DIGITS - 1) * power + 0.0, return_inverse=True)
    if len(edges) <= 2 * _MOST_BANDS:
        edges = np.array([float(f"{edge:.15g}") for edge in edges.tolist()])
    return edges[which]


def _number_key(edge: float) -> str:
    return f"{_NUMBER}{edge:.15g}"


def _events(sums: Sums) -> float:
    return float(sums.table("scored", 1)[0])


def _together(members: list[Sums]) -> Sums:
    if len(members) == 1:
        return members[0]
    total = Sums(is_brief=True)
    for sums in members:
        total.absorb(sums)
    return total
