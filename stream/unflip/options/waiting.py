"""Labels that come later than their events."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from unflip.options.declaring import option

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Wait(NamedTuple):
    events: float
    seconds: float


def parse_wait(text: str) -> Wait:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text.strip())
    if parts is None:
        raise ValueError("give a number of events, or a time such as 30m.")
    amount, never = float(parts[1]), float("inf")
    return Wait(never, amount * _SECONDS[parts[2]]) if parts[2] else Wait(amount, never)


@dataclass(frozen=True, kw_only=True)
class WaitingOptions:
    TOPIC = "Late labels"

    max_wait: str | None = option(
        None,
        "AGE",
        "How long an event or label waits: a number of events, or 30s, 10m, 2h, 1d.",
        shown="24h",
        check=parse_wait,
        on_resume="may_change",
    )
    label_buffer: int = option(
        200_000, "N", "The most events, and labels, that wait.", least=1, on_resume="may_change"
    )
    unlabelled_as_negative: bool = option(
        False,
        None,
        "For logs in which only positives are reported.",
        tasks=("binary", "multilabel"),
    )
    delay: int = option(0, "N", "Hold each label back for N events.", least=0, commands=("replay",))

    @property
    def wait(self) -> Wait:
        return parse_wait(self.max_wait or ("1000" if self.unlabelled_as_negative else "24h"))
