"""Decimal text to the nearest double, in compiled code. It agrees with `float` to the last bit."""

from fractions import Fraction

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import LOWER_CASE_BIT, LOWER_E, MINUS, PLUS, ZERO, byte_at, is_digit
from unflip_records.jit import inlined

ASK_PYTHON = np.inf  # stands for a number that is too long, too large or too close to call

_MAX_DIGITS = 18  # fit in 63 bits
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
    if digits < 1 << 53 and -22 <= power <= 0:  # both are exact, so one division rounds correctly
        return float(digits / _POWER_HEADS[_MAX_POWER - power])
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
        while at < stop and is_digit(byte_at(text, at)):
            digits = digits * 10 + (byte_at(text, at) - ZERO)
            at += 1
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
