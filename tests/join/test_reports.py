"""Only positives are reported, and late. Each figure is held against the simulated truth."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import unflip
from benchmarks.delays import DAY, START, events_of, payments, reports_of, write_logs
from tests.logs import tagged
from unflip.join.delays import Delays
from unflip_records.errors import InputError

JOB = {"time": "at", "unlabelled_as_negative": True, "max_wait": "30d", "noise": (0.3, 0)}
FLAGS = "--time", "at", "--unlabelled-as-negative", "--max-wait", "30d", "--noise", "0.3,0"
LOG = payments(0, "log-normal", 50, daily=500)


def records(log, first=0, stop=50):
    events = events_of(log.filter(pl.col("day").is_between(first, stop, closed="left")))
    return pl.concat([events, reports_of(log, first, stop)], how="diagonal").sort("at")


def replayed(log=LOG, stop=50, **options):
    engine = unflip.Engine(**{**JOB, **options})
    scored = engine.process(records(log, 0, stop)).drop_nulls("probability")
    return log.join(scored, on="id"), engine


def judged(scored, summary):
    coverage = summary["coverage"]
    return scored.filter(pl.col("at").is_between(coverage["first_time"], coverage["last_time"]))


def holds_truth(scored, summary):
    rows = judged(scored, summary)
    true = {
        "precision": rows.filter("prediction")["fraud"].mean(),
        "recall": rows.filter("fraud")["prediction"].mean(),
    }
    return all(
        summary["intervals"][it][0] <= true[it] <= summary["intervals"][it][1] for it in true
    )


@pytest.fixture(scope="module")
def plain():
    return replayed(threshold=0.2)


@pytest.mark.parametrize("learner", ["auto", "unbiased", "weighted"])
def test_the_model_learns_before_any_wait_has_ended(learner):
    scored, engine = replayed(stop=29, learner=learner)
    recent = scored.filter(pl.col("day") > 15)
    assert average_precision_score(recent["fraud"], recent["probability"]) > 0.45
    summary = engine.summary()
    assert summary["metrics"]["observed"] is None and "nothing_judged" in summary["warning_codes"]


def test_the_first_quick_reports_bring_on_no_run_of_negatives():
    """Of the lessons, about 1.4% should be reports, as in a log whose reports have all come."""
    logs = [payments(seed, "log-normal", 5) for seed in range(4)]
    summaries = [replayed(log, stop=5)[1].summary() for log in logs]
    reports = sum(it["delays"]["reports"] for it in summaries)
    assert 0.007 < reports / sum(it["label_buffer"]["learned_early"] for it in summaries) < 0.028


def test_an_ignored_time_tells_the_time_and_gives_no_feature(tmp_path):
    replayed(stop=12, ignore=["at"])[1].save(tmp_path / "model")
    engine, event = unflip.Engine.open(tmp_path / "model"), events_of(LOG).row(0, named=True)
    engine.process(records(LOG, 12, 14))
    hours = engine.predict([{**event, "at": START + hour * 3600} for hour in range(0, 200, 7)])
    assert len({it["probability"] for it in hours}) == 1
    assert engine.summary()["delays"]["unit"] == "seconds"


def test_the_final_model_expects_the_frauds_that_come(plain):
    later = payments(1, "log-normal", 40)
    expected = plain[1].predict(events_of(later))["probability"].sum()
    assert expected == pytest.approx(later["fraud"].sum(), rel=0.25)


def test_figures_cover_ended_waits_and_no_event_scored_before_any_learning(plain):
    scored, summary = plain[0], plain[1].summary()
    coverage, blind = summary["coverage"], (scored["probability"] == 0.5).sum()
    assert coverage["before_learning"] == blind > 0
    assert coverage["judged"] == len(judged(scored, summary))
    assert coverage["judged"] + blind + coverage["waiting"] == len(LOG)
    assert coverage["last_time"] == pytest.approx(START + 20 * DAY, abs=DAY / 100)
    assert sum(summary["outcomes"].values()) == summary["events"]
    assert min(summary["outcomes"].values()) >= 0


@pytest.mark.slow
def test_the_intervals_hold_as_often_as_they_claim():
    """Two intervals of 95% both hold in about nine runs of ten."""
    runs = (replayed(payments(seed, "log-normal", 50, 500), threshold=0.2) for seed in range(12))
    assert sum(holds_truth(scored, engine.summary()) for scored, engine in runs) >= 9


def test_the_delays_allow_for_reports_that_are_still_to_come():
    random, delays = np.random.default_rng(0), Delays(by_time=True)
    ages, true = random.uniform(0, 30 * DAY, 20_000), random.uniform(0, 20 * DAY, 20_000)
    delays.refit(ages[true <= ages], true[true <= ages])
    assert np.median(true[true <= ages]) < 8.5 * DAY
    assert delays.report(None)["median"] == pytest.approx(10 * DAY, rel=0.04)


def test_without_max_wait_the_delays_set_it(cli):
    events_of(LOG).write_csv("a.csv"), reports_of(LOG, 0, 50).write_csv("b.csv")
    summary = cli.replay("a.csv", "--labels", "b.csv", *FLAGS[:3])
    delays = summary["delays"]
    assert summary["late_labels"]["joined"] >= 0.98 * len(reports_of(LOG, 0, 50))
    assert delays["median"] == pytest.approx(7 * DAY, rel=0.15)
    assert delays["wait_source"] == "observed" and 25 * DAY < delays["wait"] < 50 * DAY


@pytest.mark.parametrize("max_wait", ["3d", "30d"])
def test_algorithm_1_is_taught_each_final_label_exactly(max_wait, monkeypatch):
    """Whatever an event was taught while it waited, its lessons sum to its label."""
    engine = unflip.Engine(**{**JOB, "learner": "unbiased", "max_wait": max_wait})
    task, taught = engine._job.task, np.zeros((2 * len(LOG), 2))
    learn = task.learn

    def noted(events):
        if events.origins.ids:
            ids = events.origins.ids(np.arange(len(events.weight))).tolist()
            signs = events.labels.seen.signs
            np.add.at(
                taught,
                (np.array(ids, float).astype(int), 1 * (signs > 0)),
                events.weight * abs(signs),
            )
        return learn(events)

    monkeypatch.setattr(task, "learn", noted)
    engine.process(records(LOG))
    ended = LOG.filter(pl.col("day") < 19)
    is_reported = (ended["reported"] - ended["day"] <= int(max_wait[:-1])).to_numpy()
    assert (taught[ended["id"]] == np.c_[~is_reported, is_reported]).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"learner": "unbiased", "max_wait": "2d"}, {"explore": 0.2, "flag_share": 0.03}],
)
def test_neither_blocks_nor_restarts_change_anything(options, tmp_path):
    options = {**JOB, "max_wait": "10d", "audit_rate": 0.02, **options}
    log, whole, cut = records(LOG, 0, 25), unflip.Engine(**options), unflip.Engine(**options)
    expected, found = whole.process(log), []
    for part in log.iter_slices(3001):
        found += map(cut.process, part.iter_slices(701))
        cut.save(tmp_path / "model")
        cut = unflip.Engine.open(tmp_path / "model")
    assert pl.concat(found).equals(expected)
    for key in "metrics", "intervals", "delays", "coverage", "outcomes":
        assert cut.summary()[key] == whole.summary()[key]


def test_a_replay_that_ends_before_the_first_report_says_so(cli, tmp_path):
    assert "no label came from --labels within 300 events" in cli.refusal(
        *write_logs(tmp_path, LOG, 50), "--max-events", 300
    )


def test_the_end_of_a_log_is_no_evidence_and_a_new_job_carries_on(cli):
    def scores(name):
        return pl.read_csv(name)["probability"]

    records(LOG, 0, 40).write_csv("a.csv"), records(LOG, 40, 50).write_csv("b.csv")
    first = cli.replay("a.csv", *FLAGS, "--save", "a.model")
    cli.replay("a.csv", "b.csv", *FLAGS, "--predictions", "whole.csv")
    second = cli.replay("b.csv", "--from", "a.model", "--predictions", "second.csv")
    assert first["late_labels"]["waiting_events"] >= 30 * 500
    assert scores("second.csv").equals(scores("whole.csv")[-5000:])
    assert second["late_labels"]["joined"] >= len(reports_of(LOG, 40, 50)) - 3
    assert min(second["outcomes"].values()) >= 0
    again = cli.replay("a.csv", "--from", "a.model")  # the same log does not follow itself
    assert again["late_labels"] == first["late_labels"]


def test_label_sets_wait_beyond_the_end_of_a_log(cli):
    rows = [{**row, "label": row["label"] or None} for row in tagged()]
    engine = unflip.Engine(task="multilabel", unlabelled_as_negative=True, max_wait=50)
    engine.process(rows), engine.finish()
    assert engine.summary()["late_labels"]["waiting_events"] == 51


def with_rule(log):
    """An outside model's score, and no report on what it flags."""
    score = 1 / (1 + np.exp(7.1 - 1.8 * (pl.col("a") + pl.col("b"))))
    reported = pl.when(score > 0.2).then(np.inf).otherwise("reported")
    return log.with_columns(p=score, stopped=score > 0.2, reported=reported)


def assert_withheld(summary, cause):
    assert summary["coverage"]["withheld"] == cause and cause in summary["warning_codes"]
    for scope in summary, summary["window"]:
        assert scope["metrics"]["estimated"] is scope["intervals"] is scope["basis"] is None
        assert scope["metrics"]["observed"]["recall"] is None
    assert summary["thresholds"] is None
    assert not any(row["estimated"] for row in summary["periods"]["rows"])


def test_blocked_events_are_no_negatives_and_leave_quality_unknown():
    log = with_rule(LOG).drop("p")
    scored, engine = replayed(log, blocked="stopped")
    assert_withheld(engine.summary(), "blocked")
    assert (
        "withheld" in str(engine) and "stopped" not in engine.model.encoder.fields.feature_names()
    )
    late = pl.col("stopped") & (pl.col("day") > 35)
    mistaken = replayed(log, ignore="stopped")[0]
    assert (
        scored.filter(late)["probability"].mean()
        > 0.25
        > mistaken.filter(late)["probability"].mean()
    )


def test_a_blocked_label_is_not_learned_where_labels_come_with_events():
    log = with_rule(LOG).with_columns(label=pl.col("fraud") & ~pl.col("stopped"))
    log = events_of(log).drop("p", "at")
    engine, without = unflip.Engine(blocked="stopped"), unflip.Engine(ignore="stopped")
    found = engine.process(log)
    expected = without.process(log.with_columns(label=pl.when(~pl.col("stopped")).then("label")))
    assert found["probability"].equals(expected["probability"])
    assert engine.summary()["metrics"]["observed"]["precision"] is None


def test_undeclared_blocking_is_named(plain):
    _, engine = replayed(with_rule(LOG), score="p", threshold=0.2, ignore="stopped", max_wait="20d")
    assert_withheld(engine.summary(), "reports_vanish")
    assert plain[1].summary()["coverage"]["withheld"] is None


def test_audits_speak_for_blocked_events():
    log = with_rule(LOG).with_columns(true_label="fraud")
    options = {"score": "p", "threshold": 0.2, "blocked": "stopped", "simulate_audits": 0.1}
    scored, engine = replayed(log, **options)
    summary = engine.summary()
    assert summary["basis"] == "audits" and holds_truth(scored, summary)
    assert summary["metrics"]["estimated"]["recall"] > 0.4


def test_explored_events_stand_for_the_blocked():
    log = payments(2, "exponential", 50).with_columns(true_label="fraud")
    scored, engine = replayed(log, flag_share=0.02, explore=0.25, max_wait="25d")
    flagged, summary = scored.filter("prediction"), engine.summary()
    assert (flagged["action"] == "allow").mean() == pytest.approx(0.25, abs=0.05)
    assert set(flagged["chance"]) == {0.25}
    assert set(scored.filter(~pl.col("prediction"))["action", "chance"].rows()) == {("allow", 1.0)}
    assert summary["coverage"]["blocked"] == (judged(scored, summary)["action"] == "block").sum()
    assert holds_truth(scored, summary) and np.ptp(summary["intervals"]["recall"]) < 0.35
    asked = engine.predict(events_of(flagged.select(log.columns))).filter("prediction")
    both = asked.join(flagged, on="id")
    assert len(both) > 100 and both["action"].equals(both["action_right"])


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="unlabelled_as_negative"):
        unflip.Engine(explore=0.1)
    engine = unflip.Engine(blocked="stopped")
    engine.process([{"x": 1, "label": 1, "stopped": word} for word in ("block", "perhaps", None)])
    assert (
        engine.summary()["outcomes"] | {"learned": 1, "unlabelled": 1, "rejected": 1}
        == (engine.summary()["outcomes"])
    )


def test_events_are_drawn_for_audit_when_they_are_scored_and_flagged_ones_more_often(cli):
    records(LOG, 0, 20).write_csv("log.csv")
    outputs = "--audit-queue", "queue.csv", "--predictions", "scores.csv", "--flag-share", 0.02
    summary = cli.replay("log.csv", *FLAGS, *outputs)
    queue, scored = pl.read_csv("queue.csv"), pl.read_csv("scores.csv")
    assert summary["coverage"]["judged"] == 0
    assert len(queue) == summary["audits"]["waiting"] == pytest.approx(0.05 * 9500, rel=0.2)
    assert queue["id"].max() > 9900 and queue["record.a"].is_not_null().all()
    assert queue["prediction"].mean() > 2.5 * scored["prediction"].mean()


def test_an_audit_of_a_waiting_event_counts_once_by_sheet_or_by_page(cli):
    for name, days in {"a.csv": (0, 20), "b.csv": (20, 50)}.items():
        records(LOG, *days).write_csv(name)
    job = *FLAGS[:3], "--max-wait", "15d", "--threshold", 0.2, "--audit-rate", 0.1

    def run(state, *logs):
        return cli.json("run", *logs, *job, "--state", state, "--listen", "off", *more)

    more = "--audit-queue", "queue.csv"
    first = run("sheet", "a.csv")
    queue = pl.read_csv("queue.csv")
    answers = queue.with_columns(audit_label=LOG["fraud"][queue["id"] - 1].cast(int))
    answers.write_csv("answers.csv")
    by_sheet = run("sheet", "a.csv", "answers.csv", "b.csv")
    more = ()
    run("page", "a.csv")
    lines = answers.select("id", "audit_label", "event", "chance", reviewer=pl.lit("Ana"))
    lines.write_ndjson("page/answers.jsonl")
    held = run("page", "a.csv")["audits"]
    assert held["used"] + held["pending"] == len(queue) == first["audits"]["waiting"]
    assert held["pending"] > held["used"] > 0 == held["unmatched"] == held["waiting"]
    by_page = run("page", "a.csv", "b.csv")
    for found in by_sheet, by_page:
        audits = found["audits"]
        assert audits["used"] == audits["answered"] == len(queue)
        assert audits["pending"] == audits["unmatched"] == 0
        assert found["noise"]["rho_pos"] == pytest.approx(0.3, abs=0.12)


def test_a_day_with_few_explored_events_claims_no_figure():
    log = payments(0, "log-normal", 50)
    scored, engine = replayed(log, flag_share=0.02, explore=0.1, max_wait="25d")
    summary = engine.summary()
    assert holds_truth(scored, summary) and summary["weak_segments"] == []
    days = [day for day in summary["periods"]["rows"] if day["labelled"] > 900]
    assert len(days) > 15
    assert all(day["estimated"] is day["observed"] is None for day in days[3:])
    assert summary["window"]["basis"] is summary["thresholds"] is None
    assert "Estimated recall" in str(engine)
