"""The peak memory of a stream with many labels. It runs in a process of its own."""

import gzip
import itertools
import json
import re
from pathlib import Path

import numpy as np

from unflip import MiniBatchNMLD
from unflip.monitors.label_sets.quality import MultiLabelMonitor
from unflip_records.objects import from_objects

BLOCK = 1024


def stream_delicious(folder: Path) -> tuple[int, str, str]:
    model, monitor = MiniBatchNMLD(), MultiLabelMonitor(window=5000)
    with gzip.open(folder / "multilabel" / "delicious.jsonl.gz", "rt") as lines:
        while events := [json.loads(line) for line in itertools.islice(lines, BLOCK)]:
            batch = model.encoder.encode(from_objects(event["x"] for event in events), learn=True)
            tags = model.tags.encode_frame([event["y"] for event in events])
            rows = np.arange(len(events))
            scored, finished = model.learner.process(batch, tags, rows >= 0, rows)
            monitor.update(scored, tags, None, None)
            for cleaned in finished:
                monitor.note_noise(cleaned)
    report = monitor.report(model.tags.names, model.learner.pending())
    precision = report["metrics"]["observed"]["average_precision"]
    # Not getrusage, whose peak a new process inherits from its parent.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return len(model.tags.names), f"{precision:.3f}", f"{peak / 1024:.0f} MiB"
