"""Tells the operator about an outage, without filling the log."""

import logging
import time

log = logging.getLogger("unflip")

_REMINDER_SECONDS = 60


class Outage:
    """Warns when something stops working, each minute that it lasts, and when it works again."""

    def __init__(self, subject: str, meanwhile: str) -> None:
        self._subject = subject
        self._meanwhile = meanwhile
        self._since: float | None = None
        self._warned_at = 0.0

    @property
    def active(self) -> bool:
        return self._since is not None

    def report(self, cause: object) -> None:
        now = time.monotonic()
        if self._since is None:
            self._since = now
        elif now - self._warned_at < _REMINDER_SECONDS:
            return
        self._warned_at = now
        log.warning("%s: %s. %s", self._subject, cause, self._meanwhile)

    def end(self) -> None:
        if self._since is not None:
            seconds, self._since = time.monotonic() - self._since, None
            log.warning("%s: working again after %.0f s.", self._subject, seconds)
