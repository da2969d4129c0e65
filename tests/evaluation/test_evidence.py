"""Whole jobs of every kind: what they claim, and on what."""

from itertools import islice

import numpy as np
import pytest

from tests.evaluation.streams import LEADING, every_kind
from tests.logs import changed, event, label, orders, tagged, without, write
from unflip import Engine, Monitor
from unflip.report.findings import verdict_on_log

COLOURS = np.array(["red", "green", "blue"])


def ruled(kind, count=3000, seed=0):
    """Rows whose labels come from a rule that looks at too little, and the job's options."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count, 3)).round(3)
    rows = [
        {"id": at, **{f"x{n}": it for n, it in enumerate(row)}}
        for at, row in enumerate(np.c_[a, b].tolist())
    ]

    def labels(evidence):
        if kind == "tags":
            return [COLOURS[row].tolist() for row in evidence > 0.3]
        return (
            (evidence[:, 0] > 0.3).tolist()
            if kind == "binary"
            else COLOURS[evidence.argmax(axis=1)].tolist()
        )

    votes = [labels(a + 0.2 * n * random.normal(size=a.shape)) for n in range(3)]
    for row, true, *own in zip(rows, labels(a + b), *votes, strict=True):
        seen = (
            {"votes": dict(zip("pqr", own, strict=True))} if kind == "votes" else {"label": own[0]}
        )
        row.update(seen, true_label=true)
    return rows, {"votes": "votes"} if kind == "votes" else {}


def summary_of(rows, **options):
    engine = Engine(**options)
    engine.process(rows)
    return engine.summary()


def errors_of(summary):
    """Each share of wrong labels that the summary gives, with its interval."""
    tags = (summary["labels"] or {}).items()
    places = [(key, summary["noise"], key) for key in ("rho_pos", "rho_neg", "rate")]
    places += [(f"{name} {key}", it, key) for name, it in tags for key in ("missing", "spurious")]
    return {
        name: (it[key], it.get(f"{key}_interval"))
        for name, it, key in places
        if it.get(key) is not None
    }


@every_kind
def test_without_evidence_nothing_is_claimed(cli, kind):
    rows, options = ruled(kind)
    arguments = write("log.jsonl", rows), *(["--votes", "votes"] * bool(options))
    summary, printed = cli.replay(*arguments), cli("replay", *arguments).out
    for scope in summary, summary["window"]:
        assert scope["metrics"]["estimated"] is scope["intervals"] is scope["basis"] is None
    assert errors_of(summary) == {}
    assert summary["noise"].get("matrix") is summary["noise"]["source"] is None
    assert not any(row["estimated"] for row in summary.get("by_class", {}).values())
    assert summary["audits"]["forgotten"] == 0
    assert verdict_on_log(summary).title == "Quality unverified"
    assert f"About {summary['audits']['to_settle']} audits" in printed
    assert ("against the labels" if kind == "tags" else "Agreement with the labels") in printed


@every_kind
def test_as_many_audits_as_the_verdict_asks_for_settle_the_quality(kind):
    rows, options = ruled(kind)
    needed = summary_of(rows, **options)["audits"]["to_settle"]
    held = 0
    for seed in range(5):
        drawn = set(np.random.default_rng(seed).choice(len(rows), needed, replace=False).tolist())
        log = [
            {**row, "audit_label": row["true_label"]} if at in drawn else row
            for at, row in enumerate(rows)
        ]
        summary = summary_of(log, **options)
        low, high = summary["intervals"][LEADING[kind]]
        held += low <= summary["metrics"]["true"][LEADING[kind]] <= high
        assert summary["basis"] == "audits" and high - low <= 0.2
    assert held >= 4


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_noise_auto_and_inject_declare_that_errors_are_random(cli, kind):
    rows = changed(ruled(kind, 8000)[0], label=lambda row: row["true_label"])
    inject = "0.2,0.1" if kind == "binary" else "sym:0.2"
    plain, declared = summary_of(rows), summary_of(rows, noise="auto")
    assert (plain["basis"], declared["basis"]) == (None, "estimated rates")
    assert plain["metrics"]["if_random"]["accuracy"] == pytest.approx(
        declared["metrics"]["estimated"]["accuracy"], abs=0.01
    )
    assert summary_of(rows, inject=inject)["basis"] == "estimated rates"
    running = "run", write("log.jsonl", rows), "--state", "state", "--listen", "off"
    cli(*running, "--max-events", 5000)
    assert cli.json(*running, "--max-events", 1000, "--noise", "auto")["basis"] == "estimated rates"
    assert cli.json(*running)["basis"] == "estimated rates"


def test_classes_that_overlap_give_no_matrix_and_no_point_figure_even_if_declared():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    labels = COLOURS[(0.8 * X + random.gumbel(size=X.shape)).argmax(axis=1)].tolist()
    rows = [{"x": x, "label": label} for x, label in zip(X.tolist(), labels, strict=True)]
    summary = summary_of(rows, noise="auto", trees="off")
    noise, metrics = summary["noise"], summary["metrics"]
    low, high = summary["intervals"]["accuracy"]
    assert noise["rate"] is noise["matrix"] is noise["if_random"] is None
    assert metrics["estimated"] is metrics["if_random"] is None
    assert low <= metrics["observed"]["accuracy"] <= high  # the labels are clean
    assert "not_identified" in [finding.name for finding in verdict_on_log(summary).findings]


def test_a_monitor_and_a_comparison_follow_the_same_rule(cli):
    random = np.random.default_rng(0)
    probability = random.beta(0.1, 0.1, 20_000)
    labels = (random.random(20_000) < probability) ^ (random.random(20_000) < 0.2)
    for options, basis in ({}, None), ({"noise": "auto"}, "estimated rates"):
        monitor = Monitor(**options)
        monitor.update(probability, labels)
        assert monitor.summary()["basis"] == basis
    cli.replay(write("log.jsonl", ruled("binary")[0]), "--save", "model")
    found = cli.json("compare", "model", "model", "log.jsonl")
    assert found["basis"] is found["metrics"]["estimated"] is found["noise"]["rho_pos"] is None
    assert (
        cli.json("compare", "model", "model", "log.jsonl", "--noise", "0.1,0.1")["basis"]
        == "given rates"
    )


def by_route(rows, route):
    """The same tenth of the events is audited, and only the way in differs."""
    answers = {row["id"]: {"id": row["id"], "audit_label": row["true_label"]} for row in rows[::10]}
    if route == "on the event":
        return [{**row, **answers.get(row["id"], {})} for row in rows]
    shift = {"early": -30.5, "late": 200.5, "after the end": 1e6}[route]
    timed = [*((row["id"], row) for row in rows), *((at + shift, it) for at, it in answers.items())]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


@every_kind
def test_audits_give_the_same_rates_whenever_and_however_they_come(cli, kind):
    rows, options = ruled(kind)
    task = {"binary": "binary", "tags": "multilabel"}.get(kind, "multiclass")
    routes = "on the event", "early", "late", "after the end"
    found = [errors_of(summary_of(by_route(rows, it), task=task, **options)) for it in routes]
    running = (
        "run",
        write("log.jsonl", by_route(rows, "after the end")),
        "--state",
        "state",
        "--listen",
        "off",
    )
    cli(*running, *(["--votes", "votes"] * bool(options)), "--max-events", len(rows))
    found.append(errors_of(cli.json(*running)))
    assert found[0]
    assert all(other == found[0] for other in found)


@pytest.mark.parametrize("is_silence_negative", [False, True])
def test_an_audit_that_comes_before_its_events_label_waits_for_it(is_silence_negative):
    rows = ruled("binary")[0]

    def rates(audit_delay):
        timed = [(row["id"], event(row)) for row in rows]
        timed += [
            (row["id"] + 50.5, label(row))
            for row in rows
            if row["label"] or not is_silence_negative
        ]
        timed += [
            (row["id"] + audit_delay, {"id": row["id"], "audit_label": row["true_label"]})
            for row in rows[:2500:5]
        ]
        log = [record for _, record in sorted(timed, key=lambda pair: pair[0])]
        return errors_of(
            summary_of(log, max_wait="200", unlabelled_as_negative=is_silence_negative)
        )

    before, after = rates(10.5), rates(400.5)
    # Where silence is negative, early audits teach sooner, so fewer events are scored blind.
    for rate in before:
        assert before[rate][0] == pytest.approx(after[rate][0], abs=0.01 * is_silence_negative)
    missed = np.mean([not row["label"] for row in rows if row["true_label"]])
    assert before["rho_pos"][1][0] < missed < before["rho_pos"][1][1]


@every_kind
def test_with_no_labels_at_all_audits_speak_for_every_event(kind):
    rows = [without(row, "label", "votes") for row in ruled(kind)[0]]
    task = {"binary": "binary", "tags": "multilabel"}.get(kind, "multiclass")
    summary = summary_of(by_route(rows, "on the event"), task=task)
    low, high = summary["intervals"][LEADING[kind]]
    assert low <= summary["metrics"]["true"][LEADING[kind]] <= high < low + 0.2


def test_audits_name_the_dirty_tags_and_no_clean_one():
    rows = changed(tagged(3000), true_label=lambda row: row["label"])
    random = np.random.default_rng(0)
    for row in rows:
        kept = [tag for tag in row["label"] if tag != "red" or random.random() > 0.6]
        row["label"] = kept + ["sweet"] * ("sweet" not in kept and random.random() < 0.4)
    blind, audited = summary_of(rows), summary_of(rows, simulate_audits=0.05)
    assert "dirty_labels" not in [finding.name for finding in verdict_on_log(blind).findings]
    [finding] = [it for it in verdict_on_log(audited).findings if it.name == "dirty_labels"]
    assert [tag in finding.text for tag in ("red", "sweet", "round")] == [True, True, False]


@pytest.mark.parametrize("opening", [0, 500, 4000])
def test_following_a_run_of_one_label_is_no_skill(cli, opening):
    flips = np.random.default_rng(opening).integers(2, size=5001)
    rows = changed(orders(5000), label=lambda row: int(flips[row["id"]] * (row["id"] > opening)))
    summary = cli.replay(write("log.csv", rows), "--noise", "auto")
    assert summary["trivial"]["beaten"] is summary["window"]["trivial"]["beaten"] is False
    assert summary["metrics"]["estimated"] is None


def test_accuracy_above_what_the_rates_allow_is_warned_of(cli):
    def is_warned(*more):
        summary = cli.replay("log.csv", "--noise", "0.2,0.2", *more)
        assert (summary["basis"], summary["trivial"]["beaten"]) == ("given rates", True)
        return "above_ceiling" in summary["warning_codes"]

    write("log.csv", orders(2000))
    assert is_warned()
    assert not is_warned("--inject", "0.2,0.2")


COPIES = {
    "number": ("binary", lambda row: row["label"] ^ (row["id"] % 200 == 0)),
    "category": ("binary", lambda row: ["open", "refunded"][row["label"]]),
    "amount": ("binary", lambda row: (5 + row["x1"]) * row["label"]),
    "class name": ("classes", lambda row: row["label"].upper()),
    "class code": ("classes", lambda row: COLOURS.tolist().index(row["label"]) + 1.5),
    "vote": ("votes", lambda row: sorted(row["votes"].values())[1]),
    "tag names": ("tags", lambda row: row["label"]),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_feature_that_copies_the_label_is_named(name):
    def leaks(**more):
        summary = summary_of(changed(rows, outcome=copy), **options, **more)
        return [
            it
            for it, code in zip(summary["warnings"], summary["warning_codes"], strict=True)
            if code == "leak"
        ]

    kind, copy = COPIES[name]
    rows, options = ruled(kind, 600)
    assert ["'outcome" in warning for warning in leaks()] == [True]
    assert leaks(ignore="outcome") == []


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_a_log_sorted_by_label_is_warned_of(kind):
    rows = ruled(kind, 600)[0]
    assert (
        "sorted"
        in summary_of(
            sorted(rows, key=lambda row: row["label"]), task=kind.replace("classes", "multiclass")
        )["warning_codes"]
    )
    assert "sorted" not in summary_of(rows)["warning_codes"]


def test_a_model_that_flags_nothing_is_never_healthy_however_wide_its_intervals():
    random, engine = np.random.default_rng(0), Engine(score="p")
    for look in range(40):
        true = random.random(1000) < 0.01
        scores, is_audited = 0.01 + 0.3 * true * random.random(1000), random.random(1000) < 0.05
        rows = zip(scores.tolist(), true.tolist(), is_audited, strict=True)
        engine.process(
            [{"p": p, "label": y, "audit_label": y if drawn else None} for p, y, drawn in rows]
        )
        verdict = verdict_on_log(engine.summary())
        assert verdict.level == "warn"
        assert look < 3 or "low_recall" in [finding.name for finding in verdict.findings]


def test_a_silence_is_judged_by_the_streams_own_habits():
    def is_silent(*runs):
        rows = iter(changed(orders(sum(runs)), id=lambda row: None))
        log = [
            row if at % 2 == 0 else event(row)
            for at, run in enumerate(runs)
            for row in islice(rows, run)
        ]
        return "no_labels" in [finding.name for finding in verdict_on_log(summary_of(log)).findings]

    assert is_silent(1000, 3000)
    assert not is_silent(1000, 2000, 1000, 3000)
