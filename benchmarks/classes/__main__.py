"""Run `python -m benchmarks.classes DATA_DIR [STUDY ...]`. Each study prints Markdown tables."""

from benchmarks.classes import studies
from benchmarks.classes.running import run_studies

STUDIES = "real", "inferred", "injected", "crowd", "trees", "speed", "memory"


if __name__ == "__main__":
    run_studies({name: getattr(studies, name) for name in STUDIES}, __doc__, "docs/data.md")
