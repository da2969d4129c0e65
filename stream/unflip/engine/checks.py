"""Signs that a log is not being read as its user means it to be."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import ROLES, is_named
from unflip.summary import Summary
from unflip.targets.binary import MANY_CLASSES, BinaryTarget
from unflip.wording import listing
from unflip_records.blocks import Block
from unflip_records.errors import InputError

if TYPE_CHECKING:
    from unflip.engine.job import Job

# Fields of a second source, or of later records, need not be among the first columns.
_FIELD_OPTIONS = frozenset(ROLES) - {"label", "correction_label", "labeller", "votes"}
_NAME_IT = f"Name the label with {mention('label')}, or several labellers' with {mention('votes')}."


def unmatched(settings: Settings, fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The options that name a field which is not among `fields`, each with that name."""
    for option, value in settings.changed().items():
        if option in _FIELD_OPTIONS:
            for name in [value] if isinstance(value, str) else value:
                if not any(is_named(field, name) for field in fields):
                    yield mention(option), name


def label_fields(settings: Settings) -> tuple[str, ...]:
    return settings.schema.roles.votes or settings.label


def check_label_column(block: Block, settings: Settings) -> None:
    """A table shows at once whether it has the label."""
    columns = block.records.fields
    for name in label_fields(settings) if block.records.tabular else ():
        if not any(is_named(column, name) for column in columns):
            raise InputError(
                f"{block.source}: no column {name!r}. Columns: {listing(columns)}. {_NAME_IT}"
            )


def check_named_columns(block: Block, settings: Settings) -> None:
    columns = block.records.fields
    for option, name in unmatched(settings, columns) if block.records.tabular else ():
        if option == mention("audit_label") and settings.audit_rate:
            continue  # the answers come later
        raise InputError(
            f"{block.source}: no column {name!r}, which {option} names. "
            f"Columns: {listing(columns)}."
        )


def check_outcome(job: "Job", source: str, *, may_go_on: bool) -> None:
    """Refuse a job that learned nothing, or never met its positive class, and never will."""
    outcomes, settings, target = job.ledger.outcomes, job.settings, job.task.target
    is_waiting = may_go_on and (outcomes["unlabelled"] or outcomes["label_only"])
    if not (outcomes["learned"] or is_waiting):
        raise _nothing_learned(source, settings, job.summary(solve=False))
    if isinstance(target, BinaryTarget) and settings.positive and not may_go_on:
        _check_positives(source, settings, job.summary(solve=False), target.spellings.listed())


def _check_positives(source: str, settings: Settings, summary: Summary, found: list[str]) -> None:
    metrics = summary["metrics"]["true" if settings.inject else "observed"]
    if metrics and metrics["recall"] is None:
        raise InputError(
            f"{source}: no label is {mention('positive')} {settings.positive!r}. "
            f"The first are {listing(list(map(repr, found)))}."
        )


def _nothing_learned(source: str, settings: Settings, summary: Summary) -> InputError:
    if not summary["events"]:
        return InputError(f"{source}: no events.")
    if (
        summary["rejected"] >= summary["unlabelled"] + summary["outcomes"]["label_only"]
        and summary["rejected"]
    ):
        last = summary["recent_rejects"][-1]
        is_a_class = last["reason"] == "bad_label" and settings.kind == "binary"
        advice = f" {MANY_CLASSES}." * is_a_class
        return InputError(
            f"{source}: nothing usable: {summary['rejected']:,} of {summary['events']:,} events "
            f"were rejected. {last['where']}: {last['detail']}.{advice}"
        )
    if summary["outcomes"]["label_only"]:
        return InputError(
            f"{source}: no label has the {settings.id!r} of an event. Check {mention('id')}, and "
            "that both sides spell ids alike. A record with no feature but its id counts as a "
            "label."
        )
    return InputError(
        f"{source}: no event has a label in {listing(list(map(repr, label_fields(settings))))}. "
        f"Fields: {listing(list(summary['fields'])) or 'none'}. {_NAME_IT}"
    )


def warnings(summary: Summary, settings: Settings, fields: Sequence[str]) -> Iterator[str]:
    """What the operator should know about a job as it stands."""
    described = summary["fields"]
    yield from [
        f"The field {name!r} {it['note']}." for name, it in described.items() if "note" in it
    ][:10]
    if not summary["learned"]:
        return
    for option, name in unmatched(settings, fields):
        yield f"No event has had a value in {name!r}, which {option} names."
    if not summary["features"]["slots"]:
        yield "No field is a feature, so the model can only learn how common each label is."
    has_true = any(it["read_as"] == "true_label" for it in described.values())
    if has_true and summary["metrics"]["true"] is None:
        yield f"No value of {settings.true_label!r} could be read as a label."
    if summary["features"]["shared"]:
        slots = summary["features"]["capacity"]
        yield f"All {slots:,} feature slots are in use, so new features share them with old ones."
