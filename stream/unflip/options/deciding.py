"""From a probability to a decision, and its reasons."""

from dataclasses import dataclass

from unflip.options.declaring import option


@dataclass(frozen=True, kw_only=True)
class DecidingOptions:
    TOPIC = "Decisions"

    threshold: float | None = option(
        None,
        "P",
        "Predict a positive above this probability.",
        least=0,
        most=1,
        tasks=("binary",),
        on_resume="may_change",
    )
    flag_share: float | None = option(
        None,
        "R",
        "Predict a positive for about this share of events, the likeliest.",
        least=0.00001,
        most=1,
        tasks=("binary",),
        on_resume="may_change",
    )
    explain: int = option(
        0, "N", "Give the N strongest reasons with each prediction.", least=0, on_resume="forgotten"
    )
    frozen: bool = option(False, None, "Score and monitor without learning.", on_resume="forgotten")
