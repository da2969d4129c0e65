"""Stored flip rates were corrected for in full, and so they stay until the next estimate."""

from typing import Any


def upgrade(saved: dict[str, Any]) -> None:
    _mark(saved["job"]["learner"])


def _mark(part: dict[str, Any]) -> None:
    """Each kind of learner keeps its rates in another place."""
    if "retired_margins" in part:
        part["withheld"] = 0 * part["rates"]
    for it in part.values():
        if isinstance(it, dict):
            _mark(it)
