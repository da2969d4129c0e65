"""A summary as named lines of text, for the terminal."""

from collections import defaultdict
from collections.abc import Iterator

from unflip.options.declaring import mention
from unflip.report.coverage import delay_words
from unflip.report.figures import (
    Figures,
    dirtiest_labels,
    foundation,
    headlines,
    is_lopsided,
    mistakes,
    part,
    per_pass,
    percent,
    words,
    worst_error,
)
from unflip.report.findings import verdict_on_log
from unflip.report.segments import segment_name, shift_words, weakness_words
from unflip.report.timeline import alarm_words, change_words
from unflip.wording import listing

Facts = Iterator[tuple[str, str]]

_LISTED = 5


def about_the_job(summary: Figures) -> Facts:
    def counts(of: Figures) -> str:
        return _counts({name: per_pass(summary, count) for name, count in of.items()})

    if summary.get("name"):
        yield "Model", summary["name"]
    passes = f", in each of {summary['passes']} passes" if summary.get("passes", 1) > 1 else ""
    read = per_pass(summary, summary["events"])
    yield "Events", f"{read:,} read: {counts(summary['outcomes']) or 'none'}{passes}"
    if summary["rejected"]:
        yield "Rejected", counts(summary["rejected_by_reason"])
    if any(summary["late_labels"].values()):
        yield "Late labels", counts(summary["late_labels"])
    if summary.get("delays"):
        yield "Delays", delay_words(summary["delays"])
    audits = part(summary, "audits")
    kinds = (
        "used",
        "pending",
        "waiting",
        "expired",
        "unmatched",
        "repeated",
        "forgotten",
        "corrections",
    )
    if audited := _counts({kind: audits.get(kind) for kind in kinds}):
        yield "Audits", audited
    forest = part(summary, "forest")
    trees = f", with {forest['trees']:,} trees" if forest.get("awake") and forest["trees"] else ""
    yield "Learner", summary["learner"] + trees + ", frozen" * bool(summary.get("frozen"))
    yield from _decision(summary)
    yield "Noise", _noise(summary)
    yield from _fields(summary["fields"])


def about_the_model(summary: Figures) -> Facts:
    per_event = summary["regret_per_event"]
    known = {name: total for name, total in summary["regret"].items() if total is not None}
    if known:
        each = (
            f"{name} {all_:,.1f} ({per_event[name]:.3f} an event)" for name, all_ in known.items()
        )
        yield "Regret", ", ".join(each)
    drift = part(summary, "drift")
    if drift.get("alarms"):
        last = drift["alarms"][-1]
        yield "Drift alarms", _counts(drift["counts"])
        yield "", f"The last, at label {last['learned']:,}: {alarm_words(last)}"
    changes = [change for change in summary.get("changes") or [] if change["kind"] != "start"]
    lines = [f"At record {it['events']:,}: {change_words(it)}" for it in changes[-_LISTED:]]
    undone = [alarm for change in changes[-1:] for alarm in change.get("alarms", [])]
    lines += [f"Undone: {alarm_words(alarm)}" for alarm in undone[-_LISTED:]]
    yield from _under("Changes", lines)
    shifts = [f"At event {it['event']:,}: {shift_words(it)}" for it in summary.get("shifts") or []]
    yield from _under("Shifts", shifts[-_LISTED:])
    weak = (summary.get("weak_segments") or [])[:_LISTED]
    lines = [
        f"{segment_name(it)} ({percent(it['share'])} of events): {weakness_words(it)}"
        for it in weak
    ]
    yield from _under("Weak segments", lines)
    yield from _tags(summary)
    if wrong := [f"{true} as {seen} {share:.0%}" for share, true, seen in mistakes(summary)]:
        yield "Mislabelled", ", ".join(wrong[:_LISTED])
    if (inferred := part(summary, "inferred")).get("events"):
        yield "Inferred labels", _inferred(inferred)
    if strongest := part(summary, "features").get("strongest"):
        yield "Strongest", ", ".join(row["feature"][:60] for row in strongest[:_LISTED])
    if _is_mostly_words(summary):
        hint = (
            f"{mention('embed')} Xenova/all-MiniLM-L6-v2 reads its meaning too, which often helps."
        )
        yield "Hint", f"The features are mostly text, read as words. {hint}"


def _is_mostly_words(summary: Figures) -> bool:
    fields = list(part(summary, "fields").values())
    kinds = [it["read_as"] for it in fields]
    texts = sum(it["read_as"] == "text" and "also" not in it for it in fields)
    features = sum(map(kinds.count, ("text", "number", "category", "timestamp")))
    return 0 < features <= 2 * texts and "vector" not in kinds and summary["learner"] != "outside"


def conclusion(summary: Figures) -> Facts:
    """Is it working, how good is it, and what should I do?"""
    verdict = verdict_on_log(summary)
    reasons = [finding.text for finding in verdict.findings if finding.severity != "note"]
    yield "Verdict", " ".join([f"{verdict.title}.", *reasons])
    quality = []
    for figure in headlines(summary, recent=False):
        if figure.value is not None:
            span = f" ({' to '.join(map(percent, figure.interval))})" if figure.interval else ""
            guess = f", against {percent(figure.trivial)} for a trivial guess"
            quality.append(
                f"{figure.title} {percent(figure.value)}{span}{guess * bool(figure.trivial)}."
            )
    rests_on = foundation(summary) if quality else None
    yield from _under("Quality", [*quality, *filter(None, [rests_on])])
    steps = [
        f"{it.text} {it.advice}" if it.severity == "note" else it.advice for it in verdict.findings
    ]
    yield from _under("To do", steps)


def _under(heading: str, lines: list[str]) -> Facts:
    return (("" if index else heading, line) for index, line in enumerate(lines))


def _counts(counts: Figures) -> str:
    return ", ".join(f"{count:,} {words(name)}" for name, count in counts.items() if count)


def _decision(summary: Figures) -> Facts:
    decision = part(summary, "decision")
    threshold = decision.get("in_use") or decision.get("threshold")
    if share := decision.get("flag_share"):
        now = "" if threshold is None else f", now those above {threshold:.3g}"
        yield "Decision", f"flags {percent(share)} of events{now}"
    elif threshold is not None and (threshold != 0.5 or is_lopsided(summary)):
        yield "Decision", f"flags events above {threshold:.3g}"


def _fields(fields: Figures) -> Facts:
    by_kind = defaultdict(list)
    for name, field in fields.items():
        is_left_out = field["read_as"] in ("id", "timestamp") and "note" in field
        kind = " and ".join(filter(None, [field["read_as"], field.get("also")]))
        by_kind[kind + ", left out" * is_left_out].append(name)
    return _under("Fields", [f"{words(kind)}: {listing(it, 12)}" for kind, it in by_kind.items()])


def _noise(summary: Figures) -> str:
    noise = summary["noise"]

    def share(name: str) -> str:
        low, high = noise.get(f"{name}_interval") or (0, 0)
        span = f"{low:.0%} to {high:.0%}" * (high > low)
        if noise[name] is None:
            return span or "an unknown share"
        return f"{noise[name]:.1%}" + f" ({span})" * bool(span)

    if noise.get("rate") is not None:
        what = "votes" if summary.get("labellers") else "labels"
        return f"{share('rate')} of {what} are wrong; {noise['source']}"
    if noise.get("share") is not None:
        return f"{share('share')} of label entries are wrong; {noise['source']}"
    if noise.get("rho_pos_interval") or noise.get("rho_neg_interval"):
        source = noise["source"] + ("" if noise["identified"] else ", but not identified")
        return (
            f"{share('rho_pos')} of positives and {share('rho_neg')} of negatives flipped; {source}"
        )
    return "not known without audits" if summary["learned"] else "not known yet"


def _tags(summary: Figures) -> Facts:
    ranked = [
        (name, worst_error(it))
        for name, it in dirtiest_labels(summary, len(part(summary, "labels")))
    ]
    if dirty := [f"{name} {percent(it[0])} {it[1]}" for name, it in ranked if it and it[0]]:
        yield "Dirtiest tags", ", ".join(dirty[:_LISTED])
    if unknown := [name for name, worst in ranked if worst is None]:
        why = "too few audits have" if summary.get("basis") == "audits" else "only audits can judge"
        yield "Not judged", f"{why} these tags: {listing(unknown, 2 * _LISTED)}"


def _inferred(inferred: Figures) -> str:
    right = "" if inferred["accuracy"] is None else f"; {percent(inferred['accuracy'])} are right"
    sure = f"a mean confidence of {percent(inferred['mean_confidence'])}"
    sure = sure if inferred["calibrated"] else "confidences that only rank them, until audits come"
    return f"{inferred['events']:,}, with {sure}{right}"
