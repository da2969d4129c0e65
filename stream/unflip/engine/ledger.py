"""The account of every record read."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from unflip.state import State
from unflip.steps import Suspects
from unflip_records.arrays import Flags
from unflip_records.blocks import Block
from unflip_records.records import REASONS, TOMBSTONE

log = logging.getLogger("unflip")

OUTCOMES = ("learned", "unlabelled", "rejected", "tombstone", "label_only")
_LISTED = 20
_RECENT_SUSPECTS = 100
_LOGGED_REJECTS = 5
_ALARM_EVENTS, _ALARM_SHARE, _ALARM_SECONDS = 100, 0.9, 60


class Ledger:
    def __init__(self) -> None:
        self.events = 0
        self.untaught = 0  # events that were scored before any was learned
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.reasons = dict.fromkeys(REASONS, 0)
        self.rejects: list[dict[str, str]] = []
        self._suspects: list[dict[str, Any]] = []
        self._unlisted: Suspects | None = None  # newer than `_suspects`; listing them is slow
        self.is_rejecting, self._next_alarm = False, 0.0
        self.advice = "name a file for them with --rejects"
        self._logged = self._lately_read = self._lately_rejected = 0

    def count(self, block: Block) -> list[int]:
        """Count a block's records and its problems. Return the rows that are rejected."""
        problems = block.records.problems
        rejected = sorted(row for row, problem in problems.items() if problem != TOMBSTONE)
        self.events += len(block.records)
        self.outcomes["tombstone"] += len(problems) - len(rejected)
        self.outcomes["rejected"] += len(rejected)
        for row in rejected:
            self.reasons[problems[row].reason] += 1
        shown = sorted({*rejected[:_LOGGED_REJECTS], *rejected[-_LISTED:]})
        listed = [{"where": block.where(row), **problems[row]._asdict()} for row in shown]
        self._note_rejects(listed)
        self._watch(len(block.records), len(rejected))
        return rejected

    def count_rows(self, labelled: Flags, is_first: Flags) -> None:
        """Count rows that reached the learner. A late label's event was counted as unlabelled."""
        if not self.outcomes["learned"]:
            self.untaught += int(is_first[: labelled.argmax() if labelled.any() else None].sum())
        learned = int(np.count_nonzero(labelled))
        self.outcomes["learned"] += learned
        self.outcomes["unlabelled"] += int(np.count_nonzero(is_first)) - learned

    def warnings(self) -> Iterator[str]:
        learned = self.outcomes["learned"]
        if learned and self.untaught > max(
            _ALARM_EVENTS, (learned + self.outcomes["unlabelled"]) / 2
        ):
            yield (
                f"{self.untaught:,} events were scored before the first label was learned, so the "
                "figures are mostly those of an empty model. --test measures the final one."
            )

    def _note_rejects(self, rejects: list[dict[str, str]]) -> None:
        self.rejects = (self.rejects + rejects)[-_LISTED:]
        for reject in rejects[: _LOGGED_REJECTS - self._logged]:
            self._logged += 1
            more = " Further rejections are only counted." * (self._logged == _LOGGED_REJECTS)
            cause = "{where}: {detail}".format_map(reject)
            log.warning("%s. Event rejected; %s.%s", cause, self.advice, more)

    def _watch(self, read: int, rejected: int) -> None:
        self._lately_read += read
        self._lately_rejected += rejected
        if self._lately_read < _ALARM_EVENTS:
            return
        was_rejecting, share = self.is_rejecting, self._lately_rejected / self._lately_read
        self.is_rejecting = share >= _ALARM_SHARE
        if self.is_rejecting and not was_rejecting and time.monotonic() > self._next_alarm:
            self._next_alarm = time.monotonic() + _ALARM_SECONDS
            counts = f"{self._lately_rejected} of the last {self._lately_read}"
            latest = "{where}: {detail}".format_map(self.rejects[-1])
            log.error("Nearly every event is being rejected (%s). The latest: %s.", counts, latest)
        self._lately_read = self._lately_rejected = 0

    def note_suspects(self, suspects: Suspects) -> None:
        if len(suspects.origins.events) < _RECENT_SUSPECTS:
            self._suspects = self.suspects
        self._unlisted = suspects

    @property
    def suspects(self) -> list[dict[str, Any]]:
        newest = self._unlisted.rows(_RECENT_SUSPECTS) if self._unlisted else []
        return (self._suspects + newest)[-_RECENT_SUSPECTS:]

    def report(self) -> dict[str, Any]:
        return {
            "events": self.events,
            **{name: self.outcomes[name] for name in ("learned", "unlabelled", "rejected")},
            "outcomes": dict(self.outcomes),
            "rejected_by_reason": dict(self.reasons),
            "recent_rejects": self.rejects,
        }

    def most_suspect(self) -> list[dict[str, Any]]:
        return sorted(self.suspects, key=lambda row: -abs(row.get("doubt") or row.get("noise", 0)))[
            :_LISTED
        ]

    def state(self) -> State:
        return {
            name: getattr(self, name)
            for name in ("events", "untaught", "outcomes", "reasons", "rejects", "suspects")
        }

    def restore(self, state: State) -> None:
        self.untaught = state["untaught"]
        self.events, self.rejects = state["events"], state["rejects"]
        self._suspects, self._unlisted = state["suspects"], None
        self.outcomes, self.reasons = dict(state["outcomes"]), dict(state["reasons"])

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in ledgers that each began empty."""
        for part in parts:
            self.events += part.events
            self.outcomes = {name: n + part.outcomes[name] for name, n in self.outcomes.items()}
            self.reasons = {name: n + part.reasons[name] for name, n in self.reasons.items()}
            self._note_rejects(part.rejects)
            self._suspects, self._unlisted = self.suspects + part.suspects, None
            self._watch(part.events, part.outcomes["rejected"])
