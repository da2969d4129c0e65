"""Signs that a log is not being read as its user means it to be."""

from collections.abc import Iterator, Sequence
from typing import Any

from unflip.options.settings import Settings, flag
from unflip.runtime.snapshot import Summary
from unflip.schema import is_named
from unflip.targets.binary import MANY_CLASSES
from unflip_records.blocks import Block
from unflip_records.errors import InputError

_FIELD_OPTIONS = ("true_label", "audit_label", "id", "ignore", "text", "categorical", "numeric")
_FAR, _MANY = 0.05, 0.01
_CLASS_EVENTS, _CLASS_SHARE = 10, 0.2  # unknown labels this common are a class, and no slips


def listing(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(name[:60] for name in names[:most]) + more


def unmatched(settings: Settings, fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The options that name a field which is not among `fields`, each with that name."""
    for option, value in settings.changed().items():
        if option in _FIELD_OPTIONS:
            for name in [value] if isinstance(value, str) else value:
                if not any(is_named(field, name) for field in fields):
                    yield flag(option), name


def check_label_column(block: Block, settings: Settings) -> None:
    """A table shows at once whether it has the label."""
    columns = block.records.fields
    for name in settings.label if block.records.tabular else ():
        if not any(is_named(column, name) for column in columns):
            raise InputError(
                f"{block.source}: no column {name!r}. Columns: {listing(columns)}. "
                "Name the label with --label."
            )


def check_named_columns(block: Block, settings: Settings) -> None:
    columns = block.records.fields
    for option, name in unmatched(settings, columns) if block.records.tabular else ():
        raise InputError(
            f"{block.source}: no column {name!r}, which {option} names. "
            f"Columns: {listing(columns)}."
        )


def check_classes(block: Block, label_fields: list[int], found: dict[str, int]) -> None:
    """Refuse a log whose opening block has labels that do not make two known classes."""
    unknown = sum(problem.reason == "bad_label" for problem in block.records.problems.values())
    if len(found) > 1 and unknown >= max(_CLASS_EVENTS, _CLASS_SHARE * sum(found.values())):
        name = block.records.fields[label_fields[0]]
        values = listing([repr(value) for value in found])
        raise InputError(
            f"{block.source}: {name} has {len(found):,} values: {values}. {MANY_CLASSES}."
        )


def label_doubts(found: dict[str, int], settings: Settings) -> Iterator[str]:
    if settings.positive is None and {"-1", "0", "1"} <= found.keys():
        yield f"The labels include -1, 0 and 1, and both -1 and 0 are negative. {MANY_CLASSES}."


def check_positives(
    source: str, settings: Settings, summary: Summary, found: dict[str, int]
) -> None:
    metrics = summary["metrics"]["true" if settings.inject else "observed"]
    if metrics and metrics["recall"] is None:
        values = listing([repr(value) for value in found])
        raise InputError(
            f"{source}: no label is --positive {settings.positive!r}. The first are {values}."
        )


def nothing_learned(source: str, settings: Settings, summary: Summary) -> InputError:
    if not summary["events"]:
        return InputError(f"{source}: no events.")
    if (
        summary["rejected"] >= summary["unlabelled"] + summary["outcomes"]["label_only"]
        and summary["rejected"]
    ):
        last = summary["recent_rejects"][-1]
        advice = f" {MANY_CLASSES}." * (
            last["reason"] == "bad_label" and not settings.is_multilabel
        )
        return InputError(
            f"{source}: nothing usable: {summary['rejected']:,} of {summary['events']:,} events "
            f"were rejected. {last['where']}: {last['detail']}.{advice}"
        )
    if summary["outcomes"]["label_only"]:
        return InputError(
            f"{source}: no label has the {settings.id!r} of an event. Check --id, and that both "
            "sides spell ids alike. A record with no feature but its id counts as a label."
        )
    return InputError(
        f"{source}: no event has a label in {listing([repr(name) for name in settings.label])}. "
        f"Fields: {listing(list(summary['fields'])) or 'none'}. Name the label with --label."
    )


def warnings(summary: Summary, settings: Settings, fields: Sequence[str]) -> Iterator[str]:
    """What the operator should know about a job as it stands."""
    described: dict[str, Any] = summary["fields"]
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
    if summary["noise"].get("identified") is False:
        yield (
            "The data does not identify the flip rates, so the estimated metrics are uncertain. "
            f"Audit a small random share of events, and give their verified label in "
            f"{settings.audit_label!r}; or give the rates with --noise. "
            "Leaving out fields that say nothing about the label can help too."
        )
    true, intervals = summary["metrics"]["true"], summary["intervals"]
    if (
        true
        and intervals
        and not (
            intervals["accuracy"][0] - _FAR <= true["accuracy"] <= intervals["accuracy"][1] + _FAR
        )
    ):
        yield (
            "The true accuracy lies well outside the estimate's interval: the flip rates are "
            "wrong, or the errors depend on the features, as a rule's do. "
            "Audits can correct this."
        )
    late = summary["late_labels"]
    if late["duplicate_events"] > _MANY * summary["events"]:
        yield (
            f"{late['duplicate_events']:,} events had the {settings.id!r} of an earlier one. If it "
            f"does not name single events, pass --ignore {settings.id}."
        )
    if late["dropped_labels"] or (late["dropped_events"] and late["joined"]):
        yield (
            f"{late['dropped_events']:,} events and {late['dropped_labels']:,} labels were dropped "
            "before they were matched. --max-wait and --label-buffer let them wait longer."
        )
