"""Signs that a log is not being read as its user means it to be."""

from collections.abc import Iterator, Mapping, Sequence

from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.schema import ROLES, folded, is_named
from unflip.summary import FieldReading, Notice, Summary
from unflip.targets.binary import MANY_CLASSES
from unflip.wording import listing
from unflip_records.blocks import Block
from unflip_records.errors import InputError

# Fields of a second source, or of later records, need not be among the first columns.
_FIELD_OPTIONS = frozenset(ROLES) - {"label", "correction_label", "reviewer", "labeller", "votes"}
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
    absent = (name for name in settings.segment if folded(name) not in map(folded, columns))
    wanted = [*unmatched(settings, columns), *((mention("segment"), name) for name in absent)]
    for option, name in wanted if block.records.tabular else ():
        if option == mention("audit_label"):
            continue  # the answers come later
        raise InputError(
            f"{block.source}: no column {name!r}, which {option} names. "
            f"Columns: {listing(columns)}."
        )


def check_positives(source: str, settings: Settings, summary: Summary, found: list[str]) -> None:
    """Refuse a job that never met its positive class. `found` are the labels that it met."""
    metrics = summary["metrics"]["true" if settings.inject else "observed"]
    if metrics and metrics["recall"] is None:
        raise InputError(
            f"{source}: no label is {mention('positive')} {settings.positive!r}. "
            f"The first are {listing(list(map(repr, found)))}."
        )


def nothing_learned(
    source: str, settings: Settings, summary: Summary, *, has_label_source: bool
) -> InputError:
    """The error for a job that has learned no event, with the likeliest cause."""
    if not summary["events"]:
        return InputError(f"{source}: no events.")
    if (
        summary["rejected"] >= summary["unlabelled"] + summary["outcomes"]["label_only"]
        and summary["rejected"]
    ):
        last = summary["recent_rejects"][-1]
        is_a_class = last["reason"] == "bad_label" and settings.kind == "binary"
        has_label = any(it["read_as"] == "label" for it in summary["fields"].values())
        advice = f" {MANY_CLASSES}." * (is_a_class and has_label)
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
    if has_label_source:
        return InputError(
            f"{source}: no label came from {mention('labels')} within {summary['events']:,} "
            "events, so nothing was learned. Replay more events, or check that source."
        )
    return InputError(
        f"{source}: no event has a label in {listing(list(map(repr, label_fields(settings))))}. "
        f"Fields: {listing(list(summary['fields'])) or 'none'}. {_NAME_IT}"
    )


def field_notices(described: Mapping[str, FieldReading]) -> list[Notice]:
    """The first notes on how fields are read."""
    noted = [(name, it["note"]) for name, it in described.items() if "note" in it]
    return [Notice("field", f"The field {name!r} {note}.") for name, note in noted[:10]]


def reading_notices(
    summary: Summary, settings: Settings, fields: Sequence[str]
) -> Iterator[Notice]:
    """What a job that has learned something shows to be amiss with its fields."""
    roles, features = {it["read_as"] for it in summary["fields"].values()}, summary["features"]
    for option, name in unmatched(settings, fields):
        yield Notice("field_absent", f"No event has had a value in {name!r}, which {option} names.")
    if not features["slots"]:
        text = "No field is a feature, so the model can only learn how common each label is."
        yield Notice("no_features", text)
    if settings.embed and "text" not in roles:
        text = f"No field is read as text, so {mention('embed')} does nothing."
        yield Notice("no_text", f"{text} Name one with {mention('text')}.")
    if "true_label" in roles and summary["metrics"]["true"] is None:
        text = f"No value of {settings.true_label!r} could be read as a label."
        yield Notice("true_label_unread", text)
    if "label" in roles and settings.votes:
        text = f"With {mention('votes')}, the field {settings.label[0]!r} is not used."
        yield Notice("label_unused", text)
    if features["shared"]:
        text = f"All {features['capacity']:,} feature slots are in use, so new features share them"
        yield Notice("slots_full", f"{text} with old ones.")
