"""Format 3 remembers how labels were spelled, and reads more strings as collections."""

from unflip.state import State


def upgrade(saved: State) -> None:
    saved["job"]["target"]["normaliser"] = {"declared": [], "folded": []}
    saved["job"]["encoder"]["as_format_2"] = True
