"""From a label as a tool or a language model wrote it to the name that it stands for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Self

from unflip.options.declaring import mention
from unflip.schema import folded
from unflip.state import DeclaredState, Kept
from unflip.summary import Notice
from unflip.wording import listing
from unflip_records.arrays import Ints
from unflip_records.distinct import distinct
from unflip_records.limits import MAX_NAME_BYTES
from unflip_records.printed import Bare, Value, may_be_collection, read_collection
from unflip_records.records import LIST_SUFFIX, Records

# Keys under which tools and models wrap an answer, as in {"choices": ["a", "b"]}.
_ANSWER_KEYS = ("label", "labels", "choices", "class", "category", "answer", "tags")
_PAIRS = ('""', "''", "“”", "‘’", "„“", "«»", "「」", "『』", "【】", "**", "``")
_FENCED = re.compile(r"```(?:\w+\n)?(.*)```", re.S)
_DECORATIONS = [
    _FENCED,
    *(re.compile(rf"[{it[0]}]++([^{it}]+)[{it[1]}]+") for it in _PAIRS),
    re.compile(r"_++(.+?)_+", re.S),
    re.compile(r"<\w+>([^<>]+)</\w+>"),
    re.compile(r"\**(?:label|class|category|answer)(?:\**:|:\*+)\s(.+)", re.I | re.S),
    re.compile(r"[-•*]\s(.+)", re.S),
    re.compile(r"([^.]*[^.!。])[.。]|([^!]+)!", re.S),  # U.S. and "wait..." keep their stops
]
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SEPARATORS = ("#", ";", "|", ",", "/", "+", "&", " and ", " ")
_MOST_FOLDED = 100
_REFUSAL = re.compile(r"(?i)(i['’]m |i am )?(sorry,|unable to )|i (can['’]t|cannot) |as an ai\b")


@lru_cache(maxsize=4096)
def undecorated(word: str) -> str:
    """A label without the quotes, emphasis or full stop around it, and in letters of normal width.

    >>> [undecorated(it) for it in ("**Billing**.", "Answer: 'B'", "C++", ".NET", "A*", "''")]
    ['Billing', 'B', 'C++', '.NET', 'A*', "''"]
    """
    word = word.translate(_FULL_WIDTH).strip()
    for form in _DECORATIONS if len(word) <= MAX_NAME_BYTES else ():
        found = form.fullmatch(word)
        if found and any(map(str.isalnum, inner := found[found.lastindex or 0])):
            return undecorated(inner)
    return word


def collection_in(cell: str) -> list[Value] | dict[str, Value] | None:
    """The list or map that is printed in a cell of labels. None if it is no collection."""
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(cell)) else cell
    try:
        found = read_collection(text) if may_be_collection(text) else None
    except ValueError:
        return None
    if isinstance(found, dict):
        answers = [it for key, it in found.items() if key.lower() in _ANSWER_KEYS]
        if len(answers) == 1 and isinstance(answers[0], list):
            return answers[0]
    return found


def answer_in(entries: dict[str, Value]) -> Value:
    """The class in a map such as {"label": "a", "reason": "..."}, or else the map itself."""
    answers = [it for key, it in entries.items() if key.lower() in _ANSWER_KEYS]
    return answers[0] if len(answers) == 1 else entries


def is_bin(found: Value) -> bool:
    """Whether a printed list may be a range such as [0,10], as R and pandas name a class."""
    ends = found if isinstance(found, list) and len(found) == 2 else [None]
    return all(isinstance(it, Bare) and not it.is_word for it in ends)


def only_label(cell: str) -> str | None:
    """The one label in a cell, which may be a printed list or map. None if it holds more."""
    found: Value = collection_in(cell)
    if found is None or is_bin(found):
        return cell
    if isinstance(found, dict):
        found = answer_in(found)
    elif len(found) < 2:
        found = found[0] if found else None
    return None if isinstance(found, list | dict) else found or ""


def is_list_of(field: str, name: str) -> bool:
    """Whether `field` holds the items of the label `name`, as a list or under an answer's key."""
    rest = folded(field).removeprefix(folded(name))
    return rest.endswith(LIST_SUFFIX) and rest[1:-2] in ("", *_ANSWER_KEYS) and rest != "[][]"


def _never(word: str) -> bool:
    """Not a lambda, since a model must pickle."""
    return False


class LabelNormaliser(DeclaredState):
    """Gives all spellings of a label one name, and remembers which it folded.

    A word that the model already has as a name is left alone, so a stored model keeps its classes.
    """

    declared: Kept[list[str]]  # what the codes 0, 1, 2... mean, if a source has said so
    _folded: Kept[list[str]]

    def __init__(self, is_known: Callable[[str], bool] = _never) -> None:
        self.is_known, self.declared, self._folded = is_known, [], []

    def name(self, word: str) -> str:
        """The name that `word` stands for."""
        name = undecorated(word)
        if (name == word.strip() and name.isascii()) or self.is_known(word):
            return word.strip()
        if name == word.strip():
            return unicodedata.normalize("NFC", name)
        if word not in self._folded and len(word) <= MAX_NAME_BYTES:
            self._folded = sorted([*self._folded, word])[:_MOST_FOLDED]
        return name

    def codes(self, records: Records, cells: Ints) -> list[str]:
        """The names that whole numbers in these cells stand for, if any were declared."""
        if records.class_names and len(cells):
            names = records.class_names.get(records.fields[records.cells.field[cells[0]]], [])
            self.declared = self.declared or names
            return names or self.declared
        return self.declared

    def spellings(self, records: Records, cells: Ints) -> tuple[list[str], Ints]:
        """`distinct`, with each declared code as its name, and -1 beside those as no label."""
        words, which = distinct(records, cells)
        if codes := self.codes(records, cells):
            meanings = {str(code): name for code, name in enumerate(codes)}
            if not any(map(self.is_known, meanings.keys() - codes)):  # it learned the numbers
                is_own = records.class_names and not records.cells.quoted[cells].any()
                spelled = () if is_own else codes
                words = [it if it in spelled else meanings.get(it, it) for it in words]
            words = ["" if it == "-1" and not self.is_known(it) else it for it in words]
        return words, which

    def report(self) -> dict[str, list[str]]:
        """Each name with the spellings that were folded into it."""
        spellings: dict[str, list[str]] = {}
        names: dict[str, str] = {}
        for word in self._folded:
            name = names.setdefault(folded(undecorated(word)), undecorated(word))
            spellings.setdefault(name, []).append(word)
        return spellings

    def notices(self, names: Sequence[str] = ()) -> Iterator[Notice]:
        """What was folded, and which of the model's `names` look like several."""
        if self._folded:
            examples = [f"{word!r} as {undecorated(word)!r}" for word in self._folded]
            text = f"Some labels were read without their decoration: {listing(examples, 5)}."
            yield Notice("labels_folded", text)
        if refusal := next(filter(_REFUSAL.match, names), None):
            text = f"The label {refusal!r} looks like a refusal. If so, name it with"
            yield Notice("label_is_refusal", f"{text} {mention('abstain')}.")
        known = set(map(folded, names))
        if prefixed := next((it for it in names if folded(it.partition(": ")[2]) in known), None):
            text = f"The label {prefixed!r} looks like another with a prefix, but counts apart."
            yield Notice("label_has_prefix", f"{text} Take the prefix off in the log.")
        if joined := _joined(tuple(names)):
            yield Notice(
                "labels_joined",
                f"The label {joined[0]!r} looks like several that are joined. If so, give "
                f"{mention('label_separator')} {joined[1]!r}.",
            )

    def merge(self, parts: Sequence[Self]) -> None:
        self.declared = next(filter(None, (it.declared for it in (self, *parts))), [])
        self._folded = sorted({word for it in parts for word in it._folded})[:_MOST_FOLDED]


@lru_cache(maxsize=1)
def _joined(names: tuple[str, ...]) -> tuple[str, str] | None:
    """A name and its separator, if each part is a name too, or stands both first and later."""
    for separator in _SEPARATORS:
        split = {name: [folded(it) for it in name.split(separator)] for name in names}
        places: dict[str, set[str]] = defaultdict(set)
        for first, *others in split.values():
            places[first] |= {"first"} if others else {"first", "later"}
            for part in others:
                places[part].add("later")
        for name, parts in split.items():
            if len(set(parts)) > 1 and all(it and len(places[it]) == 2 for it in parts):
                return name, separator
    return None
