"""Labels that deserve a second look."""

from dataclasses import dataclass
from pathlib import Path

from unflip.options.declaring import option

DEFAULT_RATE = 0.05
_LEAST_RATE = 1e-6
_CORRECTION = "correction_label"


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
    audit_count: int | None = option(
        None,
        "N",
        "Queue exactly N labelled events, drawn evenly, when the log ends.",
        least=1,
        commands=("replay",),
        on_resume="forgotten",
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
    correction_label: str = option(
        _CORRECTION,
        "FIELD",
        "A verified label on an event that was not drawn by chance. It only teaches.",
        on_resume="may_change",
    )
    reviewer: str | None = option(
        None, "FIELD", "Who gave a verified label.", shown="its file", on_resume="may_change"
    )
    new_labels: tuple[str, ...] = option(
        (), "NAMES", "Labels that answers may name though the log has none.", on_resume="may_change"
    )
    audit_memory: float = option(
        64.0,
        "MIB",
        "The memory for the events that an audit or a correction may still come for.",
        least=0,
        on_resume="may_change",
    )

    @property
    def names_corrections(self) -> bool:
        """Whether the user has said that corrections will come."""
        return self.correction_label != _CORRECTION


@dataclass(frozen=True, kw_only=True)
class ReviewDestinations:
    TOPIC = "Review"

    suspects: str | None = option(
        None, "DEST", "The labels that are probably wrong.", is_basic=True
    )
    audit_queue: str | None = option(
        None, "DEST", "The events most worth verifying. A .csv is for a spreadsheet.", is_basic=True
    )
    cleaned: str | None = option(
        None, "DEST", "The input's events, each with its cleaned label.", commands=("replay",)
    )


@dataclass(frozen=True, kw_only=True)
class ReviewAccess:
    """How people get to answer in the browser."""

    TOPIC = "Review"

    review: bool = option(
        False, None, "Serve the review page, and print its link.", commands=("run",)
    )
    review_host: str | None = option(
        None,
        "NAME",
        "A further host name that the review page answers to, such as a proxy's.",
        commands=("run", "review"),
    )
    review_state: Path | None = option(
        None,
        "DIR",
        "A folder for `unflip review`, whose answers the next replay takes in.",
        commands=("replay",),
    )
