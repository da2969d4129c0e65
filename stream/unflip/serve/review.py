"""Suspects, the audit queue and rejects, as rows of text for a page or a spreadsheet.

Ids become text here, since JavaScript rounds a number of over 15 digits.
"""

import json
from typing import Any

from unflip.report.figures import Figures, part
from unflip.review.sheet import Sheet

Row = dict[str, Any]

_MOST_CHARACTERS = 600  # of an event on the page; a download has it whole


def suspects(summary: Figures) -> list[Row]:
    return [
        {
            **_origin(row),
            "label": _text(row.get("class", row["label"])),
            "correction": _correction(row, summary["task"]),
            "doubt": row.get("doubt"),
            "record": row.get("record"),
        }
        for row in summary["suspects"]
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


def _suspects_to_correct(summary: Figures) -> list[Row]:
    return [{"id": row["id"], "correction_label": None, **row} for row in suspects(summary)]


def _queue_to_answer(summary: Figures) -> list[Row]:
    """As --audit-queue writes it, so that the filled file can be fed back."""
    rows = part(summary, "audits").get("queue", [])
    return [{"id": row["id"], "audit_label": None, **row} for row in rows]


DOWNLOADS = {"suspects.csv": _suspects_to_correct, "queue.csv": _queue_to_answer}


def download(name: str, summary: Figures) -> str:
    header: list[bytes] = []

    def keep(proposed: bytes) -> bytes:
        header.append(proposed)
        return proposed

    rows = DOWNLOADS[name](summary)
    lines = Sheet(keep).lines(rows) if rows else b"id\r\n"
    return "\ufeff" + b"".join([*header, lines]).decode()  # Excel needs the mark to read UTF-8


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
