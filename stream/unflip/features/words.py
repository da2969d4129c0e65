"""Text in any script as words.

A word is a run of letters, marks and digits, without regard to case. Emoji and the characters of
scripts written without spaces count alone, and in pairs with the one before.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from unflip.features.hashes import WORD, Key, extended
from unflip_records.arrays import Bytes, Hashes, Indices, Ints
from unflip_records.characters import LOWER_CASE_BIT, NINE, ZERO, byte_at
from unflip_records.jit import compiled, inlined
from unflip_records.jit.bits import (
    SPAN_BYTES,
    WORD_BYTES,
    either,
    lowest_bit,
    lowest_bits,
    places_in,
    word_at,
)
from unflip_records.records import Cells, writable
from unflip_records.splitmix import finished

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
_NOT_ASCII = -1
_A, _Z, _CAPITAL_A, _CAPITAL_Z = b"azAZ"
_LOWER_CASE = np.uint64(int.from_bytes([LOWER_CASE_BIT] * WORD_BYTES))


FIRST_UNSTABLE = 0xCC  # in UTF-8. No text of lower bytes changes in Unicode's form C
_SEPARATOR = 0xFF  # never part of UTF-8


class WordSpans(NamedTuple):
    """The words of one text: the hash of each, and where it lies."""

    keys: Hashes
    edges: Indices  # word i is text[edges[2 * i] : edges[2 * i + 1]]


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
def _find_edges(text: Bytes, at: int, end: int, edges: Indices) -> int:
    """Count the words of ASCII text, by a bit for each byte. Other text gives `_NOT_ASCII`."""
    count, in_word = 0, np.uint64(0)
    while at <= end:
        inside = lowest_bits(end - at)
        if places_in(text, at, 0x80, 0xFF) & inside:
            return _NOT_ASCII
        letters = places_in(text, at, _A, _Z) | places_in(text, at, _CAPITAL_A, _CAPITAL_Z)
        letters = (letters | places_in(text, at, ZERO, NINE)) & inside
        changes = letters ^ (letters << np.uint64(1) | in_word)
        while changes:
            edges[np.uint64(count)] = at + lowest_bit(changes)
            count, changes = count + 1, changes & changes - np.uint64(1)
        at, in_word = at + SPAN_BYTES, letters >> np.uint64(SPAN_BYTES - 1)
    return count // 2


@inlined
def _ascii_key(key: Key, text: Bytes, begin: int, end: int) -> Key:
    """No processor can foresee a word's length, so every word takes the first eight steps."""
    word = word_at(text, begin) | _LOWER_CASE  # digits have that bit already
    for place in range(WORD_BYTES):
        letter = word >> np.uint64(8 * place) & np.uint64(0xFF)
        key = either(place < end - begin, extended(key, letter), key)
    for at in range(begin + WORD_BYTES, end):
        key = extended(key, byte_at(text, at) | LOWER_CASE_BIT)
    return finished(key)


@inlined
def _put(words: WordSpans, count: int, key: Key, begin: int, end: int) -> int:
    words.keys[count], words.edges[2 * count], words.edges[2 * count + 1] = key, begin, end
    return count + 1


@inlined
def _split_any(
    blank: Key, text: Bytes, at: int, end: int, letters: Indices, words: WordSpans
) -> int:
    key, begin, count = blank, at, 0
    lone_key, lone_begin, lone_end = blank, 0, -1
    while at < end:
        letter, after = _character(text, at, end, letters)
        if letter <= 0 and at > begin:
            count = _put(words, count, finished(key), begin, at)
        key, begin = (extended(key, letter), begin) if letter > 0 else (blank, after)
        if letter < 0:
            lone = finished(extended(blank, -letter))
            count = _put(words, count, lone, at, after)
            if at == lone_end:
                pair = finished(extended(lone_key, 0) ^ lone)
                count = _put(words, count, pair, lone_begin, after)
            lone_key, lone_begin, lone_end = lone, at, after
        at = after
    return _put(words, count, finished(key), begin, at) if at > begin else count


@inlined
def split_words(
    field: Key, text: Bytes, at: int, end: int, letters: Indices, words: WordSpans
) -> int:
    """Fill `words` with those of one text, and count them."""
    blank, edges = extended(field, WORD), words.edges
    count = _find_edges(text, at, end, edges)
    if count == _NOT_ASCII:
        return _split_any(blank, text, at, end, letters, words)
    for word in range(count):
        words.keys[word] = _ascii_key(blank, text, edges[2 * word] + 0, edges[2 * word + 1] + 0)
    return count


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


@compiled
def _gather_unstable(cells: Cells, found: Ints, joined: Bytes) -> tuple[int, int]:
    """List the cells that may change, and join their texts. Count the cells and the bytes."""
    count = size = 0
    for cell in range(len(cells.begin)):
        highest, begin, end = 0, cells.begin[cell], cells.end[cell]
        for at in range(begin, end):
            joined[np.uint64(size + at - begin)] = byte_at(cells.text, at)
            highest = max(highest, byte_at(cells.text, at))
        if FIRST_UNSTABLE <= highest < _SEPARATOR:
            found[count], joined[size + end - begin] = cell, _SEPARATOR
            count, size = count + 1, size + end - begin + 1
    return count, size


def composed(cells: Cells) -> Cells:
    """`cells` with every text in form C, by one call for the whole block."""
    found = np.empty(len(cells.begin), np.int64)
    joined = np.empty(int((cells.end - cells.begin).sum()) + len(found), np.uint8)
    count, size = _gather_unstable(cells, found, joined)
    given = str(joined[:size].data, "utf-8", "surrogateescape")
    if (normal := unicodedata.normalize("NFC", given)) == given:
        return cells
    text = writable(normal.encode(errors="surrogateescape"))
    ends = len(cells.text) + np.flatnonzero(text == _SEPARATOR)
    begin, end = cells.begin.copy(), cells.end.copy()
    begin[found[:count]], end[found[:count]] = np.append(len(cells.text), ends[:-1] + 1), ends
    return cells._replace(begin=begin, end=end, text=np.concatenate([cells.text, text]))
