"""Cleaned labels: for each event its verified label, or else the one that the final model finds."""

import logging
import pickle
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unflip.batches import LabelledBatch
from unflip.evaluation.audits import LEAST_AUDITS
from unflip.join.packer import Packer
from unflip.review.answers import AnswerBook, meaning_of
from unflip.review.patterns import find_patterns, words_and_categories
from unflip.review.verified import VerifiedLabels
from unflip.summary.review import Word
from unflip.targets.base import Target
from unflip_records.arrays import Floats, Ints

log = logging.getLogger("unflip")
COLUMNS = "cleaned_label", "confidence", "origin"
_MOST_TRUST = 0.99  # only a verified label is certain
Judge = Callable[[LabelledBatch], tuple[list[Word], Floats]]  # likeliest labels, and their chances


def own_name(column: str) -> str:
    """An input's column as the cleaned data set names it."""
    return f"input_{column}" if column in COLUMNS else column


class Spool:
    """Objects that wait in a temporary file, to be read again in their order."""

    def __init__(self) -> None:
        self._file, self._count = TemporaryFile(), 0  # noqa: SIM115

    def add(self, item: object) -> None:
        self._file.seek(0, 2)
        pickle.dump(item, self._file)
        self._count += 1

    def __iter__(self) -> Iterator:  # type: ignore[type-arg]
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def __del__(self) -> None:
        self._file.close()


class VerifiedWords:
    """The verified label of each event, in the user's words. An audit overrules a correction."""

    def __init__(self, target: Target, book: AnswerBook) -> None:
        self._target, self._book = target, book
        self._words: dict[tuple[bool, int], tuple[int, Word]] = {}  # by kind and event

    def note(self, events: Ints, verified: VerifiedLabels) -> None:
        words = self._target.words(verified.label, np.full_like(events, 1 << 62)).tolist()
        keys = zip(verified.is_audit.tolist(), events.tolist(), strict=True)
        marks, present = verified.marks.tolist(), verified.label.present
        for key, mark, word, is_given in zip(keys, marks, words, present, strict=True):
            self._words[key] = mark, word if is_given else None

    def by_event(self, *, with_corrections: bool = True) -> dict[int, Word]:
        """Without the events on which reviewers are tied."""
        entries = sorted(self._words.items(), key=lambda it: it[0])
        are_tied = self._book.are_tied(np.array([mark for _, (mark, _) in entries], np.uint64))
        names = {meaning_of(name): name for name in self._target.names() or ()}

        def respelled(word: Word) -> Word:
            """As the log spells it, and not as the reviewer did."""
            return names.get(meaning_of(word), word) if isinstance(word, str) else word

        return {
            event: respelled(word)
            for ((is_audit, event), (_, word)), is_tied in zip(entries, are_tied, strict=True)
            if word is not None and not is_tied and (is_audit or with_corrections)
        }


class CleanedLabels(NamedTuple):
    """By event, in rising order."""

    events: Ints
    labels: NDArray[np.object_]
    confidence: Floats
    origin: NDArray[np.object_]  # verified, inferred or given


class Cleaner:
    """Keeps every event until the log has ended, so that early ones gain from all later answers."""

    def __init__(self, target: Target, packer: Packer, verified: VerifiedWords) -> None:
        self._target, self._packer, self._verified, self._spool = target, packer, verified, Spool()

    def add(self, events: LabelledBatch) -> None:
        """Keep rows as they were taught. An event's last row has all its labels."""
        self._spool.add(
            self._packer.pack(events._replace(origins=events.origins._replace(ids=None)))
        )

    def labels(self, judge: Judge) -> CleanedLabels:
        """The labels of all events so far. `judge` may not learn from them."""
        parts = [self._judged(self._packer.unpack(it), judge) for it in self._spool]
        if not parts:
            return CleanedLabels(np.zeros(0, np.int64), _objects([]), np.zeros(0), _objects([]))
        columns = [np.concatenate(column)[::-1] for column in zip(*parts, strict=True)]
        last = np.unique(columns[0], return_index=True)[1]
        events, labels, confidence, origin, given = (column[last] for column in columns)
        confidence *= self._trust(CleanedLabels(events, labels, confidence, origin))
        self._mend(CleanedLabels(events, labels, confidence, origin), given)
        for event, word in self._verified.by_event().items():
            at = np.searchsorted(events, event)
            labels[at], confidence[at], origin[at] = word, 1.0, "verified"
        return CleanedLabels(events, labels, confidence.round(4), origin)

    def _judged(self, events: LabelledBatch, judge: Judge) -> tuple[np.ndarray, ...]:
        """The columns of `CleanedLabels`, and then the labels that came."""
        numbers, seen = events.origins.events, events.labels.seen
        given = self._target.words(seen, np.full_like(numbers, 1 << 62)).tolist()
        words, confidence = judge(events)
        origin = [
            "given" if has_label and _are_same(word, own) else "inferred"
            for word, own, has_label in zip(words, given, seen.present, strict=True)
        ]
        came = np.where(seen.present, _objects(given), _objects(words))
        return numbers, _objects(words), confidence, _objects(origin), came

    def _mend(self, judged: CleanedLabels, given: NDArray[np.object_]) -> None:
        """Overrule the labels that fit a pattern of errors in the audits."""
        audits = dict(sorted(self._verified.by_event(with_corrections=False).items()))
        if len(audits) < LEAST_AUDITS:
            return
        words = _objects([*given, *audits.values()])
        meanings = _objects(list(map(meaning_of, words)))
        _, examples, codes = np.unique(meanings, return_index=True, return_inverse=True)
        labels, true = np.split(codes, [len(judged.events)])
        audited = np.searchsorted(judged.events, list(audits))
        found = [np.c_[at, slots][np.isin(at, audited)] for at, slots in self._features(judged)]
        at, slots = np.unique(np.concatenate(found), axis=0).T
        rows = np.asarray(np.searchsorted(audited, at))
        patterns = find_patterns(rows, slots, labels[audited], true)
        fitting: list[list[Ints]] = [[] for _ in patterns]
        for at, slots in self._features(judged) if patterns else ():
            for own, it in zip(fitting, patterns, strict=True):
                own.append(at[(slots == it.slot) & (labels[at] == it.label)])
        for own, it in zip(fitting, patterns, strict=True):
            at = np.unique(np.concatenate(own))
            kept = at[judged.origin[at] == "given"]
            if not it.holds_among(len(kept) / len(at)):
                continue
            feature, pair = self._packer.encoder.name(it.slot), words[examples[[it.label, it.true]]]
            text = "With %s, %r is truly %r in %d of %d audits. The cleaned labels follow that."
            log.info(text, feature, *pair, it.confirmed, it.audits)
            judged.labels[kept], judged.origin[kept] = pair[1:], "inferred"
            judged.confidence[kept] = min(it.confidence, _MOST_TRUST)

    def _features(self, judged: CleanedLabels) -> Iterator[tuple[Ints, Ints]]:
        """Block by block: the slot of each word or category, after its event's place."""
        for events in map(self._packer.unpack, self._spool):
            rows, slots = words_and_categories(events.features)
            yield np.searchsorted(judged.events, events.origins.events)[rows], slots

    def _trust(self, judged: CleanedLabels) -> float:
        """A factor on the confidences, so that they claim no more than they got right in audits."""
        audits = self._verified.by_event(with_corrections=False)
        if len(audits) < LEAST_AUDITS:
            return _MOST_TRUST
        at = np.searchsorted(judged.events, list(audits))
        right = sum(map(_are_same, judged.labels[at], audits.values()))
        return min(right / max(float(judged.confidence[at].sum()), 1.0), _MOST_TRUST)


def _are_same(one: Word, other: Word) -> bool:
    return one == other or meaning_of(one) == meaning_of(other)


def _objects(values: list[Word] | list[str]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))
