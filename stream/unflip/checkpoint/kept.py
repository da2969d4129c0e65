"""Older checkpoints that a run keeps, so that it can be taken back to one."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from unflip_records.errors import RunError

KEPT = "kept"
_NAME = re.compile(r"(\d+)-at-(\d+\.\d+)")


class KeptCheckpoint(NamedTuple):
    """An older checkpoint in a state folder."""

    events: int
    time: float
    path: Path


def kept_in(folder: Path) -> list[KeptCheckpoint]:
    """List a state folder's kept checkpoints, oldest first."""
    found = ((_NAME.fullmatch(path.name), path) for path in (folder / KEPT).glob("*"))
    return sorted(
        KeptCheckpoint(int(name[1]), float(name[2]), path) for name, path in found if name
    )


def keep(newest: Path, events: int, time: float, older: int) -> None:
    """Keep the newest checkpoint, and at most `older` ones before it."""
    folder = newest.parent
    kept = kept_in(folder)
    # One that is further on was written by a run whose end was lost, and is not this one's past.
    stale, kept = (
        [it for it in kept if it.events >= events],
        [it for it in kept if it.events < events],
    )
    own = folder / KEPT / f"{events}-at-{time:.3f}"
    try:
        own.parent.mkdir(exist_ok=True)
        _link(newest, own)
        while len(kept) > older:
            stale.append(kept.pop(_least_missed([it.time for it in kept], time)))
        for it in stale:
            if it.path != own:
                it.path.unlink()
    except OSError as error:
        raise RunError(f"{own}: cannot be kept: {error.strerror}.") from error


def _least_missed(times: list[float], now: float) -> int:
    """The one that leaves the smallest gap for its age, so recent ones lie closer together."""
    ends = [*times, now]
    gaps = {
        place: (ends[place + 1] - ends[place - 1]) / max(now - ends[place - 1], 1e-9) ** 0.5
        for place in range(1, len(times))
    }
    return min(gaps, key=gaps.__getitem__) if len(times) > 2 else 0


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:  # some mounted volumes have no hard links
        shutil.copyfile(source, unfinished := target.with_name("unfinished"))
        unfinished.replace(target)
