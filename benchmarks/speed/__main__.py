"""Run some or all of the speed benchmarks. They need about 6 GB in the temporary folder."""

import argparse
import os
import platform
import tempfile
from importlib import import_module, metadata
from pathlib import Path

PARTS = ("files", "library", "label_sets", "vectors", "starting", "growth")
PEERS = ("vowpalwabbit", "river", "scikit-learn")

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--scale", type=float, default=1.0, help="multiplies every number of events")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--works", default="", help="of the files, only these, such as CSV,Text")
options = parser.parse_args()

versions = ", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS)
print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n")
for part in options.only or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        arguments = options.scale, options.repeats, *[options.works] * (part == "files")
        import_module(f"benchmarks.speed.{part}").run(Path(folder), *arguments)
