"""The bytes that the compiled scanners look for."""

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.jit import inlined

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
