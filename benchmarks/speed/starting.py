"""How long a user waits for the first answer, and what being watched costs."""

import os
import re
import subprocess
import threading
import time
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from benchmarks.speed import data
from benchmarks.speed.timing import (
    UNFLIP,
    Measure,
    in_turn,
    print_table,
    process,
    read_into_cache,
    released,
)

# What Prometheus and an open dashboard ask for.
WATCHED = ("/metrics", "/api/dashboard?after={since}")


def live_run(log: Path, state: Path, *, is_watched: bool) -> Measure:
    """From the moment it serves until it ends."""
    read_into_cache(log)
    command = [*UNFLIP, "run", log, "--state", state, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as job:
        url = next(filter(None, (re.search(r"http://\S+", line) for line in job.stderr)))[0]
        began, ended = time.perf_counter(), threading.Event()
        if is_watched:
            threading.Thread(target=watch, args=(url.rstrip("/"), ended), daemon=True).start()
        job.communicate()
        ended.set()
    return Measure(time.perf_counter() - began)


def watch(url: str, ended: threading.Event) -> None:
    while not ended.wait(1):
        try:
            for route in WATCHED:
                urlopen(url + route.format(since=time.time() - 1)).read()
        except (ConnectionError, OSError) as error:
            if hasattr(error, "code"):  # an HTTP error, and not the end of the run
                raise


def run(folder: Path, scale: float, repeats: int) -> None:
    for name, events in (("short", 1000), ("watched", int(3e6 * scale))):
        data.write(data.dense(events), folder / name, ".csv")
    replay, fresh = (
        (*UNFLIP, "replay", folder / "short.csv"),
        (folder / f"fresh{n}" for n in range(1000)),
    )
    works = {"`unflip --help`": partial(process, *UNFLIP, "--help")}
    for who, environment in {"": os.environ, ", the release": released()}.items():
        if environment:
            process(*replay, env=environment)
            works[f"A 1,000-row replay{who}"] = partial(process, *replay, env=environment)
            works[f"Its first run, compiling{who}"] = lambda environment=environment: process(
                *replay, env={**environment, "NUMBA_CACHE_DIR": str(next(fresh))}
            )
    for name, is_watched in ("nobody watches", False), ("is polled every second", True):
        works[f"A long run that {name}"] = lambda is_watched=is_watched: live_run(
            folder / "watched.csv", next(fresh), is_watched=is_watched
        )
    found = in_turn(works, repeats)
    print_table(["Work", "Seconds"], ([work, f"{it.seconds:.2f}"] for work, it in found.items()))
