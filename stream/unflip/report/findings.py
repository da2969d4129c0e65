"""What can be wrong with a model or its labels, as far as a summary shows."""

import math

from unflip.options.declaring import mention
from unflip.report.figures import (
    Figures,
    Headline,
    counted,
    dirtiest_labels,
    headline,
    headlines,
    is_verified,
    leading_metrics,
    metrics_of,
    part,
    percent,
    words,
    worst_labellers,
)
from unflip.report.segments import (
    active_causes,
    active_shifts,
    cause_words,
    segment_name,
    shift_words,
    weakness_words,
)
from unflip.report.verdict import EVENTS_TO_JUDGE, Checks, Remark, Verdict, has_skill, judge
from unflip.wording import listing

MOST_REJECTED = 0.05
_LEAST_RECALL = 0.1
_QUALITY_DROP = 0.05
_WIDEST_INTERVAL = 0.2
_DIRTY_SHARE, _DIRTY_BY_AUDITS = 0.3, (0.2, 0.06)  # the latter is a share, and its interval's end
_DEVIATIONS = 3.0
_FEWEST_SILENT, _SILENCES = 1000, 3  # events with no label, and times the longest run before
_RANKING_AUC = 0.6

_SIGNALS = {
    "rho_pos": "The flip rate of positives changed",
    "rho_neg": "The flip rate of negatives changed",
    "quality": "The model's quality fell",
    "labeller": "A labeller got worse",
    "missing_tags": "More tags go missing",
    "spurious_tags": "More tags are spurious",
}

model_checks = Checks[Figures]()


def verdict_on_log(summary: Figures) -> Verdict:
    """For a job that has ended, or that runs inside somebody's program."""
    return judge(summary, [*model_checks(summary), *_log_checks(summary)])


@model_checks.add("warn")
def no_skill(summary: Figures) -> Remark:
    if has_skill(summary) is not False or (_ranks(summary) and _too_few_found(summary)):
        return None
    guess = "ranking the tags by how common they are" if part(summary, "labels") else "guessing"
    return (
        f"Recent predictions are no better than {guess}.",
        "Check how the fields are read, and that each label belongs to its event.",
    )


@model_checks.add("warn")
def outcomes_hidden(summary: Figures) -> Remark:
    if not (cause := part(summary, "coverage").get("withheld")) or summary["basis"]:
        return None
    explore = f"some flagged events through with {mention('explore')}"
    if cause == "blocked":
        return "Blocked events hide how good the model is.", f"Let {explore}, or audit some."
    return (
        "Flagged events are hardly ever reported, as if they were blocked.",
        f"Mark them with {mention('blocked')}, and let {explore}.",
    )


@model_checks.add("warn")
def low_recall(summary: Figures) -> Remark:
    if (found := _too_few_found(summary)) is None or no_skill(summary):
        return None
    what = "positives" if found.basis == "estimated" else "positive labels"
    return (
        f"The model finds {percent(found.value)} of {'recent ' * found.is_recent}{what}.",
        f"Lower {mention('threshold')}, or set a budget with {mention('flag_share')}.",
    )


@model_checks.add("warn")
def below_trivial(summary: Figures) -> Remark:
    """Only where accuracy is the aim: a threshold or a budget gives some of it up on purpose."""
    decision, window = part(summary, "decision"), part(summary, "window")
    is_chosen = decision.get("flag_share") or decision.get("threshold") not in (None, 0.5)
    if is_chosen or decision.get("utility", "accuracy") != "accuracy" or not has_skill(summary):
        return None
    trivial, metrics = part(window, "trivial"), part(window, "metrics")
    if summary["task"] != "binary" or not trivial.get("labels"):
        return None
    advice = f"Audit some labels, or choose a {mention('threshold')} from the table of thresholds."
    interval = part(metrics, "estimated") and part(window, "intervals").get("accuracy")
    if interval and interval[1] < trivial["accuracy"]:
        most, guess = percent(interval[1]), percent(trivial["accuracy"])
        text = f"Recent accuracy is at most {most}. Always guessing the commoner class gets"
        return f"{text} {guess}.", advice
    positives = trivial["positive_labels"] / trivial["labels"]
    agreement, commoner = metrics["observed"]["accuracy"], max(positives, 1 - positives)
    # Uneven flips make even a perfect model agree less than that, which a correction shows.
    corrected = (metrics.get("estimated") or metrics.get("if_random") or {}).get("accuracy") or 0
    if corrected >= min(commoner, trivial["accuracy"]) or not _is_below(
        agreement, commoner, trivial["labels"]
    ):
        return None
    return (
        f"The model agrees with {percent(agreement)} of recent labels. "
        f"Always guessing the commoner class would agree with {percent(commoner)}.",
        advice,
    )


@model_checks.add("warn")
def quality_drop(summary: Figures) -> Remark:
    """By the estimates, or by the labels unless an estimate is sure that all is well."""
    for metric in leading_metrics(summary):
        now, overall, seen, seen_overall = (
            headline(summary, metric, basis, recent=recent)
            for basis in ("estimated", "observed")
            for recent in (True, False)
        )
        if now.interval and now.value is not None and overall.value is not None:
            if now.value < overall.value - _QUALITY_DROP and now.interval[1] < overall.value:
                return _fallen(now, overall)
            if now.interval[0] >= overall.value - 2 * _QUALITY_DROP:
                continue
        if seen.value is None or seen_overall.value is None:
            continue
        is_clear = _is_below(seen.value, seen_overall.value, _events_behind(summary, metric))
        if is_clear and seen.value < seen_overall.value - _QUALITY_DROP:
            return _fallen(seen, seen_overall)
    return None


@model_checks.add("warn")
def no_labels(summary: Figures) -> Remark:
    """A silence is judged by the stream's own habits."""
    silence = part(summary, "since_last_label")
    most = max(_FEWEST_SILENT, _SILENCES * silence.get("longest_before", 0))
    if not summary["learned"] or silence.get("events", 0) <= most:
        return None
    return (
        f"{silence['events']:,} events in a row have had no label.",
        "Check where the labels come from. Until then the figures are stale.",
    )


@model_checks.add("warn")
def drift(summary: Figures) -> Remark:
    active = [signal for signal, on in part(summary, "drift", "active").items() if on]
    return drift_remark(summary, active)


@model_checks.add("warn")
def missing_field(summary: Figures) -> Remark:
    return _shift_remark(summary, "missing", "Check what sends the field, and its name.")


@model_checks.add("warn")
def rescaled_field(summary: Figures) -> Remark:
    return _shift_remark(summary, "rescaled", "Check whether the field's unit has changed.")


@model_checks.add("note")
def shifted_field(summary: Figures) -> Remark:
    return _shift_remark(summary, "shifted", "Check that the change is real.")


@model_checks.add("note")
def shifted_scores(summary: Figures) -> Remark:
    return _shift_remark(summary, "scores", "Audit some recent events to see whether it matters.")


def _shift_remark(summary: Figures, kind: str, advice: str) -> Remark:
    if not (shifts := active_shifts(summary, kind)):
        return None
    others = [it["field"] for it in shifts[1:]]
    also = f" The same goes for {listing(others, 3)}." if others else ""
    return f"As noticed at event {shifts[0]['event']:,}, {shift_words(shifts[0])}.{also}", advice


@model_checks.add("note")
def weak_segment(summary: Figures) -> Remark:
    if not (weak := summary.get("weak_segments")):
        return None
    advice = {
        None: f"Audits would tell whose fault it is: see {mention('audit_queue')}.",
        "labels": "Check how those events are labelled.",
        "model": "The model may lack a feature, or examples, for those events.",
        "both": "Mend those labels first, since the model learns from them.",
    }[weak[0]["at_fault"]]
    return f"For {segment_name(weak[0])}, {weakness_words(weak[0])}.", advice


@model_checks.add("warn")
def not_identified(summary: Figures) -> Remark:
    if not _is_unidentified(summary) or summary["learned"] < EVENTS_TO_JUDGE:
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
            title = metrics_of(summary)[figure.metric].title.lower()
            return (
                f"The true labels give {title} {percent(true)}, "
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
                f"{metrics_of(summary)[figure.metric].title} may be anywhere from {percent(low)} "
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
    dirty = [name for name, tag in dirtiest if is_dirty(tag)]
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
    audits = part(summary, "audits")
    if summary.get("basis") == "audits" or _is_unidentified(summary) or not has_skill(summary):
        return None
    if is_verified(summary) and (uncertain(summary) or audits.get("waiting")):
        return None
    how = "" if audits.get("waiting") else f": see {mention('audit_queue')}"
    needed = counted(audits["to_settle"], "audit") if audits.get("to_settle") else None
    return (
        "No audit checks the estimates." if is_verified(summary) else "Quality is unverified.",
        f"About {needed} would tell the quality within ten points{how}."
        if needed
        else f"Draw some audits with {mention('audit_queue')}.",
    )


@model_checks.add("note")
def audits_waiting(summary: Figures) -> Remark:
    if not (waiting := part(summary, "audits").get("waiting")):
        return None
    return (
        f"The audit queue holds {counted(waiting, 'event')}.",
        f"Fill in audit_label for each, and give the answers with {mention('labels')}.",
    )


_log_checks = Checks[Figures]()


@_log_checks.add("warn")
def rejects(summary: Figures) -> Remark:
    return rejects_remark(summary["rejected"] / max(summary["events"], 1), "all")


def rejects_remark(share: float, which: str) -> Remark:
    if share <= MOST_REJECTED:
        return None
    return f"{percent(share)} of {which} records were rejected.", "See the rejects for the cause."


def drift_remark(summary: Figures, signals: list[str]) -> Remark:
    if not signals:
        return None
    causes = list(dict.fromkeys(map(cause_words, active_causes(summary).values())))
    return (
        " ".join(f"{signal_words(signal)}." for signal in signals),
        f"Look first at {listing(causes)}, the likeliest cause."
        if causes
        else "No one segment, class or field stands out. Audit some recent events.",
    )


def signal_words(signal: str) -> str:
    return _SIGNALS.get(signal) or f"A change in {words(signal)}"


def is_dirty(tag: Figures) -> bool:
    """Whether a tag is often missing, or often spurious. By audits, that must be beyond chance."""

    def is_often(error: str) -> bool:
        share, interval = tag.get(error), tag.get(f"{error}_interval")
        if interval and share is not None:
            return bool(share >= _DIRTY_BY_AUDITS[0] and interval[0] >= _DIRTY_BY_AUDITS[1])
        return share is not None and share > _DIRTY_SHARE

    return is_often("missing") or is_often("spurious")


def _is_unidentified(summary: Figures) -> bool:
    return summary.get("basis") == "estimated rates" and not is_verified(summary)


def _is_below(share: float, other: float, events: float) -> bool:
    """Whether a share of so many events is lower than `other` by more than chance."""
    return (other - share) * math.sqrt(events) > _DEVIATIONS * math.sqrt(other * (1 - other))


def _events_behind(summary: Figures, metric: str) -> float:
    """About how many of the window's events an observed metric rests on."""
    window, trivial = part(summary, "window"), part(summary, "window", "trivial")
    if metric in ("accuracy", "average_precision", "micro_f1"):
        return float(window["events"])
    if "positive_labels" not in trivial:
        return float(window["events"] * (1 - trivial.get("accuracy", 1)))
    positives, observed = trivial["positive_labels"], window["metrics"]["observed"]
    if metric == "precision":  # the flagged events. With no hit among them, their count is unknown
        return float(positives * (observed["recall"] or 0) / (observed["precision"] or 1))
    return float(min(positives, trivial["labels"] - positives))


def _fallen(now: Headline, overall: Headline) -> Remark:
    return (
        f"{now.title} has fallen to {percent(now.value)}, from {percent(overall.value)} overall.",
        "Look for a change in the events or the labels. If bad labels were learned, "
        "`unflip rollback` undoes that.",
    )


def _too_few_found(summary: Figures) -> Headline | None:
    """The recall of a binary model that finds next to no positives.

    The labels are enough to show that. Only an estimate that is sure of more overrules them.
    """
    is_budgeted = part(summary, "decision").get("flag_share")
    if summary["task"] != "binary" or has_skill(summary) is None or is_budgeted:
        return None
    estimated, estimated_overall, seen, overall = (
        headline(summary, "recall", basis, recent=recent)
        for basis in ("estimated", "observed")
        for recent in (True, False)
    )
    if estimated.interval and estimated.value is not None:
        if estimated.value < _LEAST_RECALL and estimated.interval[1] < 2 * _LEAST_RECALL:
            return estimated
        if estimated.interval[0] >= _LEAST_RECALL:
            return None
    seen = overall if seen.value is None else seen
    if seen.value is None or overall.value is None or seen.value >= _LEAST_RECALL:
        return None
    if _is_below(seen.value, overall.value, _events_behind(summary, "recall") * 2):
        return seen
    is_refuted = (estimated_overall.interval or (0,))[0] >= _LEAST_RECALL
    return seen if overall.value < 2 * _LEAST_RECALL and not is_refuted else None


def _ranks(summary: Figures) -> bool:
    return bool((part(summary, "window", "metrics", "observed").get("auc") or 0) >= _RANKING_AUC)
