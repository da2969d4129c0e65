"""The events that are shown beside a suspect."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.logs import lines_of, write
from tests.review.kinds import OPTIONS, Client, blind, reviewing, tickets
from unflip import Engine
from unflip.checkpoint.folder import read_saved
from unflip.review import similar
from unflip.serve.contents import without_contents


def flipped_tickets(kind):
    rows = blind(tickets(kind, 700))
    if kind != "tags":
        for row in rows[::9]:
            row["label"] = "other" if row["label"] == "billing" else "billing"
    return rows


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_suspect_comes_with_earlier_events_that_share_its_words(cli, kind):
    rows = flipped_tickets(kind)
    summary = cli.replay(write("log.jsonl", rows), *OPTIONS[kind], "--suspects", "suspects.jsonl")
    written = [it for it in lines_of("suspects.jsonl") if it["event"] > 300]
    shared = []
    for suspect in written:
        assert len(suspect["similar"]) == 3
        for near in suspect["similar"]:
            row = rows[near["event"] - 1]
            assert near["event"] < suspect["event"]
            assert (near["id"], near["text"]) == (row["id"], row["text"])
            assert sorted(near["label"]) == sorted(row["label"])
            shared.append(len(set(row["text"].split()) & set(suspect["record"]["text"].split())))
    assert np.mean(shared) > 3.3  # two tickets at random share about 2.2
    assert summary["suspects"][0]["similar"][0]["text"]
    hidden = without_contents(summary)["suspects"][0]["similar"]
    assert [it["text"] for it in hidden] == [None] * 3 and hidden[0]["label"] is not None


def numbers(rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 2))
    seen = (X[:, 0] > 0) ^ (random.random(rows) < 0.15)
    return X, [
        {"a": a, "b": 1000 * b, "label": it}
        for (a, b), it in zip(X.tolist(), seen.tolist(), strict=True)
    ]


def test_numbers_are_compared_in_standard_deviations_and_blocks_change_nothing(monkeypatch):
    monkeypatch.setattr(similar, "_KEPT", 256)
    monkeypatch.setattr(similar, "_RUN", 64)
    X, rows = numbers(1500)
    whole, cut = Engine(noise="0.15,0.15"), Engine(noise="0.15,0.15")
    whole.process(rows)
    for start in range(0, len(rows), 77):
        cut.process(rows[start : start + 77])
    suspects = whole.summary()["suspects"]
    assert suspects == cut.summary()["suspects"]
    gaps = [X[it["event"] - 1] - X[it["similar"][0]["event"] - 1] for it in suspects]
    assert np.median(np.abs(gaps), axis=0).max() < 0.25
    assert max(it["similar"][0]["event"] for it in suspects) > 500


def test_the_review_page_shows_them_for_suspects_and_not_for_audits(cli, tmp_path):
    job = *OPTIONS["classes"], "--state", "state", "--listen", "off"
    cli.json("run", write("log.jsonl", flipped_tickets("classes")), *job)
    with reviewing(tmp_path, "review", "state") as server:
        client = Client(server.link)
        assert len(client.next("suspects")["similar"]) == 3
        assert client.next("audits")["similar"] == []


def test_a_saved_model_holds_none_of_their_texts(cli):
    rows = flipped_tickets("binary")
    cli.replay(write("log.jsonl", rows), *OPTIONS["binary"], "--save", "model")
    saved = read_saved(Path("model"))
    stored = json.dumps([saved["summary"], saved["job"]["review"]], default=np.ndarray.tolist)
    assert '"similar": [{' in stored
    assert not any(row["text"] in stored for row in rows)
