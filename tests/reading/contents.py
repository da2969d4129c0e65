"""Records and sources as plain Python, to compare them."""

import math
from contextlib import closing

from unflip_connectors.files.options import FileOptions
from unflip_connectors.opening import SourceSpec


def contents(records):
    """Each record as its problem, or as the field and the number or text of each cell."""

    def cell(at):
        number = float(records.cells.number[at])
        value = records.spelling(at) if math.isnan(number) else number
        return records.fields[records.cells.field[at]], value

    starts = records.cells.starts
    return [
        records.problems.get(row) or [cell(at) for at in range(starts[row], starts[row + 1])]
        for row in range(len(records))
    ]


def opened(*paths, **options):
    return closing(SourceSpec(tuple(map(str, paths)), FileOptions(**options)).open())


def blocks(source, size=50):
    while (block := source.read(size)) is not None:
        yield block


def rest_of(source, size=50):
    return [row for block in blocks(source, size) for row in contents(block.records)]


def read(*paths, **options):
    with opened(*paths, **options) as source:
        return rest_of(source)


def mutated(chance, text: bytes, alphabet: bytes) -> bytes:
    data = bytearray(text)
    for _ in range(chance.randint(0, 3)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.randint(0, 2)] = bytes(
            chance.choices(alphabet, k=chance.randint(0, 2))
        )
    return bytes(data)
