"""The dashboard and the report in a browser, on snapshots with known figures."""

import dataclasses
import time

import pytest

from tests.serve.snapshots import MARKUP, binary_summary, multilabel_summary, snapshot_of
from unflip.serve.report import write_report
from unflip.serve.server import serving
from unflip.serve.views import status
from unflip_records.errors import RunError


def traces(page, card):
    """The named lines of a chart, once it is drawn."""
    page.wait_for_selector(f"{card} .main-svg")
    data = page.eval_on_selector(f"{card} .chart", "chart => chart.data")
    return {trace["name"]: trace for trace in data if "name" in trace}


def wait_for_text(page, selector, text):
    page.locator(selector, has_text=text).wait_for()


def open_report(page, folder, snapshot):
    path = folder / "report.html"
    write_report(path, snapshot)
    page.goto(path.as_uri())


def test_the_charts_show_the_history_and_keep_it_through_updates_and_a_reload(site, page):
    whole = snapshot_of(binary_summary(), points=8, lag={"0": 5, "1": 7})
    site.snapshot = dataclasses.replace(whole, history=whole.history[:5])
    page.goto(site.url)
    assert traces(page, "#quality")["Estimated"]["y"] == [0.91] * 5
    assert traces(page, "#lag")["Records behind"]["y"] == [12] * 5
    assert list(traces(page, "#regret")) == ["Certificate", "Recent window"]

    site.snapshot = dataclasses.replace(whole, summary=binary_summary(learned=9_999))
    wait_for_text(page, "#tiles", "9,999")
    assert traces(page, "#noise")["Positives flipped"]["y"] == [0.3] * 8
    page.reload()
    assert traces(page, "#quality")["Observed"]["y"] == [0.7] * 8
    page.select_option("#metric", "auc")
    assert traces(page, "#quality")["Observed"]["y"] == [0.75] * 8


def test_the_verdict_names_each_kind_of_trouble(site, page):
    usual = binary_summary()
    now = time.time()
    drifting = usual["drift"] | {"active": {"rho_pos": True}}
    unidentified = usual["noise"] | {"identified": False}
    fallen = {"metrics": {"estimated": {"accuracy": 0.6}}, "intervals": {"accuracy": [0.5, 0.7]}}
    guessing = {"events": 2000, "metrics": {"observed": {"auc": 0.51}}}
    unsaved = snapshot_of(usual, points=1000, checkpoint_time=now - 1200)
    unlabelled = snapshot_of(usual, points=4000)
    for point in unlabelled.history:
        point["learned"] = usual["learned"]
    cases = [
        (snapshot_of(usual, connected=False), "Not learning", "disconnected"),
        (snapshot_of(usual, rejecting=True), "Not learning", "Nearly every"),
        (dataclasses.replace(snapshot_of(usual), time=now - 600), "Not learning", "for 10 min"),
        (snapshot_of(usual | {"drift": drifting}), "Needs attention", "flip rate of positives"),
        (snapshot_of(usual | {"noise": unidentified}), "Needs attention", "An audit"),
        (snapshot_of(usual | {"window": fallen}), "Needs attention", "fallen to 60.0%"),
        (snapshot_of(usual | {"window": guessing}), "Needs attention", "better than chance"),
        (snapshot_of(usual | {"rejected": 2000}), "Needs attention", "20.0% of recent"),
        (snapshot_of(usual, lag={"0": 10**6}), "Needs attention", "1,000,000 records behind"),
        (snapshot_of(usual, lost_offsets=9), "Needs attention", "9 offsets"),
        (unlabelled, "Needs attention", "no label has been learned"),
        (unsaved, "Needs attention", "checkpoint is 20 min old"),
    ]
    page.goto(site.url)
    wait_for_text(page, "#verdict", "Healthy")
    for snapshot, verdict, reason in cases:
        view = {"status": status(snapshot), "points": snapshot.history, "live": True, "now": now}
        shown = page.evaluate("view => (showVerdict(view), select('#verdict').innerText)", view)
        title, finding = shown.splitlines()
        assert (title, reason in finding) == (verdict, True), shown


def test_the_page_says_when_the_job_is_gone_and_starts_afresh_when_it_is_back(page):
    with serving("127.0.0.1", 0, lambda: snapshot_of(binary_summary()), list) as url:
        page.goto(url)
        wait_for_text(page, "#verdict", "Healthy")
    wait_for_text(page, "#verdict", "Not answering")
    resumed = snapshot_of(binary_summary(learned=4_321), points=2)
    with serving("127.0.0.1", int(url.rpartition(":")[2]), lambda: resumed, list):
        wait_for_text(page, "#tiles", "4,321")
        assert len(traces(page, "#quality")["Observed"]["y"]) == 2
        page.goto("about:blank")
    page.errors[:] = [error for error in page.errors if "net::ERR_CONNECTION" not in error]


@pytest.mark.parametrize("as_report", [False, True], ids=["dashboard", "report"])
def test_users_text_stays_text_and_fits_a_phone(site, page, tmp_path, as_report):
    text = MARKUP + "w" * 200
    reject = {"where": text, "reason": "malformed", "detail": text}
    summary = multilabel_summary(["7", text], recent_rejects=[reject], warnings=[text])
    summary["suspects"][0] |= {"id": text, "label": text}
    site.snapshot = snapshot_of(summary, source=text)
    page.set_viewport_size({"width": 375, "height": 700})
    if as_report:
        open_report(page, tmp_path, site.snapshot)
    else:
        page.goto(site.url)
    assert traces(page, "#noise")["Entries found noisy"]["y"] == [0.04] * 5
    for place in ("#job", "#findings", "#suspects", "#rejects"):
        assert text in page.text_content(place)
    assert page.locator("#labels td:first-child").all_text_contents() == [text, "7"]
    assert page.locator("img, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_report_loads_nothing_else_and_marks_alarms_along_events(page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    open_report(page, tmp_path, snapshot_of(binary_summary()))
    assert traces(page, "#noise")["Negatives flipped"]["x"] == [2000, 4000, 6000, 8000, 10_000]
    marks = "chart => chart.layout.shapes.map(mark => mark.x0)"
    assert page.eval_on_selector("#noise .chart", marks) == [6000]
    assert page.eval_on_selector("#quality .chart", marks) == []
    assert requested == [page.url]


def test_a_report_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(RunError, match=r"absent/report\.html: cannot write the report"):
        write_report(tmp_path / "absent/report.html", snapshot_of(binary_summary()))
