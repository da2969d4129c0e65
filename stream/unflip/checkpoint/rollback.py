"""Taking a state folder back to one of its kept checkpoints."""

import shutil
import time
from pathlib import Path

from unflip.checkpoint import archive
from unflip.checkpoint.folder import NEWEST, StateFolder
from unflip.checkpoint.kept import KeptCheckpoint, kept_in
from unflip.options.declaring import mention
from unflip.state import State
from unflip_records.errors import InputError

UNDONE = "undone"
# Where reading goes on, and how far the outputs have come.
_OF_THE_STRETCH = ("sources", "positions", "feed", "outputs")


def roll_back(path: Path, events: int, *, skip: bool, until: int | None = None) -> str:
    """Go back to the last kept checkpoint with at most `events`. Say what was done.

    With `skip`, reading goes on from the newest checkpoint, or from the first at or after `until`.
    """
    with StateFolder(path) as folder:
        newest, kept = folder.load(), kept_in(path)
        earlier = [it for it in kept if it.events <= events]
        if newest is None or not earlier:
            raise InputError(
                f"{path} keeps no checkpoint from before event {events:,}. "
                f"A run keeps older ones with {mention('keep')}."
            )
        state, now = archive.read(earlier[-1].path), newest["summary"]["events"]
        then, undone = earlier[-1].events, kept[len(earlier) :]
        detail = f"went back from event {now:,} to {then:,}"
        if skip:
            end = _end_of_stretch(undone, until, then) or newest
            state.update({key: end[key] for key in _OF_THE_STRETCH if key in end})
            # Events without ids go by this count, and answers to skipped ones must find no others.
            state["job"]["review"]["labelled"] = end["job"]["review"]["labelled"]
            detail += f", and skipped the {end['summary']['events'] - then:,} records after it"
        else:
            detail += ", to read again from there"
        _note(state, newest, detail)
        _set_aside(path, undone)
        for _ in range(2):  # so that the one to fall back on is not the bad one
            folder.save({**state, "time": time.time(), "keep": newest.get("keep")})
    return detail


def _end_of_stretch(later: list[KeptCheckpoint], until: int | None, start: int) -> State | None:
    if until is not None and until <= start:
        raise InputError(f"{mention('until')} {until}: the stretch begins at event {start:,}.")
    ends = [it for it in later if until is not None and it.events >= until]
    return archive.read(ends[0].path) if ends else None


def _note(state: State, newest: State, detail: str) -> None:
    """The model goes back, but not the record of what happened, which explains why it did."""
    ledger, summary = state["job"]["ledger"], newest["summary"]
    alarms = (summary.get("drift") or {}).get("alarms", [])
    then = (state["summary"].get("drift") or {}).get("alarms", [])
    change = {
        "events": ledger["events"],
        "time": time.time(),
        "kind": "rollback",
        "detail": detail,
        "alarms": [alarm for alarm in alarms if alarm not in then],
    }
    earlier = [it for it in summary.get("changes", []) if it["kind"] == "rollback"]
    earlier = [it for it in earlier if it not in ledger["changes"]]
    state["summary"]["changes"] = ledger["changes"] = [*ledger["changes"], *earlier, change]
    state["history"] = [
        {**point, "undone": True} if point["time"] > state["time"] else point
        for point in newest["history"]
    ]


def _set_aside(folder: Path, undone: list[KeptCheckpoint]) -> None:
    """What the last rollback undid stays, so that it can be undone in turn."""
    shutil.rmtree(folder / UNDONE, ignore_errors=True)
    (folder / UNDONE).mkdir()
    if (folder / NEWEST).exists():
        shutil.copyfile(folder / NEWEST, folder / UNDONE / NEWEST)
    for it in undone:
        it.path.replace(folder / UNDONE / it.path.name)
