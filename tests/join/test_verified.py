"""A verified label waits with its event for the seen label, which it is judged against."""

import pytest

from tests.logs import event, label, orders, without
from unflip.engine.job import Job
from unflip.options.settings import Settings
from unflip_records.blocks import Block
from unflip_records.objects import from_objects

ROWS = orders(120)
AUDITS = {row["id"]: int(row["id"] % 2) for row in ROWS[20::7]}


def taught(records, monkeypatch, size=1000, **options):
    """The id, seen label and audit of each labelled row that leaves the join."""
    job, rows = Job(Settings.of({"trees": "off", "task": "binary", **options})), []

    def note(join, *arguments, lesson=job.join._buffer._batch.__func__):
        made = lesson(join, *arguments)
        labels, origins = made.events.labels, made.events.origins.tolist(with_places=False)
        found = zip(origins, labels.seen.signs.tolist(), labels.audited.signs.tolist(), strict=True)
        rows.extend((origin[1], seen, audit) for origin, seen, audit in found if seen or audit)
        return made

    with monkeypatch.context() as patch:
        patch.setattr(type(job.join._buffer), "_batch", note)
        for first in range(0, len(records), size):
            job.process(Block(from_objects(records[first : first + size]), "log", {}, str, {}))
        job.finish_pass()
    return sorted(rows)


def log(way, has_label):
    """Labels are five events late. An audit is on its event, before its label, or on that."""
    timed = []
    for row in ROWS:
        id_ = row["id"]
        audit = {"audit_label": AUDITS[id_]} if id_ in AUDITS else {}
        timed.append((id_, event(row) | (audit if way == "event" else {})))
        if audit and (way == "between" or (way == "label" and not has_label(row))):
            timed.append((id_ + 2.5, {"id": id_, **audit}))
        if has_label(row):
            timed.append((id_ + 5.5, label(row) | (audit if way == "label" else {})))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def sign(value):
    return 0 if value is None else 2 * value - 1


@pytest.mark.parametrize("way", ["event", "between", "label"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_wait": 20},
        {"max_wait": 500, "keep_first_label": True},
        {"max_wait": 500, "label_buffer": 12},
        {"max_wait": 20, "unlabelled_as_negative": True},
    ],
    ids=str,
)
def test_an_event_is_taught_once_with_both_labels(way, options, monkeypatch):
    is_negative = "unlabelled_as_negative" in options

    def has_label(row):
        return row["label"] == 1 if is_negative else row["id"] % 3 != 0

    expected = [
        (
            row["id"],
            sign(row["label"]) * (is_negative or has_label(row)),
            sign(AUDITS.get(row["id"])),
        )
        for row in (ROWS[:-21] if is_negative else ROWS)  # a log's end ends no wait for reports
        if is_negative or has_label(row) or row["id"] in AUDITS
    ]
    for size in 1000, 9:
        assert taught(log(way, has_label), monkeypatch, size, **options) == expected


def test_with_no_seen_labels_in_the_stream_an_audit_teaches_at_once():
    job = Job(Settings.of({"trees": "off", "task": "binary"}))
    records = [without(ROWS[0], "label"), {"id": ROWS[0]["id"], "audit_label": 1}]
    job.process(Block(from_objects(records), "log", {}, str, {}))
    assert job.ledger.outcomes["learned"] == job.summary(solve=False)["audits"]["used"] == 1
    job.process(Block(from_objects([label(ROWS[0])]), "log", {}, str, {}))
    summary = job.summary(solve=False)
    assert summary["late_labels"]["joined"] == summary["learned"] == summary["audits"]["used"] == 1
    assert summary["unlabelled"] == 0 and summary["metrics"]["observed"]
