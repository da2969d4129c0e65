"""Message keys: read into a field of the event, and written from the id of an output."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from unflip_connectors.envelopes import key_payload
from unflip_connectors.kafka.registry import PREFIX_BYTES, has_prefix
from unflip_records.records import Cells, Records, concatenate, starts_of, writable
from unflip_records.values import read_values

_ID_OF_LINE = re.compile(
    rb'^(?:\{"id": ?(?:"((?:[^"\\\n]|\\.)*)"|(-?\d[^,}\n]*)))?.+', re.MULTILINE
)
_NOT_PLAIN = re.compile(rb'[\x00-\x1f{"\x80-\xff]')


def keys_of_lines(lines: bytes) -> list[bytes | None]:
    """For each line that is not empty: the text of the id that it begins with, if any."""
    return [
        (json.loads(b'"%s"' % text).encode(errors="replace") if b"\\" in text else text or number)
        or None
        for text, number in _ID_OF_LINE.findall(lines)
    ]


def with_keys(
    records: Records, keys: list[bytes | None], name: str, as_json: Callable[[bytes], bytes | None]
) -> Records:
    """Each key as the field `name`, in place of the value's own. `as_json` decodes Avro."""
    texts = [key or b"" for key in keys]
    if _NOT_PLAIN.search(b"".join(texts)):
        texts = [_text(as_json(key) or key) for key in texts]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    spans, is_keyed = starts_of(lengths).astype(np.int32), lengths > 0
    cells = Cells.room_for(len(texts), len(texts), writable(b"".join(texts)))
    cells.field[:], cells.number[:], cells.begin[:], cells.end[:] = 0, np.nan, spans[:-1], spans[1:]
    column = read_values(
        Records([name], cells.select(starts_of(is_keyed.astype(np.int64)), np.flatnonzero(lengths)))
    )
    if name in records.fields:
        own = records.cells
        kept = own.field != records.fields.index(name)
        kept |= np.repeat(~is_keyed, np.diff(own.starts))
        own = own.select(starts_of(kept)[own.starts], np.flatnonzero(kept))
        records = Records(records.fields, own, records.problems)
    # Each record is followed by its key, and then each such pair is taken as one record.
    pairs = concatenate([records, column]).take(np.arange(2 * len(keys)).reshape(2, -1).T.ravel())
    joined = pairs.cells._replace(starts=pairs.cells.starts[::2].copy())
    return Records(pairs.fields, joined, records.problems)


def _text(key: bytes) -> bytes:
    """Text stays as it is, JSON with one value gives that value, and the rest is hexadecimal."""
    if has_prefix(key) and any(key[:PREFIX_BYTES]):  # No schema has the id 0, as small longs do.
        with suppress(ValueError, RecursionError):
            json.loads(key[PREFIX_BYTES:].decode())
            key = key[PREFIX_BYTES:]
    try:
        if not key.decode().isprintable() and not key.lstrip().startswith(b"{"):
            return key.hex().encode()
        value = json.loads(key) if key.lstrip().startswith((b"{", b'"')) else key.decode()
    except UnicodeDecodeError:
        return key.hex().encode()
    except (ValueError, RecursionError):
        return key
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        value = key_payload(value["schema"], value["payload"])
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, separators=(",", ":"), sort_keys=True)
    return value.encode(errors="replace")
