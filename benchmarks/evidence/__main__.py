"""Run `python -m benchmarks.evidence DATA_DIR [PART ...]`. Each part prints Markdown tables."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.evidence import coverage, declared, labellers, probabilities, routes, tags


def main() -> None:
    names = "coverage", "labellers", "declared", "routes", "probabilities", "tags"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder described in docs/data.md")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(names))
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--beside", type=Path, help="for `declared`: another version's Python")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(names):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    studies = (
        *(coverage.study, labellers.study, partial(declared.study, beside=given.beside)),
        *(routes.study, probabilities.study, tags.study),
    )
    for part in given.parts or names:
        studies[names.index(part)](given.data, given.seeds)


if __name__ == "__main__":
    main()
