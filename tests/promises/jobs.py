"""The jobs that the promises are held on.

`python -m tests.promises.jobs` records what the installed unflip gives for them. Record with the
release itself, and never over a file that is there.
"""

import contextlib
import gzip
import json
import random
import tempfile
from pathlib import Path

from tests.logs import changed, delayed, lines_of, orders, tagged, write
from tests.processes import summary_of, unflip

HERE = Path(__file__).parent
STORED, REPLAYED = HERE / "checkpoints", HERE / "replays"
STOP, PROBED = 150, 40
RUN = "--state", "state", "--listen", "off"


def numbers(count=1500, seed=0):
    chance, rows = random.Random(seed), []
    for _ in range(count):
        x = {name: round(chance.gauss(0, 1), 3) for name in "abcd"}
        rows.append({**x, "label": int(x["a"] - x["b"] + chance.gauss(0, 0.3) > 0.2)})
    return rows


def _late_audits():
    rows = orders(200)
    audits = {row["id"] + 20: {"id": row["id"], "audit_label": row["label"]} for row in rows[::4]}
    return [record for row in rows for record in (row, audits.get(row["id"])) if record]


def _audited(rows):
    """Every third event is verified 20 records later."""
    audits = {row["id"] + 20: {"id": row["id"], "audit_label": row["label"]} for row in rows[::3]}
    return [record for row in rows for record in (row, audits.get(row["id"])) if record]


def _cities(count):
    return changed(
        orders(count), label=lambda row: row["city"], at=lambda row: 1.8e9 + 7200 * row["id"]
    )


def _timed():
    records = enumerate(delayed(orders(120), 10))
    return [{**record, "at": 1_767_225_600 + 1800 * place} for place, record in records]


def _reported():
    """Only positives are reported, ten records late."""
    return [record for record in _timed() if record.get("label", 1)]


def _with_vectors(rows):
    chance = random.Random(0)
    return changed(rows, v=lambda row: [round(chance.gauss(row["label"], 1), 3) for _ in range(16)])


def _judged(rows):
    def chances(row):
        return {row["city"]: 0.7, "Elsewhere": 0.3} if row["id"] % 4 else {"Paris": 1.0}

    return changed(rows, label=lambda row: row["city"], p=chances)


def _reviewed():
    answers = (
        {"id": row["id"], "audit_label": (row["label"] + (row["id"] % 7 == at)) % 2, "by": name}
        for row in orders(60)
        for at, name in enumerate(("ann", "bo"))
    )
    return [*orders(60), *answers]


def _long_votes():
    def votes(row):
        return {"ann": row["city"], "bo": row["city"] if row["member"] else "Paris"}.items()

    return [{**row, "who": who, "label": vote} for row in orders(100) for who, vote in votes(row)]


# Each is stopped after `STOP` records, and its checkpoint kept.
STORED_JOBS = {
    "auto": ("a.jsonl", delayed(orders(120), 10), "--inject", "0.3,0.1"),
    "unbiased": ("a.csv", orders(200), "--step", "anytime", "--noise", "0.1,0.1"),
    "weighted": ("a.csv", orders(200), "--learner", "weighted", "--utility", "am"),
    "kernel": ("a.csv", orders(200), "--kernel", "rbf", "--window", 10),
    "libsvm": ("a.svm", orders(200)),
    "arff": ("a.arff", orders(200)),
    "nmld": ("a.jsonl", delayed(tagged(120), 10), "--inject", "dirty:0.9"),
    # Since format 2:
    "forest": ("a.csv", orders(200), "--trees", "on", "--flag-share", 0.3),
    "audits": ("a.jsonl", _late_audits(), "--audit-rate", 0.2, "--weight", "price"),
    "timed": ("a.jsonl", _timed(), "--time", "at", "--max-wait", "2d"),
    "classes": ("a.csv", changed(orders(200), label=lambda row: row["city"]), "--trees", "on"),
    "votes": ("a.jsonl", _long_votes(), "--labeller", "who", "--max-wait", 20),
    "class-audits": (
        "a.jsonl",
        _audited(_cities(200)),
        "--audit-rate",
        0.2,
        "--inject",
        "sym:0.2",
    ),
    "class-days": ("a.csv", _cities(200), "--time", "at"),
    "tag-audits": (
        "a.jsonl",
        _audited(tagged(200)),
        "--audit-rate",
        0.2,
        "--inject",
        "missing:0.3",
    ),
    "score": ("a.csv", changed(orders(200), p=lambda row: row["id"] % 10 / 10), "--score", "p"),
    # Since format 3:
    "reports": (
        "a.jsonl",
        _reported(),
        *("--time", "at", "--unlabelled-as-negative", "--max-wait", "1d"),
        *("--explore", 0.3, "--audit-rate", 0.2),
    ),
    "vectors": ("a.jsonl", _with_vectors(orders(200))),
    "segments": ("a.csv", orders(200), "--segment", "city,price"),
    "reviewers": ("a.jsonl", _reviewed(), "--reviewer", "by"),
    "class-scores": ("a.jsonl", _judged(orders(200)), "--score", "p"),
    "tags-nmld": ("a.jsonl", tagged(200), "--learner", "nmld"),
}

# The others rest on the default learner or its flip rates, which have changed since format 1.
UNMENDED = ("unbiased", "nmld")
_FLIPPED = "--inject", "0.3,0.1"
_AUDITED = changed(orders(600), audit_label=lambda row: row["label"] if row["id"] % 9 else None)
REPLAYS = {
    "auto": ("a.csv", numbers(), *_FLIPPED),
    "plain": ("a.csv", numbers(), *_FLIPPED, "--learner", "plain", "--noise", "0.3,0.1"),
    "unbiased": ("a.csv", numbers(), *_FLIPPED, "--step", "paper", "--noise", "0.3,0.1"),
    "weighted": ("a.csv", numbers(), *_FLIPPED, "--learner", "weighted", "--loss", "hinge"),
    "kernel": ("a.csv", numbers(), *_FLIPPED, "--kernel", "rbf", "--passes", 2),
    "late": ("a.jsonl", delayed(_AUDITED, 25), *_FLIPPED, "--utility", "am"),
    "nmld": (
        "a.jsonl",
        tagged(600),
        "--learner",
        "nmld",
        "--inject",
        "missing:0.3",
        "--test",
        "a.jsonl",
    ),
}


def write_log(name, rows):
    if name.endswith(".svm"):
        return write(name, "".join(map("{label} 1:{price} 2:{score}\n".format_map, rows)))
    if name.endswith(".arff"):
        header = "@relation r\n@attribute score real\n@attribute class {0,1}\n@data\n"
        return write(name, header + "".join(map("{score},{label}\n".format_map, rows)))
    return write(name, rows)


def unpack(stored: Path) -> None:
    Path("state").mkdir()
    write("state/checkpoint", gzip.decompress(stored.read_bytes()))


def _record_stored(stored: Path) -> dict:
    log, rows, *options = STORED_JOBS[stored.name.split(".")[0]]
    write_log(log, rows)
    if stored.exists():
        unpack(stored)
    else:
        unflip("run", log, *RUN, *options, "--max-events", STOP)
        write(stored, gzip.compress(Path("state/checkpoint").read_bytes(), mtime=0))
    unflip("predict", "state", write_log(f"probe-{log}", rows[:PROBED]), "--predictions", "p.jsonl")
    return {"predictions": lines_of("p.jsonl"), "resumed": summary_of("run", log, *RUN)}


def _record_replay(name: str) -> dict:
    log, rows, *options = REPLAYS[name]
    summary = summary_of("replay", write(log, rows), *options, "--predictions", "p.jsonl")
    return {"predictions": lines_of("p.jsonl")[-PROBED:], "summary": summary}


def _record(path: Path, record, job) -> None:
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write(path, json.dumps(record(job)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        unflip("replay", write("a.csv", numbers(20)), "--save", "model")
        folder = STORED / f"format-{Path('model').read_bytes().split()[1].decode()}"
    for job in STORED_JOBS:
        _record(folder / f"{job}.results.json", _record_stored, folder / f"{job}.checkpoint.gz")
    for job in REPLAYS:
        _record(REPLAYED / f"{job}.json", _record_replay, job)
