"""Which text format a file has, and the splitter and parser for each."""

import codecs
import re
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from unflip_connectors.files import arff, delimited, libsvm
from unflip_connectors.files.dialect import find_dialect
from unflip_connectors.files.options import FileOptions
from unflip_connectors.files.splitting import Spans, split_json_values, split_lines
from unflip_records.arrays import Ints
from unflip_records.errors import InputError
from unflip_records.json_lines import parse_spans
from unflip_records.records import Records

_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "csv",  # the delimiter is found from the rows, which are wrong less often than names
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".arff": "arff",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
}
_COMMENT = {"arff": ord("%"), "libsvm": ord("#")}
_NO_DELIMITER = -1
_NOT_LINE_BY_LINE = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\[[ \t]*\r?\n|\{[ \t]*\r?\n\s*\")")


class Format(NamedTuple):
    """All that is needed to go on reading a file at any record.

    Positions store it, so the keys of `details`, which are a parser's parameters, are part of the
    checkpoint format.
    """

    name: str  # csv, jsonl, json, libsvm or arff
    newline: str
    details: dict[str, Any]

    def split(self, data: bytes, *, final: bool) -> Spans:
        if self.name == "json":
            return split_json_values(data, final)
        delimiter, width = _NO_DELIMITER, 0
        if self.name == "csv":
            delimiter, width = ord(self.details["delimiter"]), len(self.details["columns"])
        spans = split_lines(data, ord(self.newline), delimiter, width, final)
        if self.name not in _COMMENT:
            return spans
        kept = np.frombuffer(data, np.uint8)[spans.begins] != _COMMENT[self.name]
        return spans._replace(
            begins=spans.begins[kept], ends=spans.ends[kept], lines=spans.lines[kept]
        )

    def parse(self, data: bytes, begins: Ints, ends: Ints) -> Records:
        if self.name == "csv":
            return delimited.parse_rows(data, begins, ends, **self.details)
        if self.name == "libsvm":
            return libsvm.parse_lines(data, begins, ends, **self.details)
        if self.name == "arff":
            rows = (data[begin:end] for begin, end in zip(begins, ends, strict=True))
            return arff.parse_rows(rows, arff.Header(**self.details))
        return parse_spans(data, begins, ends)


def format_name(path: str, head: bytes, options: FileOptions) -> str:
    """From the option, else from the file's name, else from its first bytes."""
    text = decoded(head.removeprefix(codecs.BOM_UTF8)[: 1 << 16])
    suffixes = [suffix.lower() for suffix in PurePath(path).suffixes[-2:]]
    name = options.format or next((_BY_SUFFIX[s] for s in suffixes[::-1] if s in _BY_SUFFIX), None)
    if name in ("json", "jsonl") or (name is None and text.lstrip().startswith(("{", "["))):
        return "json" if _NOT_LINE_BY_LINE.match(text) else "jsonl"
    if name is not None:
        return "csv" if name == "tsv" else name
    if re.search(r"^\s*@(relation|attribute)\s", text, re.I | re.M):
        return "arff"
    lines = [line for line in text.splitlines()[:20] if line.strip() and not line.startswith("#")]
    return (
        "libsvm"
        if any(
            libsvm.LINE.fullmatch(line[:4096].rsplit(" ", len(line) > 4096)[0])
            for line in lines[:3]
        )
        else "csv"
    )


def find_format(path: str, name: str, head: bytes, options: FileOptions) -> tuple[Format, int]:
    """The format of a file that starts with the whole lines `head`, and its header's length."""
    skipped = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    newline = "\r" if b"\r" in head and head.count(b"\r") > 2 * head.count(b"\n") else "\n"
    details: dict[str, Any] = {}
    if name == "csv":
        if b"\0\0" in head[:4096]:
            raise InputError(f"{path}: this is not a text file. If it is, name its --encoding.")
        delimiter = options.delimiter or ("\t" if options.format == "tsv" else None)
        details = find_dialect(path, decoded(head[skipped:]), options, delimiter)._asdict()
        skipped += sum(
            map(len, head[skipped:].splitlines(keepends=True)[: details.pop("header_lines")])
        )
    elif name == "libsvm":
        multilabel, filled = libsvm.find_layout(decoded(head[skipped:]))
        details = {"label": options.label, "multilabel": multilabel, "filled": filled}
    elif name == "arff":
        data_line = arff.DATA_LINE.search(head.replace(newline.encode(), b"\n") + b"\n")
        if data_line is None:
            raise InputError(f"{path}: no @data line, which every ARFF file has.")
        details = arff.read_header(
            path, decoded(head[skipped : data_line.start()]), options.label
        )._asdict()
        skipped = min(data_line.end(), len(head))
    return Format(name, newline, details), skipped


def decoded(text: bytes) -> str:
    """UTF-8, or else Windows-1252, which is what spreadsheets save."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        lines = text.splitlines(keepends=True)
        return "".join(map(decoded, lines)) if len(lines) > 1 else text.decode("cp1252", "replace")
