"""Labels that come later than their events, and the time in which they wait."""

import re
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from unflip.options.declaring import mention, option
from unflip_records.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_READING = ("replay", "run")  # the commands that can have a source of labels
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_LEAST_BYTES, _MOST_BYTES = 1 << 16, 64 << 30  # the join numbers its records in 32 bits


class Wait(NamedTuple):
    """A span in events or in seconds. It is infinite in the unit that it does not count in."""

    events: float = inf
    seconds: float = inf


def parse_wait(text: str) -> Wait:
    """Read a number of events, or a time such as `7d`."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw]?)", text.strip())
    if parts is None:
        raise ValueError("give a number of events, or a time such as 30m or 7d.")
    amount = float(parts[1])
    return Wait(seconds=amount * _SECONDS[parts[2]]) if parts[2] else Wait(events=amount)


def parse_seconds(text: str) -> float:
    """Read a time such as `10s`."""
    if not re.fullmatch(r"\d+(\.\d+)?[smhdw]", text.strip()):
        raise ValueError("give a time such as 10s or 5m.")
    return parse_wait(text).seconds


def parse_bytes(text: str) -> int:
    """Read a size such as `4GiB`."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", text.strip().lower())
    if parts is None:
        raise ValueError("give a size such as 500MB or 4GiB.")
    size: int = int(float(parts[1]) * (1024 if parts[3] else 1000) ** _POWERS[parts[2]])
    if not _LEAST_BYTES <= size <= _MOST_BYTES:
        raise ValueError("give a size from 64KiB to 64GiB.")
    return size


@dataclass(frozen=True, kw_only=True)
class WaitingOptions:
    """The options for late labels and event time."""

    TOPIC = "Late labels"

    time: str | None = option(
        None, "FIELD", "When each record happened. Waits count in it, and sources merge by it."
    )
    label_time: str | None = option(
        None, "FIELD", "The time in the labels' source, if not --time.", commands=_READING
    )
    label_id: str | None = option(
        None, "FIELD", "The id in the labels' source, if not --id.", commands=_READING
    )
    max_wait: str | None = option(
        None,
        "AGE",
        "How long an event or label waits: a number of events, or 30s, 10m, 2h, 7d.",
        shown="24h; no limit with --time; by the observed delays with --unlabelled-as-negative",
        check=parse_wait,
        on_resume="may_change",
    )
    label_buffer: int = option(
        200_000, "N", "The most events, and labels, that wait.", least=1, on_resume="may_change"
    )
    label_memory: str = option(
        "2GiB",
        "SIZE",
        "The most memory that the waiting records take.",
        check=parse_bytes,
        on_resume="may_change",
    )
    keep_first_label: bool = option(
        False, None, "Let no later record revise a label.", on_resume="may_change"
    )
    unlabelled_as_negative: bool = option(
        False,
        None,
        "Only positives are reported, so an event that gets no label is a negative.",
        tasks=("binary", "multilabel"),
    )
    blocked: str | None = option(
        None,
        "FIELD",
        "It is true or block where an action hid the event's outcome.",
        tasks=("binary",),
    )
    explore: float | None = option(
        None,
        "R",
        "Block flagged events, but let this share through. Predictions gain action and chance.",
        least=0,
        most=1,
        tasks=("binary",),
    )
    delay: str | None = option(
        None,
        "AGE",
        "Hold each label back: for a number of events, or under --time for a time such as 3d.",
        check=parse_wait,
        commands=("replay",),
    )
    max_silence: str = option(
        "10s",
        "TIME",
        "With --time, how long to wait for a source or partition that brings nothing.",
        check=parse_seconds,
        commands=("run",),
        on_resume="may_change",
    )

    @property
    def wait(self) -> Wait:
        """How long an event waits for its label, or a label for its event."""
        return Wait() if self.time and not self.max_wait else parse_wait(self.max_wait or "24h")

    @property
    def hold(self) -> Wait:
        """How long `--delay` holds a label back. Infinite in both units if there is no delay."""
        hold = parse_wait(str(self.delay or 0))
        return hold if min(hold) else Wait()

    @property
    def label_bytes(self) -> int:
        return parse_bytes(self.label_memory)

    @property
    def silence(self) -> float:
        return parse_seconds(self.max_silence)

    def check_delay(self, *, has_labeller: bool) -> None:
        """Refuse a `--delay` that cannot work."""
        if self.hold.seconds < inf and not self.time:
            raise InputError(f"{mention('delay')} {self.delay} needs {mention('time')}.")
        if has_labeller and min(self.hold) < inf:
            raise InputError(f"{mention('delay')} cannot go with {mention('labeller')}.")

    def check_blocking(self) -> None:
        """Refuse an `--explore` that cannot work."""
        if self.explore is not None and not self.unlabelled_as_negative:
            raise InputError(f"{mention('explore')} needs {mention('unlabelled_as_negative')}.")

    def check_sources(self, *, has_labels: bool) -> None:
        """Refuse an option about the sources that would have no effect."""
        is_silence_given = self.max_silence != WaitingOptions.max_silence
        for name, is_given, other, is_there in (
            ("label_id", self.label_id, "labels", has_labels),
            ("label_time", self.label_time, "labels", has_labels),
            ("label_time", self.label_time, "time", self.time),
            ("max_silence", is_silence_given, "time", self.time),
        ):
            if is_given and not is_there:
                raise InputError(f"{mention(name)} {getattr(self, name)} needs {mention(other)}.")
