"""Several classes, and several labellers."""

from dataclasses import dataclass

from unflip.options.declaring import option

_CLASSES = ("multiclass",)


def is_matrix_file(noise: str | None) -> bool:
    """Whether a value of `noise` names a file with a matrix."""
    return (noise or "").lower().endswith((".json", ".csv"))


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """The fields that hold votes and labellers."""

    TOPIC = "Labellers"

    votes: tuple[str, ...] = option(
        (),
        "FIELD",
        "A map from labeller to class, or a column for each labeller, as in 'rule_*'.",
        tasks=_CLASSES,
    )
    labeller: str | None = option(
        None,
        "FIELD",
        "Who gave the label. Records with the same id are votes on one event.",
        tasks=_CLASSES,
    )


@dataclass(frozen=True, kw_only=True)
class ClassDestinations:
    """The output that only a multi-class job has."""

    TOPIC = "Labellers"

    inferred: str | None = option(
        None, "DEST", "Each labelled event's likeliest true class. A .csv is a table."
    )
