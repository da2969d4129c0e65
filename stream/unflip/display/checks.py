"""What can be wrong with a model or its labels, as far as a summary shows."""

from unflip.display.figures import (
    METRICS,
    Figures,
    counted,
    dirt,
    dirtiest_labels,
    headlines,
    is_lopsided,
    is_unfounded,
    part,
    percent,
    words,
    worst_labellers,
)
from unflip.display.verdict import EVENTS_TO_JUDGE, Checks, Remark, Verdict, has_skill, judge
from unflip.options.declaring import mention
from unflip.wording import listing

MOST_REJECTED = 0.05
_LEAST_RECALL = 0.1
_QUALITY_DROP = 0.05
_WIDEST_INTERVAL = 0.2
_DIRTY_SHARE = 0.3
_RANKING_AUC = 0.6

_SIGNALS = {
    "rho_pos": "The flip rate of positives changed",
    "rho_neg": "The flip rate of negatives changed",
    "quality": "The model's quality fell",
    "labeller": "A labeller got worse",
    "missing_tags": "More tags go missing",
    "spurious_tags": "More tags are spurious",
    "error": "The model's quality fell",
}

model_checks = Checks[Figures]()


def verdict_on_log(summary: Figures) -> Verdict:
    """For a job that has ended, or that runs inside somebody's program."""
    return judge(summary, [*model_checks(summary), *_log_checks(summary)])


@model_checks.add("warn")
def no_skill(summary: Figures) -> Remark:
    if has_skill(summary) is not False or _ranks_but_finds_little(summary):
        return None
    guess = "ranking the tags by how common they are" if part(summary, "labels") else "guessing"
    return (
        f"Recent predictions are no better than {guess}.",
        "Check how the fields are read, and that each label belongs to its event.",
    )


@model_checks.add("warn")
def low_recall(summary: Figures) -> Remark:
    if not _finds_little(summary) or no_skill(summary):
        return None
    return (
        f"The model finds {percent(_best_recall(summary))} of recent positives.",
        f"Lower {mention('threshold')}, or set a budget with {mention('flag_share')}.",
    )


@model_checks.add("warn")
def below_trivial(summary: Figures) -> Remark:
    """Only where accuracy is the aim: a threshold or a budget gives some of it up on purpose."""
    decision, window = part(summary, "decision"), part(summary, "window")
    is_chosen = decision.get("flag_share") or decision.get("threshold") not in (None, 0.5)
    if is_chosen or decision.get("utility", "accuracy") != "accuracy" or not has_skill(summary):
        return None
    trivial = part(window, "trivial").get("accuracy")
    interval = part(window, "intervals").get("accuracy")
    if summary["task"] != "binary" or trivial is None or not interval or interval[1] >= trivial:
        return None
    return (
        f"Recent accuracy is at most {percent(interval[1])}. "
        f"Always guessing the commoner class gets {percent(trivial)}.",
        f"Audit some labels, or choose a {mention('threshold')} from the table of thresholds.",
    )


@model_checks.add("warn")
def quality_drop(summary: Figures) -> Remark:
    pairs = zip(headlines(summary, recent=True), headlines(summary, recent=False), strict=True)
    for now, overall in pairs:
        if now.value is None or overall.value is None or now.basis != overall.basis:
            continue
        if not now.interval and is_lopsided(summary):  # it rests on a handful of events
            continue
        at_best = now.interval[1] if now.interval else now.value
        if now.value < overall.value - _QUALITY_DROP and at_best < overall.value:
            return (
                f"{METRICS[now.metric].name} has fallen to {percent(now.value)}, "
                f"from {percent(overall.value)} overall.",
                "Look for a change in the events or the labels. If bad labels were learned, "
                "`unflip rollback` undoes that.",
            )
    return None


@model_checks.add("warn")
def drift(summary: Figures) -> Remark:
    return drift_remark([signal for signal, on in part(summary, "drift", "active").items() if on])


@model_checks.add("warn")
def not_identified(summary: Figures) -> Remark:
    if not is_unfounded(summary) or summary["learned"] < EVENTS_TO_JUDGE:
        return None
    return (
        "The flip rates are not identified, so the true quality is not known.",
        f"Audit some labels with {mention('audit_queue')}, or give {mention('noise')}.",
    )


@model_checks.add("warn")
def refuted(summary: Figures) -> Remark:
    for figure in headlines(summary, recent=False):
        true = part(summary, "metrics", "true").get(figure.metric)
        if figure.interval and true is not None and true < figure.interval[0] - _QUALITY_DROP:
            return (
                f"The true labels give {METRICS[figure.metric].name.lower()} {percent(true)}, "
                f"far below the estimate of {percent(figure.value)}.",
                "Go by the true figure.",
            )
    return None


@model_checks.add("warn")
def uncertain(summary: Figures) -> Remark:
    for figure in headlines(summary, recent=False):
        low, high = figure.interval or (0, 0)
        if high - low > _WIDEST_INTERVAL and has_skill(summary):
            return (
                f"{METRICS[figure.metric].name} may be anywhere from {percent(low)} "
                f"to {percent(high)}.",
                f"Audits would narrow it: see {mention('audit_queue')}.",
            )
    return None


@model_checks.add("note")
def poor_labellers(summary: Figures) -> Remark:
    worst = worst_labellers(summary, len(part(summary, "labellers")))
    poor = [
        f"{name} ({labeller['flag'] or 'getting worse'})"
        for name, labeller in worst
        if labeller["flag"] or labeller["worse"]
    ]
    return (f"Poor labellers: {listing(poor, 3)}.", "Check their work.") if poor else None


@model_checks.add("note")
def dirty_labels(summary: Figures) -> Remark:
    dirtiest = dirtiest_labels(summary, len(part(summary, "labels")))
    dirty = [name for name, label in dirtiest if dirt(label) > _DIRTY_SHARE]
    if not dirty:
        return None
    return f"Tags that are often wrong: {listing(dirty, 3)}.", "Check who or what sets them."


@model_checks.add("note")
def contradicted(summary: Figures) -> Remark:
    if part(summary, "audits").get("assumption") != "contradicted":
        return None
    return "The noise is not as assumed.", "Keep auditing, since the estimates need the audits."


@model_checks.add("note")
def unaudited(summary: Figures) -> Remark:
    is_settled = summary.get("basis") == "audits" or part(summary, "audits").get("waiting")
    if is_settled or is_unfounded(summary) or uncertain(summary) or not has_skill(summary):
        return None
    return (
        "No label has been verified.",
        f"Audit about one in twenty, with {mention('audit_queue')}, to know the true quality.",
    )


@model_checks.add("note")
def audits_waiting(summary: Figures) -> Remark:
    if not (waiting := part(summary, "audits").get("waiting")):
        return None
    return (
        f"The audit queue holds {counted(waiting, 'event')}.",
        "Fill in audit_label for each, and feed the answers back.",
    )


_log_checks = Checks[Figures]()


@_log_checks.add("warn")
def rejects(summary: Figures) -> Remark:
    return rejects_remark(summary["rejected"] / max(summary["events"], 1), "all")


def rejects_remark(share: float, which: str) -> Remark:
    if share <= MOST_REJECTED:
        return None
    return f"{percent(share)} of {which} records were rejected.", "See the rejects for the cause."


def drift_remark(signals: list[str]) -> Remark:
    if not signals:
        return None
    return (
        " ".join(f"{signal_words(signal)}." for signal in signals),
        "Find out what changed in the events or the labelling.",
    )


def signal_words(signal: str) -> str:
    return _SIGNALS.get(signal) or f"A change in {words(signal)}"


def _best_recall(summary: Figures) -> float | None:
    metrics = part(summary, "window", "metrics")
    recalls = [part(metrics, basis).get("recall") for basis in ("observed", "estimated")]
    return max((recall for recall in recalls if recall is not None), default=None)


def _finds_little(summary: Figures) -> bool:
    recall = _best_recall(summary)
    if recall is None or has_skill(summary) is None or part(summary, "decision").get("flag_share"):
        return False
    at_best = (part(summary, "window", "intervals").get("recall") or (0, recall))[1]
    overall = part(summary, "metrics", "observed").get("recall") or 0
    return bool(recall < _LEAST_RECALL and min(at_best, overall) < 2 * _LEAST_RECALL)


def _ranks_but_finds_little(summary: Figures) -> bool:
    auc = part(summary, "window", "metrics", "observed").get("auc") or 0
    return bool(auc >= _RANKING_AUC and _finds_little(summary))
