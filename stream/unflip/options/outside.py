"""A model that was not made by this job's options alone."""

from dataclasses import dataclass

from unflip.options.declaring import option


@dataclass(frozen=True, kw_only=True)
class OutsideOptions:
    TOPIC = "Learner"

    score: str | None = option(
        None,
        "FIELD",
        "Judge another model's probability. Nothing is fitted but the noise.",
        tasks=("binary",),
        learners=("outside",),
    )
    # As JSON: what a model that was made in Python has besides the options.
    arguments: str | None = option(None, None, "", commands=("library",))
