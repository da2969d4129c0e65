"""ARFF files as records: dense and sparse, with labels named by Mulan's XML or MEKA's -C."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from unflip_connectors.files.libsvm import MAX_FILLED
from unflip_records.errors import InputError
from unflip_records.limits import MAX_RECORD_BYTES, TOO_LONG
from unflip_records.objects import Event, from_objects
from unflip_records.records import Problem, Records

DATA_LINE = re.compile(rb"^[ \t]*@data[^\n]*\n", re.I | re.M)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_VALUE = re.compile(rf"(?:^|,)\s*+({_QUOTED}|[^,]*+)\s*+(?=,|$)")
_PAIR = re.compile(rf"(?:^|,)\s*+(?:(\d{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?=,|$)|[^,]*+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Header(NamedTuple):
    attributes: list[str]
    omitted: dict[str, str]  # the value of each attribute that a sparse row does not name
    tags: list[str]  # the attributes that are labels of a multi-label set
    label: str


def read_header(path: str, text: str, label: str) -> Header:
    declared = [found.groups() for found in map(_ATTRIBUTE.match, text.splitlines()) if found]
    if not declared:
        raise InputError(f"{path}: no @attribute lines before @data.")
    attributes = [_unquoted(name) for name, _ in declared]
    if len(set(attributes)) < len(attributes):
        raise InputError(f"{path}: two attributes have the same name. Rename one.")
    tags = _tags(path, text, attributes)
    if not tags and label == "label" and label not in map(str.casefold, attributes):
        attributes[-1] = label  # by convention the class comes last
    is_narrow = len(attributes) - len(tags) <= MAX_FILLED
    omitted = {}
    for name, (_, kind) in zip(attributes, declared, strict=True):
        value = _unquoted(_VALUE.findall(kind.strip("{} "))[0]) if kind.startswith("{") else "0"
        if name not in tags and (is_narrow or value != "0" or name.casefold() == label.casefold()):
            omitted[name] = value
    return Header(attributes, omitted, tags, label)


def parse_rows(rows: Iterable[bytes], header: Header) -> Records:
    tags = frozenset(header.tags)
    return from_objects(_event(row, header, tags) for row in rows)


def _tags(path: str, text: str, attributes: list[str]) -> list[str]:
    stem = Path(path).name.split(".arff")[0]
    for name in (stem, re.sub(r"[-_](train|test|sparse)$", "", stem)):
        xml = Path(path).parent / f"{name}.xml"
        if xml.is_file():
            try:
                elements = ElementTree.parse(xml).iter()
            except (ElementTree.ParseError, OSError) as error:
                raise InputError(f"{xml}: not a Mulan label file: {error}.") from error
            tags = [
                element.get("name", "") for element in elements if element.tag.endswith("label")
            ]
            if unknown := sorted(set(tags) - set(attributes)):
                raise InputError(f"{xml}: the label {unknown[0]!r} is no attribute of {path}.")
            return tags
    meka = re.search(r"^\s*@relation.*\s-C\s+(-?\d{1,9})", text, re.I | re.M)
    count = int(meka[1]) if meka else 0
    return attributes[count:] if count < 0 else attributes[:count]


def _event(raw: bytes, header: Header, tags: frozenset[str]) -> Event | Problem:
    if len(raw) > MAX_RECORD_BYTES:
        return TOO_LONG
    row, names = raw.decode(errors="replace").strip(), header.attributes
    if row.startswith("{"):
        pairs = _PAIR.findall(row[1:-1]) if row[1:-1].strip() else []
        if not row.endswith("}") or not all(
            index and int(index) < len(names) for index, _ in pairs
        ):
            return Problem(
                "malformed", f"it is not '{{index value, ...}}' with indices below {len(names)}"
            )
        values = {
            **header.omitted,
            **{names[int(index)]: _unquoted(value) for index, value in pairs},
        }
    else:
        cells = _VALUE.findall(row)
        if len(cells) != len(names):
            return Problem("cell_count", f"it has {len(cells)} values for {len(names)} attributes")
        values = dict(zip(names, map(_unquoted, cells), strict=True))
    if not tags:
        return values
    given = {name: value for name, value in values.items() if name in tags}
    if unknown := [name for name, value in given.items() if value not in ("0", "1", "?")]:
        return Problem("bad_label", f"{unknown[0]} is {given[unknown[0]][:40]!r}, and not 0 or 1")
    features = {name: value for name, value in values.items() if name not in tags}
    is_unlabelled = len(given) == len(tags) and set(given.values()) == {"?"}
    present = None if is_unlabelled else [name for name, value in given.items() if value == "1"]
    return {**features, header.label: present}


def _unquoted(value: str) -> str:
    value = value.strip()
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "'\"":
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])
