"""`unflip rollback`."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unflip.checkpoint import archive
from unflip.checkpoint.folder import read_saved
from unflip.checkpoint.kept import Kept, kept_in
from unflip.checkpoint.rollback import UNDONE, roll_back
from unflip.display.terminal import figure, show, table_of
from unflip.options.commands import Rollback
from unflip_records.errors import InputError


def show_rollback(state: Path, options: Rollback, *, as_json: bool) -> None:
    to, skip, until = options.to, options.skip, options.until
    if not state.is_dir():
        raise InputError(f"{state} is no state folder.")
    if to is None and (skip or until is not None):
        raise InputError("--skip and --until need --to, the checkpoint to go back to.")
    if to is None:
        _list(state, as_json=as_json)
        return
    detail = roll_back(state, to, skip=skip or until is not None, until=until)
    done = f"{state} {detail}. Run it again to go on. What was undone is in {state / UNDONE}."
    print(json.dumps({"detail": detail}) if as_json else done)


def _list(state: Path, *, as_json: bool) -> None:
    rows = [_described(kept) for kept in kept_in(state)]
    if as_json:
        print(json.dumps({"checkpoints": rows}))
    elif not rows:
        events = read_saved(state)["summary"]["events"]
        print(f"{state} is at event {events:,}, and keeps no older checkpoint. Run with --keep N.")
    else:
        header = "events", "written (UTC)", f"recent observed {rows[0]['metric']}"
        lines = ([f"{it['events']:,}", it["time"], figure(it["recent"])] for it in rows)
        show(sys.stdout, table_of(header, lines), "", "Go back to one with --to EVENTS.")


def _described(kept: Kept) -> dict[str, Any]:
    recent = archive.read(kept.path)["summary"]["window"]["metrics"]["observed"] or {}
    metric = next(iter(recent), "accuracy")
    time = datetime.fromtimestamp(kept.time, UTC).strftime("%Y-%m-%d %H:%M:%S")
    return {"events": kept.events, "time": time, "metric": metric, "recent": recent.get(metric)}
