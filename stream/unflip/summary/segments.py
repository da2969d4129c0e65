"""The summary's parts that say where things go wrong. docs/segments.md says what each key means."""

from typing import Literal, TypedDict

ShiftKind = Literal["missing", "rescaled", "shifted", "scores"]


class Comparison(TypedDict):
    """A share of errors in one segment, and in all other events."""

    share: float
    elsewhere: float


class WeakSegment(TypedDict):
    """A category or band in which the model or the labels are clearly worse."""

    field: str
    value: str
    events: int
    share: float
    disagreement: Comparison | None
    model_errors: Comparison | None
    label_errors: Comparison | None
    at_fault: Literal["model", "labels", "both"] | None


class Cause(TypedDict):
    """The likeliest cause of an alarm."""

    kind: Literal["segment", "class", "tag", "labeller"] | ShiftKind
    field: str | None
    value: str | None


class Rise(TypedDict):
    """A stretch, in labelled events, in which one cause explained a rise in the disagreement."""

    cause: Cause
    first: int
    last: int
    evidence: float


class InputShift(TypedDict):
    """A change in one field or in the scores, dated by the counts of scored and labelled events."""

    kind: ShiftKind
    field: str | None
    event: int
    learned: int
    before: float | None
    after: float | None
    active: bool
