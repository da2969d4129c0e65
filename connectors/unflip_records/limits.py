"""How large one event may be. Past any of these it is rejected as `too_large`."""

from unflip_records.records import Problem

MAX_RECORD_BYTES = 8 << 20  # after decompression
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_NAME_BYTES = 1024  # of a field's whole dotted name
MAX_FILLED = 256  # up to this many features, the zeros that a sparse format omits are written out

TOO_LONG = Problem(
    "too_large", f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
)
TOO_DEEP = Problem("too_large", f"it is nested deeper than the limit of {MAX_DEPTH} levels")
TOO_WIDE = Problem("too_large", f"it has more fields than the limit of {MAX_VALUES:,}")
LONG_NAME = Problem("too_large", f"a field name is longer than the limit of {MAX_NAME_BYTES} bytes")
