"""Tells the operator about an outage, without filling the log."""

import logging
import time

log = logging.getLogger("unflip")

_REMINDER_SECONDS = 60


class Outage:
    """Warns when something stops working, each minute that it lasts, and when it works again.

    Failures that pass within `patience` seconds are no outage.
    """

    def __init__(self, subject: str, meanwhile: str, patience: float = 0.0) -> None:
        self._subject, self._meanwhile, self._patience = subject, meanwhile, patience
        self.failing_since: float | None = None
        self._warned_at: float | None = None

    @property
    def active(self) -> bool:
        return self._warned_at is not None

    def report(self, cause: object, tried_at: float | None = None) -> None:
        """Note the failure of an attempt that began at `tried_at`, or just now."""
        now = time.monotonic()
        self.failing_since = self.failing_since or tried_at or now
        if self._warned_at is None:
            is_due = now - self.failing_since >= self._patience
        else:
            is_due = now - self._warned_at >= _REMINDER_SECONDS
        if is_due:
            self._warned_at = now
            log.warning("%s: %s. %s", self._subject, cause, self._meanwhile)

    def end(self) -> None:
        if self.failing_since and self.active:
            seconds = time.monotonic() - self.failing_since
            log.warning("%s: working again after %.0f s.", self._subject, seconds)
        self.failing_since = self._warned_at = None
