"""Which field has which role."""

from dataclasses import dataclass

from unflip.options.declaring import option
from unflip.registry import TASKS


@dataclass(frozen=True, kw_only=True)
class FieldOptions:
    TOPIC = "Fields"

    label: tuple[str, ...] = option(
        ("label",),
        "NAME",
        "The label. Several names, or one with *, are the columns of a label set.",
        is_basic=True,
    )
    true_label: str = option("true_label", "NAME", "The true label, which only the metrics see.")
    audit_label: str = option(
        "audit_label", "NAME", "A verified label, on events drawn by chance.", is_basic=True
    )
    id: str = option("id", "NAME", "What names an event in outputs and late labels.")
    ignore: tuple[str, ...] = option(
        (), "NAMES", "Fields to leave out.", is_basic=True, on_resume="may_change"
    )
    text: tuple[str, ...] = option((), "NAMES", "Fields to split into words.")
    categorical: tuple[str, ...] = option((), "NAMES", "Fields whose values are categories.")
    numeric: tuple[str, ...] = option((), "NAMES", "Fields that are numbers, however they look.")
    task: str | None = option(
        None,
        "KIND",
        f"The kind of label: {', '.join(reversed(TASKS))}.",
        choices=tuple(TASKS),
        shown="found",
    )
    positive: str | None = option(
        None,
        "VALUE",
        "The positive class. Every other value is negative.",
        tasks=("binary",),
        is_basic=True,
    )
    abstain: str | None = option(None, "VALUE", 'A label or vote that means "none", such as -1.')
    label_separator: str | None = option(
        None, "TEXT", "What parts the names in a cell of labels.", tasks=("multilabel",)
    )
    keep_envelopes: bool = option(False, None, "Read Debezium's and Connect's envelopes whole.")
    weight: str | None = option(
        None, "FIELD", "How much each event teaches.", tasks=("binary", "multiclass")
    )
