"""Numbers as decimal text, in compiled code. Each `put_` returns the place after what it wrote."""

import math

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import LOWER_E, MINUS, PLUS, POINT, ZERO
from unflip_records.jit import inlined
from unflip_records.jit.bits import copy_bytes, high_product

LONGEST_NUMERAL = 24  # bytes, as in -1.2345678901234567e-100

_NULL = tuple(b"null")
_FRACTION_BITS, _BIAS = 52, 1075
_PLAIN_POINTS = -4, 16  # from 0.00001 up to 1e+16, a float is written with no exponent
_LEAST_POWER, _MOST_POWER = -292, 324
_TEN, _HUNDRED = np.uint64(10), np.uint64(100)
_TENS = 10 ** np.arange(20, dtype=np.uint64)
_PAIRS = np.frombuffer(b"".join(b"%02d" % pair for pair in range(100)), np.uint8)


@inlined
def _log2_of_ten_to(power: int) -> int:
    """Rounded down."""
    return power * 1741647 >> 19


def _leading_words(power: int) -> tuple[int, int]:
    """The first 128 bits of a power of ten, rounded up."""
    shift = 127 - _log2_of_ten_to(power)
    above, below = 10 ** max(power, 0) << max(shift, 0), 10 ** max(-power, 0) << max(-shift, 0)
    return divmod(int(-(-above // below)), 1 << 64)


_POWERS = np.array([*map(_leading_words, range(_LEAST_POWER, _MOST_POWER + 1))], np.uint64)


@inlined
def _digit_count(whole: np.uint64) -> int:
    count = 1
    for step in (16, 8, 4, 2, 1):
        if count + step <= len(_TENS) and whole >= _TENS[count + step - 1]:
            count += step
    return count


@inlined
def _put_digits(data: Bytes, at: int, whole: np.uint64, count: int) -> int:
    """The last `count` digits, with zeros before them if there are fewer."""
    for place in range(at + count - 2, at - 1, -2):
        copy_bytes(_PAIRS, 2 * np.int64(whole % _HUNDRED), 2, data, place)
        whole //= _HUNDRED
    if count & 1:
        data[at] = ZERO + np.int64(whole % _TEN)
    return at + count


@inlined
def put_integer(data: Bytes, at: int, whole: int) -> int:
    data[at], size = MINUS, np.uint64(abs(whole))
    return _put_digits(data, at + (whole < 0), size, _digit_count(size))


@inlined
def _scaled(factor: int, power: int) -> int:
    """The leading word of `factor` times a power of ten. It is odd if the rest is not zero."""
    high, low = _POWERS[power - _LEAST_POWER, 0], _POWERS[power - _LEAST_POWER, 1]
    word = np.uint64(factor)
    carried = high_product(low, word)
    rest = high * word + carried
    return int(np.int64(high_product(high, word)) + (rest < carried) | (rest > np.uint64(1)))


@inlined
def _shortest(value: float) -> tuple[int, int]:
    """The fewest digits, and their power of ten, that are read back as this positive float.

    This is Giulietti's Schubfach method. `lower`, `middle` and `upper` count quarters of the last
    digit: they are the float, and the bounds of all that rounds to it.
    """
    bits = int(np.float64(value).view(np.int64))
    fraction, biased = bits & (1 << _FRACTION_BITS) - 1, bits >> _FRACTION_BITS
    whole, exponent = fraction | (biased > 0) << _FRACTION_BITS, max(biased, 1) - _BIAS
    is_lopsided = fraction == 0 and biased > 1  # the float below is nearer than the one above
    power = exponent * 1262611 - is_lopsided * 524031 >> 22  # log10 of the gap between the bounds
    shift = exponent + _log2_of_ten_to(-power) + 1
    lower = _scaled(4 * whole - 2 + is_lopsided << shift, -power) + (whole & 1)
    middle = _scaled(4 * whole << shift, -power)
    upper = _scaled(4 * whole + 2 << shift, -power) - (whole & 1)
    digits = middle >> 2
    fewer = digits // 10
    fits_below, fits_above = lower <= 40 * fewer, 40 * fewer + 40 <= upper
    if fewer and fits_below != fits_above:
        return fewer + fits_above, power + 1
    fits_below, fits_above = lower <= 4 * digits, 4 * digits + 4 <= upper
    is_nearer_above = (middle & 3) + (digits & 1) > 2  # a tie goes to the even digit
    return digits + (is_nearer_above if fits_below == fits_above else fits_above), power


@inlined
def put_float(data: Bytes, at: int, value: float) -> int:
    """As in JSON, where all that is not finite is null."""
    if not math.isfinite(value):
        for offset, letter in enumerate(_NULL):
            data[at + offset] = letter
        return at + len(_NULL)
    data[at] = MINUS
    at += math.copysign(1.0, value) < 0
    digits, power = _shortest(abs(value)) if value else (0, 0)
    while digits and digits % 10 == 0:
        digits, power = digits // 10, power + 1
    point = _digit_count(np.uint64(digits)) + power  # digits before it
    if _PLAIN_POINTS[0] <= point <= _PLAIN_POINTS[1]:
        whole = np.uint64(digits) * _TENS[max(power + 1, 0)]
        return _put_decimal(data, at, whole, max(point, 1), max(-power, 1))
    at = _put_decimal(data, at, np.uint64(digits), 1, point - power - 1)
    data[at], data[at + 1] = LOWER_E, PLUS
    return put_integer(data, at + 1 + (point > 0), point - 1)


@inlined
def _put_decimal(data: Bytes, at: int, digits: np.uint64, before: int, after: int) -> int:
    """With so many digits before the point, and after it."""
    end = _put_digits(data, at + 1, digits, before + after)
    for place in range(at, at + before):
        data[place] = data[place + 1]
    data[at + before] = POINT
    return end - (after == 0)
