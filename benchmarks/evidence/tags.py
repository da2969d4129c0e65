"""Whether 5% audits name the tags that were dirtied, and no others."""

from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.binary.running import print_table
from benchmarks.evidence.data import Log, tagged
from benchmarks.evidence.scored import DESIGNS, ScoredLog
from unflip.report.findings import is_dirty

# The tags to dirty in each set, drawn from those on at least `COMMON` of its events.
SETS = {
    "emotions": 2,
    "medical": 2,
    "enron": 2,
    "scene": 2,
    "yeast": 3,
    "slashdot": 3,
    "20ng": 3,
    "tmc2007_500": 3,
}
RATE, COMMON, MOST_EVENTS = 0.05, 0.04, 10_000
# The chance that a tag is dropped, and that it is added to an event that lacks it.
DIRT, USUAL = ((0.6, 0.0), (0.0, 0.25), (1 / 3, 0.0)), (0.03, 0.0)


def _dirtied(log: Log, count: int) -> tuple[Log, list[str]]:
    random, uses = np.random.default_rng(0), Counter(t for row in log.rows for t in row["label"])
    common = sorted(tag for tag, events in uses.items() if events >= COMMON * len(log.rows))
    dirt = dict(zip(random.permutation(common).tolist(), DIRT[:count], strict=False))

    def seen(true: list[str]) -> list[str]:
        kept = [tag for tag in true if random.random() >= dirt.get(tag, USUAL)[0]]
        return kept + [tag for tag in dirt if tag not in true and random.random() < dirt[tag][1]]

    rows = [{**row, "label": seen(row["label"])} for row in log.rows]
    return log._replace(rows=rows), list(dirt)


def study(folder: Path, seeds: int) -> None:
    table, totals = [], np.zeros((len(DESIGNS), seeds, 2))
    for name, count in SETS.items():
        log, dirty = _dirtied(tagged(folder, name, MOST_EVENTS), count)
        scored, found = ScoredLog(log), np.zeros(totals.shape)
        for design, seed in np.ndindex(*found.shape[:2]):
            tags = scored.audited(DESIGNS[design], RATE, seed)["labels"]
            named = {tag for tag, figures in tags.items() if is_dirty(figures)}
            found[design, seed] = len(named & {*dirty}), len(named - {*dirty})
        blind = sum(map(is_dirty, scored.unaudited["labels"].values()))
        table.append([name, round(RATE * len(log.rows)), count, blind, *found.mean(axis=1).ravel()])
        totals += found
    table.append(["**All**", "", sum(SETS.values()), "", *totals.mean(axis=1).ravel()])
    columns = [
        f"{design}: {what}" for design in DESIGNS for what in ("named", "clean ones accused")
    ]
    print_table(
        "Dirtied tags", ["Set", "Audits", "Dirtied", "Named without audits", *columns], table, 2
    )
    runs = (
        [design, int(named.min()), int((named >= 17).sum()), int((accused == 0).sum())]
        for design, (named, accused) in zip(DESIGNS, totals.transpose(0, 2, 1), strict=True)
    )
    print_table(f"Of {seeds} runs", ["Audits", "Fewest named", "17 or more", "None accused"], runs)
