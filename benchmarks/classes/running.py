"""unflip's command line in this process, and peers whose results are kept."""

import argparse
import io
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.classes.data import SEEDS, Row
from unflip.cli import main


def command(*arguments: object) -> str:
    printed = io.StringIO()
    with patch.object(sys, "argv", ["unflip", *map(str, arguments)]), redirect_stdout(printed):
        try:
            main()
        except SystemExit as ended:
            if ended.code:
                raise
    return printed.getvalue()


def replay(rows: list[Row], seed: int, *options: object, matrix: Any = None) -> Any:
    """The summary of `unflip replay`."""
    with tempfile.TemporaryDirectory() as folder:
        log, given = Path(folder, "log.jsonl"), Path(folder, "matrix.json")
        log.write_text("".join(json.dumps(row) + "\n" for row in rows))
        given.write_text(json.dumps(matrix))
        options += ("--votes", "votes") * ("votes" in rows[0]) + ("--noise", given) * bool(matrix)
        return json.loads(command("replay", log, "--json", "--seed", seed, *options))


def true_accuracy(summaries: list[Any]) -> float:
    return 100 * float(np.mean([it["metrics"]["true"]["accuracy"] for it in summaries]))


class Setup(NamedTuple):
    data: Path
    cache: Path | None  # a folder for the peers' results

    def peer(
        self, peer: Callable[[list[Row], int], float], name: str, rows: Callable[[int], list[Row]]
    ) -> float:
        """The mean over the seeds."""
        kept = self.cache and self.cache / f"{peer.__name__}-{name.replace(':', '-')}.json"
        if kept and kept.exists():
            return float(np.mean(json.loads(kept.read_text())))
        scores = [peer(rows(seed), seed) for seed in SEEDS]
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(scores))
        return float(np.mean(scores))


def run_studies(studies: dict[str, Callable[[Setup], None]], about: str, page: str) -> None:
    """Run the studies that the command line names, or else all. `page` describes their data."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("data", type=Path, help=f"the folder described in {page}")
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(studies))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(studies):
        parser.error(f"unknown study: {', '.join(sorted(unknown))}")
    for name in arguments.studies or studies:
        studies[name](Setup(arguments.data, arguments.cache))
