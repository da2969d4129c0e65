"""JSON strings and their escapes, in compiled code."""

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import BACKSLASH, LOWER_U, QUOTE, SPACE, byte_at
from unflip_records.jit import inlined

UNUSUAL = -1  # in place of a position
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(1 << 20), np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def _code_unit(text: Bytes, at: int, stop: int) -> int:
    """The value of the `\\uXXXX` at `at`; negative if there is none."""
    if at + 6 > stop or text[at] != BACKSLASH or text[at + 1] != LOWER_U:
        return -1
    unit = 0
    for digit in range(at + 2, at + 6):
        unit = unit * 16 + _HEX[text[digit]]
    return unit


@inlined
def _put_utf8(text: Bytes, out: int, point: int) -> int:
    extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    text[out] = point if extra == 0 else (0xFF80 >> extra) & 0xFF | point >> 6 * extra
    for index in range(1, extra + 1):
        text[out + index] = 0x80 | (point >> 6 * (extra - index)) & 0x3F
    return out + extra + 1


@inlined
def scan_string(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Unescape, in place, the string whose text begins at `at`: its new end, and what follows."""
    while at < stop and byte_at(text, at) >= SPACE and byte_at(text, at) not in (QUOTE, BACKSLASH):
        at += 1
    out = at
    while at < stop and byte_at(text, at) >= SPACE:
        byte = byte_at(text, at)
        if byte == QUOTE:
            return out, at + 1
        if byte != BACKSLASH:
            text[out] = byte
            out, at = out + 1, at + 1
        elif _ESCAPED[text[at + 1]]:
            text[out] = _ESCAPED[text[at + 1]]
            out, at = out + 1, at + 2
        else:
            point = _code_unit(text, at, stop)
            at += 6
            if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(text, at, stop) < 0xE000:
                point = 0x10000 + (point - 0xD800 << 10) + _code_unit(text, at, stop) - 0xDC00
                at += 6
            if point < 0 or 0xD800 <= point < 0xE000:
                break
            out = _put_utf8(text, out, point)
    return out, UNUSUAL
