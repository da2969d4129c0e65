"""Labels that deserve a second look."""

from dataclasses import dataclass

from unflip.options.declaring import option

DEFAULT_RATE = 0.05
_LEAST_RATE = 1e-6


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    TOPIC = "Review"

    suspect_threshold: float = option(
        0.5,
        "P",
        "The least doubt of a suspect. 0 lists every label.",
        least=0,
        most=1,
        on_resume="forgotten",
    )
    audit_rate: float | None = option(
        None,
        "R",
        "The share of labelled events to queue for an audit.",
        shown=f"{DEFAULT_RATE} with a queue",
        least=_LEAST_RATE,
        most=1,
        on_resume="may_change",
    )
    simulate_audits: float | None = option(
        None,
        "R",
        "Queue this share of events, and answer them from the true labels.",
        least=_LEAST_RATE,
        most=1,
        commands=("replay",),
        on_resume="forgotten",
    )
    correction_label: str | None = option(
        None,
        "FIELD",
        "A verified label on an event that was not drawn by chance. It only teaches.",
        on_resume="may_change",
    )
    audit_memory: float = option(
        64.0,
        "MIB",
        "Room for the events that an audit or a correction may still come for.",
        least=0,
        on_resume="may_change",
    )


@dataclass(frozen=True, kw_only=True)
class ReviewDestinations:
    TOPIC = "Review"

    suspects: str | None = option(
        None, "DEST", "The labels that are probably wrong.", is_basic=True
    )
    audit_queue: str | None = option(
        None, "DEST", "The events most worth verifying. A .csv is for a spreadsheet.", is_basic=True
    )
