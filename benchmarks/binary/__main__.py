"""Run `python -m benchmarks.binary DATA_DIR [PART ...]`. Each part prints Markdown tables."""

import argparse
from pathlib import Path

from benchmarks.binary import noise, paper, speed, steadiness, streams, tabular

PARTS = {
    "tabular": [tabular.by_set, tabular.short_logs, tabular.beside_peers],
    "steadiness": [steadiness.runs_of_one_label, steadiness.reversals, steadiness.coin_flips],
    "speed": [speed.forest_speed],
    "streams": [streams.suite, streams.beyond_the_suite],
    "noise": [noise.rate_recovery, noise.rare_positives, noise.suspects, noise.real_noise],
    "paper": [paper.one_pass_grid, paper.batch_grid, paper.banana, paper.misspecification],
}


def main() -> None:
    studies = {study.__name__: [study] for part in PARTS.values() for study in part} | PARTS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder described in docs/data.md")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(studies))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(studies):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for part in arguments.parts or PARTS:
        for study in studies[part]:
            study(arguments.data)


if __name__ == "__main__":
    main()
