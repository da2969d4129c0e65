"""Run `python -m benchmarks.classes DATA_DIR [STUDY ...]`. Each study prints Markdown tables."""

import argparse
from pathlib import Path

from benchmarks.classes import studies
from benchmarks.classes.running import Setup

STUDIES = "real", "inferred", "injected", "crowd", "trees", "speed", "memory"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder described in docs/classes.md")
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown study: {', '.join(sorted(unknown))}")
    for name in arguments.studies or STUDIES:
        getattr(studies, name)(Setup(arguments.data, arguments.cache))


if __name__ == "__main__":
    main()
