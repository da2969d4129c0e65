"""Pieces of messages."""

import re
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text cannot move the cursor or start a line of its own."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def listing(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(name[:60] for name in names[:most]) + more
