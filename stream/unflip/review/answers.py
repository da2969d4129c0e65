"""Every reviewer's answer on an event, and the one label that stands."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypedDict
from zlib import crc32

import numpy as np

from unflip.join.packer import LabelPacker
from unflip.review.verified import Provenance, VerifiedLabels
from unflip.schema import folded
from unflip.state import DeclaredState, Kept, Nested
from unflip.store.ids import Id
from unflip.store.packed import Packed
from unflip.store.parts import PackedPart
from unflip.store.rows import RowStore
from unflip.summary.review import Agreement, Disagreement, Word
from unflip.targets.base import Target
from unflip.targets.class_names import class_key
from unflip_records.arrays import Hashes

_MOST_REVIEWERS = 200  # that are counted by name
_MOST_DISAGREEMENTS, _LISTED = 1000, 20


class _Choice(NamedTuple):
    meaning: str  # what all spellings of the label share
    word: Word
    packed: str  # the label's bytes, in hexadecimal


class _Ballot(TypedDict):
    answers: dict[str, _Choice]  # each reviewer's latest
    ruling: _Choice | None


class AnswerBook(DeclaredState):
    """Keeps each reviewer's latest answer, so that the order of reviewers cannot matter.

    A ruling stands, or else the commonest answer. On a tie a coin fixed by the event chooses:
    leaving such events out would take the hardest ones from the estimates.
    """

    _ballots: Nested[RowStore]  # as JSON, by mark
    _by_reviewer: Kept[dict[str, int]]
    _compared: Kept[int] = 0
    _agreed: Kept[int] = 0
    _disputed: Kept[int] = 0
    _disagreements: Kept[list[Disagreement]]
    repeated: Kept[int] = 0

    def __init__(self, target: Target, packer: LabelPacker, byte_limit: int) -> None:
        self._target, self._packer, self._ballots = target, packer, RowStore(byte_limit)
        self._by_reviewer, self._disagreements = {}, []

    def enter(
        self, verified: VerifiedLabels, ids: Sequence[Id], given_by: Sequence[Provenance]
    ) -> VerifiedLabels:
        """Take in answers on distinct events. Return the standing labels that have changed."""
        marks, changed, standing = verified.marks, [], []
        ballots, choices = self._look_up(marks), self._choices(verified)
        for row, (mark, ballot) in enumerate(zip(marks.tolist(), ballots, strict=True)):
            if ballot is None:
                self.repeated += 1
                continue
            before, source = _standing(ballot, mark), given_by[row]
            self._count(ballot, -1)
            was_disputed = _is_disputed(ballot)
            _vote(ballot, None if source.is_withdrawn else choices[row], source)
            self._count(ballot, 1)
            if was_disputed or _is_disputed(ballot):
                self._list(ballot, ids[row], bool(verified.is_audit[row]))
            now = _standing(ballot, mark)
            if (before and before.meaning) != (now and now.meaning):
                changed.append(row)
                standing.append(bytes.fromhex(now.packed) if now else None)
            elif not source.is_withdrawn:
                self.repeated += bool(now and now.meaning == choices[row].meaning)
        texts = [json.dumps(it).encode() if it else b"" for it in ballots]
        self._ballots.put(marks, Packed.of(texts))
        present = np.array([it is not None for it in standing], np.bool_)
        label = self._packer.unpack(PackedPart(Packed.of([it or b"" for it in standing]), present))
        return verified.take(np.array(changed, np.int64))._replace(label=label)

    def _look_up(self, marks: Hashes) -> list[_Ballot | None]:
        """None for an event of which an older format kept only that it was answered."""
        found, packed = self._ballots.get(marks)
        stored = iter(packed.tolist())
        return [_read(next(stored)) if it else _Ballot(answers={}, ruling=None) for it in found]

    def _choices(self, verified: VerifiedLabels) -> list[_Choice]:
        words = self._target.words(verified.label, verified.numbers).tolist()
        is_binary = self._target.names() is None
        return [
            _Choice(packed.hex() if is_binary else meaning_of(word), word, packed.hex())
            for word, packed in zip(words, self._packer.pack(verified.label).tolist(), strict=True)
        ]

    def _count(self, ballot: _Ballot, sign: int) -> None:
        answers, counts = ballot["answers"], self._by_reviewer
        for name in answers:
            if name in counts or (sign > 0 and len(counts) < _MOST_REVIEWERS):
                counts[name] = max(counts.get(name, 0) + sign, 0)
        self._compared += sign * (len(answers) > 1)
        self._agreed += sign * (len(answers) > 1 and len(_tally(ballot)) == 1)
        self._disputed += sign * _is_disputed(ballot)

    def _list(self, ballot: _Ballot, id_: Id, is_audit: bool) -> None:
        rows = [
            it
            for it in self._disagreements
            if (str(it["id"]), it["is_audit"]) != (str(id_), is_audit)
        ]
        if _is_disputed(ballot):
            answers = {name: it.word for name, it in sorted(ballot["answers"].items())}
            rows.append(Disagreement(id=id_, is_audit=is_audit, answers=answers))
        self._disagreements = rows[-_MOST_DISAGREEMENTS:]

    def are_tied(self, marks: Hashes) -> list[bool]:
        """Per event: whether only the coin has chosen its label."""
        return [
            bool(it and not it["ruling"] and len(_leaders(it)) > 1) for it in self._look_up(marks)
        ]

    def disagreements(self) -> list[Disagreement]:
        """The events whose reviewers differ, and that nobody has settled."""
        return list(self._disagreements)

    def report(self) -> Agreement:
        return Agreement(
            reviewers={name: count for name, count in sorted(self._by_reviewer.items()) if count},
            compared=self._compared,
            agreement=self._agreed / self._compared if self._compared else None,
            disputed=self._disputed,
            disagreements=self._disagreements[-_LISTED:],
        )


def _read(stored: bytes) -> _Ballot | None:
    if not stored:
        return None
    ballot = json.loads(stored)
    answers = {name: _Choice(*it) for name, it in ballot["answers"].items()}
    return _Ballot(answers=answers, ruling=ballot["ruling"] and _Choice(*ballot["ruling"]))


def meaning_of(word: Word) -> str:
    """What all spellings of a class, or of a set of tags, share."""
    if isinstance(word, list):  # of tags, or of bits by place
        are_bits = all(isinstance(it, int) for it in word)
        return json.dumps(word if are_bits else sorted({folded(str(it)) for it in word}))
    return class_key(word or "")


def _vote(ballot: _Ballot, choice: _Choice | None, source: Provenance) -> None:
    if source.settles:
        ballot["ruling"] = choice
    elif choice:
        ballot["answers"][source.reviewer] = choice
    else:
        ballot["answers"].pop(source.reviewer, None)


def _tally(ballot: _Ballot) -> Counter[str]:
    return Counter(it.meaning for it in ballot["answers"].values())


def _is_disputed(ballot: _Ballot) -> bool:
    return not ballot["ruling"] and len(_tally(ballot)) > 1


def _leaders(ballot: _Ballot) -> list[str]:
    tally = _tally(ballot)
    return sorted(meaning for meaning, count in tally.items() if count == max(tally.values()))


def _standing(ballot: _Ballot, mark: int) -> _Choice | None:
    if ballot["ruling"] or not ballot["answers"]:
        return ballot["ruling"]
    leaders = _leaders(ballot)
    meaning = leaders[crc32(str(mark).encode()) % len(leaders)]
    return next(it for _, it in sorted(ballot["answers"].items()) if it.meaning == meaning)
