"""The monitors and the review."""

from unflip.state import State


def upgrade(job: State) -> None:
    """They are stored as they were."""
