"""The bytes that the compiled scanners look for."""

import numpy as np

from unflip_records.arrays import Bytes, Ints
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import SPAN_BYTES, lowest_bit, places_of

SPACE, TAB, LINE_FEED, RETURN, END_OF_FILE = b" \t\n\r\x1a"
POINT, COMMA, PLUS, MINUS, ZERO, NINE, LOWER_E = b".,+-09e"
QUOTE, BACKSLASH, COLON, LOWER_U = b'"\\:u'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST = b"{}[]"
LOWER_CASE_BIT = 32


@inlined
def byte_at(text: Bytes, at: int) -> int:
    """An unsigned index spares the check for a negative one."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inlined
def is_no_break_space(text: Bytes, at: int) -> bool:
    """In UTF-8, so two bytes from `at` on must exist."""
    return byte_at(text, at) == 0xC2 and byte_at(text, at + 1) == 0xA0


@inlined
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


def find_byte(text: Bytes, byte: int) -> Ints:
    """Every place of `byte`."""
    places = np.empty(len(text) // SPAN_BYTES, np.int64)
    while (count := _find_byte(text, byte, places)) > len(places):
        places = np.empty(count, np.int64)
    return places[:count]


@compiled
def _find_byte(text: Bytes, byte: int, places: Ints) -> int:
    """Count them all, and list as many as there is room for."""
    count = 0
    for at in range(0, len(text), SPAN_BYTES):
        found = np.uint64(0)
        if at + SPAN_BYTES <= len(text):
            found = places_of(text, at, byte)
        else:
            for place in range(len(text) - at):
                found |= np.uint64(text[at + place] == byte) << np.uint64(place)
        while found:
            if count < len(places):
                places[count] = at + lowest_bit(found)
            count, found = count + 1, found & found - np.uint64(1)
    return count
