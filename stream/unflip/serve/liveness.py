"""What can be wrong with a running job. Judged when asked, so that a hung learner shows."""

from typing import NamedTuple

from unflip.options.declaring import mention
from unflip.report.figures import counted, duration, part
from unflip.report.findings import drift_remark, model_checks, rejects_remark
from unflip.report.verdict import Checks, Remark, Severity, Verdict, judge
from unflip.runtime.snapshot import Activity, Health, Snapshot

_STALL_SECONDS = 60
_UNSAVED_SECONDS = 900
_ALARM_SECONDS = 900  # the least for which an alarm stands, however fast the events come
_LOSS_SECONDS = 3600
_LABELS_PER_SILENCE = 30  # labels may pause this many times longer than records
_BACKLOG_EVENTS = 10_000
_FEWEST_RECORDS = 20  # of which a share means something


class Checkup(NamedTuple):
    """A running job's latest snapshot, at the moment when it is judged."""

    snapshot: Snapshot
    now: float
    stale_after: float

    @property
    def health(self) -> Health:
        return self.snapshot.health

    @property
    def activity(self) -> Activity:
        return self.snapshot.health.activity


_checks = Checks[Checkup]()


def verdict_at(moment: Checkup) -> Verdict:
    summary = moment.snapshot.summary
    own = _checks(moment)
    found = {finding.name for finding in own}
    on_model = [finding for finding in model_checks(summary) if finding.name not in found]
    return judge(summary, [*own, *on_model])


def every_finding() -> dict[str, Severity]:
    return _checks.severities() | model_checks.severities()


@_checks.add("bad")
def source_down(moment: Checkup) -> Remark:
    if moment.health.connected:
        return None
    return "The source is disconnected.", "Check the source. Learning resumes when it is back."


@_checks.add("bad")
def output_down(moment: Checkup) -> Remark:
    if not (down := moment.health.outputs_down):
        return None
    return (
        f"Cannot write the {' and the '.join(down)}.",
        "Check the output's topic. Learning resumes when it is back.",
    )


@_checks.add("bad")
def rejecting(moment: Checkup) -> Remark:
    if not moment.health.rejecting:
        return None
    return (
        "Nearly every recent record was rejected.",
        "See the rejects. Has the producer's format changed?",
    )


@_checks.add("bad")
def stalled(moment: Checkup) -> Remark:
    seconds = moment.now - moment.snapshot.time
    if seconds <= _STALL_SECONDS or moment.health.outputs_down:
        return None
    return f"The learner has not reported for {duration(seconds)}.", "Read its log, or restart it."


@_checks.add("warn")
def silent(moment: Checkup) -> Remark:
    seconds = moment.now - moment.activity.last_record
    is_explained = source_down(moment) or output_down(moment) or stalled(moment)
    if seconds <= moment.stale_after or is_explained:
        return None
    return (
        f"No record has come for {duration(seconds)}.",
        f"Check the producer. If such pauses are usual, raise {mention('stale_after')}.",
    )


@_checks.add("warn")
def no_labels(moment: Checkup) -> Remark:
    activity = moment.activity
    seconds = activity.last_record - activity.last_label
    if seconds <= _LABELS_PER_SILENCE * moment.stale_after:
        return None
    return (
        f"Records have come for {duration(seconds)} with no label.",
        "Check where the labels come from. Until then the figures are stale.",
    )


@_checks.add("warn")
def rejects(moment: Checkup) -> Remark:
    activity = moment.activity
    if moment.health.rejecting or activity.recent_events < _FEWEST_RECORDS:
        return None
    return rejects_remark(activity.recent_rejected / activity.recent_events, "recent")


@_checks.add("warn")
def behind(moment: Checkup) -> Remark:
    """A backlog that is being worked off needs nobody."""
    lag = sum(moment.health.lag.values())
    a_minutes_work = 60 * (moment.health.events_per_second or 0)
    if lag <= max(_BACKLOG_EVENTS, a_minutes_work) or moment.activity.recent_lag_change < 0:
        return None
    return (
        f"The learner is {lag:,} records behind its source, and not catching up.",
        f"Give it more processor time, or add {mention('workers')}.",
    )


@_checks.add("warn")
def lost_records(moment: Checkup) -> Remark:
    lost = moment.activity.last_loss
    if lost is None or moment.now - lost > _LOSS_SECONDS:
        return None
    if offsets := moment.health.lost_offsets:
        return f"{offsets:,} offsets were deleted before they were read.", "Lengthen the retention."
    gaps = counted(moment.snapshot.summary["gaps"], "gap")
    return (
        f"The source has {gaps}, where events may have been lost.",
        "Keep rotated files for longer. The log says where.",
    )


@_checks.add("warn")
def unsaved(moment: Checkup) -> Remark:
    activity = moment.activity
    saved = max(moment.health.checkpoint_time or 0, activity.started)
    if activity.last_record - saved <= _UNSAVED_SECONDS:
        return None
    return (
        f"No checkpoint was written for {duration(moment.now - saved)}.",
        f"A crash would repeat that work. Lower {mention('checkpoint_seconds')}.",
    )


@_checks.add("warn")
def drift(moment: Checkup) -> Remark:
    active = part(moment.snapshot.summary, "drift", "active")
    raised = moment.activity.last_alarms
    return drift_remark(
        moment.snapshot.summary,
        [
            signal
            for signal, is_active in active.items()
            if is_active or (signal in raised and moment.now - raised[signal] < _ALARM_SECONDS)
        ],
    )
