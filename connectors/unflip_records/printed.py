"""A list, set or map that a program printed into a cell. Labels and features share this reader."""

import json
import re
from contextlib import suppress

from unflip_records.limits import MAX_DEPTH

Value = str | list["Value"] | dict[str, "Value"] | None

# What Python, NumPy, PyTorch, R, Scala and SQL write before the bracket.
_CALL = (
    r"(?:\w+\.)?(?:array|ARRAY|tensor|list|tuple|set|frozenset|c|List|Set|Seq|Map|Vector"
    r"|DenseVector|WrappedArray|ArraySeq|ArrayBuffer)"
)
_OPENING = re.compile(rf"({_CALL}(?=[\[(]))?([\[({{])")
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_SCALAR_CALL = re.compile(r"(?:np|numpy)\.\w+\(")
_EMPTY_IN_R = re.compile(r"(character|numeric|integer|logical)\(0\)")
_QUOTED = re.compile(r"""[bu]?('(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+")""", re.S)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_BARE = re.compile(r"""(?!['"])(?:[^,\[\](){}]++|\([^()]*+\))++""")
_BARE_KEY = re.compile(r"""([^,\[\](){}'"=]+?)(?: -> |=|: )""")
_KEYWORD = re.compile(r"(?:dtype|shape|device|requires_grad|grad_fn)=(?:[^,()]++|\([^()]*+\))++")
_AFTER_KEY = re.compile(r"\s*(?::|=>?|->)")
_SPACES = re.compile(r"\s*")
_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|nan|NaN|inf|Inf)"
_SCALAR = re.compile(rf"{_NUMBER}|[Tt]rue|TRUE|[Ff]alse|FALSE")
_SPACED = re.compile(
    rf"(?:(?:{_SCALAR.pattern}|None|\.\.\.)(?:\s++|(?=[,\])}}])))++(?=[,\])}}'\"])"
)
_NULLS = ("None", "null", "NULL", "nan", "NaN", "NA", "<NA>")


class Bare(str):
    """An item without quotes, as it was spelled: a number, a truth value or a word."""

    @property
    def is_word(self) -> bool:
        return _SCALAR.fullmatch(self) is None


class AbbreviatedError(ValueError):
    """The printer wrote `...` in the place of some items, as NumPy does past 1,000."""


def may_be_collection(text: str) -> bool:
    """Whether `text` begins and ends as a collection does."""
    opening = _OPENING.match(text)
    return text.endswith(_CLOSING[opening[2]]) if opening else bool(_EMPTY_IN_R.fullmatch(text))


def read_collection(text: str) -> list[Value] | dict[str, Value]:
    """The items of a collection as JSON, Python, NumPy, R, Spark or a database prints it.

    Sets and tuples are lists. Raises ValueError for any other text.

    >>> [read_collection(it) for it in ("['a' 'b c']", '{a,"b c"}', "array([1., 2.])")]
    [['a', 'b c'], ['a', 'b c'], ['1.', '2.']]
    """
    parser = _CollectionParser(text)
    found = parser.value(0)
    if parser.at < len(text) or not isinstance(found, list | dict):
        raise ValueError("no collection")
    return found


class _CollectionParser:
    """Reads values from left to right. `at` is how far it has come."""

    def __init__(self, text: str) -> None:
        self._text, self.at = text, 0

    def value(self, depth: int) -> Value:
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        self._take(_SPACES)
        if quoted := self._take(_QUOTED):
            return _unquoted(quoted[1])
        if self._take(_EMPTY_IN_R):
            return []
        if self._take(_SCALAR_CALL):
            return next(iter(self._items(")", depth)), None)
        if opening := self._take(_OPENING):
            is_map = (opening[2] == "{" or opening[1] == "Map") and self._has_key()
            closing = _CLOSING[opening[2]]
            if is_map:
                return self._entries(closing, depth)
            items = self._items(closing, depth)
            is_wrapper = opening[1] and opening[2] == "(" and len(items) == 1
            return items[0] if is_wrapper and isinstance(items[0], list) else items
        if bare := self._take(_BARE):
            return _bare(bare[0].strip())
        raise ValueError("no value")

    def _items(self, closing: str, depth: int) -> list[Value]:
        """NumPy parts its items by spaces alone. Words without quotes are parted only by commas."""
        items: list[Value] = []
        while not self._closes(closing, is_first=not items):
            if closing == ")" and items and self._take(_KEYWORD):
                continue
            if spaced := self._take(_SPACED):
                if "..." in (words := spaced[0].split()) and (items or len(words) > 1):
                    raise AbbreviatedError
                items += map(_bare, words)
            else:
                items.append(self.value(depth + 1))
        return items

    def _entries(self, closing: str, depth: int) -> dict[str, Value]:
        entries: dict[str, Value] = {}
        while not self._closes(closing, is_first=not entries):
            if (key := self._key()) is None:
                raise ValueError("no key")
            entries[key] = self.value(depth + 1)
        return entries

    def _has_key(self) -> bool:
        self._take(_SPACES)
        start, key = self.at, self._key()
        self.at = start
        return key is not None

    def _key(self) -> str | None:
        if quoted := self._take(_QUOTED):
            return _unquoted(quoted[1]) if self._take(_AFTER_KEY) else None
        bare = self._take(_BARE_KEY)
        return bare and bare[1].strip()

    def _closes(self, closing: str, *, is_first: bool) -> bool:
        """Pass what stands between two items, and say whether the bracket closes there."""
        start = self.at
        self._take(_SPACES)
        if not is_first and self._text.startswith(",", self.at):
            self.at += 1
            self._take(_SPACES)
        if self._text.startswith(closing, self.at):
            self.at += 1
            return True
        if not (is_first or self.at > start or self._text[start - 1].isspace()):
            raise ValueError("no separator")
        return False

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self.at):
            self.at = found.end()
        return found


def _bare(word: str) -> Bare | None:
    return None if word in _NULLS else Bare(word)


def _unquoted(quoted: str) -> str:
    """With the escapes of JSON and Python, or a quote doubled as in SQL."""
    if "\\" not in quoted:
        return quoted[1:-1].replace(2 * quoted[0], quoted[0])
    with suppress(ValueError):
        return str(json.loads(quoted))  # which joins surrogate pairs
    return _ESCAPE.sub(
        lambda it: chr(int(it[1][1:], 16)) if len(it[1]) > 1 else _ESCAPED.get(it[1], it[1]),
        quoted[1:-1],
    )
