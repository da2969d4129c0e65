"""Label sets: their vocabulary, learner and suspects."""

import numpy as np

from unflip.state import State


def upgrade(job: State) -> None:
    if job["settings"]["learner"] != "nmld":
        return
    for vocabulary in "tags", "true_tags":
        job["target"][vocabulary]["places"] = 0
    learner, quality = job["learner"], job["monitors"]["quality"]
    model, pending = learner["model"], learner["pending"]
    # Targets were 2 where a label was present, so their sums say how common each has been.
    targets = model["targets"] if learner["wide"] else model["sums"]["targets"]
    positives, none = np.round(np.maximum(targets[:, 0], 0.0) / 2), np.zeros(len(targets))
    arrivals = {"start": none, "hits": none, "before": positives, "status": none}
    learner.update(arrivals=arrivals, last_arrival=0, young={}, passed_over=0)
    if pending:
        pending["verified"] = np.zeros(len(pending["events"]), np.bool_)
    starts = np.zeros(len(quality["uncleaned"]) + 1, np.int64)
    quality["contexts"] = {"data": np.empty(0, np.uint8), "starts": starts}
    quality["recent_noise"] = {"rows": np.empty((0, 2)), "count": 0}
    suspects = job["review"]["suspects"]
    for row in suspects:
        row["doubt"] = min(max(row["noise"] / 2, 0.5), 1.0)
