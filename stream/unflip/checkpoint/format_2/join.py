"""Clocks learn the stream's pace, to know a wrong date by, and verified labels may wait."""

from typing import Any

_NEW_CLOCK = {
    **dict.fromkeys(("time", "start")),
    **dict.fromkeys(("out_of_order", "missing", "far_ahead"), 0),
    **dict.fromkeys(("steps", "doubted", "since_doubt", "wrong"), 0),
    "latest_steps": [0.0] * 64,
    "dates": [],
}


def upgrade(saved: dict[str, Any]) -> None:
    join = saved["job"]["join"]
    sources = [it for it in saved.get("feed", {}).values() if isinstance(it, dict)]
    for clock in join["clock"], *(it for source in sources for it in source["clocks"].values()):
        clock.pop("witnesses", None)
        clock.update(_NEW_CLOCK | clock)
    join["tally"].update(doubted=0, has_seen_labels=False, holds_verified=False)
