"""A state folder's review: the page's answers on their way into a job, live or stopped."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unflip.checkpoint.folder import StateFolder, read_saved
from unflip.engine import scoring, stored_jobs
from unflip.engine.job import Conditions, Job
from unflip.review.log import AnswerLog
from unflip.review.worklist import Worklist
from unflip.runtime.publisher import snapshot_of
from unflip.runtime.snapshot import Health, Snapshot
from unflip.state import State
from unflip.store.ids import Ids
from unflip_records.errors import InputError

_WAIT_SECONDS = 0.2


class LoggedAnswers:
    """Gives a job the answers in a folder's log. Only the thread that feeds the job may do that."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._log = job, AnswerLog(folder)
        job.reviewer.logged = min(job.reviewer.logged, len(self._log.lines))  # it may be a new log

    def expect(self) -> None:
        """Have the job keep the answered events, as it will take their answers only at its end."""
        self._job.reviewer.expected = Ids.of([line["id"] for line in self._log.lines]).keys

    def worklist(self) -> Worklist:
        return Worklist(lambda: self._job.reviewer, self._log)

    def take_in(self) -> bool:
        """Count and teach the answers that the job has not had. Say whether there were any."""
        if self._job.reviewer.logged == len(self._log.lines):
            return False
        self._job.reviewer.answer_from_log(self._log.lines[:])
        self._job.trainer.teach_verified(self._job.outputs, is_last=True)
        return True


class StoppedJob:
    """A state folder's job, which reads no events and only takes in answers."""

    def __init__(self, folder: StateFolder, saved: State) -> None:
        self._folder, self._saved = folder, saved
        conditions = Conditions(has_label_source=len(saved["sources"]) > 1, is_stored=True)
        self._job = stored_jobs.resumed_job(saved, stored_jobs.stored_settings(saved), conditions)
        self._job.test_metrics = saved["summary"]["metrics"].get("test")
        self._answers = LoggedAnswers(self._job, folder.path)
        self._has_changed = self._answers.take_in()
        self.worklist = self._answers.worklist()
        self._publish()

    def snapshot(self) -> Snapshot:
        """The latest figures. Any thread may ask."""
        return self._snapshot

    def predict(self, events: list[dict[str, Any]], explain: int = 0) -> scoring.Answer:
        """Predict for events without learning from them. Any thread may ask."""
        return scoring.predict_events(self._job, events, explain)

    def _publish(self, *, solve: bool = False) -> None:
        summary = self._job.summary(solve=solve)
        self._snapshot = snapshot_of(self._job, summary, Health(), self._saved["history"])

    def take_answers(self, stopping: threading.Event) -> None:
        """Keep the figures up with the answers, until `stopping` is set."""
        while not stopping.is_set():
            self.worklist.has_news.wait(_WAIT_SECONDS)
            self.worklist.has_news.clear()
            if self._answers.take_in():
                self._has_changed = True
                self._publish()

    def save(self) -> None:
        """Write a checkpoint, so that the folder's model has learned the answers."""
        if self._answers.take_in() or self._has_changed:
            self._publish(solve=True)
            news = {"job": self._job.state(), "summary": self._snapshot.summary}
            self._folder.save({**self._saved, **news, "time": time.time()})


@contextmanager
def stopped_job(path: Path) -> Iterator[StoppedJob]:
    """Lock a state folder, and open its job."""
    if not path.is_dir():
        raise InputError(
            f"{path} is no state folder. A run makes one with --state, and a replay with "
            "--review-state. A saved model holds no events."
        )
    read_saved(path)  # a folder that is none gets no lock file
    with StateFolder(path) as folder:
        yield StoppedJob(folder, folder.load() or {})
