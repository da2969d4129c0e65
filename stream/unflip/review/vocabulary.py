"""The words that an answer may use, for each kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from unflip.batches import LabelColumn
from unflip.summary.review import Word
from unflip.targets.base import Target
from unflip.targets.binary import BinaryTarget
from unflip.targets.label_sets import LabelSetTarget
from unflip.targets.tags import TagLists
from unflip.targets.votes import VoteLists
from unflip_records.records import Records

_PLAIN = ("1", "0", "-1", "true", "false", "yes", "no")


class AnswerWords(ABC):
    """A job's labels as a reviewer names them."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def choices(self) -> list[str]:
        """The labels to offer."""
        return sorted(
            self._target.names() or (), key=lambda name: name.zfill(9 * name.isdigit()).casefold()
        )

    def accepted(self, also_seen: Collection[str]) -> list[str]:
        """Every word that is a label, given some more that the log has. Empty if any may be."""
        return [*self.choices(), *also_seen]

    @abstractmethod
    def spelled(
        self, records: Records, fields: list[int], labels: LabelColumn
    ) -> list[tuple[int, str]]:
        """Each word that `labels` were read from, after its row."""

    def as_answer(self, names: list[str]) -> Word:
        """Chosen labels as a log would have them."""
        return names[0]


class BinaryWords(AnswerWords):
    """Two classes. Under `positive` every other word reads as negative, a typo too."""

    _target: BinaryTarget

    def choices(self) -> list[str]:
        words = self._target.spellings.report()
        return [words["positive"], words["negative"]]

    def accepted(self, also_seen: Collection[str]) -> list[str]:
        met = {*self._target.spellings.listed(), *also_seen}
        positive, negative = self.choices()
        is_named = positive.casefold() not in (*_PLAIN, "y", "t")
        is_open = len(met) < 2 or len(met) > 30  # the negatives have not shown, or are too many
        if is_open or not is_named:
            return []
        return [positive, negative, *sorted(met), f"not {positive}", *_PLAIN]

    def spelled(
        self, records: Records, fields: list[int], labels: LabelColumn
    ) -> list[tuple[int, str]]:
        cells = records.cells_of(fields)
        cells = cells[
            labels.present[records.rows_of(cells)] & np.isnan(records.cells.number[cells])
        ]
        pairs = zip(records.rows_of(cells).tolist(), cells.tolist(), strict=True)
        return [(row, records.spelling(cell)) for row, cell in pairs]


class ClassWords(AnswerWords):
    """One class out of several."""

    def spelled(
        self, records: Records, fields: list[int], labels: LabelColumn
    ) -> list[tuple[int, str]]:
        assert isinstance(labels, VoteLists)
        words = [labels.classes[at] for at in labels.choice.tolist()]
        return list(zip(labels.row.tolist(), words, strict=True))


class TagWords(AnswerWords):
    """A set of tags, by name or, where the log has multi-hot lists, by place."""

    def spelled(
        self, records: Records, fields: list[int], labels: LabelColumn
    ) -> list[tuple[int, str]]:
        assert isinstance(labels, TagLists)
        words = [labels.names[at] for at in labels.name.tolist()]
        return list(zip(labels.rows().tolist(), words, strict=True))

    def as_answer(self, names: list[str]) -> Word:
        tags = TagLists.of([dict.fromkeys(sorted(names), 1.0)])
        answer: Word = self._target.words(tags, np.zeros(1, np.int64)).tolist()[0]
        return answer


def answer_words(target: Target) -> AnswerWords:
    """The words for this target's kind of label."""
    if isinstance(target, BinaryTarget):
        return BinaryWords(target)
    return TagWords(target) if isinstance(target, LabelSetTarget) else ClassWords(target)
