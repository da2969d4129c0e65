"""The one loop behind `replay`, `run` and `demo`."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any, Protocol

from unflip.checkpoint import archive
from unflip.checkpoint.folder import StateFolder
from unflip.engine import checks, scoring
from unflip.engine.job import Job
from unflip.engine.saving import saved_state, shareable
from unflip.runtime.feed import Feed
from unflip.runtime.history import History
from unflip.runtime.outputs import SinkOutputs
from unflip.runtime.plan import Plan, output_key
from unflip.runtime.reading import blocks_of
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.watch import Watch
from unflip.runtime.workers.cluster import Cluster, connected
from unflip.runtime.workers.rounds import Rounds
from unflip.state import State
from unflip.summary import Summary
from unflip_connectors.base import Mark, Source
from unflip_connectors.opening import identity
from unflip_records.blocks import Position

Progress = Callable[[int, float | None], None]  # events so far, and the share done if it is known
_PAUSE_PER_SAVING = 10  # so that a large state leaves time to learn


class Supply(Protocol):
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
    """A job with its sources, outputs and state folder. `starting.open_session` makes one."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        sources: list[Source],
        outputs: SinkOutputs,
        folder: StateFolder | None,
        saved: State,
        stopping: threading.Event,
    ) -> None:
        self._plan, self._job, self._sources, self._folder = plan, job, sources, folder
        self._stopping, self._options, self.outputs = stopping, plan.options, outputs
        self._counts: list[int] = saved.get("counts", [0] * len(sources))
        self._positions = [source.position() for source in sources]
        self._feed: State = saved.get("feed", {})  # what the positions leave unsaid
        self._marks: dict[str, Mark | None] = saved.get("outputs", {})
        self._saved_at, self._saved_events = time.monotonic(), job.ledger.events
        self._keep = saved.get("keep") if plan.options.keep is None else plan.options.keep
        self._saving_seconds, job.is_served = 0.0, bool(folder)
        history = History(saved.get("history"))
        self._watch = Watch(
            job,
            sources,
            plan.source.name,
            history,
            is_live=bool(folder),
            is_charted=bool(plan.options.report and not folder),
        )
        self._watch.checkpoint_time = saved.get("time")

    def snapshot(self) -> Snapshot:
        return self._watch.snapshot

    def predict(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return self.answer(events).predictions

    def answer(self, events: list[dict[str, Any]], explain: int = 0) -> scoring.Answer:
        return scoring.predict_events(self._job, events, explain)

    def run(self, progress: Progress) -> Snapshot:
        """Learn until the sources end, the last event is reached, or `stopping` is set."""
        plan, job, starts = self._plan, self._job, list(self._positions)
        if self._saved_events and self._has_unmarked_output():
            self._save()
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
        return self._conclude()

    def _supply(self, cluster: Cluster | None) -> Supply:
        plan, job = self._plan, self._job
        if cluster:
            return Rounds(
                plan,
                job,
                self._sources[0],
                self.outputs,
                cluster,
                self._counts[0],
                self._room_to_stop,
            )
        reading = self._sources, plan.sources, self._counts, self._room, self._feed
        return Feed(job, *reading, is_replay=not self._folder)

    def _advance(self, supply: Supply) -> None:
        blocks = supply.advance()
        self._counts, self._positions = list(supply.counts), list(supply.positions)
        if isinstance(supply, Feed):
            self._feed = supply.state()
        self._job.ledger.gaps = sum(source.status().gaps for source in self._sources)
        for seconds in blocks:
            self._watch.note_block(seconds)
        self._watch.tick()
        if self._is_checkpoint_due():
            self._save()

    def _room_to_stop(self, events: int) -> int | None:
        """The records that may follow the first `events` before a checkpoint, or the end."""
        last, every = self._options.max_events, self._options.checkpoint_every
        limits = [max(last - events, 0)] if last is not None else []
        return min([*limits, every - events % every] if every else limits, default=None)

    def _room(self, events: int) -> int:
        """The most records that may follow the first `events` before the session must look."""
        limits = sys.maxsize, self._watch.room(events), self._room_to_stop(events)
        return min(limit for limit in limits if limit is not None)

    def _has_unmarked_output(self) -> bool:
        """Whether a file is new or changed, so that a crash now would leave repeats in it."""
        marks, addresses = self.outputs.sync(), self._plan.outputs
        return any(
            self._marks.get(output_key(name, addresses[name])) != marks[name] for name in marks
        )

    def _is_checkpoint_due(self) -> bool:
        plan, events = self._plan, self._job.ledger.events
        if not (self._folder and events):
            return False
        every = plan.options.checkpoint_every
        if every and events // every > self._saved_events // every:
            return True
        pause = max(plan.options.checkpoint_seconds, _PAUSE_PER_SAVING * self._saving_seconds)
        return time.monotonic() - self._saved_at >= pause

    def _save(self, summary: Summary | None = None) -> None:
        """Outputs become durable first, and the source hears of it last."""
        assert self._folder is not None
        began = time.monotonic()
        self._folder.save(self._state(summary or self._job.summary(solve=False)))
        for source, position in zip(self._sources, self._positions, strict=True):
            source.commit(position)
        self._saved_at, self._saved_events = time.monotonic(), self._job.ledger.events
        self._saving_seconds = self._saved_at - began
        self._watch.checkpoint_time = time.time()

    def _state(self, summary: Summary) -> State:
        for name, mark in self.outputs.sync().items():
            self._marks[output_key(name, self._plan.outputs[name])] = mark
        return {
            **saved_state(self._job, summary),
            "keep": self._keep,
            "history": self._watch.history.points,
            "sources": [list(map(identity, spec.addresses)) for spec in self._plan.sources],
            "positions": self._positions,
            "counts": self._counts,
            "feed": self._feed,
            "outputs": self._marks,
        }

    def _conclude(self) -> Snapshot:
        plan, job = self._plan, self._job
        if not (self._stopping.is_set() or (self._folder and plan.source.is_live)):
            checks.check_outcome(job, plan.source.name, may_go_on=bool(self._folder))
        self.outputs.sync()
        if plan.test:
            with closing(plan.test.open()) as source:
                scoring.test_on(job, blocks_of(source, job.task.block_rows()), plan.test.name)
        with job.lock:
            snapshot = self._watch.publish(solve=True)
        if self._folder and job.ledger.events:
            self._save(snapshot.summary)
        if plan.options.save:
            archive.write(plan.options.save, shareable(self._state(snapshot.summary)))
        return snapshot
