"""The loop behind `replay` and `run`: feed the job, publish its figures, take checkpoints."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from typing import Any, Protocol

from unflip.checkpoint import archive
from unflip.checkpoint.folder import StateFolder
from unflip.engine import scoring
from unflip.engine.job import Job
from unflip.engine.stored_jobs import saved_state, shareable
from unflip.review.worklist import Worklist
from unflip.runtime.answers import LoggedAnswers
from unflip.runtime.expected import expect_answers
from unflip.runtime.feed import Feed
from unflip.runtime.final_outputs import FinalOutputs
from unflip.runtime.history import History
from unflip.runtime.outputs import SinkOutputs
from unflip.runtime.plan import Plan
from unflip.runtime.preflight import held_out_blocks
from unflip.runtime.publisher import Publisher
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.workers.cluster import Cluster, connected
from unflip.runtime.workers.rounds import Rounds
from unflip.state import State
from unflip.summary import Summary
from unflip_connectors.base import Mark, Source
from unflip_connectors.opening import identity
from unflip_records.blocks import Position

Progress = Callable[[int, float | None], None]  # events so far, and the share done if it is known
_ANSWER_SECONDS = 0.2
_PAUSE_PER_SAVING = 10  # so that a large state leaves time to learn


class EventSupply(Protocol):
    """How events reach the job: block by block in this process, or in rounds on workers."""

    @property
    def counts(self) -> list[int]:
        """The records of each source that the job has taken in."""

    @property
    def positions(self) -> list[Position]: ...

    @property
    def has_ended(self) -> bool: ...

    def advance(self) -> list[float]:
        """Work or wait for a moment. Return the seconds that the model spent on each block."""

    def close(self) -> None: ...


class Session:
    """A job with its sources, outputs and state folder. `startup.open_session` makes one."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        sources: list[Source],
        outputs: SinkOutputs,
        folder: StateFolder | None,
        saved: State,
        stopping: threading.Event,
        handed_to: StateFolder | None = None,
    ) -> None:
        """`handed_to` is a replay's folder for `unflip review`."""
        self._plan, self._job, self._sources, self._folder = plan, job, sources, folder
        self._stopping, self._options, self._outputs = stopping, plan.options, outputs
        self._counts: list[int] = saved.get("counts", [0] * len(sources))
        self._positions = [source.position() for source in sources]
        self._feed: State = saved.get("feed", {})  # what the positions leave unsaid
        self._marks: dict[str, Mark | None] = saved.get("outputs", {})
        self._saved_at, self._saved_events = time.monotonic(), job.ledger.events
        self._keep = saved.get("keep") if plan.options.keep is None else plan.options.keep
        self._saving_seconds, job.is_served = 0.0, bool(folder)
        self._handed_to, reviewed = handed_to, folder or handed_to
        self._answers = LoggedAnswers(job, reviewed.path) if reviewed else None
        if self._answers and handed_to:
            self._answers.expect()
        if not (job.ledger.events or plan.options.is_shared_out):
            expect_answers(plan, job)
        self._final: FinalOutputs | None = None
        if job.conditions.retained != "nothing":
            self._final = FinalOutputs(job, outputs, plan.outputs, is_shuffled=plan.options.shuffle)
            job.outputs = self._final
            job.on_events = self._final.record if "cleaned" in plan.outputs else None
        history = History(saved.get("history"), after_crash=bool(folder and folder.begin_run()))
        self._publisher = Publisher(
            job,
            sources,
            outputs,
            plan.source.name,
            history,
            is_live=bool(folder),
            is_charted=bool(plan.options.report and not folder),
        )
        self._publisher.checkpoint_time = saved.get("time")

    def snapshot(self) -> Snapshot:
        """The latest published figures. Any thread may ask."""
        return self._publisher.snapshot

    def answer(self, events: list[dict[str, Any]], explain: int = 0) -> scoring.Answer:
        """Predict for events without learning from them. Any thread may ask."""
        return scoring.predict_events(self._job, events, explain)

    def worklist(self) -> Worklist:
        """For the review page of a run."""
        assert self._answers is not None
        return self._answers.worklist()

    def take_answers(self) -> None:
        """Take in what the review page has logged, and show its effect at once."""
        if self._answers and self._job.ledger.events and self._answers.take_in() and self._folder:
            self._publisher.publish(solve=False)

    def await_answers(self) -> None:
        """The sources have ended. Go on taking answers, until `stopping` is set."""
        self._publisher.publish(solve=False)
        if self._job.ledger.events:
            self._checkpoint()
        while not self._stopping.wait(_ANSWER_SECONDS):
            self.take_answers()
            self._publisher.publish_if_due()

    def learn(self, progress: Progress) -> None:
        """Learn until the sources end, the last event is reached, or `stopping` is set."""
        plan, job, starts = self._plan, self._job, list(self._positions)
        if self._saved_events and self._has_unmarked_output():
            self._checkpoint()
        with (
            connected(plan.options.workers, plan.options.scheduler)
            if plan.options.is_shared_out
            else nullcontext() as cluster
        ):
            for done in range(plan.options.passes):
                if done:
                    job.start_again()
                    self._counts, self._feed = [0] * len(starts), {}
                    for source, start in zip(self._sources, starts, strict=True):
                        source.seek(start)
                with closing(self._supply(cluster)) as supply:
                    while not (supply.has_ended or self._stopping.is_set()):
                        self._advance(supply)
                        share = self._sources[0].status().progress
                        progress(job.ledger.events, share and (done + share) / plan.options.passes)
                if not self._folder:
                    job.finish_pass()
                    self.take_answers()

    def conclude(self, present: Callable[[Snapshot], None]) -> None:
        """Complete the outputs, test, checkpoint, save the model, and `present` the result.

        The model is saved and presented even if a step before that fails.
        """
        plan, job = self._plan, self._job
        if not (self._stopping.is_set() or (self._folder and plan.source.is_live)):
            job.check_outcome(plan.source.name, may_go_on=bool(self._folder))
        self.take_answers()
        with ExitStack() as last:
            last.callback(lambda: present(self.snapshot()))
            last.callback(lambda: self._save_model(self.snapshot().summary))
            try:
                if self._final:
                    self._final.finish()
                self._outputs.finish()
                if plan.test:
                    self._save_model(job.summary(solve=False))  # the test may be killed
                    blocks = held_out_blocks(plan.test, job.settings, job.task.block_rows())
                    scoring.test_on(job, blocks, plan.test.name)
            finally:
                with job.lock:
                    self._publisher.publish(solve=True)
            if self._folder and job.ledger.events:
                self._checkpoint(self.snapshot().summary)
            if self._handed_to:
                self._handed_to.save({**self._state(self.snapshot().summary), "is_replay": True})

    def _supply(self, cluster: Cluster | None) -> EventSupply:
        plan, job = self._plan, self._job
        if cluster:
            return Rounds(
                plan,
                job,
                self._sources[0],
                self._outputs,
                cluster,
                self._counts[0],
                self._records_to_stop,
            )
        reading = self._sources, plan.sources, self._counts, self._records_allowed, self._feed
        return Feed(job, *reading, is_replay=not self._folder)

    def _advance(self, supply: EventSupply) -> None:
        blocks = supply.advance()
        self._counts, self._positions = list(supply.counts), list(supply.positions)
        if isinstance(supply, Feed):
            self._feed = supply.state()
        self._job.ledger.gaps = sum(source.status().gaps for source in self._sources)
        for seconds in blocks:
            self._publisher.note_block(seconds)
        if self._folder:
            self.take_answers()
        self._publisher.publish_if_due()
        if self._is_checkpoint_due():
            self._checkpoint()

    def _records_to_stop(self, events: int) -> int | None:
        """The records that may follow the first `events` before a checkpoint, or the end."""
        last, every = self._options.max_events, self._options.checkpoint_every
        limits = [max(last - events, 0)] if last is not None else []
        return min([*limits, every - events % every] if every else limits, default=None)

    def _records_allowed(self, events: int) -> int:
        """The most records that may follow the first `events` before the session must look."""
        limits = (
            sys.maxsize,
            self._publisher.max_block_events(events),
            self._records_to_stop(events),
        )
        return min(limit for limit in limits if limit is not None)

    def _has_unmarked_output(self) -> bool:
        """Whether a file is new or changed, so that a crash now would leave repeats in it."""
        return any(self._marks.get(key) != mark for key, mark in self._outputs.sync().items())

    def _is_checkpoint_due(self) -> bool:
        plan, events = self._plan, self._job.ledger.events
        if not (self._folder and events):
            return False
        every = plan.options.checkpoint_every
        if every and events // every > self._saved_events // every:
            return True
        pause = max(plan.options.checkpoint_seconds, _PAUSE_PER_SAVING * self._saving_seconds)
        return time.monotonic() - self._saved_at >= pause

    def _checkpoint(self, summary: Summary | None = None) -> None:
        """Make the outputs durable, write the checkpoint, and only then tell the sources."""
        assert self._folder is not None
        began = time.monotonic()
        self._marks |= self._outputs.sync()
        self._folder.save(self._state(summary or self._job.summary(solve=False)))
        for source, position in zip(self._sources, self._positions, strict=True):
            source.commit(position)
        self._saved_at, self._saved_events = time.monotonic(), self._job.ledger.events
        self._saving_seconds = self._saved_at - began
        self._publisher.checkpoint_time = time.time()

    def _state(self, summary: Summary) -> State:
        return {
            **saved_state(self._job, summary),
            "keep": self._keep,
            "history": self._publisher.history.points,
            "sources": [list(map(identity, spec.addresses)) for spec in self._plan.sources],
            "positions": self._positions,
            "counts": self._counts,
            "feed": self._feed,
            "outputs": self._marks,
        }

    def _save_model(self, summary: Summary) -> None:
        if self._options.save:
            archive.write(self._options.save, shareable(self._state(summary)))
