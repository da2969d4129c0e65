"""The user's own words for the two classes, and words that deserve a warning."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.columns import Words
from unflip.options.declaring import mention
from unflip.schema import folded
from unflip.summary import Notice
from unflip.targets.signs import SignReader
from unflip.wording import listing
from unflip_records.arrays import Flags, Ints
from unflip_records.distinct import distinct
from unflip_records.records import Records

_MOST, _LONGEST = 32, 200
_LATE = 100  # events, after which a new value is a surprise
_OPPOSITES = {"1": "0", "true": "false", "yes": "no", "y": "n", "t": "f"}


class Spelling(NamedTuple):
    """One way in which a log wrote a binary label."""

    word: str
    sign: int
    since: int  # the event that first had it. Earlier ones go without, wherever a block ends


class Spellings:
    """Remembers the words that a log has used for each of the two classes, and since when."""

    def __init__(self, reader: SignReader, positive: str | None) -> None:
        self._reader, self._positive = reader, positive
        self._found: dict[str, Spelling] = {}  # by the number or the folded word
        self._numbers: list[float] = []

    def note(self, records: Records, fields: list[int], first_event: int) -> None:
        if len(self._found) >= _MOST:
            return
        cells = records.cells_of(fields)
        numbers, is_new = records.cells.number[cells], np.ones(len(cells), np.bool_)
        for number in self._numbers:
            is_new &= numbers != number
        if not len(cells := cells[is_new]):
            return
        cells = cells[records.usable()[records.rows_of(cells)]]
        words, which = distinct(records, cells)
        firsts = np.sort(np.unique(which, return_index=True)[1])
        at = cells[firsts]
        found = which[firsts], records.cells.number[at], self._reader.signs(records, at)
        for index, number, sign, row in zip(
            *(it.tolist() for it in (*found, records.rows_of(at))), strict=True
        ):
            if sign in (-1, 1):
                word = self._reader.word(words[index], number)[:_LONGEST]
                key = folded(word) if number != number else f"#{number + 0.0!r}"
                self._add(key, Spelling(word, sign, first_event + row))

    def _add(self, key: str, spelling: Spelling) -> None:
        if key not in self._found and len(self._found) < _MOST:
            self._found[key] = spelling
            self._numbers += [float(key[1:])] if re.fullmatch(r"#-?[\d.]+", key) else []

    def words(self, is_positive: Flags, events: Ints) -> Words:
        """The word for each row's class, as far as the stream had shown it by that event."""
        changes = sorted({it.since for it in self._found.values()})
        pairs = [self._pair_at(event) for event in [-np.inf, *changes]]
        era = np.searchsorted(changes, events, side="right")
        return Words([word for pair in pairs for word in pair], 2 * era + is_positive)

    def backdate(self) -> None:
        """Make every word known from before the first event."""
        self._found = {key: it._replace(since=-1) for key, it in self._found.items()}

    def report(self) -> dict[str, str]:
        return dict(zip(("negative", "positive"), self._pair_at(np.inf), strict=True))

    def _pair_at(self, event: float) -> tuple[str, str]:
        negatives, positives = (
            [it.word for it in self._found.values() if it.sign == sign and it.since <= event]
            for sign in (-1, 1)
        )
        if self._positive:
            positive = positives[0] if positives else self._positive
            return negatives[0] if len(negatives) == 1 else f"not {positive}", positive
        if negatives and positives:
            return negatives[0], positives[0]
        met = folded((negatives or positives or ["true"])[0])
        yes, no = next((pair for pair in _OPPOSITES.items() if met in pair), ("1", "0"))
        return (negatives or [no])[0], (positives or [yes])[0]

    def notices(self) -> Iterator[Notice]:
        if self._positive is None:
            if {"#-1.0", "#0.0", "#1.0"} <= self._found.keys():
                yield Notice(
                    "three_values",
                    "The labels include -1, 0 and 1, and both -1 and 0 are negative. If one means "
                    f"no label, name it with {mention('abstain')}. If they are three classes, give "
                    f"{mention('task')} multiclass.",
                )
            return
        negatives = [it for it in self._found.values() if it.sign < 0]
        doubtful = [
            repr(it.word)
            for place, it in enumerate(negatives)
            if (place and it.since > _LATE) or _trimmed(it.word) == _trimmed(self._positive)
        ]
        if doubtful:
            yield Notice(
                "doubtful_negatives",
                f"New label values are read as negative, since {mention('positive')} is "
                f"{self._positive!r}: {listing(doubtful, 10)}. If one of them is another spelling "
                "of the positive class, mend it in the log.",
            )

    def has(self, word: str) -> bool:
        return folded(word) in self._found

    def listed(self) -> list[str]:
        return [it.word for it in self._found.values()]

    def state(self) -> list[list[str | int]]:
        return [[key, *spelling] for key, spelling in self._found.items()]

    def restore(self, state: list[list[str | int]]) -> None:
        self._found, self._numbers = {}, []
        for key, word, sign, since in state:
            self._add(str(key), Spelling(str(word), int(sign), int(since)))

    def merge(self, parts: Sequence[Self]) -> None:
        for part in parts:
            for key, spelling in part._found.items():
                self._add(key, spelling)


def _trimmed(word: str) -> str:
    return folded(word).strip(" .,;:!\"'")
