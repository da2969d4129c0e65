"""Text in any script as words.

A word is a run of letters, marks and digits, without regard to case. Emoji and the characters of
scripts written without spaces count alone, and in pairs with the one before.
"""

import unicodedata
from functools import cache

import numpy as np

from unflip.features.hashing import WORD, Key, extended, finished
from unflip_records.arrays import Bytes, Indices
from unflip_records.characters import byte_at
from unflip_records.jit import inlined

_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x9FFF),  # kana and ideographs
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
)
_FIRST_EMOJI = 0x1F000  # from here on every character counts alone
_WORDS_IN_TEXT = 3
_UNSPACED_IN_TEXT = 6


@cache
def alphabet(ascii_only: bool) -> Indices:
    """By code point: its lower case if it is part of a word, -1 if it counts alone, else 0."""
    characters = list(map(chr, range(0x80 if ascii_only else _FIRST_EMOJI)))
    # Unicode 3.2 is the one version that every Python has. What came later is a letter, or in the
    # blocks of symbols a symbol.
    kinds = np.array(list(map(unicodedata.ucd_3_2_0.category, characters)))
    is_new, points = kinds == "Cn", np.arange(len(characters))
    lower = np.where(is_new, points, [ord(character.lower()[0]) for character in characters])
    kinds[is_new] = np.where((points[is_new] >= 0x2000) & (points[is_new] < 0x2C00), "So", "Lo")
    table = np.where(np.isin(kinds.astype("U1"), ["L", "M", "N"]), lower, 0).astype(np.int32)
    for first, last in _UNSPACED:
        table[first : last + 1] = -np.sign(table[first : last + 1])
    table[kinds == "So"] = -1
    table[0xFE00:0xFE10] = 0  # variation selectors only change how an emoji is drawn
    return table


@inlined
def _character(text: Bytes, at: int, end: int, letters: Indices) -> tuple[int, int]:
    """The character at `at`, as a code point that is negative if it counts alone, and its end."""
    point = byte_at(text, at)
    extra = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0)
    stop = min(at + extra + 1, end)
    if extra:
        point &= 0x3F >> extra
        for index in range(at + 1, stop):
            point = point << 6 | byte_at(text, index) & 0x3F
    letter = letters[point] if point < len(letters) else -1
    return (-point if letter < 0 else letter), stop


@inlined
def next_word(
    field: Key, text: Bytes, at: int, end: int, letters: Indices
) -> tuple[Key, int, int, bool]:
    """The key, beginning and end of the next word, and whether it is a lone character.

    At the end of the text the word is empty.
    """
    key, begin = extended(field, WORD), at
    while at < end:
        byte = byte_at(text, at)
        if byte < 0x80:  # the usual case, in which nothing counts alone
            if letters[np.uint64(byte)]:
                key = extended(key, letters[np.uint64(byte)])
            elif at > begin:
                break
            else:
                begin += 1
            at += 1
            continue
        letter, after = _character(text, at, end, letters)
        if letter <= 0 and at > begin:
            break
        if letter < 0:
            return finished(extended(key, -letter)), begin, after, True
        if letter == 0:
            begin = after
        else:
            key = extended(key, letter)
        at = after
    return finished(key), begin, at, False


@inlined
def is_prose(text: Bytes, begin: int, end: int, letters: Indices) -> bool:
    """Whether a value has too many words to be the name of a category."""
    words, lone, previous = 1, 0, 1
    while begin < end:
        byte = byte_at(text, begin)
        byte = 32 if previous == 0xC2 and byte == 0xA0 else byte  # a no-break space
        words += byte <= 32 and previous > 32
        if byte >= 0xE0:
            lone += _character(text, begin, end, letters)[0] < 0
        previous, begin = byte, begin + 1
    return words >= _WORDS_IN_TEXT or lone >= _UNSPACED_IN_TEXT
