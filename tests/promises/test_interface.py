"""What a program written against a release relies on."""

import json
import re
from pathlib import Path

import pytest

from tests.promises import interface

PINNED = json.loads(Path(__file__).with_name("interface.json").read_text())
DOCS = "\n".join(path.read_text() for path in Path(__file__).parents[2].glob("docs/*.md"))


@pytest.mark.parametrize("name", PINNED["python"])
def test_a_signature_keeps_its_parameters_and_adds_only_optional_ones(name):
    pinned, now = PINNED["python"][name], interface.signatures()[name]
    positional = interface.signatures(positional=True)[name]
    kept = [it for it in pinned if it in positional]
    assert set(pinned) <= set(now) and positional[: len(kept)] == kept
    assert all("=" in added or added.startswith("*") for added in set(now) - set(pinned))


def test_no_option_or_metric_is_gone():
    assert set(PINNED["options"]) <= set(interface.options())
    assert set(PINNED["metrics"]) <= set(interface.metrics())


def test_every_option_and_metric_is_documented():
    flags = {flag for option in interface.options() if (flag := option.split()[1]).startswith("--")}
    names = {
        re.sub(r"(_bucket|_sum|_count)?(\{.*)?$", "", series) for series in interface.metrics()
    }
    assert [name for name in sorted(flags | names) if name not in DOCS] == []
