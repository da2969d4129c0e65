"""Decimal text to the nearest double, in compiled code. It agrees with `float` to the last bit."""

from fractions import Fraction

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import LOWER_CASE_BIT, LOWER_E, MINUS, PLUS, ZERO, byte_at, is_digit
from unflip_records.jit import inlined
from unflip_records.jit.bits import WORD_BYTES, lowest_bit, word_at

ASK_PYTHON = np.inf  # stands for a number that is too long, too large or too close to call

_MAX_DIGITS = 18  # fit in 63 bits
_FEW_DIGITS = 10**13  # well under 2**53, so that a column of full doubles always goes one way
_TENS = 10 ** np.arange(WORD_BYTES + 1)
_EACH_BYTE = np.uint64(0x0101010101010101)
_ZEROS = _EACH_BYTE * ZERO
_TO_HIGH_BIT = _EACH_BYTE * (0x80 - 10)  # sets it in a byte that is above 9
_MAX_POWER = 60
_POWERS = [Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1)]
# Each power of ten as the sum of two doubles, which together hold 106 bits.
_POWER_HEADS = np.array([float(power) for power in _POWERS])
_POWER_TAILS = np.array([float(power - Fraction(float(power))) for power in _POWERS])


@inlined
def _high_half(value: float) -> float:
    spread = value * 134217729.0
    return spread - (spread - value)


@inlined
def _times_power_of_ten(digits: int, power: int) -> float:
    if digits < _FEW_DIGITS and -22 <= power <= 0:  # both are exact, so a division rounds correctly
        return float(digits / _POWER_HEADS[np.uint64(_MAX_POWER - power)])
    if abs(power) > _MAX_POWER:
        return ASK_PYTHON
    head, ten = float(digits), _POWER_HEADS[_MAX_POWER + power]
    product = head * ten
    a, b = _high_half(head), _high_half(ten)  # Dekker's exact product
    rest = ((a * b - product) + a * (ten - b) + (head - a) * b) + (head - a) * (ten - b)
    rest += head * _POWER_TAILS[_MAX_POWER + power] + (digits - int(head)) * ten
    doubt = product * 1e-28
    nearest = product + (rest + doubt)
    return float(nearest) if nearest == product + (rest - doubt) else ASK_PYTHON


@inlined
def _eight_digits(word: np.uint64) -> int:
    """The number whose digits are the bytes of `word`, by pairs, then fours, then all."""
    word = (word * np.uint64(10 << 8 | 1)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100 << 16 | 1)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return np.int64((word * np.uint64(10_000 << 32 | 1)) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def _not_digits(word: np.uint64) -> np.uint64:
    """A 1 in the first byte that is above 9, and perhaps in later ones."""
    return (word + _TO_HIGH_BIT | word) >> np.uint64(7) & _EACH_BYTE


@inlined
def short_decimal(word: np.uint64, length: int, mark: int) -> float:
    """The number in the first bytes of `word`, or NaN unless they are just -123.45 or a part of it.

    It has no branch, so a loop over many words is vectorised.
    """
    byte, nothing = np.uint64(0xFF), np.uint64(0)
    is_negative = word & byte == np.uint64(MINUS)
    word = (word ^ _ZEROS) & ~(byte if is_negative else nothing)
    word <<= np.uint64(64 - 8 * length & 63)
    point = _not_digits(word)
    before = point - np.uint64(point != nothing)
    is_plain = (point & before == nothing) & (word & point * byte == point * np.uint64(mark ^ ZERO))
    digits = _eight_digits((word & before) << np.uint64(8) | word & ~(before | point * byte))
    value = np.int32(digits) / max(np.int32(_eight_digits(point)), np.int32(1))
    fits = (np.int64(is_negative) + (point != nothing) < length) & (length <= WORD_BYTES)
    return (-value if is_negative else value) if is_plain & fits else np.nan


@inlined
def _scan_digits(text: Bytes, at: int, stop: int, digits: int) -> tuple[int, int]:
    """`digits` with those from `at` on after them, and where they end."""
    while True:
        word = word_at(text, at) ^ _ZEROS
        count = min(lowest_bit(_not_digits(word)) >> 3, stop - at)
        half = np.uint64(32 - 4 * count)  # one shift cannot move all 64 bits
        digits = digits * _TENS[np.uint64(count)] + _eight_digits(word << half << half)
        at += count
        if count < WORD_BYTES:
            return digits, at


@inlined
def scan_decimal(text: Bytes, at: int, stop: int, mark: int) -> tuple[float, int]:
    """The number that starts at `at`, or NaN, and where it ends. `mark` is the decimal mark."""
    first = byte_at(text, at) if at < stop else 0
    at += (first == MINUS) | (first == PLUS)
    digits = count = power = 0
    start = at
    while at < stop and is_digit(byte_at(text, at)):
        digits = digits * 10 + (byte_at(text, at) - ZERO)
        at += 1
    count = at - start
    if at < stop and byte_at(text, at) == mark:
        at += 1
        fraction = at
        digits, at = _scan_digits(text, at, stop, digits)
        power = fraction - at
        count -= power
    if count == 0:
        return np.nan, at
    while count > _MAX_DIGITS and byte_at(text, start) in (ZERO, mark):
        count -= byte_at(text, start) == ZERO  # leading zeros take no room
        start += 1
    if at + 1 < stop and byte_at(text, at) | LOWER_CASE_BIT == LOWER_E:
        sign = byte_at(text, at + 1)
        end = at + 1 + ((sign == MINUS) | (sign == PLUS))
        exponent = 0
        while end < stop and is_digit(byte_at(text, end)):
            exponent = min(exponent * 10 + (byte_at(text, end) - ZERO), 1 << 40)
            end += 1
            at = end
        power += -exponent if sign == MINUS else exponent
    value = _times_power_of_ten(digits, power) if count <= _MAX_DIGITS else ASK_PYTHON
    return (-value if first == MINUS else value), at
