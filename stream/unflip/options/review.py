"""Labels that deserve a second look."""

from dataclasses import dataclass

from unflip.options.declaring import option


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


@dataclass(frozen=True, kw_only=True)
class ReviewDestinations:
    TOPIC = "Review"

    suspects: str | None = option(
        None, "DEST", "The labels that are probably wrong.", is_basic=True
    )
