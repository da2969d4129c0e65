"""A summary for people to read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table

from unflip.summary import Summary
from unflip.wording import listing, printable

_BASES = ("observed", "estimated", "true", "test")
_DIRTIEST = 5


def show(stream: IO[str], *parts: RenderableType) -> None:
    """Users' text is never taken for markup, and no line ends in padding."""
    width = None if stream.isatty() else 100
    console = Console(file=stream, markup=False, highlight=False, emoji=False, width=width)
    with console.capture() as captured:
        console.print(Group(*parts))
    stream.write(re.sub(r" +$", "", captured.get(), flags=re.M))


def table_of(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def facts_of(facts: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, text in facts:
        table.add_row(name, printable(text))
    return table


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def show_summary(summary: Summary, stream: IO[str]) -> None:
    show(stream, facts_of(_facts(summary)), "", _metrics(summary), "", facts_of(_findings(summary)))


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Events", f"{summary['events']:,} read: {_counts(summary['outcomes']) or 'none'}"
    if summary["rejected"]:
        yield "Rejected", _counts(summary["rejected_by_reason"])
    if any(summary["late_labels"].values()):
        yield "Late labels", _counts(summary["late_labels"])
    yield "Learner", summary["learner"]
    yield "Noise", _noise(summary["noise"])
    by_kind = defaultdict(list)
    for name, field in summary["fields"].items():
        is_left_out = field["read_as"] in ("id", "timestamp") and "note" in field
        by_kind[field["read_as"] + ", left out" * is_left_out].append(name)
    for index, (kind, names) in enumerate(by_kind.items()):
        yield "" if index else "Fields", f"{kind.replace('_', ' ')}: {listing(names, 12)}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count
    )


def _noise(noise: dict[str, Any]) -> str:
    if noise["rho_pos"] is None:
        return (
            "not known yet"
            if noise.get("share") is None
            else f"{noise['share']:.1%} of label entries look wrong"
        )

    def rate(name: str) -> str:
        low, high = noise[f"{name}_interval"]
        return f"{noise[name]:.1%}" + (f" ({low:.0%} to {high:.0%})" if high > low else "")

    source = noise["source"] + ("" if noise["identified"] else ", but not identified")
    return f"{rate('rho_pos')} of positives and {rate('rho_neg')} of negatives flipped; {source}"


def _metrics(summary: Summary) -> Table:
    metrics, intervals, window = summary["metrics"], summary["intervals"], summary["window"]
    names = next((list(metrics[basis]) for basis in _BASES if metrics[basis]), [])
    columns = {}
    for basis in filter(metrics.get, _BASES):
        columns[basis] = [figure(metrics[basis][name]) for name in names]
        if basis == "estimated" and intervals:
            columns["95% interval"] = [
                " to ".join(map(figure, intervals[name] or [None])) for name in names
            ]
    recent = next(
        (basis for basis in ("true", "estimated", "observed") if window["metrics"][basis]), None
    )
    if recent and window["events"] < summary["learned"]:
        columns[f"last {window['events']:,}, {recent}"] = [
            figure(window["metrics"][recent][n]) for n in names
        ]
    return table_of(["", *columns], zip(names, *columns.values(), strict=True))


def _findings(summary: Summary) -> Iterator[tuple[str, str]]:
    per_event = summary["regret_per_event"]
    known = {name: total for name, total in summary["regret"].items() if total is not None}
    parts = [
        f"{name} {total:,.1f} ({per_event[name]:.3f} an event)" for name, total in known.items()
    ]
    yield "Regret", ", ".join(parts) or "not known yet"
    if summary["drift"] and any(summary["drift"]["counts"].values()):
        yield "Drift alarms", _counts(summary["drift"]["counts"])
    noisy = {
        name: label["noise"] for name, label in (summary["labels"] or {}).items() if label["noise"]
    }
    if noisy:
        dirtiest = sorted(noisy, key=noisy.__getitem__, reverse=True)[:_DIRTIEST]
        yield "Dirtiest labels", ", ".join(f"{name} {noisy[name]:.1%}" for name in dirtiest)
