"""The real command, watched by real Prometheus and a real browser."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from tests.kafka.broker import MockCluster
from tests.serve.clients import check_call, eventually, fetch, fetch_json, program, samples

DEPLOY = Path(__file__).parents[2] / "deploy"
UNFLIP = [sys.executable, "-m", "unflip"]
LOGGED_URL = r"http://(127\.0\.0\.1:\d+)\b"
SIMULATIONS = {
    "binary": ["--noise", "0.3,0.1"],
    "multiclass": ["--classes", "4", "--labellers", "6"],
    "multilabel": ["--labels", "6", "--inject", "dirty:0.5"],
}
OPTIONS = {"binary": ["--segment", "shop"], "multiclass": ["--votes", "votes"], "multilabel": []}
FOLDED_ROWS = {
    "binary": {"Two classes", "Segments and shifts", "Audits", "Features", "Regret"},
    "multiclass": {"Classes", "Labellers"},
    "multilabel": {"Label sets", "Regret"},
}
MAIN_METRIC = {"binary": "accuracy", "multiclass": "accuracy", "multilabel": "average_precision"}

each_task = pytest.mark.parametrize("task", SIMULATIONS)


@contextmanager
def running(command, log, address_pattern):
    """Run a server, and yield the URL of the loopback address that it logs."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def logged_address():
        assert process.poll() is None, log.read_text()
        return re.search(address_pattern, log.read_text())

    try:
        yield f"http://{eventually(logged_address, log.read_text)[1]}"
    finally:
        process.kill()
        process.wait()


def compose_command(service, replacements):
    """A service's command from the Compose file, with this test's addresses."""
    command = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][service]["command"]
    for old, new in replacements.items():
        assert old in command
        command = command.replace(old, shlex.quote(str(new)))
    return [*UNFLIP, *shlex.split(command)]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    paths = {task: tmp_path_factory.mktemp(task) / "events.jsonl" for task in SIMULATIONS}
    for task, options in SIMULATIONS.items():
        check_call(*UNFLIP, "simulate", paths[task], "--events=4000", "--features=8", *options)
    events = list(map(json.loads, paths["binary"].read_text().splitlines()))
    for number, event in enumerate(events):
        event["shop"] = "abc"[number % 3]
    for event in events[::20]:
        event["audit_label"] = event["true_label"]
    paths["binary"].write_text("".join(json.dumps(event) + "\n" for event in events))
    return paths


@contextmanager
def job_on(broker, log, task):
    topic, events = broker.create_topic(partitions=2), log.read_bytes().splitlines()
    broker.produce(topic, [*events, b"{broken"])
    here = {
        "kafka://kafka:9092/events": broker.url(topic),
        "/var/lib/unflip/state": log.with_name("state"),
        "0.0.0.0:9464": "127.0.0.1:0",
    }
    command = [*compose_command("unflip", here), *broker.arguments(), "--checkpoint-every=1000"]
    command += ["--name", task, *OPTIONS[task]]
    with running(command, log.with_name("run.log"), LOGGED_URL) as url:
        eventually(lambda: fetch_json(f"{url}/api/status")["events"] == len(events) + 1)
        yield SimpleNamespace(
            url=url, events=events, send_more=lambda: broker.produce(topic, events[:20])
        )


@pytest.fixture(scope="module")
def broker():
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def jobs(broker, logs):
    with ExitStack() as stack:
        yield {task: stack.enter_context(job_on(broker, log, task)) for task, log in logs.items()}


@pytest.fixture(scope="module")
def prometheus(jobs, tmp_path_factory):
    """Prometheus on the shipped configuration, scraping every job."""
    folder = tmp_path_factory.mktemp("prometheus")
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [
        {"targets": [urlsplit(job.url).netloc], "labels": {"instance": task}}
        for task, job in jobs.items()
    ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--web.listen-address=127.0.0.1:0",
    ]
    with running(command, folder / "log", r'Listening on" address=(127\.0\.0\.1:\d+)\s') as url:
        eventually(lambda: fetch(f"{url}/-/ready")[0] == 200)
        yield url


def query(prometheus, expression):
    answer = fetch_json(f"{prometheus}/api/v1/query?{urlencode({'query': expression})}")
    return [float(row["value"][1]) for row in answer["data"]["result"] if row["value"][1] != "NaN"]


def grafana_queries(task):
    """Those of the rows that are open, and of the folded rows that apply to this task."""
    dashboard = json.loads((DEPLOY / "grafana/dashboards/unflip.json").read_text())
    titles = {row["title"] for row in dashboard["panels"] if row.get("collapsed")}
    assert titles == set().union(*FOLDED_ROWS.values())
    folded = [row for row in dashboard["panels"] if row["title"] in FOLDED_ROWS[task]]
    for panel in [*dashboard["panels"], *(each for row in folded for each in row["panels"])]:
        for target in panel.get("targets", []):
            expression = target["expr"].replace("$instance", task).replace("$model", task)
            yield expression.replace("$__rate_interval", "1m")


@each_task
def test_promtool_passes_a_scrape(jobs, task):
    scrape = fetch(f"{jobs[task].url}/metrics")[1]
    assert samples(scrape)["unflip_rejected_events_total", task, "malformed"] == 1
    check_call(program("promtool"), "check", "metrics", stdin=scrape)


@each_task
def test_every_grafana_query_returns_data(jobs, prometheus, task):
    unanswered = set(grafana_queries(task))
    assert unanswered

    def all_answered():
        jobs[task].send_more()  # a quantile of no blocks is not a number
        fetch(f"{jobs[task].url}/predict", jobs[task].events[0])
        unanswered.difference_update([asked for asked in unanswered if query(prometheus, asked)])
        return not unanswered

    eventually(all_answered, lambda: f"no data for {unanswered}")


@each_task
def test_prometheus_holds_the_quality_that_the_job_reports(jobs, prometheus, task):
    def agrees():
        metrics = fetch_json(f"{jobs[task].url}/api/status")["metrics"]
        reported = (metrics["estimated"] or metrics["observed"])[MAIN_METRIC[task]]
        recorded = query(prometheus, f'unflip:main_quality{{instance="{task}", scope="stream"}}')
        return recorded == [reported]

    eventually(agrees)


def test_the_alert_rules_evaluate_and_use_only_names_that_are_exported(prometheus):
    def rules():
        groups = fetch_json(f"{prometheus}/api/v1/rules")["data"]["groups"]
        return [rule for group in groups for rule in group["rules"]]

    eventually(lambda: {rule["health"] for rule in rules()} == {"ok"})
    names = {name for rule in rules() for name in re.findall(r"unflip_\w+", rule["query"])}
    eventually(lambda: all(query(prometheus, name) for name in names))


@each_task
def test_the_dashboard_follows_the_job(jobs, page, task):
    job = jobs[task]
    page.goto(job.url)
    page.wait_for_selector("#quality .main-svg")
    page.locator("#rejects td", has_text="Malformed").wait_for()
    assert "x1: " in page.inner_text("#suspects")
    assert page.locator("#labellers tbody tr").count() == (6 if task == "multiclass" else 0)
    assert page.locator("#matrix td").count() == (16 if task == "multiclass" else 0)
    assert page.locator("#labels tbody tr").count() == (6 if task == "multilabel" else 0)

    def progress():
        points = page.eval_on_selector("#quality .chart", "chart => chart.data.at(-1).x.at(-1)")
        return page.locator("#tiles .tile", has_text="Learned").inner_text(), points

    before = progress()
    job.send_more()
    eventually(lambda: all(new != old for new, old in zip(progress(), before, strict=True)))


@each_task
def test_a_posted_event_is_scored_and_a_bad_one_is_named(jobs, task):
    url, event = f"{jobs[task].url}/predict", json.loads(jobs[task].events[0])
    prediction = fetch_json(url, event)
    scores = {"binary": "probability", "multiclass": "probabilities", "multilabel": "scores"}
    assert set(prediction) >= {"id", "prediction", scores[task]}
    assert prediction["model"]["events"] >= 4000
    assert fetch_json(url, event | {"x00": 1})["unknown_fields"] == ["x00"]
    assert fetch(url, b'{"id": 1, "x00": 1}')[0] == 422
    assert prediction["id"] == event["id"]
    status, text = fetch(url, b'[{"x0": 1}, {"x0": 1e999}]')
    assert (status, "event 2" in text) == (422, True), text


def test_reasons_are_given_on_request(jobs):
    url, event = f"{jobs['binary'].url}/predict", json.loads(jobs["binary"].events[0])
    assert "reasons" not in fetch_json(url, event)
    assert len(fetch_json(f"{url}?explain=2", event)["reasons"]) == 2


def test_a_job_is_not_ready_while_its_output_topic_is_down(logs, tmp_path):
    with MockCluster() as own:
        command = [*UNFLIP, "run", logs["binary"], "--follow", "--state", tmp_path / "state"]
        command += ["--listen=127.0.0.1:0", "--predictions", own.url(own.create_topic())]
        with running([*command, *own.arguments()], tmp_path / "log", LOGGED_URL) as url:
            eventually(lambda: fetch_json(f"{url}/api/status")["learned"])
            assert fetch(f"{url}/readyz")[0] == 200
            with own.outage():
                eventually(lambda: fetch(f"{url}/readyz")[0] == 503)
                assert samples(fetch(f"{url}/metrics")[1])["unflip_finding", "output_down", "bad"]
                assert fetch(f"{url}/predict", b'{"x1": 1}')[0] == 200
            eventually(lambda: fetch(f"{url}/readyz")[0] == 200)


def test_the_compose_producer_runs(broker):
    topic = broker.create_topic()
    here = {"kafka://kafka:9092/events": broker.url(topic)}
    check_call(*compose_command("producer", here), *broker.arguments(), "--events=50")
    assert len(broker.values(topic)) == 50


def test_a_replay_reports_what_its_summary_says_of_one_pass(logs, page, tmp_path):
    report, task = tmp_path / "report.html", "binary"
    arguments = "replay", logs[task], "--json", "--passes=2", "--report", report
    summary = json.loads(check_call(*UNFLIP, *arguments))
    page.goto(report.as_uri())
    page.wait_for_selector("#quality .main-svg")
    data = page.eval_on_selector("#quality .chart", "chart => chart.data")
    [observed] = [trace for trace in data if trace.get("name") == "Observed"]
    assert observed["x"][-1] == 4000
    assert observed["y"][-1] == summary["window"]["metrics"]["observed"][MAIN_METRIC[task]]
    assert f"{summary['metrics']['true'][MAIN_METRIC[task]]:.1%}" in page.inner_text("#metrics")
    assert "of 4,000 records" in page.inner_text("#tiles")
