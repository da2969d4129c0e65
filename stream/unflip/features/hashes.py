"""Feature names as 64-bit keys: FNV-1a steps from the field's key, then SplitMix64's finaliser.

Saved models hold these keys, so no function here may ever give another result.
"""

import hashlib

import numpy as np

from unflip_records.arrays import Bytes
from unflip_records.characters import SPACE, byte_at, is_no_break_space
from unflip_records.jit import inlined
from unflip_records.splitmix import finished

Key = np.uint64
# Each kind of feature starts from its own key, so that the category "7" is not the word "7".
CATEGORY, NUMBER_CATEGORY, WORD, LIST_PLACE, CALENDAR = range(256, 261)
_FNV_PRIME = np.uint64(0x100000001B3)
# By byte: how far it goes to making a value prose. 0xC2 may start a no-break space.
_MAY_BE_NO_BREAK = 1 << 32
_WORDINESS = np.select(
    [np.arange(256) <= SPACE, np.arange(256) == 0xC2, np.arange(256) >= 0xE0],
    [1, _MAY_BE_NO_BREAK, 2],
)


def field_key(name: str) -> int:
    """The key of a numeric field, from which the keys of its categories and words start."""
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest())


@inlined
def extended(key: Key, unit: int) -> Key:
    return (key ^ np.uint64(unit)) * _FNV_PRIME


@inlined
def _phrase_key(field: Key, text: Bytes, at: int, end: int) -> Key:
    """A no-break space counts as a plain one, since nobody can see which they have typed."""
    key = extended(field, CATEGORY)
    while at < end:
        is_no_break = at + 1 < end and is_no_break_space(text, at)
        key = extended(key, SPACE if is_no_break else byte_at(text, at))
        at += 1 + is_no_break
    return key


@inlined
def category_key(field: Key, number: float, text: Bytes, begin: int, end: int) -> tuple[Key, bool]:
    """A category's key, and whether it is surely too short to be prose, which one pass shows too.

    The key is the same for 5, 5.0 and "5", so that it does not depend on the file's format.
    """
    if abs(number) < 2.0**53:
        bits = np.float64(number + 0.0).view(np.int64)
        return finished(extended(finished(extended(field, NUMBER_CATEGORY)), bits)), True  # type: ignore[arg-type]
    key, wordiness = extended(field, CATEGORY), 0
    for at in range(begin, end):
        byte = byte_at(text, at)
        key, wordiness = extended(key, byte), wordiness + _WORDINESS[np.uint64(byte)]
    if wordiness >= _MAY_BE_NO_BREAK:
        key = _phrase_key(field, text, begin, end)
    return finished(key), wordiness < 2
