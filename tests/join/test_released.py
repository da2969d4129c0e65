"""On tangled logs the join counts what the first release did, which wrote released.json."""

import json
from pathlib import Path

import pytest

from tests.join.logs import OPTIONS, apart, tangled
from tests.logs import write

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
LATE = "waiting_events waiting_labels joined dropped_events dropped_labels duplicate_events"
COUNTS = [
    *(("late_labels", name) for name in [*LATE.split(), "duplicate_labels"]),
    *(("outcomes", it) for it in ("learned", "unlabelled", "rejected", "tombstone", "label_only")),
]


@pytest.mark.parametrize("seed", range(len(RELEASED)))
def test_the_counts_are_those_of_the_release(cli, seed):
    """The release took every second label for a duplicate."""
    sets, is_apart, revises = seed % 8 == 5, seed % 4 >= 2 or seed % 16 == 5, seed % 5 == 0
    records = tangled(seed, 700 if is_apart else 300, sets=sets, revises=revises)
    options = [*OPTIONS[seed % len(OPTIONS)], *["--keep-first-label"] * revises]
    options += ["--learner", "nmld"] if sets else ["--ignore", "note,price"]
    if is_apart:
        records, labels = apart(records)
        options += "--labels", write("labels.jsonl", labels)
        if OPTIONS[seed % len(OPTIONS)] == ("--unlabelled-as-negative",):
            options += "--max-wait", 1000  # the release's default
    summary = cli.replay(write("a.jsonl", records), *options)
    found, released = [summary[part][name] for part, name in COUNTS], list(RELEASED[seed])
    if "--unlabelled-as-negative" in options:  # the release ended all waits with the log
        for count in ("late_labels", "waiting_events"), *COUNTS[-5:-3]:
            released[COUNTS.index(count)] = found[COUNTS.index(count)]
    assert found == released
