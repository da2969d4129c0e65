"""What the join's counts say about a job's settings."""

from collections.abc import Iterator

from unflip.join.fields import TIME_FORMS
from unflip.join.packing import MAX_TAG_NAMES
from unflip.options.declaring import mention
from unflip.options.settings import Settings
from unflip.summary.waiting import ClockFigures, WaitingFigures

_MANY = 0.01


def warnings(
    figures: WaitingFigures,
    events: int,
    settings: Settings,
    tags_left_out: int,
    wrong_dates: list[str],
) -> Iterator[str]:
    late, buffer = figures["late_labels"], figures["label_buffer"]
    if late["duplicate_events"] > _MANY * events:
        yield (
            f"{late['duplicate_events']:,} events had the {settings.id!r} of an earlier one. If it "
            f"does not name single events, pass {mention('ignore')} {settings.id}."
        )
    if late["dropped_labels"] or (late["dropped_events"] and late["joined"]):
        yield (
            f"{late['dropped_events']:,} events and {late['dropped_labels']:,} labels were "
            f"dropped before they were matched. {mention('max_wait')} and "
            f"{mention('label_buffer')} let them wait longer."
        )
    is_shortened = (
        settings.unlabelled_as_negative or settings.delay or settings.schema.roles.labeller
    )
    if buffer["evicted"] and (is_shortened or late["joined"] or late["dropped_labels"]):
        yield (
            f"The label buffer was full, so {buffer['evicted']:,} events or labels left it before "
            f"their time. It holds {mention('label_buffer')} {settings.label_buffer:,} of each, in "
            f"{mention('label_memory')} {settings.label_memory}."
        )
    if tags_left_out:
        yield (
            f"Late labels had more than {MAX_TAG_NAMES:,} different names. The further ones were "
            f"left out, {tags_left_out:,} times."
        )
    if figures["clock"]:
        yield from _about_time(figures["clock"], _MANY * events, settings, wrong_dates)


def _about_time(
    clock: ClockFigures, many: float, settings: Settings, wrong_dates: list[str]
) -> Iterator[str]:
    if clock["missing"] > many:
        yield (
            f"{clock['missing']:,} records had no time in {settings.time!r} that could be read, "
            f"and were given that of the record before. {TIME_FORMS}."
        )
    if clock["out_of_order"] > many:
        yield (
            f"{clock['out_of_order']:,} records came after one with a later {settings.time!r}. "
            "They were taken as they came, and their waits began then. Sort each source by time."
        )
    if clock["far_ahead"] or (wrong_dates and clock["out_of_order"] <= many):
        total = f" In all, {clock['far_ahead']:,} were far ahead." * (clock["far_ahead"] > 1)
        yield f"{' '.join(wrong_dates)}{total} A wrong date does not move the clock."
