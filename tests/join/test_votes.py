"""Votes that come one record at a time."""

import random

import pytest

from tests.logs import lines_of, write
from unflip.engine.trainer import Trainer

CHANCE = random.Random(0)
CLASSES, PEOPLE = ["cat", "dog", "émeu"], ["ann", "bo", "cy", "di"]


def item(number):
    truth = CHANCE.randrange(3)
    votes = {
        name: CLASSES[truth if CHANCE.random() < 0.8 else CHANCE.randrange(3)]
        for name in CHANCE.sample(PEOPLE, CHANCE.randint(1, 4))
    }
    return {"id": number, "x": round(truth + CHANCE.gauss(0, 0.5), 3), "votes": votes}


ITEMS = [item(number) for number in range(1, 201)]
LONG = [
    {"id": it["id"], "x": it["x"], "who": name, "label": vote}
    for it in ITEMS
    for name, vote in it["votes"].items()
]
LONG_FORM = "--labeller", "who", "--inferred", "i.jsonl"


def votes_of(summary):
    return {name: it["votes"] for name, it in summary["labellers"].items()}


def test_votes_grouped_by_id_give_what_a_map_of_them_gives(cli):
    wide = cli.replay(write("w.jsonl", ITEMS), "--votes", "votes", "--predictions", "w.out")
    long = cli.replay(write("l.csv", LONG), *LONG_FORM, "--predictions", "l.out")
    assert [it["probabilities"] for it in lines_of("l.out")][5:] == [
        pytest.approx(it["probabilities"]) for it in lines_of("w.out")[5:]
    ]
    assert (long["learned"], votes_of(long)) == (wide["learned"], votes_of(wide))


@pytest.mark.parametrize("is_apart", [False, True])
def test_scattered_votes_are_each_taught_once(cli, is_apart, monkeypatch):
    taught, teach = [], Trainer.teach

    def watched(teacher, lesson, outputs):
        seen, ids = lesson.events.labels.seen, lesson.events.origins.tolist(with_places=False)
        for (_, id_, _), votes, old in zip(ids, seen.tolist(), seen.taught, strict=True):
            taught.extend((id_, *vote) for vote in (votes or [])[old:])
        teach(teacher, lesson, outputs)

    monkeypatch.setattr(Trainer, "teach", watched)
    votes = [*random.Random(1).sample(LONG, len(LONG)), *LONG[:7]]
    sources = [write("l.csv", votes)]
    if is_apart:
        sources[:0] = write("e.csv", [{"id": it["id"], "x": it["x"]} for it in ITEMS]), "--labels"
    summary = cli.replay(*sources, *LONG_FORM)
    assert sorted(taught) == sorted((it["id"], it["who"], it["label"]) for it in LONG)
    assert (summary["learned"], summary["late_labels"]["duplicate_labels"]) == (len(ITEMS), 7)
    assert sorted(line["id"] for line in lines_of("i.jsonl")) == [it["id"] for it in ITEMS]


def test_a_resume_may_cut_a_run_of_votes(cli):
    options = write("l.csv", LONG), *LONG_FORM[:2], "--max-wait", 20, "--listen", "off"
    whole = cli.json("run", *options, "--state", "whole")
    for stop in 50, 51, 52, 333, 1000:
        cut = cli.json("run", *options, "--state", "cut", "--max-events", stop)
    for key in "late_labels", "labellers", "metrics", "outcomes":
        assert cut[key] == whole[key]
