"""`--segment`: each value's figures are those of its own events, however the labels come."""

import numpy as np
import pytest

from tests.evaluation.streams import LEADING, evaluator, every_kind, holds, stream
from tests.logs import changed, delayed, orders, tagged, write
from unflip import Engine
from unflip.batches import Observation
from unflip.evaluation.segments import MOST_KEPT, MOST_SHOWN
from unflip_records.objects import from_objects

SHOPS = "north", "south", "online"


def with_values(judge, events, values):
    records, batch = from_objects([{"f": it} for it in values]), events.batch
    segments = judge.read_segments(records, np.arange(len(values)))
    return batch._replace(origins=batch.origins._replace(segments=segments))


def split_by(events, values, judge=None):
    judge = judge or evaluator(events.kind, segments={"f": False})
    every = np.ones(len(values), bool)
    judge.update(Observation(with_values(judge, events, values), every, every, events.predictions))
    return judge


def segments_of(judge):
    return judge.report(solve=True).segments["f"]


def coverage(kind, seeds):
    """Per run and segment: whether the intervals hold the true quality, and the label errors."""
    for seed in seeds:
        events, random = stream(kind, 6000, seed), np.random.default_rng(seed)
        values = random.choice(["en", "de", "fr"], 6000, p=[0.7, 0.2, 0.1])
        is_clean = (values == "en") & (random.random(6000) < 0.7)
        events.seen.T[..., is_clean] = events.true.T[..., is_clean]
        judge, drawn = split_by(events, values.tolist()), np.flatnonzero(random.random(6000) < 0.1)
        own = events.take(drawn)
        batch, chance = with_values(judge, own, values[drawn].tolist()), np.full(len(drawn), np.nan)
        judge.audit(batch, own.predictions, own.column(own.true), chance)
        for value, figures in segments_of(judge).items():
            seen, true = events.seen[values == value].T, events.true[values == value].T
            wrong = (seen != true).sum() / ((seen | true).sum() if kind == "tags" else seen.size)
            low, high = figures["label_errors_interval"]
            yield holds(figures, LEADING[kind]), low <= wrong <= high


@every_kind
def test_intervals_by_segment_hold_the_truth(kind):
    assert (np.mean(list(coverage(kind, range(10))), axis=0) >= 0.9).all()


@pytest.mark.parametrize("shape", ["normal", "skewed", "years", "negative", "vast"])
def test_a_band_holds_just_the_numbers_that_its_name_says_in_any_order(shape):
    z, events = np.random.default_rng(0).normal(size=3000), stream("binary", 3000)
    numbers = {
        "normal": z,
        "skewed": np.exp(3 + 1.5 * z).round(2),
        "years": np.rint(1990 + 15 * z),
        "negative": np.rint(30 * z - 50),
        "vast": np.sign(z) * 10.0 ** (np.arange(3000) % 34 - 19),
    }[shape]
    found = segments_of(split_by(events, numbers.tolist()))
    assert 4 <= len(found) <= 12
    for name, figures in found.items():
        name = name.replace("under ", "-inf to ").replace(" or more", " to inf")
        low, high = map(float, name.split(" to "))
        assert figures["events"] == ((low <= numbers) & (numbers < high)).sum()
    judge, workers = (evaluator("binary", segments={"f": False}) for _ in range(2)), []
    pieces, merged = judge
    for rows in np.array_split(np.argsort(numbers), 30):
        split_by(events.take(rows), numbers[rows].tolist(), pieces)
        workers.append(split_by(events.take(rows), numbers[rows].tolist()))
    merged.merge(workers, [])
    assert segments_of(pieces) == segments_of(merged) == found


def test_rare_values_are_other_and_take_no_memory():
    values = [None if n % 10 == 0 else "big" if n % 2 else f"user {n}" for n in range(5000)]
    judge = split_by(stream("binary", 5000), values)
    found = {name: it["events"] for name, it in segments_of(judge).items()}
    assert len(found) == MOST_SHOWN + 2 and sum(found.values()) == 5000
    assert (found["big"], found["(missing)"]) == (2500, 500)
    assert len(judge.state()["scopes"]["by f"]["keys"]) == MOST_KEPT + 2


@pytest.mark.parametrize("kind", ["binary", "classes", "tags"])
def test_late_labels_and_audits_find_the_segment_of_an_ignored_field(kind, tmp_path):
    rows = changed(
        (tagged if kind == "tags" else orders)(900), shop=lambda row: SHOPS[row["id"] % 3]
    )
    rows = changed(rows, label=lambda row: row["city"]) if kind == "classes" else rows
    task = {"binary": "binary", "classes": "multiclass", "tags": "multilabel"}[kind]
    engine = Engine(task=task, ignore="shop", segment="shop")
    records = delayed(rows, 50)
    engine.process(records[:700])
    engine.save(tmp_path / "model")
    engine = Engine.open(tmp_path / "model")
    engine.process(records[700:])
    engine.process([{"id": it["id"], "audit_label": it["label"]} for it in rows[602::3]])
    found = engine.summary()["segments"]["shop"]
    counts = {name: (it["events"], it["labelled"], it["audits"]) for name, it in found.items()}
    assert counts == {"north": (300, 300, 100), "south": (300, 300, 0), "online": (300, 300, 0)}
    assert found["north"]["label_errors"] == 0 and found["south"]["label_errors"] is None


def test_the_command_shows_segments_and_changes_no_prediction(cli):
    log = write("log.csv", changed(orders(600), store=lambda row: 100 + row["id"] % 40))
    options = "--categorical", "store", "--inject", "0.2,0.1"
    found = cli.replay(log, *options, "--segment", "City", "--segment", "store,price")
    assert found["metrics"] == cli.replay(log, *options)["metrics"]
    assert {"100", "other"} <= found["segments"]["store"].keys()
    assert "city: Köln" in cli("replay", log, "--segment", "city").out
    assert "no column 'town', which --segment names" in cli.refusal(
        "replay", log, "--segment", "town"
    )
    lines = write("log.jsonl", orders(50))
    assert "segment_missing" in cli.replay(lines, "--segment", "town")["warning_codes"]
