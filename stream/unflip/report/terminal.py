"""A summary for people to read."""

import re
from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table

from unflip.report import facts
from unflip.report.figures import (
    Figures,
    bases_shown,
    commonest_classes,
    leading_metrics,
    metrics_of,
    part,
    per_pass,
    percent,
    worst_labellers,
)
from unflip.report.segments import segment_metric, segment_rows
from unflip.wording import printable

_MOST_ROWS = 10
_PERIOD_METRICS = ("accuracy", "precision", "recall", "f1")


def show(stream: IO[str], *parts: RenderableType) -> None:
    """Users' text is never taken for markup, and no line ends in padding."""
    width = None if stream.isatty() else 100
    console = Console(file=stream, markup=False, highlight=False, emoji=False, width=width)
    with console.capture() as captured:
        console.print(Group(*parts))
    stream.write(re.sub(r" +$", "", captured.get(), flags=re.M))


def table_of(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A table with its first column on the left, and the figures on the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def facts_of(lines: Iterable[tuple[str, str]]) -> Table:
    """Lines of text, each under a bold name."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in lines:
        table.add_row(name, printable(text))
    return table


def figure(value: float | None) -> str:
    """A metric to three places, or a dash if it is unknown."""
    return "–" if value is None else f"{value:.3f}"


def show_summary(summary: Figures, stream: IO[str]) -> None:
    """Print a summary. The verdict comes last, where it stays in sight."""
    tables = [
        facts_of(facts.about_the_job(summary)),
        *(table(summary) for table in (_metrics, _thresholds, _periods, _classes)),
        *(table(summary) for table in (_confidences, _labellers, _segments)),
        facts_of(facts.about_the_model(summary)),
        facts_of(facts.conclusion(summary)),
    ]
    show(stream, *[each for table in tables if table.row_count for each in ("", table)][1:])


def _metrics(summary: Figures) -> Table:
    metrics, intervals, window = summary["metrics"], summary["intervals"], summary["window"]
    names = list(metrics_of(summary)) if any(metrics.values()) else []
    if summary["learner"] == "outside":  # one that only decides has no metric of scores
        names = [
            name
            for name in names
            if any(it and it.get(name) is not None for it in metrics.values())
        ]
    columns = {}
    for basis in bases_shown(summary):
        title = "if errors are random" if basis == "if_random" else basis
        columns[title] = [figure(metrics[basis].get(name)) for name in names]
        if intervals and basis == ("estimated" if metrics["estimated"] else "observed"):
            columns["95% interval" if metrics["estimated"] else "true value within"] = [
                " to ".join(map(figure, intervals.get(name) or [None])) for name in names
            ]
    recent = next(
        (basis for basis in ("true", "estimated", "observed") if window["metrics"][basis]), None
    )
    if recent and window["events"] < per_pass(summary, summary["learned"]):
        columns[f"last {window['events']:,}, {recent}"] = [
            figure(window["metrics"][recent].get(n)) for n in names
        ]
    return table_of(["", *columns], zip(names, *columns.values(), strict=True))


def _thresholds(summary: Figures) -> Table:
    """Shown where there is a decision to make: a class is rare, or the threshold was set."""
    decision = part(summary, "decision")
    is_set = decision.get("flag_share") or decision.get("threshold") not in (None, 0.5)
    is_wanted = is_set or "precision" in leading_metrics(summary)
    rows = [row for row in summary.get("thresholds") or [] if is_wanted and row["flagged"]]
    is_estimated, names = any(row.get("intervals") for row in rows), ("precision", "recall")

    def cell(row: Figures, name: str) -> str:
        ends = part(row, "intervals").get(name)
        value = row[name] if is_estimated else part(row, "observed").get(name)
        return percent(value) + (f" ({ends[0]:.0%} to {ends[1]:.0%})" if ends else "")

    cells = (
        [f"{row['threshold']:g}", percent(row["flagged"]), *(cell(row, it) for it in names)]
        for row in _spread(rows)
    )
    titles = (f"estimated {it}" if is_estimated else f"{it} against the labels" for it in names)
    return table_of([f"threshold, last {summary['window']['events']:,}", "flagged", *titles], cells)


def _periods(summary: Figures) -> Table:
    periods = part(summary, "periods")
    rows = [row for row in periods.get("rows", []) if row["observed"]][-_MOST_ROWS:]
    names = [it for it in _PERIOD_METRICS if len(rows) > 1 and it in rows[0]["observed"]]
    metric = segment_metric(summary)
    is_estimated = any(part(row, "intervals").get(metric) for row in rows)

    def cells(row: Figures) -> list[str]:
        observed = (figure(row["observed"][name]) for name in names)
        estimate = _ranged(part(row, "estimated").get(metric), part(row, "intervals").get(metric))
        return [row["date"], f"{row['labelled']:,}", *observed, *[estimate] * is_estimated]

    header = [f"observed, by {periods.get('unit')}", "labelled", *names]
    return table_of(header + [f"estimated {metric}"] * is_estimated, map(cells, rows * bool(names)))


def _segments(summary: Figures) -> Table:
    rows, metric = segment_rows(summary), segment_metric(summary)
    columns = {
        "segment": [f"{row['field']}: {row['value']}" for row in rows],
        "events": [f"{row['events']:,}" for row in rows],
        f"observed {metric}": [figure(row["observed"]) for row in rows],
        "estimated": [_ranged(row["estimated"], row["interval"]) for row in rows],
        "true": [figure(row["true"]) for row in rows],
        "wrong labels": [_ranged(it["label_errors"], it["label_errors_interval"]) for it in rows],
    }
    return _known_columns(columns)


def _confidences(summary: Figures) -> Table:
    rows = [row for row in part(summary, "by_confidence").get("stream", []) if row["decided"]]
    columns = {
        "confidence": [
            f"{it['confidence']:g} or more" if it["confidence"] else "any" for it in rows
        ],
        "decided": [percent(row["decided"]) for row in rows],
        "observed accuracy": [figure(row["observed"]) for row in rows],
        "estimated": [_ranged(row["estimated"], row["interval"]) for row in rows],
        "true": [figure(row["true"]) for row in rows],
    }
    return _known_columns(columns)


def _known_columns(columns: dict[str, list[str]]) -> Table:
    shown = {title: cells for title, cells in columns.items() if set(cells) != {figure(None)}}
    return table_of(list(shown), zip(*shown.values(), strict=True))


def _ranged(value: float | None, interval: Sequence[float] | None) -> str:
    return figure(value) + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def _classes(summary: Figures) -> Table:
    rows = commonest_classes(summary, _MOST_ROWS)
    basis = "estimated" if any(row["estimated"] for _, row in rows) else "observed"
    names = ("precision", "recall")
    cells = (
        [name, f"{row['labels']:,}", *(figure(part(row, basis).get(metric)) for metric in names)]
        for name, row in rows
    )
    heading = _first_of("class", len(rows), len(part(summary, "by_class")))
    return table_of([heading, "labels", *(f"{basis} {name}" for name in names)], cells)


def _labellers(summary: Figures) -> Table:
    rows = worst_labellers(summary, _MOST_ROWS)
    is_audited = any(row["accuracy"] is not None for _, row in rows)

    def cells(name: str, row: Figures) -> list[str]:
        often = row["confusion"]
        mistake = f"{often['true']} as {often['seen']}" if often else "–"
        interval = " to ".join(map(figure, row["interval"] or [None]))
        audited = [figure(row["accuracy"]), interval, mistake] if is_audited else ["needs audits"]
        flag = row["flag"] or "getting worse" * row["worse"]
        return [name, f"{row['votes']:,}", figure(row.get("agreement")), *audited, flag]

    heading = _first_of("labeller", len(rows), len(part(summary, "labellers")))
    details = ["95% interval", "commonest mistake"] * is_audited
    header = [heading, "votes", "agrees with others", "accuracy", *details, ""]
    return table_of(header, (cells(*row) for row in rows))


def _first_of(heading: str, shown: int, in_all: int) -> str:
    return heading if shown == in_all else f"{heading} ({shown} of {in_all:,})"


def _spread(rows: list[Figures]) -> list[Figures]:
    return rows[:: max(1, -(-len(rows) // _MOST_ROWS))]
