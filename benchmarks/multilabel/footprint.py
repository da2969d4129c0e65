"""The peak memory of a stream with many labels. It runs in a process of its own."""

import gzip
import itertools
import json
import re
from pathlib import Path

from unflip import Engine

BLOCK = 1024


def stream_delicious(folder: Path) -> tuple[int, str, str]:
    engine = Engine(task="multilabel")
    with gzip.open(folder / "multilabel" / "delicious.jsonl.gz", "rt") as lines:
        while events := [json.loads(line) for line in itertools.islice(lines, BLOCK)]:
            engine.process([{**event["x"], "label": event["y"]} for event in events])
    summary = engine.summary()
    precision = summary["metrics"]["observed"]["average_precision"]
    # Not getrusage, whose peak a new process inherits from its parent.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return len(summary["labels"]), f"{precision:.3f}", f"{peak / 1024:.0f} MiB"
