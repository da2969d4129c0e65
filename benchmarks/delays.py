"""Fraud that is reported late, or never: `python -m benchmarks.delays JOB`.

`quality` and `speed` run the command, and with `--beside PROGRAM` another build of it too.
`blocking` runs `Engine` in a closed loop, where a blocked payment is never charged back.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import unflip
from benchmarks.speed.timing import UNFLIP, print_table

DAY, START, DAILY = 86_400, 1_767_225_600, 1000
DELAYS = {  # in days
    "log-normal": lambda random, count: random.lognormal(np.log(7), 0.6, count).clip(1, 29),
    "exponential": lambda random, count: random.exponential(8, count).clip(0, 29),
}
SPANS = (10, 30), (35, 50), (60, 80), (85, 100)
OPTIONS = "--time", "at", "--unlabelled-as-negative", "--max-wait", "30d"


def payments(seed: int, delays: str, days: int, daily: int = DAILY) -> pl.DataFrame:
    """2% are fraud, which moves two features, and from day 50 two others. 70% of it is reported."""
    random, count = np.random.default_rng(seed), days * daily
    day, fraud = np.arange(count) / daily, random.random(count) < 0.02
    features = random.normal(size=(count, 6))
    features[fraud & (day < 50), :2] += 1.8
    features[fraud & (day >= 50), 2:4] += 1.8
    is_reported = fraud & (random.random(count) < 0.7)
    reported = np.where(is_reported, day + DELAYS[delays](random, count), np.inf)
    return pl.DataFrame(features.round(4), schema=list("abcdef")).with_columns(
        id=np.arange(1, count + 1), at=START + day * DAY, day=day, fraud=fraud, reported=reported
    )


def events_of(log: pl.DataFrame) -> pl.DataFrame:
    return log.drop("day", "fraud", "reported")


def reports_of(log: pl.DataFrame, first: float, stop: float) -> pl.DataFrame:
    came = log.filter(pl.col("reported").is_between(first, stop, closed="left")).sort("reported")
    return came.select("id", at=START + pl.col("reported") * DAY, label=1)


def write_logs(folder: Path, log: pl.DataFrame, days: int) -> list:
    """Return the arguments that replay them."""
    events_of(log.filter(pl.col("day") < days)).write_csv(folder / "payments.csv")
    reports_of(log, 0, days).write_csv(folder / "chargebacks.csv")
    return ["replay", folder / "payments.csv", "--labels", folder / "chargebacks.csv", *OPTIONS]


def run(*command) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def quality(folder: Path, programs: dict, seeds: int, more: list[str]) -> None:
    rows, scores, model = [], folder / "scores.jsonl", folder / "model"
    for delays in DELAYS:
        for name, program in programs.items():
            found = []
            for seed in range(seeds):
                log = payments(seed, delays, 130)
                replay = write_logs(folder, log, 100)
                run(*program, *replay, *more, "--predictions", scores, "--save", model)
                scored = log.join(pl.read_ndjson(scores), on="id")
                spans = (scored.filter(pl.col("day").is_between(*it)) for it in SPANS)
                month = log.filter(pl.col("day") >= 100)
                expected = unflip.load(model).predict_proba_many(events_of(month)).to_numpy()[:, 1]
                precisions = [average_precision_score(*it["fraud", "probability"]) for it in spans]
                found.append([*precisions, expected.sum() / month["fraud"].sum()])
                scores.unlink(), model.unlink()
            means, ratios = np.mean(found, axis=0), np.array(found)[:, -1]
            span = f"{means[-1]:.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
            rows.append([delays, name, *(f"{it:.3f}" for it in means[:-1]), span])
    days = [f"Days {first} to {last}" for first, last in SPANS]
    print_table(["Delays", "Build", *days, "Expected / true frauds"], rows)


def closed_loop(log: pl.DataFrame, days: int, **options) -> tuple[pl.DataFrame, dict]:
    """Each day's payments with its chargebacks. Return what was decided, and the summary."""
    engine = unflip.Engine(
        time="at", max_wait="30d", unlabelled_as_negative=True, noise=(0.3, 0), **options
    )
    decided, blocked = [], set()
    for day in range(days):
        today = log.filter(pl.col("day").is_between(day, day + 1, closed="left"))
        reports = reports_of(log, day, day + 1).filter(~pl.col("id").is_in(list(blocked)))
        records = pl.concat([events_of(today), reports], how="diagonal").sort("at")
        scored = engine.process(records).drop_nulls("probability")
        decided.append(scored)
        if "action" in scored.columns:
            blocked.update(scored.filter(action="block")["id"])
    return log.join(pl.concat(decided), on="id"), engine.summary()


def blocking(seeds: int, interval_seeds: int) -> None:
    rows = []
    for delays in DELAYS:
        recalls, held = [], []
        for seed in range(max(seeds, interval_seeds)):
            log = payments(seed, delays, 100)
            explored, summary = closed_loop(log, 100, flag_share=0.02, explore=0.1, seed=seed)
            span = summary["coverage"]["first_time"], summary["coverage"]["last_time"]
            judged = explored.filter(pl.col("at").is_between(*span))
            true = {
                "precision": judged.filter("prediction")["fraud"].mean(),
                "recall": judged.filter("fraud")["prediction"].mean(),
            }
            ends = summary["intervals"]
            held.append([[ends[it][0] <= true[it] <= ends[it][1], np.ptp(ends[it])] for it in true])
            if seed < seeds:
                free, _ = closed_loop(log, 100, flag_share=0.02, seed=seed)
                late = (it.filter("fraud", pl.col("day") >= 70) for it in (free, explored))
                recalls.append([it["prediction"].mean() for it in late])
        holds = (f"{share:.0%}, {width:.2f} wide" for share, width in np.mean(held, axis=0))
        rows.append([delays, *(f"{it:.3f}" for it in np.mean(recalls, axis=0)), *holds])
    header = ["Recall, no blocking", "Recall, explored", "Precision held", "Recall held"]
    print_table(["Delays", *header], rows)


def speed(folder: Path, programs: dict, daily: int) -> None:
    replay = *write_logs(folder, payments(0, "log-normal", 100, daily), 100), "--label-buffer"
    seconds = {name: [] for name in programs}
    for _ in range(5):
        for name, program in programs.items():
            began = time.perf_counter()
            run(*program, *replay, 40 * daily)
            seconds[name].append(time.perf_counter() - began)
    rows = [[name, f"{100 * daily / np.median(times):,.0f}"] for name, times in seconds.items()]
    print_table(["Build", "Events a second"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("quality", "blocking", "speed"))
    parser.add_argument("--beside", help="another build's `unflip` program")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--interval-seeds", type=int, default=20)
    parser.add_argument("--daily", type=int, default=10_000, help="payments, for `speed`")
    parser.add_argument("--options", default="--noise 0.3,0", help="further ones, for `quality`")
    given = parser.parse_args()
    programs = {"This": UNFLIP, **({"Other": [given.beside]} if given.beside else {})}
    with tempfile.TemporaryDirectory() as folder:
        if given.job == "quality":
            quality(Path(folder), programs, given.seeds, given.options.split())
        elif given.job == "speed":
            speed(Path(folder), programs, given.daily)
        else:
            blocking(given.seeds, given.interval_seeds)


if __name__ == "__main__":
    main()
