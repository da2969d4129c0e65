"""Segments, as the terminal, the pages and the findings show them."""

from unflip.report.figures import Figures, leading_metrics, part, percent


def segment_metric(summary: Figures) -> str:
    """The one metric by which segments are compared."""
    return "micro_f1" if summary["task"] == "multilabel" else leading_metrics(summary)[-1]


def segment_rows(summary: Figures) -> list[Figures]:
    """A row for each value of each `--segment` field, with the figures of `segment_metric`."""
    metric = segment_metric(summary)
    return [
        {
            "field": field,
            "value": value,
            **{
                key: row[key]
                for key in ("events", "audits", "label_errors", "label_errors_interval")
            },
            **{
                it: part(row, "metrics", it).get(metric) for it in ("observed", "estimated", "true")
            },
            "interval": part(row, "intervals").get(metric),
        }
        for field, values in part(summary, "segments").items()
        for value, row in values.items()
    ]


def segment_name(segment: Figures) -> str:
    """A field with its value, or alone where values may not be shown."""
    field, value = segment["field"], segment["value"]
    return f"one value of {field}" if value is None else f"{field}: {value}"


def weakness_words(segment: Figures) -> str:
    """What is wrong in a weak segment, and whose fault it is if audits tell."""

    def against(measure: str) -> str:
        own = segment[measure]
        return f"{percent(own['share'])}, against {percent(own['elsewhere'])} elsewhere"

    fault = segment["at_fault"]
    if fault is None:
        return f"predictions and labels differ in {against('disagreement')}"
    model = [f"the model errs in {against('model_errors')}"] if fault != "labels" else []
    labels = [f"the labels err in {against('label_errors')}"] if fault != "model" else []
    return ", and ".join(labels + model)


def active_shifts(summary: Figures, kind: str) -> list[Figures]:
    """The changes of one kind in the inputs or the scores that still last."""
    return [it for it in summary.get("shifts") or [] if it["active"] and it["kind"] == kind]


def shift_words(shift: Figures) -> str:
    """A change in the inputs or the scores, as a clause."""
    field, before, after = shift["field"], shift["before"], shift["after"]
    match shift["kind"]:
        case "missing":
            now, then = percent(after), percent(before)
            return f"{field} has a known value in {now} of events, down from {then}"
        case "rescaled":
            factor = f"{float(f'{after / before:.2g}'):,g}"
            return f"{field} is about {factor} times its usual size"
        case "shifted":
            return f"the values of {field} have shifted"
    return "the model's scores have shifted"


def cause_words(cause: Figures) -> str:
    """An alarm's likeliest cause, as a noun phrase."""
    field, value = cause["field"], cause["value"]
    return {
        "segment": f"the events with {segment_name(cause)}",
        "class": f"the events predicted as {value}",
        "tag": f"the tag {value}",
        "labeller": f"the labeller {value}",
        "missing": f"{field} going missing",
        "rescaled": f"a change in the scale of {field}",
        "shifted": f"a shift in {field}",
    }[cause["kind"]]


def active_causes(summary: Figures) -> dict[str, Figures]:
    """By signal: the cause of its latest alarm, if that is active and has one."""
    drift = part(summary, "drift")
    latest = {it["signal"]: it.get("cause") for it in drift.get("alarms", [])}
    return {name: it for name, it in latest.items() if it and part(drift, "active").get(name)}
