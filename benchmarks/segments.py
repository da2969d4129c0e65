"""Figures on segments and shifts: `python -m benchmarks.segments STUDY [DATA_DIR]`."""

import contextlib
import io
import resource
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

from benchmarks.classes import data
from benchmarks.speed.data import clicks
from tests.evaluation.streams import KINDS, holds
from tests.evaluation.test_search import fields, looks, payments, planted
from tests.evaluation.test_segments import coverage
from unflip import Engine
from unflip.cli import main
from unflip.engine.frames import as_events, blocks_of
from unflip.evaluation.search import SegmentSearch
from unflip.evaluation.shifts import ShiftMonitor

SEEDS = range(20)
REAL = (
    "trec_rules",
    "semeval_rules",
    "chemprot_rules",
    "hausa",
    "music_crowd",
    "agnews_crowd",
    "cebab_llm",
)


def planted_segments() -> None:
    for kind in KINDS:
        first = false = 0
        for seed in SEEDS:
            [found] = looks(*planted(kind, seed))
            first += bool(found) and found[0]["field"] == ("n0" if seed % 2 else "c0")
            false += any(looks(*planted(kind, seed, factor=1), audits=0.1, every=1000))
        print(f"{kind}: named first in {first}, and with none planted named in {false}", flush=True)


def _learnable(task: str, seed: int, factor: int) -> pl.DataFrame:
    """Eight of 50 fields tell the label. 5% of the labels are wrong, and more in one segment."""
    random = np.random.default_rng([seed, 3])
    table = fields(20_000, random)
    numbers = table[[f"n{at}" for at in range(1, 9)]].to_numpy()
    merits = numbers[:, :4] + numbers[:, 4:] + 0.3 * random.normal(size=(20_000, 4))
    inside = (table["n0"] > 1.28 if seed % 2 else table["c0"] == "v3").to_numpy()
    is_wrong = random.random(20_000) < np.where(inside, factor * 0.05, 0.05)
    labels = {
        "binary": (merits[:, 0] > 0) ^ is_wrong,
        "multiclass": (merits.argmax(axis=1) + is_wrong * random.integers(1, 4, 20_000)) % 4,
        "multilabel": (merits > 0.5) ^ (is_wrong[:, None] & (random.random((20_000, 4)) < 0.5)),
    }[task]
    named = [dict(zip("abcd", it, strict=True)) for it in labels.tolist() if labels.ndim > 1]
    return pl.from_pandas(table).with_columns(label=pl.Series(named or labels))


def learned() -> None:
    """As `planted`, but for the default learner as it learns, and without audits."""
    for task in sys.argv[2:] or ("binary", "multiclass", "multilabel"):
        first, false = 0, []
        for seed, factor in product(SEEDS, (4, 1)):
            engine, found = Engine(task=task), []
            for events in _learnable(task, seed, factor).iter_slices(1000):
                for block in blocks_of(as_events(events), engine._job.ledger.events + 1, 1000):
                    engine._job.process(block)
                search = engine._job.evaluator._search
                assert search
                found.append([it["field"] for it in search.weak_segments(with_audits=False)])
            first += factor > 1 and found[-1][:1] == ["n0" if seed % 2 else "c0"]
            false += [{it for look in found for it in look}] if factor == 1 and any(found) else []
        print(f"{task}: named first in {first}, and with none planted named {false}", flush=True)


def intervals() -> None:
    for kind in KINDS:
        quality, errors = np.mean(list(coverage(kind, range(40))), axis=0)
        print(f"{kind}: quality {quality:.0%}, label errors {errors:.0%}", flush=True)


def _scored_by_scikit_learn(rows: list[data.Row]) -> list[data.Row]:
    """Each row with the probabilities of a model that learned the other folds' noisy labels."""
    features, labels = list(map(data.features, rows)), data.majority(rows, 0)
    if "text" in rows[0]:
        X = TfidfVectorizer().fit_transform(" ".join(it.values()) for it in features)
        sizes = np.array([len(row["text"]) for row in rows])
    else:
        X = scale([list(it.values()) for it in features])
        sizes = X[:, 0]
    model = LogisticRegression(C=10, max_iter=500, tol=1e-3)
    chances = cross_val_predict(model, X, labels, cv=KFold(3), method="predict_proba").tolist()
    names, is_small = sorted(set(map(str, labels))), sizes < np.median(sizes)
    return [
        {
            "p": dict(zip(names, own, strict=True)),
            "size": "small" if small else "large",
            "votes": data.votes_of(row),
            "true_label": row["true_label"],
        }
        for row, own, small in zip(rows, chances, is_small, strict=True)
    ]


def real() -> None:
    """How often the intervals of an outside model's accuracy hold, with 10% audited at random."""
    print("| Set | True | Observed | Stream | Half-width | Segments | Confidences |")
    for name in REAL:
        rows = [it for it in data.shuffled(Path(sys.argv[2]), name, 0) if data.votes_of(it)]
        rows, whole, widths, segments, levels = _scored_by_scikit_learn(rows), [], [], [], []
        for seed in SEEDS:
            drawn = np.random.default_rng(seed).random(len(rows)) < 0.1
            engine = Engine(score="p", votes="votes", segment="size")
            engine.process(
                {**row, "audit_label": row["true_label"] if it else None}
                for row, it in zip(rows, drawn, strict=True)
            )
            found = engine.summary()
            groups = found["segments"]["size"].values()
            whole.append(bool(found["intervals"]) and holds(found, "accuracy"))
            widths += [np.ptp(it["accuracy"] or 0) / 2 for it in [found["intervals"]] if it]
            segments += [holds(it, "accuracy") for it in groups if it["intervals"]]
            for level in (found["by_confidence"] or {})["stream"]:
                if level["interval"] and level["true"] is not None:
                    levels.append(level["interval"][0] <= level["true"] <= level["interval"][1])
        true, observed = ((found["metrics"][it] or {})["accuracy"] for it in ("true", "observed"))
        print(
            f"| {name} | {true:.1%} | {observed:.1%} | {sum(whole)} of {len(whole)} "
            f"| {np.mean(widths):.1%} | {sum(segments)} of {len(segments)} "
            f"| {sum(levels)} of {len(levels)} |",
            flush=True,
        )


def shifts() -> None:
    """The events from a change to its finding, which is looked for after every 500."""
    for seed, start in enumerate(range(3000, 60_000, 6100)):
        table, engine, delays = payments(start + 8000, seed).astype({"label": float}), Engine(), {}
        table.loc[start:, "amount"] *= 100 if seed % 2 else 2.2
        table.loc[start:, ["label", "country"]] = None
        engine.process(table[:start])
        for done in range(500, 8001, 500):
            engine.process(table[start + done - 500 : start + done])
            for it in engine._job.trainer.shifts.report():
                delays.setdefault((it["field"], it["kind"]), done)
        print(f"changed at {start:,}: {delays}", flush=True)


def memory() -> None:
    """Resident memory while a field of --segment, which is searched too, never repeats a value."""
    engine, random = Engine(score="p", segment="user", categorical="user"), np.random.default_rng(0)
    for first in range(0, 1_500_000, 50_000):
        users, chances = [f"u{it}" for it in range(first, first + 50_000)], random.random(50_000)
        engine.process(pl.DataFrame({"user": users, "p": chances, "label": chances > 0.3}))
        if (first + 50_000) % 250_000 == 0:
            shown, pages = (
                engine.summary()["segments"]["user"],
                Path("/proc/self/statm").read_text(),
            )
            size = int(pages.split()[1]) * resource.getpagesize() >> 20
            print(f"{first + 50_000:,} values: {size} MiB, {len(shown)} segments", flush=True)


def steady() -> None:
    engine = Engine()
    for seed in range(10):
        engine.process(payments(100_000, seed))
    print("shifts in a steady million payments:", engine.summary()["shifts"])
    engine = Engine()
    for events in clicks(1_000_000):
        for block in blocks_of(as_events(events), engine._job.ledger.events + 1, 8192):
            engine._job.process(block)
    print("shifts in a steady million clicks:", engine.summary()["shifts"])


def _replay_seconds(log: Path) -> list[float]:
    """CPU time: of the search, of the watch on shifts, of their thread, and of the process."""
    spent = {SegmentSearch: 0.0, ShiftMonitor: 0.0}

    def timed(part: Any, name: str) -> Any:
        method = getattr(part, name)

        def call(*arguments: Any, **options: Any) -> Any:
            began = time.thread_time()
            result = method(*arguments, **options)
            spent[part] += time.thread_time() - began
            return result

        return patch.object(part, name, call)

    with contextlib.ExitStack() as stack:
        for name in "add", "weak_segments", "rises":
            stack.enter_context(timed(SegmentSearch, name))
        stack.enter_context(timed(ShiftMonitor, "add"))
        stack.enter_context(patch.object(sys, "argv", ["unflip", "replay", str(log), "--json"]))
        began = time.thread_time(), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
            main()
    return [*spent.values(), time.thread_time() - began[0], time.process_time() - began[1]]


def cost() -> None:
    """The learner's thread sets the pace where the reader and the encoder have other cores."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "clicks.csv")
        pl.concat(clicks(1_000_000)).write_csv(log)
        _replay_seconds(log)
        search, watch, thread, process = np.sum([_replay_seconds(log) for _ in range(3)], axis=0)
    for name, own in ("search", search), ("watch on shifts", watch):
        print(
            f"{name}: {own / process:.1%} of CPU time, {own / thread:.1%} of the learner's thread"
        )


if __name__ == "__main__":
    studies = learned, intervals, real, shifts, steady, cost, memory
    {"planted": planted_segments, **{it.__name__: it for it in studies}}[sys.argv[1]]()
