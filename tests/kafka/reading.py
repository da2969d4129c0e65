"""Numbered events, and ways to read them back."""

import json
import time

PATIENCE = 120


def events(*span: int) -> list[bytes]:
    """Events numbered like `range`."""
    return [json.dumps({"n": n}).encode() for n in range(*span)]


def numbers(*blocks) -> list[int]:
    """The number of each usable event, as the parser saw it."""
    return [
        int(block.records.cells.number[block.records.cells.starts[row]])
        for block in blocks
        for row in range(len(block.records))
        if row not in block.records.problems
    ]


def read_to_end(source, limit: int = 1000) -> list:
    blocks, deadline = [], time.monotonic() + PATIENCE
    while (block := source.read(limit)) is not None:
        assert len(block.records) <= limit
        assert time.monotonic() < deadline, "the source does not end"
        blocks.append(block)
    return blocks


def read_numbers(source, count: int) -> list[int]:
    """Read until `count` events have come."""
    found = []
    wait_until(
        lambda: found.extend(numbers(source.read(count - len(found)))) or len(found) >= count
    )
    return found


def read_past(source, *offsets: int) -> list[int]:
    """Read until the source stands at these offsets."""
    found = []

    def has_arrived() -> bool:
        found.extend(numbers(source.read(100)))
        return offsets_of(source.position()) == position(*offsets)

    wait_until(has_arrived)
    return found


def stored(source) -> dict:
    """Its position, as a checkpoint gives it back."""
    return json.loads(json.dumps(source.position()))


def wait_until(condition) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def position(*offsets: int) -> dict:
    return {"offsets": {str(partition): offset for partition, offset in enumerate(offsets)}}


def offsets_of(full: dict) -> dict:
    """A position without its epochs and topic id."""
    return {"offsets": full["offsets"]}


def rows(records) -> list:
    """Each record as its fields' spellings, or as the reason why it is not usable."""
    starts, fields = records.cells.starts, records.cells.field
    return [
        records.problems[row].reason
        if row in records.problems
        else {
            records.fields[fields[cell]]: records.spelling(cell)
            for cell in range(starts[row], starts[row + 1])
        }
        for row in range(len(records))
    ]
