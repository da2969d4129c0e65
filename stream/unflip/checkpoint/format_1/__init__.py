"""From format 1 to format 2. Nothing here may depend on what the parts store today."""

from unflip.checkpoint.format_1 import features, join, label_sets, learners, monitors
from unflip.state import State


def upgraded(saved: State) -> State:
    job = saved["job"]
    settings, task = job["settings"], job.pop("task")
    job["target"], job["learner"] = {"injected": task.pop("injected")}, task.pop("learner")
    roots = {name.partition(".")[0] for name in job["encoder"]["fields"]["names"]}
    settings["keep_envelopes"] = bool(roots & {"payload", "after"})  # it learned their paths
    if settings["learner"] == "nmld":
        settings["task"] = "multilabel"
        job["target"].update(tags=task["tags"], true_tags=task["true_tags"])
        job["monitors"] = {"quality": {"uncleaned": task["uncleaned"], **task["monitor"]}}
    else:
        job["target"]["spellings"], job["monitors"] = [], task
    job["review"] = {"suspects": job["ledger"].pop("suspects")}
    job["decision"] = {"share": None, "recent": []}
    job["ledger"].update(changes=[], undecodable=0, first_undecodable="")
    for reject in job["ledger"]["rejects"]:
        reject.update(id=None, record=None)
    for area in features, label_sets, learners, monitors, join:
        area.upgrade(job)
    return saved
