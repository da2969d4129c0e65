"""Labellers are judged by audits and by one another, and never by a model that they taught."""

import random

import numpy as np
import pytest

from tests.classes.logs import CLASSES, TEAM, animals, careful, long_form, voted
from tests.logs import write
from unflip.report.figures import worst_labellers

OPTIONS = "--votes", "votes", "--trees", "off"
BY_AUDITS = "accuracy", "interval", "basis", "recent_accuracy", "confusion"
AGENTS = {"best": careful(0.8), "fair": careful(0.6), "poor": careful(0.4), "idle": careful(0)}


def accuracy(rows, name):
    own = [row for row in rows if name in row["votes"]]
    return np.mean([row["votes"][name] == row["true_label"] for row in own])


def agreement(rows, name):
    ballots = [row["votes"] for row in rows if name in row["votes"]]
    return np.mean([it[name] == it[other] for it in ballots for other in it if other != name])


def by_machine(row):
    """Its errors follow the features, so a model learns them."""
    return "dog" if row["true_label"] == "cat" and row["y"] > -0.25 else row["true_label"]


def machine_and_agents(count, share=0.3):
    """The machine labels every event, and one agent labels some."""
    rows, chance = voted(animals(count), AGENTS, each=1), random.Random(5)
    for row in rows:
        row["votes"] = {"machine": by_machine(row)} | (
            row["votes"] if chance.random() < share else {}
        )
    return rows


@pytest.mark.parametrize("declared", [(), ("--noise", "auto")])
def test_without_audits_there_is_only_agreement_and_it_is_a_plain_count(cli, declared):
    rows = voted(animals(2000))
    labellers = cli.replay(write("log.jsonl", rows), *OPTIONS, *declared)["labellers"]
    for name, found in labellers.items():
        assert found["agreement"] == pytest.approx(agreement(rows, name))
        assert found["recent_agreement"] == pytest.approx(found["agreement"], abs=0.06)
        assert [found[key] for key in BY_AUDITS] == [None] * len(BY_AUDITS)
        flag = {"di": "guessing", "ed": "inverting"}.get(name)
        assert (found["flag"], found["alarms"]) == (flag, 0)


def test_votes_that_come_one_by_one_are_paired_once(cli):
    rows = voted(animals(300))
    records = long_form(rows)
    spread = [
        it for at in range(0, 900, 90) for n in range(3) for it in records[at + n : at + 90 : 3]
    ]
    options = "--labeller", "worker", "--trees", "off", "--max-wait", 200
    for name, found in cli.replay(write("log.csv", spread), *options)["labellers"].items():
        assert found["agreement"] == pytest.approx(agreement(rows, name))


def test_the_features_have_no_say(cli):
    rows = machine_and_agents(2000)
    log = write("log.jsonl", rows)
    blind = cli.replay(log, *OPTIONS, "--ignore", "x,y")["labellers"]
    assert cli.replay(log, *OPTIONS)["labellers"] == blind


@pytest.mark.parametrize("audits", [(), ("--simulate-audits", 0.3)])
def test_whoever_labels_every_event_does_not_rank_above_a_better_agent(cli, audits):
    rows = machine_and_agents(6000)
    summary = cli.replay(write("log.jsonl", rows), *OPTIONS, *audits)
    assert accuracy(rows, "best") > accuracy(rows, "machine") + 0.04
    ranked = worst_labellers(summary, 5)
    assert (ranked[0][0], ranked[-1][0]) == ("idle", "best")
    assert [it["flag"] for _, it in ranked] == ["guessing", None, None, None, None]


def test_audits_give_the_accuracy_and_the_commonest_mistake(cli):
    rows = voted(animals(2000))
    summary = cli.replay(write("log.jsonl", rows), *OPTIONS, "--simulate-audits", 0.15)
    for name, found in summary["labellers"].items():
        low, high = found["interval"]
        assert low <= accuracy(rows, name) <= high < low + 0.25
        assert found["basis"] == "audits"
    confusion = summary["labellers"]["ed"]["confusion"]
    assert confusion["seen"] == CLASSES[CLASSES.index(confusion["true"]) - 1]
    assert confusion["share"] == 1


def test_audits_of_disputed_events_alone_give_no_accuracy(cli):
    rows = voted(animals(1000))
    for row in rows:
        row["audit_label"] = row["true_label"] if len(set(row["votes"].values())) == 3 else None
    summary = cli.replay(write("log.jsonl", rows), *OPTIONS)
    assert {it["accuracy"] for it in summary["labellers"].values()} == {None}
    assert summary["basis"] is None
    assert "audits_not_random" in summary["warning_codes"]


def test_of_two_who_disagree_neither_is_blamed(cli):
    rows = voted(animals(1500), {name: TEAM[name] for name in ("ann", "di")}, each=2)
    labellers = cli.replay(write("log.jsonl", rows), *OPTIONS)["labellers"]
    assert [it["flag"] for it in labellers.values()] == [None, None]


def test_a_labeller_who_stops_making_the_errors_that_the_model_learned_is_not_worse(cli):
    rows = animals(3000)
    for row in rows:
        row["votes"] = {"machine": by_machine(row) if row["id"] < 2000 else row["true_label"]}
        del row["label"]
    found = cli.replay(write("log.jsonl", rows), *OPTIONS)["labellers"]["machine"]
    assert (found["agreement"], found["alarms"], found["worse"]) == (None, 0, False)
