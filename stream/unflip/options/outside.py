"""A model that was not made by this job's options alone."""

from dataclasses import dataclass

from unflip.options.declaring import option


@dataclass(frozen=True, kw_only=True)
class OutsideOptions:
    TOPIC = "Learner"

    score: str | None = option(
        None,
        "FIELD",
        "Judge another model by its probability, or by one for each class or tag: a map, or "
        "columns as in 'p_*'. Nothing is fitted but the noise.",
    )
    prediction: str | None = option(None, "FIELD", "Judge another model by its decision.")
    # As JSON: what a model that was made in Python has besides the options.
    arguments: str | None = option(None, None, "", commands=("library",))

    @property
    def watched_option(self) -> str | None:
        """The option that names an outside model's fields, if one does."""
        return "score" if self.score else "prediction" if self.prediction else None
