"""The monitors and the review."""

import numpy as np

from unflip.state import State


def upgrade(job: State) -> None:
    counts = dict.fromkeys(("used", "queued", "answered", "repeated", "corrections"), 0)
    job["review"].update(
        schedule={"rows": 0, "answered_at": -1},
        labelled=job["ledger"]["outcomes"]["learned"],
        last_event=job["ledger"]["events"],
        queue=[],
        chooser={"uncertainty": 0.0, "events": 0.0, "unspent": 0.0},
        auditing={"counts": counts, "span": []},
        events=None,
    )
    if "drift" in job["monitors"]:
        _upgrade_quality(job["monitors"]["quality"])
        _upgrade_drift(job["monitors"]["drift"])


def _upgrade_quality(quality: State) -> None:
    for tally in quality["by_seen"], quality["by_true"]:
        # Only the number of positive predictions was kept. They had the highest probabilities.
        counts = tally["histogram"]
        above = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1] - counts
        flagged = np.clip(tally.pop("predicted")[:, None] - above, 0, counts)
        tally["histogram"] = np.stack([counts - flagged, flagged], axis=1)
    quality["recent"]["events"] = np.zeros(len(quality["recent"]["seen"]), np.int64)
    none, no_sums = np.empty(0, np.int64), np.empty((2, 0, 0))
    quality.update(
        unlabelled={
            "bins": none,
            "histogram": np.empty((2, 2, 0), np.int64),
            **dict.fromkeys(("loss_if_negative", "log_odds", "squared_log_odds"), np.zeros(2)),
        },
        skill={},
        audits={"cells": none, "audits": no_sums, "weights": no_sums, "squares": no_sums},
        recent_audits={"events": none, "columns": {}},
        audits_of_labels=0,
    )


def _upgrade_drift(drift: State) -> None:
    predicted, positive = drift.pop("unread")
    drift["counts"] = {
        "events": drift.pop("events"),
        "positives": drift.pop("positives") + int(positive.sum()),
        "fresh": len(predicted),
        "flagged": int(predicted.sum()),
        "seen": int(positive.sum()),
        "agreed": int((predicted & positive).sum()),
    }
    for alarm in drift["alarms"]:
        alarm.update(before=None, after=None)
