"""The object that a job reports. docs/summary.md says what each key means."""

from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from unflip.summary.classes import AtConfidence, Labeller, LabellerTable
from unflip.summary.forest import ForestReport, Importance
from unflip.summary.review import Agreement
from unflip.summary.segments import Cause, InputShift, WeakSegment
from unflip.summary.waiting import Coverage, WaitingFigures

REGRETS = ("bound", "certificate", "window", "exact")

Metrics = dict[str, float | None]
Intervals = dict[str, list[float] | None]
Basis = Literal["audits", "given rates", "estimated rates"]  # what the estimates rest on
Assumption = Literal["holds", "contradicted"] | None  # that labels are wrong at random
Row = dict[str, Any]  # an event in a list, with keys that depend on the source and the labels


class Notice(NamedTuple):
    """A warning for the operator. Programs go by its code, and never by its words."""

    code: str
    text: str


class Trivial(TypedDict, total=False):
    """A guess that ignores the features: the commonest class, or the commonest tags first."""

    labels: int
    beaten: bool | None
    accuracy: float
    positive_share: float
    positive_labels: int
    chance: float
    average_precision: float


class ScopeFigures(TypedDict):
    """The quality of the predictions for some events."""

    basis: Basis | None
    metrics: dict[str, Metrics | None]  # by observed, estimated, if_random and true
    intervals: Intervals | None
    trivial: Trivial | None


class WindowFigures(ScopeFigures):
    """The same for the latest labelled events."""

    events: int
    audits: int


class GroupFigures(TypedDict):
    """The same for one segment or period."""

    events: int
    labelled: int
    audits: int
    basis: Basis | None
    metrics: dict[str, Metrics | None]
    intervals: Intervals | None
    label_errors: float | None
    label_errors_interval: list[float] | None


class Period(TypedDict):
    """A day or week of the log's own time."""

    start: float
    date: str
    events: int
    labelled: int
    basis: Basis | None
    observed: Metrics | None
    estimated: Metrics | None
    true: Metrics | None
    intervals: Intervals | None


class PeriodTable(TypedDict):
    """All the periods, which are equally long."""

    unit: str
    seconds: int
    rows: list[Period]


class Noise(TypedDict, total=False):
    """How wrong the labels are, as far as there is evidence. The keys depend on the task."""

    source: Literal["given", "estimated", "audited"] | None
    audits: int
    if_random: dict[str, Any] | None
    rho_pos: float | None
    rho_neg: float | None
    rho_pos_interval: list[float] | None
    rho_neg_interval: list[float] | None
    identified: bool | None
    rate: float | None
    rate_interval: list[float] | None
    matrix: dict[str, dict[str, float]] | None
    share: float | None
    recent_share: float | None
    missing: float | None
    spurious: float | None


class Threshold(TypedDict):
    """What flagging above one probability would have given in the window."""

    threshold: float
    flagged: float
    precision: float | None
    recall: float | None
    intervals: Intervals | None
    observed: Metrics


class ByClass(TypedDict):
    """One class's labels, and its precision and recall."""

    labels: int
    observed: Metrics | None
    estimated: Metrics | None
    true: Metrics | None


class Tag(TypedDict):
    """One tag's occurrences, errors and quality."""

    positives: int
    noise: float | None
    missing: float | None  # of its true occurrences
    spurious: float | None  # of its seen ones
    missing_interval: list[float] | None
    spurious_interval: list[float] | None
    if_random: Metrics | None
    observed: Metrics | None
    true: Metrics | None


class KindFigures(TypedDict):
    """What the evaluation reports differently for each kind of label."""

    noise: Noise
    thresholds: NotRequired[list[Threshold] | None]
    by_class: NotRequired[dict[str, ByClass]]
    by_confidence: NotRequired[dict[str, list[AtConfidence]] | None]  # by stream and window
    labellers: NotRequired[dict[str, Labeller]]
    labeller_table: NotRequired[LabellerTable | None]
    labels: NotRequired[dict[str, Tag] | None]


class Evidence(TypedDict):
    """What the audits so far are worth."""

    set_aside: int
    to_halve: int | None
    to_settle: int | None
    assumption: Assumption


class AuditCounts(Agreement):
    """What has become of queued events and of verified labels."""

    used: int
    queued: int
    answered: int
    pending: int
    waiting: int
    expired: int
    unmatched: int
    repeated: int
    corrections: int
    forgotten: int
    queue: list[Row]


class AuditFigures(Evidence, AuditCounts):
    """All about the audits."""


class Alarm(TypedDict):
    """A change in a watched signal, at a count of labelled events."""

    signal: str
    learned: int
    before: NotRequired[float | None]
    after: NotRequired[float | None]
    name: NotRequired[str]
    cause: NotRequired[Cause | None]


class Drift(TypedDict):
    """The latest alarms, and by signal their number and whether one is active."""

    alarms: list[Alarm]
    counts: dict[str, int]
    active: dict[str, bool]


class Inferred(TypedDict):
    """The likeliest true classes."""

    events: int
    calibrated: bool
    mean_confidence: float | None
    accuracy: float | None  # on true labels, as is the next
    calibration_error: float | None


class TaskFigures(TypedDict):
    """What a task reports beside its evaluation."""

    drift: Drift
    regret: Metrics
    regret_per_event: Metrics
    inferred: NotRequired[Inferred]


class LabelWords(TypedDict, total=False):
    """How the user spells the labels."""

    label_words: dict[str, str]
    classes: list[str]
    folded_labels: dict[str, list[str]]


class Reject(TypedDict):
    """A record that could not be used."""

    where: str
    reason: str
    detail: str
    id: str | int | None
    record: str | None


class Change(TypedDict):
    """A warm start, a change of settings or a rollback."""

    events: int
    time: float
    kind: str
    detail: str
    alarms: NotRequired[list[Alarm]]  # that were raised in the stretch that a rollback undid


class Silence(TypedDict):
    """Runs of events between one label and the next."""

    events: int
    longest_before: int


class Account(TypedDict):
    """What has become of every record read."""

    events: int
    passes: int
    undecodable: int
    gaps: int
    learned: int
    unlabelled: int
    rejected: int
    outcomes: dict[str, int]
    rejected_by_reason: dict[str, int]
    recent_rejects: list[Reject]
    since_last_label: Silence
    changes: list[Change]


class FieldReading(TypedDict):
    """How one field is read."""

    read_as: str
    also: NotRequired[str]
    note: NotRequired[str]


class Features(TypedDict):
    """The slots that features take, and the features that matter most."""

    slots: int
    capacity: int
    shared: int
    strongest: list[Importance] | None


class DecisionFigures(TypedDict):
    """How scores become decisions."""

    threshold: float | None
    flag_share: float | None
    utility: str
    in_use: float | None


class Summary(Account, ScopeFigures, KindFigures, TaskFigures, LabelWords, WaitingFigures):
    """All that a job has to say."""

    task: str
    learner: str
    frozen: bool
    decision: DecisionFigures
    coverage: Coverage | None
    window: WindowFigures
    periods: PeriodTable | None
    segments: dict[str, dict[str, GroupFigures]]
    weak_segments: list[WeakSegment]
    shifts: list[InputShift]
    audits: AuditFigures
    suspects: list[Row]
    suspect_count: int
    fields: dict[str, FieldReading]
    features: Features
    forest: ForestReport | None
    warnings: list[str]
    warning_codes: list[str]
