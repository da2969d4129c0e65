"""Event contents: who may see them, and how they are downloaded."""

import csv
import io
import urllib.request

import pytest

from tests.serve.clients import fetch
from tests.serve.snapshots import LONG_ID, SECRET, binary_summary, event_row, snapshot_of
from unflip.options.serving import Serving
from unflip.serve.report import write_report
from unflip.serve.server import options_at, serving

ROUTES = ("api/status", "api/dashboard", "api/suspects.csv", "api/queue.csv")


def routes_with_contents(url, **headers):
    asked = {route: urllib.request.Request(f"{url}/{route}", headers=headers) for route in ROUTES}
    answers = {route: fetch(request) for route, request in asked.items()}
    assert all(status == 200 and str(LONG_ID) in text for status, text in answers.values())
    assert SECRET not in fetch(f"{url}/metrics")[1]
    return tuple(route for route, (_, text) in answers.items() if SECRET in text)


@pytest.mark.parametrize(
    ("choice", "direct", "by_proxy"),
    [("auto", ROUTES, ()), ("on", ROUTES, ROUTES), ("off", (), ())],
)
def test_contents_are_shown_as_asked(choice, direct, by_proxy):
    snapshot = snapshot_of(binary_summary())
    with serving("127.0.0.1", 0, lambda: snapshot, list, Serving(show_events=choice)) as url:
        assert routes_with_contents(url) == direct
        assert routes_with_contents(url, Host="models.example") == by_proxy


@pytest.mark.parametrize(
    ("host", "choice"), [("127.0.0.1", "auto"), ("::1", "auto"), ("0.0.0.0", "off"), ("::", "off")]
)
def test_contents_are_left_out_beyond_loopback_unless_asked_for(host, choice):
    assert options_at(host, Serving()).show_events == choice
    assert options_at(host, Serving(show_events="on")).show_events == "on"


@pytest.mark.parametrize("with_contents", [True, False])
def test_a_report_holds_contents_as_asked(tmp_path, with_contents):
    path = tmp_path / "report.html"
    write_report(path, snapshot_of(binary_summary()), with_contents=with_contents)
    assert (SECRET in path.read_text()) == with_contents


def test_a_download_is_safe_in_a_spreadsheet(site):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1"]
    rows = [
        event_row(id=text, label=text, correction="é,\n", doubt=0.9, record={"text": text})
        for text in formulas
    ]
    site.snapshot = snapshot_of(binary_summary(suspects=[*rows, *binary_summary()["suspects"]]))
    text = fetch(f"{site.url}/api/suspects.csv")[1]
    table = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [row["label"] for row in table] == [*(f"'{text}" for text in formulas), "spam"]
    assert not any(cell.startswith(tuple("=+-@\t")) for row in table for cell in row.values())
    assert table[0]["record.text"] == "'=1+1"
    assert (table[0]["correction"], table[-1]["id"]) == ("é,\n", f"'{LONG_ID}")
