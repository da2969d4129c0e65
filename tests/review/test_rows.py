"""What reviewers are shown."""

import numpy as np
import pytest

from tests.logs import changed, lines_of, orders, write
from tests.review.logs import read_queue
from unflip.checkpoint.folder import read_saved
from unflip.review.queue import Chooser

RISKY = ["=1+1", "+49 30", "-2+3", "@sum", "'x", "007", "1E5", "3/4", 'a,"b"\nc', "Köln"]
EVERY = "--audit-queue", "queue.csv", "--audit-rate", 1


def test_text_and_long_ids_stay_text_in_a_spreadsheet_and_come_back(cli):
    rows = [
        {"id": 10**18 + at, "=name": text, "x": -1.5, "label": at % 2}
        for at, text in enumerate(RISKY)
    ]
    rows[-1]["extra"] = [1, 2]
    arguments = "--state", "state", "--listen", "off"
    cli("run", write("log.jsonl", rows), *EVERY, *arguments)
    queue = read_queue("queue.csv")
    assert [row["record.=name"] for row in queue] == ["'" + it for it in RISKY[:8]] + RISKY[8:]
    assert [row["id"] for row in queue] == [f"'{row['id']}" for row in rows]
    assert {(row["audit_label"], row["record.x"]) for row in queue} == {("", "-1.5")}
    assert queue[-1]["more"] == '{"record.extra[]": [1, 2]}'
    write("done.csv", changed(queue, audit_label=lambda row: 1))
    assert cli.json("run", "log.jsonl", "done.csv", *arguments)["audits"]["answered"] == len(rows)


def test_suspects_are_the_worst_of_the_whole_run_with_their_events(cli, tmp_path):
    rows = changed(orders(3000), label=lambda row: ["no", "yes"][row["label"]])
    arguments = write("log.csv", rows), "--inject", "0.2,0.2", "--save", "model"
    listed = cli.replay(*arguments, "--suspects", "suspects.jsonl")["suspects"]
    written = sorted(lines_of("suspects.jsonl"), key=lambda row: -row["doubt"])
    assert len(written) > 300
    assert [row | {"correction_label": None} for row in listed] == written[:20]
    for found in listed:
        row = rows[found["id"] - 1]
        assert (found["line"], found["record"]["note"]) == (row["id"] + 1, row["note"])
        assert found["class"] == ["no", "yes"][found["label"]] != found["correction_class"]
    assert sum(it["correction_class"] == rows[it["id"] - 1]["label"] for it in listed) >= 19
    assert "great buy" not in str(read_saved(tmp_path / "model")["job"]["review"])


def test_a_suspect_that_has_been_checked_leaves_the_list(cli):
    arguments = "--inject", "0.2,0.2", "--correction-label", "checked"
    first, *others = cli.replay(write("log.jsonl", orders(1000)), *arguments)["suspects"]
    write("log.jsonl", [*orders(1000), {"id": first["id"], "checked": first["correction"]}])
    assert cli.replay("log.jsonl", *arguments)["suspects"][:19] == others


def test_events_are_drawn_at_their_stated_chances():
    uncertainty = np.random.default_rng(0).random(200_000) ** 3 * np.linspace(1, 0.1, 200_000)
    numbers = np.arange(len(uncertainty))
    is_drawn, chance = Chooser(seed=1).draw(uncertainty, numbers, 0.05)
    assert is_drawn.mean() == pytest.approx(0.05, rel=0.03)
    assert chance.min() >= 0.025
    for rows in np.array_split(np.argsort(chance), 4):
        assert is_drawn[rows].mean() == pytest.approx(chance[rows].mean(), rel=0.08)
    assert uncertainty[is_drawn].mean() > 1.5 * uncertainty.mean()
    assert (Chooser(seed=2).draw(uncertainty, numbers, 0.05)[0] != is_drawn).any()
