"""Which field has which role."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from unflip.options.declaring import either, option
from unflip.registry import TASKS

_TIME_FORMATS = ("day-first", "month-first", "days", "unix")


def zone_named(name: str) -> tzinfo:
    """The zone that `--time-zone` names: a place, or an offset such as +05:30."""
    try:
        is_offset = name.startswith(("+", "-"))
        return (datetime.strptime(name, "%z").tzinfo or UTC) if is_offset else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError("give a place such as America/Chicago, or an offset as +05:30.") from None


def _check_time_format(format: str) -> None:
    if "%" in format:
        datetime.strptime(datetime.now(UTC).strftime(format), format)
    elif format not in _TIME_FORMATS:
        raise ValueError(f"give a pattern as for strptime, {either(_TIME_FORMATS)}.")


@dataclass(frozen=True, kw_only=True)
class FieldOptions:
    """The options that give fields their roles, and say how labels and times are written."""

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
        (),
        "NAMES",
        "Fields to leave out. A name may hold *.",
        is_basic=True,
        on_resume="may_change",
    )
    text: tuple[str, ...] = option((), "NAMES", "Fields to split into words.")
    embed: str | None = option(
        None,
        "MODEL",
        "Also read text for its meaning, with this sentence encoder: a Hugging Face name, such as "
        "Xenova/all-MiniLM-L6-v2, or a folder.",
        on_resume="may_change",
    )
    categorical: tuple[str, ...] = option((), "NAMES", "Fields whose values are categories.")
    numeric: tuple[str, ...] = option((), "NAMES", "Fields that are numbers, however they look.")
    task: str | None = option(
        None,
        "KIND",
        f"The kind of label: {', '.join(reversed(TASKS))}.",
        choices=tuple(TASKS),
        shown="detected",
    )
    positive: str | None = option(
        None,
        "VALUE",
        "The positive class. Every other value that is not missing is negative.",
        tasks=("binary",),
        is_basic=True,
    )
    abstain: str | None = option(None, "VALUE", 'A label or vote that means "none", such as -1.')
    label_separator: str | None = option(
        None, "TEXT", "The text between the names in a cell of tags.", tasks=("multilabel",)
    )
    time_format: str | None = option(
        None,
        "FORM",
        "How --time is written: day-first, month-first, days (a spreadsheet's), unix, or a "
        "strptime pattern.",
        check=_check_time_format,
        shown="detected",
    )
    time_zone: str | None = option(
        None,
        "ZONE",
        "The zone of --time, where it has none or a doubtful one, as in America/Chicago.",
        check=zone_named,
        shown="UTC",
    )
    keep_envelopes: bool = option(False, None, "Read Debezium's and Connect's envelopes whole.")
    weight: str | None = option(
        None,
        "FIELD",
        "How much each event teaches, from 0 to 1e15, and 1 if it is missing.",
        tasks=("binary", "multiclass"),
    )
