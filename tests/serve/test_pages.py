"""The dashboard and the report in a browser, on snapshots with known figures."""

import dataclasses
from pathlib import Path

import pytest

from tests.serve.snapshots import (
    LONG_ID,
    MARKUP,
    SECRET,
    binary_summary,
    classes_summary,
    event_row,
    multilabel_summary,
    snapshot_of,
    with_segments,
)
from unflip.serve.report import write_report
from unflip.serve.server import serving
from unflip_records.errors import RunError


def traces(page, card):
    """The named lines of a chart, once it is drawn."""
    page.wait_for_selector(f"{card} .main-svg")
    data = page.eval_on_selector(f"{card} .chart", "chart => chart.data")
    return {trace["name"]: trace for trace in data if "name" in trace}


def wait_for_text(page, selector, text):
    page.locator(selector, has_text=text).wait_for()


def cards(page):
    return set(page.eval_on_selector_all(".card:not([hidden])", "all => all.map(card => card.id)"))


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
    assert list(traces(page, "#regret")) == ["Certificate", "Window"]
    assert "A ceiling on the regret" in page.inner_text("#terms")

    site.snapshot = dataclasses.replace(whole, summary=binary_summary(learned=9_999))
    wait_for_text(page, "#tiles", "9,999")
    assert traces(page, "#noise")["Positives flipped"]["y"] == [0.3] * 8
    page.reload()
    assert traces(page, "#quality")["Observed"]["y"] == [0.7] * 8
    page.select_option("#metric", "auc")
    assert traces(page, "#quality")["Observed"]["y"] == [0.75] * 8


def test_the_report_says_where_it_goes_wrong(page, tmp_path):
    open_report(page, tmp_path, snapshot_of(with_segments(classes_summary())))
    assert MARKUP[:20] in page.inner_text("#segments") and "41.0%" in page.inner_text("#segments")
    assert "The labels" in page.inner_text("#weak-segments tbody")
    assert "size going missing" in page.inner_text("#advice")
    assert all(it in page.inner_text("#confidences") for it in ("42.0%", "50.0% lately", "96.0%"))


def test_an_outage_is_a_gap_and_lists_can_be_read_paused_and_saved(site, page):
    site.snapshot.history[2]["after_gap"] = site.snapshot.history[4]["is_idle"] = True
    page.goto(site.url)
    assert traces(page, "#quality")["Observed"]["y"] == [0.7, 0.7, None, 0.7, 0.7, None]
    assert traces(page, "#throughput")["Records a second"]["y"] == [500, 500, None, 500, 500, 500]
    assert "positives changed, from 10.0% to 30.0%" in page.inner_text("#timeline")
    assert "About 480 more would halve" in page.inner_text("#foundation")
    suspect = ["1", f"{LONG_ID}mail.csv line 18", "spam", "ham"]
    content = f"text: pay to {SECRET} · size: 0.25"
    assert page.locator("#suspects td").all_text_contents() == [*suspect, content]
    assert all(str(part) in page.inner_text("#rejects") for part in (LONG_ID + 1, f"4,{SECRET}"))
    with page.expect_download() as saved:
        page.click("#queue a")
    assert "audit_label" in Path(saved.value.path()).read_text()

    page.click("#suspects .pause")
    newer = [event_row(id="newer", label=True, correction=False, doubt=0.6)]
    site.snapshot = snapshot_of(binary_summary(suspects=newer), connected=False)
    wait_for_text(page, "#verdict", "The source is disconnected")
    assert "Check the source" in page.inner_text("#advice")
    assert str(LONG_ID) in page.inner_text("#suspects")
    page.click("#suspects .pause")
    wait_for_text(page, "#suspects", "newer")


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


LONG_TEXT = MARKUP + "w" * 200
CLIPPED = """[document.documentElement, ...document.querySelectorAll('.rows, .card, .tile')]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.outerHTML.slice(0, 60))"""


def test_on_a_phone_text_stays_text_nothing_is_clipped_and_a_swipe_scrolls(site, page):
    text = LONG_TEXT
    reject = {"where": text, "reason": "malformed", "detail": text, "id": text, "record": text}
    common = {"recent_rejects": [reject], "warnings": [text], "name": text}
    classes = classes_summary([text, *map(str, range(20))], ["ann", text], **common)
    binary = binary_summary(**common)
    binary["metrics"] |= dict.fromkeys(["true", "test"], binary["metrics"]["observed"])
    kinds = [
        (classes, {"matrix", "classes", "labellers"}, ["#matrix", "#classes", "#labellers"]),
        (multilabel_summary(["7", text], **common), {"labels", "regret"}, ["#labels"]),
        (binary, {"thresholds", "queue", "timeline", "regret"}, []),
    ]
    special = set().union(*(own for _, own, _ in kinds))
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(site.url)
    for number, (summary, own, places) in enumerate(kinds):
        site.snapshot = snapshot_of(summary, source=f"job {number} {text}")
        page.evaluate("nextView(null).then(view => (show(view), redraw()))")
        wait_for_text(page, "#job", f"job {number}")
        assert cards(page) & special == own
        for place in ("#name", "#job", "#advice", "#rejects", *places):
            assert text in page.text_content(place)
        assert page.locator("img, b").count() == 0
        assert page.evaluate(CLIPPED) == []

    page.locator("#quality .chart").scroll_into_view_if_needed()
    box, before = page.locator("#quality .chart").bounding_box(), page.evaluate("scrollY")
    touches = page.context.new_cdp_session(page)
    for kind, rise in (("touchStart", 0), *(("touchMove", 20 * n) for n in range(1, 6))):
        finger = {"x": box["x"] + 150, "y": box["y"] + 180 - rise}
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before", arg=before)
    assert page.eval_on_selector("#quality .chart", "chart => chart.layout.xaxis.autorange")


def test_the_report_stands_alone_and_marks_alarms_and_changes(page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    day = 86_400
    rows = [{"start": n * day, "observed": {"accuracy": n / 4}, "true": None} for n in (1, 2)]
    summary = binary_summary(
        changes=[{"kind": "rollback", "events": 8000, "time": 0, "detail": LONG_TEXT}],
        periods={"unit": "day", "rows": rows},
    )
    snapshot = snapshot_of(summary)
    for number, point in enumerate(snapshot.history):
        point["event_time"] = number * day
    open_report(page, tmp_path, snapshot)
    assert traces(page, "#noise")["Negatives flipped"]["x"][1] == "1970-01-02T00:00:00.000"
    assert traces(page, "#periods")["Accuracy"]["y"] == [0.25, 0.5]
    assert traces(page, "#thresholds")["Recall"]["y"] == [0.95, 0.65]
    page.select_option("#axis", "events")
    assert traces(page, "#noise")["Negatives flipped"]["x"] == [2000, 4000, 6000, 8000, 10_000]
    marks = "chart => chart.layout.shapes.map(mark => [mark.name, mark.x0])"
    assert page.eval_on_selector("#noise .chart", marks) == [["Alarm", 6000], ["Rollback", 8000]]
    assert page.eval_on_selector("#quality .chart", marks) == [["Rollback", 8000]]
    assert LONG_TEXT in page.text_content("#timeline")
    assert requested == [page.url]
    with page.expect_download() as saved:
        page.click("#suspects a")
    assert SECRET in Path(saved.value.path()).read_text()

    page.evaluate("show({...shown, status: {...shown.status, passes: 2}})")
    assert "of 5,000 records" in page.inner_text("#tiles")
    assert "5,000 read" in page.inner_text("#counts")


def test_a_report_that_cannot_be_written_names_its_path(tmp_path):
    with pytest.raises(RunError, match=r"absent/report\.html: cannot write the report"):
        write_report(tmp_path / "absent/report.html", snapshot_of(binary_summary()))
