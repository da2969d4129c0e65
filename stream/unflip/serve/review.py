"""Suspects, the audit queue and rejects, as rows of text for a page or a spreadsheet.

Ids become text here, since JavaScript rounds a number of over 15 digits.
"""

import json
from typing import Any

from unflip.report.figures import Figures, part
from unflip.review.context import without_records
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.tables import sheet_text

Row = dict[str, Any]

_MOST_CHARACTERS = 600  # of an event on the page; a download has it whole


def suspects(summary: Figures) -> list[Row]:
    return [
        {
            **_origin(row),
            "label": _text(row.get("class", row["label"])),
            "correction": _correction(row, summary["task"]),
            "doubt": row.get("doubt"),
            "similar": similar_rows(row.get("similar") or []),
            "record": row.get("record"),
        }
        for row in summary["suspects"]
    ]


def similar_rows(similar: list[Row]) -> list[Row]:
    return [
        {
            "id": _text(it["id"]) or f"event {it['event']:,}",
            "label": _text(it["label"]) or "no tags",
            "text": it["text"],
        }
        for it in similar
    ]


def queue(summary: Figures) -> list[Row]:
    return [
        {
            **_origin(row),
            "label": _text(row["label"]),
            "prediction": _text(row.get("class", row["prediction"])),
            "chance": row["chance"],
            "record": row.get("record"),
        }
        for row in part(summary, "audits").get("queue", [])
    ]


def rejects(summary: Figures) -> list[Row]:
    return [row | {"id": _text(row.get("id"))} for row in reversed(summary["recent_rejects"])]


def for_page(rows: list[Row]) -> list[Row]:
    return [row | {"record": _excerpt(row.get("record"))} for row in rows]


DOWNLOADS = {"suspects.csv": "suspects", "queue.csv": "audit_queue"}


def download(name: str, snapshot: Snapshot, *, with_contents: bool, most: int | None = None) -> str:
    """A list as its output writes it, so that the filled file can be fed back."""
    output, summary, (audit, correction) = DOWNLOADS[name], snapshot.summary, snapshot.answer_fields
    answer, listed = (
        (correction, summary["suspects"])
        if output == "suspects"
        else (audit, part(summary, "audits").get("queue", []))
    )
    rows = snapshot.sheet(output, most) if snapshot.sheet else listed
    rows = rows if with_contents else without_records(rows)
    if output == "suspects" and summary["task"] == "binary":  # in the user's words
        rows = [
            it
            | {
                "label": it.get("class", it["label"]),
                "correction": it.get("correction_class", it["correction"]),
            }
            for it in rows
        ]
    # Excel needs the mark to read UTF-8.
    return "\ufeff" + sheet_text([{answer: None, **row} for row in rows])


def _origin(row: Figures) -> Row:
    place = [f"{key} {row[key]}" for key in ("line", "row", "partition", "offset") if key in row]
    where = " ".join([row.get("source") or "", *place]).strip()
    return {"event": row["event"], "id": _text(row["id"]), "where": where or None}


def _correction(row: Figures, task: str) -> str | None:
    if task == "multilabel":
        return "add it" if row["correction"] else "remove it"
    return _text(row.get("correction_class", row["correction"]))


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _excerpt(record: Any) -> str | None:
    """The longest texts come first, since they are what a reviewer reads."""
    if isinstance(record, dict):
        fields = sorted(record.items(), key=lambda f: -len(f[1]) if isinstance(f[1], str) else 0)
        record = " · ".join(f"{name}: {_brief(value)}" for name, value in fields)
    if not record:
        return None
    return str(record[:_MOST_CHARACTERS] + "…" * (len(record) > _MOST_CHARACTERS))


def _brief(value: Any) -> str | None:
    return f"{value:.6g}" if isinstance(value, float) and not value.is_integer() else _text(value)
