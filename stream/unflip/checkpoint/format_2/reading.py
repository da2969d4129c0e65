"""Format 3 remembers how labels were spelled."""

from unflip.state import State


def upgrade(saved: State) -> None:
    saved["job"]["target"]["normaliser"] = {"declared": [], "folded": []}
