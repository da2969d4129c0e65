"""The same audits by five routes, through the command line, on made-up logs of every kind."""

import io
import json
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.binary.running import print_table
from benchmarks.classes.data import Row
from benchmarks.classes.running import command
from benchmarks.evidence.truth import Claim, rate_claims, true_rates

EVENTS, RATE, DELAY = 1000, 0.2, 100
COMPARED = 3  # seeds that take every route
KINDS = "binary", "classes", "votes", "tags"
ROUTES = "on the event", "early", "late", "after the end", "across a restart"
_NAMES = np.array(["a", "b", "c"])


def _log(kind: str, random: np.random.Generator) -> list[Row]:
    """The labels follow a skewed view of the features, as a rule's do."""
    x = random.normal(size=(EVENTS, 3))
    true, *views = x + 0.4 * random.normal(size=(4, EVENTS, 3))
    views = [view - [0.5, 0, 0] for view in views]
    if kind == "binary":
        columns = [1 * (it[:, 0] > 0) for it in (true, *views)]
    elif kind == "tags":
        columns = [
            np.array([_NAMES[row > 0].tolist() for row in it], object) for it in (true, *views)
        ]
    else:
        columns = [_NAMES[it.argmax(axis=1)] for it in (true, *views)]
    rows = []
    for at, (truth, *seen) in enumerate(zip(*(it.tolist() for it in columns), strict=True)):
        label = (
            {"votes": dict(zip("uvw", seen, strict=True))}
            if kind == "votes"
            else {"label": seen[0]}
        )
        rows.append({"id": at, "x": x[at].round(3).tolist(), **label, "true_label": truth})
    return rows


def _summary(rows: list[Row], audited: list[int], route: str) -> Any:
    answers = {at: {"id": at, "audit_label": rows[at]["true_label"]} for at in audited}
    if route == "on the event":
        records = [row | answers.get(at, {}) for at, row in enumerate(rows)]
    else:
        delay = {"early": -DELAY, "late": DELAY}.get(route, EVENTS)
        timed = [*enumerate(rows), *((max(at + delay, -1), it) for at, it in answers.items())]
        records = [record for _, record in sorted(timed, key=lambda pair: pair[0])]
    # One job has ended before the answers come. The other stops half way through them.
    cut = {"after the end": EVENTS, "across a restart": EVENTS + len(audited) // 2}.get(route)
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        log, options = Path(folder, "log.jsonl"), ["--trees", "off"] * ("votes" in rows[0])
        options += ["--votes", "votes"] * ("votes" in rows[0])
        start = ["run", log, "--state", Path(folder, "state"), "--listen", "off"]
        for end in [cut, None] if cut else [None]:
            log.write_text("".join(json.dumps(record) + "\n" for record in records[:end]))
            printed = command(*(start if cut else ["replay", log]), *options, "--json")
    return json.loads(printed)


def _run(kind: str, seed: int, routes: Sequence[str]) -> list[list[Claim]]:
    """By route."""
    random = np.random.default_rng(seed)
    rows, audited = _log(kind, random), np.flatnonzero(random.random(EVENTS) < RATE).tolist()
    return [list(rate_claims(_summary(rows, audited, it), true_rates(rows))) for it in routes]


def _row(kind: str, seeds: int) -> list[Any]:
    """While the routes give the very same claims, further seeds need only the cheapest."""
    runs, gap = [], 0.0
    for seed in range(seeds):
        run = _run(kind, seed, ROUTES if gap or seed < COMPARED else ROUTES[:1])
        figures = [[[it.value, *it.interval] for it in claims] for claims in run]
        gap = max(gap, np.ptp(figures, axis=0).max())
        runs.append(np.all([[it.holds for it in claims] for claims in run], axis=0))
    return [kind, len(runs[0]), gap, int(np.sum(runs, axis=0).min())]


def study(_: Path, seeds: int) -> None:
    header = "Labels", "Rates", "Largest gap between routes", f"Worst rate held, of {seeds}"
    print_table("Routes", header, (_row(kind, seeds) for kind in KINDS), digits=3)
