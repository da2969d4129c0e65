"""ARFF files as records: dense and sparse, with labels named by Mulan's XML or MEKA's -C."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unflip_connectors.files.compression import first_bytes, part_named
from unflip_records.errors import InputError
from unflip_records.limits import MAX_FILLED, MAX_RECORD_BYTES, TOO_LONG
from unflip_records.objects import Event, from_objects
from unflip_records.records import Declared, Problem, Records

DATA_LINE = re.compile(rb"^[ \t]*@data[^\n]*\n", re.I | re.M)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"^\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:{_QUOTED}|[^}}@])*+\}}|\w*)", re.I | re.M
)
# A quote opens only a value, and the sign in 7% opens no comment.
_UNCOMMENTED = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<=\d)%(?=\s*(?:,|$)))*+")
_WEIGHT = re.compile(r"[,\s]\{\s*([^\s{}'\"]+)\s*\}[,\s]*$")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_VALUE = re.compile(rf"(?:^|,)\s*+({_QUOTED}|[^,]*+)\s*+(?=,|$)")
_PAIR = re.compile(rf"(?:^|,)\s*+(?:(\d{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?=,|$)|[^,]*+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Header(NamedTuple):
    """What the declarations of an ARFF file say about its rows."""

    attributes: list[str]
    omitted: dict[str, str]  # the value of each attribute that a sparse row does not name
    tags: list[str]  # the attributes that are labels of a multi-label set
    label: str
    declared: Mapping[str, Declared] = {}


def read_header(path: str, text: str, label: str) -> Header:
    """The header, from the text before @data."""
    declared = _ATTRIBUTE.findall("\n".join(map(_uncommented, text.splitlines())))
    if not declared:
        raise InputError(f"{path}: no @attribute lines before @data.")
    attributes = [_unquoted(name) for name, _ in declared]
    if len(set(attributes)) < len(attributes):
        raise InputError(f"{path}: two attributes have the same name. Rename one.")
    if any(kind.lower() == "relational" for _, kind in declared):
        raise InputError(f"{path}: a relational attribute holds many instances, and is not read.")
    tags = _tags(path, text, attributes)
    if not tags and label == "label" and label not in map(str.casefold, attributes):
        attributes[-1] = label  # by convention the class comes last
    is_narrow = len(attributes) - len(tags) <= MAX_FILLED
    omitted: dict[str, str] = {}
    kinds: dict[str, Declared] = {}
    for name, (_, kind) in zip(attributes, declared, strict=True):
        values = _nominal_values(kind) if kind.startswith("{") else []
        value = values[0] if values else "0"
        if name not in tags and (is_narrow or value != "0" or name.casefold() == label.casefold()):
            omitted[name] = value
        is_indicator = not is_narrow and values == ["0", "1"]  # a word, which is there or not
        if is_indicator or kind.lower() in ("numeric", "real", "integer"):
            kinds[name] = "number"
        elif values:
            kinds[name] = "category"
    return Header(attributes, omitted, tags, label, kinds)


def parse_rows(rows: Iterable[bytes], header: Header) -> Records:
    """One record for each row."""
    tags = frozenset(header.tags)
    weighed = [_weighed(row, header, tags) for row in rows]
    records = from_objects(event for event, _ in weighed)
    records.declared = dict(header.declared)
    if any(weight != 1 for _, weight in weighed):
        records.weights = np.array([weight for _, weight in weighed])
    return records


def _nominal_values(kind: str) -> list[str]:
    listed = kind[1:-1].strip()
    values = _VALUE.findall(listed) if "," in listed else _WORD.findall(listed)
    return [_unquoted(value) for value in values if value.strip()]


def _uncommented(line: str) -> str:
    return (_UNCOMMENTED.findall(line)[0] if "%" in line else line).strip()


def _weighed(raw: bytes, header: Header, tags: frozenset[str]) -> tuple[Event | Problem, float]:
    if len(raw) > MAX_RECORD_BYTES:
        return TOO_LONG, 1.0
    row = _uncommented(raw.decode(errors="replace"))
    found = _WEIGHT.search(row, max(row.rfind("{") - 1, 0)) if "{" in row[1:] else None
    if found is None:
        return _event(row, header, tags), 1.0
    try:
        weight = float(found[1])
    except ValueError:
        return _event(row, header, tags), 1.0
    if not 0 <= weight < math.inf:
        return Problem("malformed", f"its weight is {found[1][:40]}, and not 0 or more"), 1.0
    return _event(row[: found.start()].rstrip(), header, tags), weight


def _cells(row: str, width: int) -> list[str]:
    """Commas come first, so that a value may hold a space without quotes. Weka takes either."""
    cells = _VALUE.findall(row)
    if "\t" in row and len(words := _WORD.findall(row)) == width:
        return words
    if len(cells) == width + 1 and not cells[-1]:
        return cells[:-1]
    if len(cells) == width and cells[-1]:
        return cells
    words = _WORD.findall(row)
    return words if len(words) == width or len(cells) == 1 else cells


def _tags(path: str, text: str, attributes: list[str]) -> list[str]:
    stem = Path(path).name.split(".arff")[0]
    for name in (stem, re.sub(r"[-_](train|test|sparse)$", "", stem)):
        xml = path.removesuffix(Path(path).name) + f"{name}.xml"
        if content := first_bytes(part_named(xml), MAX_RECORD_BYTES):
            from xml.etree import ElementTree

            try:
                elements = ElementTree.fromstring(content).iter()
            except ElementTree.ParseError as error:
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


def _event(row: str, header: Header, tags: frozenset[str]) -> Event | Problem:
    names = header.attributes
    if row.startswith("{"):
        row = row.rstrip(", \t")
        listed = row[1:-1].strip().removesuffix(",")
        pairs = _PAIR.findall(listed) if listed else []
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
        cells = _cells(row, len(names))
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
