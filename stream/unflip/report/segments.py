"""Segments, as the terminal, the pages and the findings show them."""

from unflip.report.figures import Figures, leading_metrics, part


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
