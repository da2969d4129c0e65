"""The options of the smaller commands."""

from dataclasses import dataclass
from pathlib import Path

from unflip.options.declaring import option


@dataclass(frozen=True, kw_only=True)
class Calling:
    """How a command takes its options and prints its result."""

    TOPIC = "Calling"

    json: bool = option(False, None, "Print one JSON object.", is_basic=True)
    config: Path | None = option(None, "FILE.toml", "The same options from a file.", is_basic=True)


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The options of `inspect`."""

    TOPIC = "Inspection"

    top: int = option(15, "N", "How many of the strongest features to list.", least=0)


@dataclass(frozen=True, kw_only=True)
class Rollback:
    """The options of `rollback`."""

    TOPIC = "Rollback"

    to: int | None = option(None, "EVENTS", "The last kept checkpoint up to this event.", least=0)
    skip: bool = option(False, None, "Pass over what came after it, and do not read it again.")
    until: int | None = option(
        None, "EVENTS", "Skip only to the first checkpoint from this event on.", least=0
    )


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The options of `simulate`."""

    TOPIC = "The stream"

    events: int = option(100_000, "N", "The number of events, or 0 for no end.", least=0)
    features: int = option(10, "N", "The number of numeric features.", least=2, most=10_000)
    noise: str | None = option(None, "RP,RN", "The flip rates.", shown="0.3,0.1")
    positive_share: float = option(0.5, "P", "The share of true positives.")
    labels: int | None = option(None, "N", "Write label sets over N labels.", least=1, most=2048)
    classes: int | None = option(None, "N", "Write one of N classes.", least=2, most=1024)
    labellers: int | None = option(
        None, "N", "Write the votes of a crowd of N.", least=1, most=1_000_000
    )
    votes_per_event: int | None = option(
        None, "N", "The votes that each event gets.", least=1, most=100, shown="3"
    )
    inject: str | None = option(
        None,
        "SPEC",
        "For label sets extra:R, missing:R or dirty:R. For classes sym:R or pair:R.",
        shown="missing:0.3 or sym:0.3",
    )
    drift: int = option(0, "EVENTS", "Move the boundary this often; 0 for never.", least=0)
    drift_noise: str | None = option(
        None, "RP,RN", "Rates that alternate with --noise at each move."
    )
    rate: float | None = option(None, "N", "At most N events a second.", least=0.001)
    seed: int = option(0, "N", "The same seed gives the same stream.", least=0, most=2**32 - 1)
