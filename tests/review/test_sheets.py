"""Whatever unflip hands out goes back as it is, once it is filled in."""

import csv
import io
import json
import subprocess
from pathlib import Path

import pytest

from tests.logs import lines_of, write
from tests.review.kinds import OPTIONS, Client, blind, reviewing, tickets
from tests.review.logs import read_queue
from tests.serve.clients import fetch, program

KINDS = pytest.mark.parametrize("kind", OPTIONS)
NAMES = "--audit-label", "verified", "--correction-label", "mended"


def fill(name, column, truth, out=None) -> int:
    """Answer every row of a sheet as a person would type it. Return the number of its events."""
    rows = read_queue(name)
    for row in rows:
        assert column in row
        label = truth[str(row["id"]).removeprefix("'")]
        row[column] = ", ".join(label) if isinstance(label, list) and ".csv" in name else label
    write(out or f"done-{name}", rows)
    return len({row["id"] for row in rows})


def log_of(kind, ids):
    rows = tickets(kind, 500)
    names = [str(n) if ids is None else f"{n:05}" for n in range(1, len(rows) + 1)]
    events = blind(rows, "id")
    events = (
        [{ids: name, **row} for name, row in zip(names, events, strict=True)] if ids else events
    )
    truth = {name: row["true_label"] for name, row in zip(names, rows, strict=True)}
    return write("log.jsonl", events), truth


@KINDS
@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("ids", [None, "comment_id"])
def test_the_queue_and_the_suspects_go_back(cli, kind, form, ids):
    log, truth = log_of(kind, ids)
    job = *OPTIONS[kind], *(["--id", ids, *NAMES] if ids else []), "--suspect-threshold", 0.2
    audit, correction = NAMES[1::2] if ids else ("audit_label", "correction_label")
    outputs = "--audit-queue", f"q.{form}", "--suspects", f"s.{form}", "--audit-count", 40
    first = cli.replay(log, *job, *outputs)
    assert fill(f"q.{form}", audit, truth) == first["audits"]["queued"] == 40
    suspects = fill(f"s.{form}", correction, truth)
    assert first["suspect_count"] >= suspects > 5
    for sheet, counts in ("q", (40, 0)), ("s", (0, suspects)):
        for how in [], ["--labels"]:
            found = cli.replay(log, *how, f"done-{sheet}.{form}", *job)
            assert (found["audits"]["used"], found["audits"]["corrections"]) == counts
            assert (found["learned"], found["rejected"], found["audits"]["unmatched"]) == (
                500,
                0,
                0,
            )
            assert found["features"]["slots"] == first["features"]["slots"]


def test_downloads_are_whole_and_go_back_after_libreoffice(cli, tmp_path):
    office, expected = program("soffice"), {}
    for kind in OPTIONS:
        log, truth = log_of(kind, "id")
        wide = {f"field{n}": "=1+1" for n in range(70)}
        log = write(f"{kind}.jsonl", [row | wide for row in lines_of(log)])
        job = *OPTIONS[kind], *NAMES, "--state", kind, "--listen", "off", "--ignore", "field*"
        first = cli.json("run", log, *job, "--audit-rate", 0.3, "--suspect-threshold", 0.2)
        with reviewing(tmp_path, "review", kind) as server:
            for name, column in ("queue", "verified"), ("suspects", "mended"):
                text = fetch(f"{Client(server.link).url}/api/{name}.csv")[1].removeprefix("\ufeff")
                assert next(csv.DictReader(io.StringIO(text)))["record.field69"] == "'=1+1"
                Path(sheet := f"{kind}-{name}.csv").write_text(text)
                expected[kind, name] = fill(sheet, column, truth, sheet)
        assert expected[kind, "queue"] == first["audits"]["queued"] > 100
    sheets = [f"{kind}-{name}.csv" for kind, name in expected]
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    for form, files in ("xlsx", sheets), ("csv", [f"saved/{it[:-3]}xlsx" for it in sheets]):
        command = office, profile, "--headless", "--convert-to", form, "--outdir", "saved", *files
        subprocess.run(command, check=True, capture_output=True, timeout=180)
    for kind in OPTIONS:
        saved = f"saved/{kind}-queue.csv", f"saved/{kind}-suspects.xlsx"
        found = cli.json("run", f"{kind}.jsonl", *saved, "--state", kind, "--listen", "off")
        counts = found["audits"]["used"], found["audits"]["corrections"]
        assert counts == (expected[kind, "queue"], expected[kind, "suspects"])
        assert (found["learned"], found["rejected"]) == (500, 0)


@KINDS
def test_a_word_that_is_no_label_is_rejected_with_the_nearest(cli, kind):
    log = write("log.jsonl", blind(tickets(kind, 300)))
    words = ["biling", "unsure", "Billing"]
    write("a.csv", [{"id": f"t{n}", "audit_label": word} for n, word in enumerate(words, 1)])
    for how in [], ["--labels"]:
        found = cli.replay(log, *how, "a.csv", *OPTIONS[kind])
        assert (found["audits"]["used"], found["rejected"]) == (1, 2)
        assert "The nearest is 'billing'" in found["recent_rejects"][0]["detail"]
    meant = cli.replay(log, "a.csv", *OPTIONS[kind], "--new-labels", "unsure")
    assert (meant["audits"]["used"], meant["rejected"]) == (2, 1)


@KINDS
def test_the_order_of_two_reviewers_files_changes_no_figure(cli, kind):
    rows = tickets(kind, 400)
    log, truth = write("log.jsonl", blind(rows)), {row["id"]: row["true_label"] for row in rows}
    cli.replay(log, *OPTIONS[kind], "--audit-queue", "q.csv", "--audit-count", 80)
    fill("q.csv", "audit_label", truth, "ana.csv")
    fill("q.csv", "audit_label", {row["id"]: row["label"] or ["login"] for row in rows}, "ben.csv")
    pairs = zip(read_queue("ana.csv"), read_queue("ben.csv"), strict=True)
    differing = sum(hers["audit_label"] != his["audit_label"] for hers, his in pairs)
    one, other = (
        cli.replay(log, *files, *OPTIONS[kind])
        for files in (("ana.csv", "ben.csv"), ("ben.csv", "ana.csv"))
    )
    assert one["metrics"]["estimated"] == other["metrics"]["estimated"]
    assert one["intervals"] == other["intervals"]
    assert (one["audits"]["used"], one["audits"]["disputed"]) == (80, differing)
    assert one["audits"]["agreement"] == pytest.approx(1 - differing / 80)
    assert "reviewers_disagree" in one["warning_codes"]

    write("ruling.csv", [row | {"settles": "yes"} for row in read_queue("ana.csv")])
    settled = cli.replay(log, "ben.csv", "ruling.csv", "ana.csv", *OPTIONS[kind])
    alone = cli.replay(log, "ana.csv", *OPTIONS[kind])
    assert (settled["intervals"], settled["audits"]["disputed"]) == (alone["intervals"], 0)


def test_a_named_reviewer_can_change_an_answer_and_is_no_feature(cli):
    rows = blind(tickets("classes", 200))
    rows[0] |= {"audit_label": "login", "by": "ana"}
    said = ("ben", "billing"), ("ana", "shipping"), ("ana", "billing")
    late = [{"id": "t1", "audit_label": label, "by": name} for name, label in said]
    found = cli.replay(write("log.jsonl", rows + late), *OPTIONS["classes"], "--reviewer", "by")
    audits = found["audits"]
    assert (audits["used"], audits["agreement"], found["learned"]) == (1, 1.0, 200)
    assert audits["reviewers"] == {"ana": 1, "ben": 1}


def test_the_column_of_answers_may_come_later_and_a_shuffle_keeps_places(cli):
    rows = blind(tickets("binary", 200))
    more = "--audit-label", "verified", "--shuffle", "--audit-queue", "q.csv", "--audit-count", 30
    cli.replay(write("log.csv", rows), *OPTIONS["binary"], *more)
    assert all(rows[int(it["line"]) - 2]["id"] == it["id"] for it in read_queue("q.csv"))


def test_an_event_of_a_one_line_array_has_its_byte_offset(cli):
    text = json.dumps(blind(tickets("binary", 100)))
    more = "--audit-queue", "q.csv", "--audit-count", 10
    cli.replay(write("log.json", text), *OPTIONS["binary"], *more)
    queue = read_queue("q.csv")
    found = [json.JSONDecoder().raw_decode(text, int(it["offset"]))[0]["id"] for it in queue]
    assert (found, len(found)) == ([it["id"] for it in queue], 10)
