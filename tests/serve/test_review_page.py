"""The review page in a browser. UNFLIP_SCREENSHOTS names a folder for pictures of it."""

import os
import re
import signal

import pytest

from tests.logs import lines_of, write
from tests.processes import started
from tests.review.kinds import OPTIONS, blind, reviewing, tickets

MARKUP = "<img src=x onerror=alert(1)> </script> & more"


def stopped_run(cli, kind, rows):
    job = *OPTIONS[kind], "--state", "state", "--listen", "off", "--suspect-threshold", 0.1
    return cli.json("run", write("log.jsonl", rows), *job)


def enter(page, link, name="Ana"):
    page.goto(link)
    page.fill("#name", name)
    page.keyboard.press("Enter")
    page.wait_for_selector("#event .prose")


def shown(page):
    return page.get_attribute("#case", "data-id")


def answered(page, act):
    """Do something that moves on to another event. Return the id of the one before."""
    before = shown(page)
    act()
    page.wait_for_selector(f'#case:not([data-id="{before}"]):not([data-id=""])', state="attached")
    return before


def press_label(page, label):
    labels = [
        re.sub(r"^\d", "", text) for text in page.locator("#choices button").all_text_contents()
    ]
    page.keyboard.press(str(labels.index(label) + 1))


def photograph(page, name):
    for scheme in ("light", "dark") if (folder := os.environ.get("UNFLIP_SCREENSHOTS")) else ():
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=f"{folder}/{name}-{scheme}.png")


def test_from_rule_labels_through_a_kill_to_an_interval_that_holds_the_truth(cli, page, tmp_path):
    rows = tickets("binary", 1500)
    before, truth = stopped_run(cli, "binary", rows), {it["id"]: it["true_label"] for it in rows}
    assert before["basis"] is None

    def answer(count):
        for _ in range(count):
            answered(page, lambda: press_label(page, truth[shown(page)]))

    with reviewing(tmp_path, "review", "state") as server:
        enter(page, server.link)
        assert "Agreement with the labels" in page.inner_text("#figures")
        assert not re.search("billing|other", page.inner_text("#case") + page.inner_text("#saved"))
        answer(25)
        server.finish(signal.SIGKILL, -signal.SIGKILL)
    press_label(page, "billing")
    page.wait_for_selector("#trouble:has-text('does not answer')")
    with started(tmp_path, "review", "state", "--listen", server.link.split("/")[2]):
        page.wait_for_selector("#trouble", state="hidden", timeout=120_000)
        answer(25)
        page.wait_for_selector("#basis:has-text('50 audits')")
        low, high = map(float, re.findall(r"[\d.]+", page.inner_text("#figures .interval")))
        photograph(page, "binary")
        page.goto("about:blank")
    assert low <= 100 * before["metrics"]["true"]["accuracy"] <= high < 100
    assert len(lines_of("state/answers.jsonl")) == 50
    page.errors[:] = [it for it in page.errors if "net::ERR_" not in it]


def test_classes_are_searched_added_skipped_and_taken_back(cli, page, tmp_path):
    extra = {"note": MARKUP, "embedding": [0.25] * 32, "channel": "mail"}
    rows = [row | extra for row in blind(tickets("classes", 400))]
    rows[:120] = [row | {"label": f"topic {n % 30}"} for n, row in enumerate(rows[:120])]
    stopped_run(cli, "classes", rows)

    def search(text):
        page.keyboard.type(f"/{text}")
        page.keyboard.press("Enter")

    with reviewing(tmp_path, "review", "state") as server:
        enter(page, server.link)
        assert MARKUP in page.inner_text("#event")
        assert "0.25" not in page.inner_text("#event")
        first = answered(page, lambda: search("shi"))
        photograph(page, "classes")
        answered(page, lambda: page.keyboard.press("Backspace"))
        assert shown(page) == first
        answered(page, lambda: page.keyboard.press("Space"))
        search("sales")  # Enter adds no label
        answered(page, lambda: page.click("#choices .new"))
        answered(page, lambda: page.click("#lists :text('Suspects')"))
        answered(page, lambda: page.keyboard.press("1"))
        page.goto("about:blank")
        summary = server.stop()
    said = [it.get("audit_label", "correction") for it in lines_of("state/answers.jsonl")]
    assert said == ["shipping", "shipping", None, "sales", "correction"]
    assert (summary["audits"]["used"], summary["audits"]["corrections"]) == (1, 1)
    assert "sales" in summary["classes"]


@pytest.mark.parametrize("width", [1100, 375], ids=["keyboard", "phone"])
def test_several_tags_are_chosen(cli, page, tmp_path, width):
    stopped_run(cli, "tags", blind(tickets("tags", 400)))
    page.set_viewport_size({"width": width, "height": 700})
    with reviewing(tmp_path, "review", "state") as server:
        enter(page, server.link)
        for key, tag in ("1", "billing"), ("2", "login"), ("3", "shipping"), ("2", "login"):
            page.tap(f"#choices :text('{tag}')") if width < 500 else page.keyboard.press(key)
        photograph(page, f"tags-{width}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for _ in range(2):
            answered(
                page, lambda: page.tap("#submit") if width < 500 else page.keyboard.press("Enter")
            )
        page.goto("about:blank")
        assert server.stop()["audits"]["used"] == 2
    said = [it["audit_label"] for it in lines_of("state/answers.jsonl")]
    assert said == [["billing", "shipping"], []]


def test_two_reviewers_share_the_events_and_settle_where_they_differ(cli, browser, page, tmp_path):
    stopped_run(cli, "classes", blind(tickets("classes", 400)))
    with reviewing(tmp_path, "review", "state") as server, browser.new_page() as other:
        enter(page, server.link)
        enter(other, server.link, "Ben")
        hers = {answered(page, lambda: page.keyboard.press("1")) for _ in range(20)}
        his = {answered(other, lambda: other.keyboard.press("2")) for _ in range(20)}
        assert 0 < len(hers & his) < 7
        answered(page, lambda: page.click(f"#lists :text('Disagreements {len(hers & his)}')"))
        assert "Ben said\nlogin" in page.inner_text("#event")
        photograph(page, "two-reviewers")
        page.keyboard.press("3")
        page.wait_for_selector("#saved:has-text(': shipping')")
        page.goto("about:blank")
        audits = server.stop()["audits"]
    assert (audits["used"], audits["disputed"]) == (len(hers | his), len(hers & his) - 1)


def test_a_suspect_is_shown_with_similar_events(cli, page, tmp_path):
    rows = tickets("classes", 500)
    for row in rows[::9]:
        row["label"] = "login"
    near = stopped_run(cli, "classes", rows)["suspects"][0]["similar"]
    with reviewing(tmp_path, "review", "state") as server:
        enter(page, server.link)
        assert not page.locator(".neighbour").count()
        page.click("#lists button:has-text('Suspects')")
        page.wait_for_selector(".neighbour")
        assert page.locator(".neighbour b").all_inner_texts() == [it["label"] for it in near]
        photograph(page, "similar")
        page.goto(server.link.split("/review")[0])
        page.wait_for_selector(f"#suspects .similar:has-text('{near[0]['text']}')")
        page.locator("#suspects").scroll_into_view_if_needed()
        photograph(page, "similar-on-dashboard")
