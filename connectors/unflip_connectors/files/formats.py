"""Which text format a file has, and the splitter and parser for each."""

import codecs
import re
from importlib import import_module
from pathlib import PurePath
from typing import Any, NamedTuple, Protocol

import numpy as np

from unflip_connectors.files import arff, delimited
from unflip_connectors.files.delimited import Dialect
from unflip_connectors.files.dialect import continues, find_dialect
from unflip_connectors.files.headers import until_header
from unflip_connectors.files.options import LINE_FORMATS, FileOptions
from unflip_connectors.files.spans import Spans, Syntax, split_json_values, split_lines
from unflip_records.arrays import Ints
from unflip_records.characters import SPACE
from unflip_records.errors import InputError
from unflip_records.json_lines import parse_spans
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.records import Records


class LineFormat(Protocol):
    """What the module of a format in `LINE_FORMATS` holds."""

    SUFFIXES: tuple[str, ...]
    COMMENT: str | None  # the character that starts a line to pass over

    def claims(self, lines: list[str], options: FileOptions) -> bool:
        """Whether a file with no telling name, and with these first lines, has this format."""

    def find_layout(self, sample: str, options: FileOptions) -> dict[str, Any]:
        """The further arguments of `parse_lines`, as JSON values."""

    def parse_lines(self, data: bytes, begins: Ints, ends: Ints, **layout: Any) -> Records: ...


_LINED: dict[str, LineFormat] = {
    name: import_module(f"unflip_connectors.files.{module}")
    for name, module in LINE_FORMATS.items()
}
_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "csv",  # the delimiter is found from the rows, which are wrong less often than names
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".arff": "arff",
    **{suffix: name for name, lined in _LINED.items() for suffix in lined.SUFFIXES},
}
_COMMENT = {"arff": ord("%"), **{n: ord(it.COMMENT) for n, it in _LINED.items() if it.COMMENT}}
_SAMPLE_BYTES = 256 << 10  # from which the format is found
_FENCE = re.compile(rb"```\w*\s*")
_JSON = re.compile(r'\s*([{\[]|"\{\s*\\")')
_NOT_LINE_BY_LINE = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\[[ \t]*\r?\n|\{[ \t]*\r?\n\s*\")")


class Format(NamedTuple):
    """All that is needed to go on reading a file at any record.

    Positions store it, so the keys of `details`, which are a parser's parameters, are part of the
    checkpoint format.
    """

    name: str  # csv, jsonl, json, arff, or one of LINE_FORMATS
    newline: str
    details: dict[str, Any]

    @property
    def is_json(self) -> bool:
        return self.name in ("json", "jsonl")

    def split(self, data: bytes, label: str, *, final: bool) -> tuple[Spans, "Format"]:
        """The records in `data` as far as any new header, and the format after them."""
        if self.name == "json":
            return split_json_values(data, final), self
        if self.name == "csv":
            dialect = Dialect(**self.details)
            spans = _unfenced(data, split_lines(data, ord(self.newline), dialect.syntax, final))
            spans, after = until_header(data, spans, dialect, label)
            return spans, self._replace(details=after._asdict()) if after else self
        spans = split_lines(data, ord(self.newline), Syntax(), final)
        if self.name not in _COMMENT:
            return _unfenced(data, spans), self
        firsts = np.frombuffer(data, np.uint8)[spans.begins]
        for row in np.flatnonzero(firsts <= SPACE).tolist():  # an indented line
            firsts[row] = (data[spans.begins[row] : spans.ends[row]].lstrip() or b" ")[0]
        return spans.only(firsts != _COMMENT[self.name]), self

    def parse(self, data: bytes, begins: Ints, ends: Ints) -> Records:
        if self.name == "csv":
            return delimited.parse_rows(data, begins, ends, Dialect(**self.details))
        if self.name in _LINED:
            return _LINED[self.name].parse_lines(data, begins, ends, **self.details)
        if self.name == "arff":
            rows = (data[begin:end] for begin, end in zip(begins, ends, strict=True))
            return arff.parse_rows(rows, arff.Header(**self.details))
        return parse_spans(data, begins, ends)


def _unfenced(data: bytes, spans: Spans) -> Spans:
    """Without the lines with which a language model opens and closes a block of code."""
    is_fence = np.frombuffer(data, np.uint8)[spans.begins] == ord("`")
    for row in np.flatnonzero(is_fence).tolist():
        is_fence[row] = bool(_FENCE.fullmatch(data, spans.begins[row], spans.ends[row]))
    return spans.only(~is_fence) if is_fence.any() else spans


def format_name(path: str, head: bytes, options: FileOptions, before: Format | None) -> str:
    """From the option, else from the file's name, else from its first bytes."""
    text = head[: 1 << 16].decode("utf-8-sig", "replace")
    suffixes = [suffix.lower() for suffix in PurePath(path).suffixes[-2:]]
    name = options.format or next((_BY_SUFFIX[s] for s in suffixes[::-1] if s in _BY_SUFFIX), None)
    if name in ("json", "jsonl") or (name is None and _JSON.match(text)):
        return "json" if _NOT_LINE_BY_LINE.match(text) else "jsonl"
    if name is not None:
        return "csv" if name == "tsv" else name
    if re.search(r"^\s*@(relation|attribute)\s", text, re.I | re.M):
        return "arff"
    if before and not before.is_json:
        return before.name
    lines = [line for line in text.splitlines()[:20] if line.strip() and not line.startswith("#")]
    starts = [line[:4096].rsplit(" ", len(line) > 4096)[0] for line in lines[:3]]
    return next((name for name, lined in _LINED.items() if lined.claims(starts, options)), "csv")


def sample_of(
    path: str, name: str, head: bytes, before: Format | None, *, is_whole: bool, is_all: bool
) -> bytes | None:
    """The whole lines to find the format from, or None if more must come first.

    `is_whole` if `head` is the whole file, and `is_all` if it is all that there is for now.
    """
    size = _SAMPLE_BYTES
    if name == "arff":
        data_line = arff.DATA_LINE.search(head)
        size = data_line.end() if data_line else MAX_RECORD_BYTES
    if name not in ("json", "jsonl") and not is_whole:
        breaks = max(head.count(b"\n"), head.count(b"\r"))
        goes_on = is_all and breaks and _goes_on(before, name, head.decode("utf-8-sig", "replace"))
        is_enough = goes_on or (breaks > 1 and (len(head) >= size or (is_all and name != "arff")))
        if len(head) <= MAX_RECORD_BYTES and not is_enough:
            return None
        if not breaks:
            raise InputError(f"{path} line 1: {TOO_LONG.detail}.")
    if len(head) <= size and is_whole:
        return head
    is_long = head.count(b"\n", 0, size) > 1
    end = head.rfind(b"\n", 0, size) if is_long else max(head.rfind(b"\n"), head.rfind(b"\r"))
    return head[: end + 1] or head


def find_format(
    path: str, name: str, head: bytes, options: FileOptions, before: Format | None
) -> tuple[Format, int]:
    """The format of a file that starts with the whole lines `head`, and its header's length."""
    skipped = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    newline = "\r" if b"\r" in head and head.count(b"\r") > 2 * head.count(b"\n") else "\n"
    if name != "csv":
        options.warn_if_unused(path)
    if name in ("json", "jsonl"):
        return Format(name, newline, {}), skipped
    text = head[skipped:].decode(errors="replace")
    if before and _goes_on(before, name, text):
        return before, skipped
    if name == "csv":
        if "\0\0" in text[:4096]:
            raise InputError(f"{path}: this is not a text file. If it is, name its --encoding.")
        delimiter = options.delimiter or ("\t" if options.format == "tsv" else None)
        dialect, header_lines = find_dialect(path, text, options, delimiter)
        details, header = dialect._asdict(), head[skipped:].splitlines(keepends=True)[:header_lines]
        skipped += sum(map(len, header))
    elif name in _LINED:
        details = _LINED[name].find_layout(text, options)
    else:
        data_line = arff.DATA_LINE.search(head.replace(newline.encode(), b"\n") + b"\n")
        if data_line is None:
            raise InputError(f"{path}: no @data line, which every ARFF file has.")
        declarations = head[skipped : data_line.start()].decode(errors="replace")
        details = arff.read_header(path, declarations, options.label)._asdict()
        skipped = min(data_line.end(), len(head))
    return Format(name, newline, details), skipped


def _goes_on(before: Format | None, name: str, text: str) -> bool:
    """Whether a rotated log's new file has no header, as when its writer knows of no rotation."""
    if before is None or before.name != name:
        return False
    if name == "csv":
        return continues(text, Dialect(**before.details))
    return name != "arff" or not text.lstrip().startswith(("@", "%"))
