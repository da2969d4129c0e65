"""The review, the ledger, and the figures that were stored to be shown."""

from unflip.state import State


def upgrade(saved: State) -> None:
    job = saved["job"]
    job["review"] = _review(job["review"])
    ledger = job["ledger"]
    usual = max(ledger["untaught"], ledger["outcomes"]["unlabelled"])
    ledger.update(is_rejecting=False, silence=0, longest_silence=usual)
    settings = job["settings"]
    settings["correction_label"] = settings.get("correction_label") or "correction_label"
    if settings["noise"] == "auto":  # the default, which declared nothing
        settings["noise"] = None
    if not (settings["noise"] or settings["inject"]):
        _withdraw_claims(saved["summary"], saved["history"])


def _review(old: State) -> State:
    events = old["events"] or {
        "memory": None,
        "lessons": {"numbers": [], "chosen": 0, "weights": 0},
    }
    lessons = events["lessons"]
    counts, memory = dict(old["auditing"]["counts"]), events["memory"]
    book = {
        "ballots": memory and memory.pop("answered"),  # which says only that they were answered
        "by_reviewer": {},
        "compared": 0,
        "agreed": 0,
        "disputed": 0,
        "disagreements": [],
        "repeated": counts.pop("repeated"),
    }
    return {
        **old["auditing"],
        "counts": counts,
        "book": book,
        "logged": 0,
        "sample": None,
        "similar": None,
        "young_chooser": None,
        "places": None,
        **{name: old[name] for name in ("labelled", "last_event", "queue")},
        "schedule": {
            **old["schedule"],
            **{name: lessons[name] for name in ("numbers", "chosen", "weights")},
            "waiting": {name: lessons.get(name) for name in ("data", "starts")},
        },
        "suspects": {"rows": old["suspects"], "found": len(old["suspects"])},
        "chooser": {"memory": {name: [value] for name, value in old["chooser"].items()}},
        "memory": memory and {**memory, "settled": None, "expected": None, "young": None},
    }


def _withdraw_claims(summary: State, history: list[State]) -> None:
    """Estimates used to be made with no evidence. Those are what `if_random` now holds."""
    is_audited = summary.get("basis") == "audits"
    for point in history:
        if point["noise"].get("audits", 0) < 20:
            _withdraw(point["window"], point["noise"])
    if is_audited:
        return
    _withdraw(summary["window"], dict(summary["noise"]))
    _withdraw(summary, summary["noise"])
    summary["thresholds"] = None
    for row in (summary.get("by_class") or {}).values():
        row["estimated"] = None
    for tag in (summary.get("labels") or {}).values():
        tag.update(noise=None, missing=None, spurious=None)


def _withdraw(scope: State, noise: State) -> None:
    metrics = scope.get("metrics") or {}
    if_random = None if noise.get("identified") is False else metrics.get("estimated")
    metrics.update(estimated=None, if_random=if_random)
    scope.update(basis=None, intervals=None)
    noise.update(dict.fromkeys(noise.keys() - {"audits", "identified"}))
