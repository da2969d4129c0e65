"""Events and labels that were waiting: from Python objects to format 2's journal of packed rows.

The layout and the hash are written out here, so that a change to today's join cannot alter them.
"""

import struct
from itertools import pairwise
from typing import Any

import numpy as np

from unflip.state import State

_FEATURE = np.dtype([("slot", "<i4"), ("value", "<f8"), ("measured", "?")])
_VERDICT = np.dtype([("score", "<f8"), ("predicted", "?")])
_QUEUES, _QUEUE_COUNT = {"events": 2, "delayed": 4, "labels": 3}, 6
_ENTRY = np.dtype(
    [
        ("key", "<u8"),
        *((name, "<i8") for name in ("start", "note", "arrived")),
        ("clock", "<f8"),
        *((name, "<i4") for name in ("size", "note_size", "head", "link")),
        *((name, "u1") for name in ("queue", "marks")),
    ]
)
_ENTRY_BYTES = 74  # with its share of the index
_DIGEST, _NUMBER, _ID, _PLACE, _DENSE, _SPARSE = 4, 5, 6, 9, 11, 12  # the labels are parts 0 to 2
_FIRST_TAG, _MOST_TAGS, _WORD = 1 << 12, 1 << 16, (1 << 64) - 1


def upgrade(job: State) -> None:
    """Replace the state of a job's join, in place."""
    old, settings = job["join"], job["settings"]
    settings["delay"] = str(settings["delay"]) if settings["delay"] else None
    has_places = any(place for name in _QUEUES for *_, place in old[name]["stamp"])
    writer = _JournalWriter(settings.get("task") == "multilabel", has_places)
    for name in _QUEUES:
        writer.add_queue(name, old[name], old["event_keys"])
    entries = np.array(writer.entries, _ENTRY)
    counts = np.bincount(entries["queue"], minlength=_QUEUE_COUNT)
    sizes = np.bincount(entries["queue"], entries["size"], _QUEUE_COUNT).astype(np.int64)
    kept = ("labels_taken", "arrivals", "clock", "expects_labels")
    tags = {"names": list(writer.tags), "left_out": writer.left_out} if writer.has_tags else {}
    job["join"] = {
        "tally": {**old["counts"], **{name: old[name] for name in kept}},
        "queues": {"count": counts, "bytes": sizes + _ENTRY_BYTES * counts},
        "journal": {
            "entries": {name: entries[name] for name in _ENTRY.names or ()},
            "data": np.frombuffer(writer.data, np.uint8),
            "notes": np.frombuffer(writer.notes, np.uint8),
        },
        "finished": np.array([_hash(_text(id_)) for id_ in old["finished"]], np.uint64),
        "packer": {"width": writer.width, "forms": list(writer.forms), "labels": tags},
        "clock": {},
    }


class _JournalWriter:
    """Collects rows. Each is a mask of the parts that it has, then their lengths and bytes."""

    def __init__(self, has_tags: bool, has_places: bool) -> None:
        self.has_tags, self._has_places = has_tags, has_places
        self.entries: list[tuple[float, ...]] = []
        self.data, self.notes = bytearray(), bytearray()  # the notes are first predictions
        self.tags: dict[str, int] = {}
        self.forms: dict[tuple[str, ...], int] = {(): 0}  # a source's name, and its units
        self.width = self.left_out = 0

    def add_queue(self, name: str, held: State, event_keys: list[Any]) -> None:
        if name != "labels":
            dense, sparse, verdicts = (_rows(held[it]) for it in ("dense", "sparse", "verdict"))
        for row, (stamp, answer) in enumerate(zip(held["stamp"], held["answer"], strict=True)):
            parts, note = {**self._label_parts(answer), **self._origin_parts(*stamp)}, b""
            if name != "labels":
                parts |= self._feature_parts(dense[row], sparse[row])
                verdict = np.frombuffer(verdicts[row], _VERDICT)
                note = verdict["score"].tobytes() + np.packbits(verdict["predicted"]).tobytes()
            # An event that had no id, or that of another, was held by its number.
            has_key = name == "labels" or (name == "events" and isinstance(event_keys[row], str))
            key, mask = _hash(parts.get(_ID, b"")) * has_key, sum(1 << it for it in parts)
            body = b"".join(_varint(len(it)) + it for _, it in sorted(parts.items()))
            times, sizes = (held["arrived"][row], held["clock"][row]), (2 + len(body), len(note))
            starts, chain = (len(self.data), len(self.notes)), (len(self.entries), -1)
            self.entries.append((key, *starts, *times, *sizes, *chain, _QUEUES[name], mask & 7))
            self.data += struct.pack("<H", mask) + body
            self.notes += note

    def _label_parts(self, answer: list[Any]) -> dict[int, bytes]:
        if not self.has_tags:
            return {part: struct.pack("b", sign) for part, sign in enumerate(answer) if sign}
        parts = {part: self._packed_tags(it) for part, it in enumerate(answer) if it is not None}
        if answer[0] is not None:
            parts[_DIGEST] = _digest(answer[0])
        return parts

    def _packed_tags(self, tags: dict[str, float]) -> bytes:
        packed = b""
        for tag, value in tags.items():
            if tag in self.tags or len(self.tags) < _MOST_TAGS:
                packed += _numbered(_FIRST_TAG + self.tags.setdefault(tag, len(self.tags)), value)
            else:
                self.left_out += 1
        return packed

    def _origin_parts(
        self, event: int, id_: str | int | None, place: State | None
    ) -> dict[int, bytes]:
        parts = {_NUMBER: struct.pack("<q", 2 * event + isinstance(id_, int))}
        if text := _text(id_):
            parts[_ID] = text
        if self._has_places:
            units = {unit: number for unit, number in (place or {}).items() if unit != "source"}
            form = self.forms.setdefault(
                (place["source"], *units) if place else (), len(self.forms)
            )
            parts[_PLACE] = struct.pack("<3q", *[form, *units.values(), 0, 0][:3])
        return parts

    def _feature_parts(self, dense: bytes, sparse: bytes) -> dict[int, bytes]:
        self.width = max(self.width, len(dense) // 8)
        features = np.frombuffer(sparse, _FEATURE).tolist()
        packed = b"".join(
            _numbered(2 * slot + measured, value) for slot, value, measured in features
        )
        return {_DENSE: dense, _SPARSE: packed} if packed else {_DENSE: dense}


def _rows(column: State) -> list[bytes]:
    data = column["bytes"].tobytes()
    return [data[start:stop] for start, stop in pairwise(column["starts"].tolist())]


def _text(id_: str | int | None) -> bytes:
    return b"" if id_ is None else str(id_).encode(errors="replace")


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _numbered(number: int, value: float) -> bytes:
    """The low two bits say whether the value is 1, is -1, or follows."""
    if value in (1, -1):
        return _varint(number << 2 | (value < 0))
    return _varint(number << 2 | 2) + struct.pack("<d", value)


def _digest(tags: dict[str, float]) -> bytes:
    """Equal for equal sets of tags, whatever their order and case."""
    total = 0
    for tag, value in tags.items():
        if value != -1:
            [bits] = struct.unpack("<Q", struct.pack("<d", value))
            total += _hash(struct.pack("<Q", _hash(_text(tag.casefold()) + b"\xff") ^ bits))
    return struct.pack("<Q", total & _WORD)


def _hash(text: bytes) -> int:
    key = _mixed(len(text))
    for start in range(0, len(text), 8):
        key = max(_mixed(key ^ int.from_bytes(text[start : start + 8], "little")), 1)
    return key


def _mixed(key: int) -> int:
    """SplitMix64's finaliser."""
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    key = (key ^ key >> 27) * 0x94D049BB133111EB & _WORD
    return key ^ key >> 31
