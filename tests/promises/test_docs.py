"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tests.kafka.broker import MockCluster
from tests.logs import as_jsonl, orders, write
from tests.promises import options_page

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
SHARE = r"\b0\.\d+"
OTHER_SERVERS = "--(scheduler|schema-registry|kafka-option)"


def blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages_with(language: str, text: str = ""):
    pages = [page for page in PAGES if "walkthrough" not in page.name]  # they have own tests
    pages = [page for page in pages if (page.name, language) != ("outside-models.md", "sh")]
    found = [page for page in pages if any(text in block for block in blocks(page, language))]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("python")
def test_the_python_runs(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pages_with("sh", "unflip replay")
def test_the_commands_run(cli, page):
    """A test broker stands in for each one named, and a live run is given an end.

    Commands that need TLS, a registry or a scheduler are run by the tests of those.
    """
    script = "\n".join(blocks(page, "sh")).replace("\\\n", "")
    commands = [
        line
        for line in script.splitlines()
        if line.startswith("unflip ") and not re.search(OTHER_SERVERS, line)
    ]
    with MockCluster() as broker:
        for topic in set(re.findall(r"kafka://\S+/(\w+)", script)):
            broker.produce(
                broker.create_topic(name=topic), as_jsonl(orders(50)).encode().splitlines()
            )
        for command in commands:
            arguments = shlex.split(
                re.sub(r"kafka://[^/]+", f"kafka://{broker.address}", command), comments=True
            )[1:]
            arguments += broker.arguments() * ("kafka://" in command)
            arguments += ["--listen", "off", "--max-events", 50] * (arguments[0] == "run")
            cli(*arguments)
    assert commands


def test_the_page_on_outside_models_prints_what_it_shows(cli):
    page = ROOT / "docs/outside-models.md"
    script = "\n".join(blocks(page, "sh"))
    exec(re.search(r"<<'END'\n(.*?)^END", script, re.M | re.S)[1], {})
    commands = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("unflip ")]
    for command, shown in zip(commands, blocks(page, "text"), strict=True):
        printed = " ".join(cli(*command).out.split())
        for line in (" ".join(it.split()) for it in shown.splitlines()):
            found = re.search(f"({SHARE})".join(map(re.escape, re.split(SHARE, line))), printed)
            assert found, line
            expected = list(map(float, re.findall(SHARE, line)))
            assert list(map(float, found.groups())) == pytest.approx(expected, abs=0.015)
            printed = printed[found.end() :]


def test_the_page_of_options_is_what_their_declarations_give():
    assert options_page.PAGE.read_text() == options_page.page()


def test_the_config_example_is_accepted(cli):
    (config,) = blocks(ROOT / "docs/cli.md", "toml")
    rows = [{"x": n % 7, "session": n, "debug_a": 1, "clicked": n % 2} for n in range(20)]
    assert (
        cli.replay(write("a.csv", rows), "--config", write("job.toml", config))["features"]["slots"]
        == 1
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
            ]
