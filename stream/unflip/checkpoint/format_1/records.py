"""Format 1 stored a table of records as one matrix, whose columns had no names."""

from math import prod

from unflip.state import State
from unflip_records.arrays import Floats


def named(numbers: Floats, scalars: str = "", **arrays: tuple[int, ...]) -> State:
    """The matrix by field. The `arrays` came first, each with its shape, and then the scalars."""
    fields, column = {}, 0
    for name, shape in {**arrays, **dict.fromkeys(scalars.split(), ())}.items():
        fields[name] = numbers[:, column : column + prod(shape)].reshape(len(numbers), *shape)
        column += prod(shape)
    if column != numbers.shape[1]:
        raise ValueError(f"a table has {numbers.shape[1]} columns in place of {column}")
    return fields
