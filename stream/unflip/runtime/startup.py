"""From a plan to a session: a new job or a resumed one, with its sources and outputs."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice

from unflip.checkpoint.folder import StateFolder, read_saved
from unflip.engine import stored_jobs
from unflip.engine.job import OPENING_ROWS, Job
from unflip.features.encoder import Encoder
from unflip.join.fields import name_as_events
from unflip.join.times import TimeReader
from unflip.options.settings import Settings
from unflip.overwrite import OverwriteGuard
from unflip.review.returns import cut_sheet
from unflip.runtime.outputs import open_outputs
from unflip.runtime.plan import Plan
from unflip.runtime.preflight import check_inputs
from unflip.runtime.session import Session
from unflip.runtime.sources import ShuffledSource, look_ahead, with_column_hints
from unflip.state import State
from unflip_connectors.base import Source
from unflip_connectors.opening import SourceSpec, identity
from unflip_records.errors import InputError

log = logging.getLogger("unflip")

_PEEKED_BLOCKS = 200


@contextmanager
def open_session(plan: Plan, inputs: Sequence[str], stopping: threading.Event) -> Iterator[Session]:
    """Check every input and output, then open them. No output may be one of `inputs`."""
    guard = OverwriteGuard(inputs, plan.state or plan.options.review_state, plan.options.overwrite)
    with ExitStack() as stack:
        folder = stack.enter_context(StateFolder(plan.state)) if plan.state else None
        saved, model = (folder and folder.load()) or {}, None
        handed = plan.options.review_state
        handed_to = stack.enter_context(StateFolder(handed)) if handed else None
        _check_folder(plan, saved or (handed_to and handed_to.load()) or {})
        if saved:
            settings = stored_jobs.resumed_settings(saved, plan.given, str(plan.state))
            _check_sources(plan, saved)
        elif plan.options.from_:
            model = read_saved(plan.options.from_)
            settings = stored_jobs.warm_settings(model, plan.given, str(plan.options.from_))
        else:
            settings = Settings.of(plan.given)
        for name, path in ("save", plan.options.save), ("report", plan.options.report):
            if path:
                guard.admit(name, str(path))
        plan = _completed(plan, settings)
        sources: list[Source] = [stack.enter_context(closing(spec.open())) for spec in plan.sources]
        if saved:
            job = _resumed_job(plan, settings, saved, sources)
        elif model:
            job = stored_jobs.warm_job(model, settings, plan.conditions, str(plan.options.from_))
        else:
            job = _new_job(plan, settings)
        if "inferred" in plan.outputs and job.settings.kind != "multiclass":
            raise InputError(
                "--inferred needs classes: give --task multiclass, or use --cleaned in a replay."
            )
        check_inputs(plan, job.settings)
        if job.encoder.meaning:
            job.encoder.meaning.load()
        job.outputs = outputs = stack.enter_context(
            open_outputs(plan.outputs, guard, plan.source.kafka, saved.get("outputs"), stopping)
        )
        if "rejects" in plan.outputs:
            job.ledger.advice = f"see {plan.outputs['rejects']}"
        if plan.options.shuffle:
            sources[0] = shuffled = ShuffledSource(sources[0], plan.source.name, settings.seed)
            in_order = Encoder(job.encoder.roles)
            in_order.encode(shuffled.first_records(), learn=True)
            job.encoder.fields.leave_out_as(in_order.fields)
        yield Session(plan, job, sources, outputs, folder, saved, stopping, handed_to)


def _check_folder(plan: Plan, saved: State) -> None:
    """A run cannot resume a replay, and a replay must not replace a run's checkpoint."""
    if saved and plan.state and saved.get("is_replay"):
        raise InputError(
            f"{plan.state} is a replay's --review-state. Start a new --state folder from its "
            "model with --from."
        )
    if saved and (folder := plan.options.review_state):
        if not saved.get("is_replay"):
            raise InputError(f"--review-state {folder}: that belongs to a run. Name a new folder.")
        log_before = saved["sources"][0][0]
        if log_before != identity(plan.source.addresses[0]):
            raise InputError(
                f"--review-state {folder} was made from another source, {log_before}, and its "
                "answers are about that. Name a new folder."
            )


def _completed(plan: Plan, settings: Settings) -> Plan:
    """`plan` with what follows from the settings, and a run's default output of rejects."""
    outputs = {"rejects": str(plan.state / "rejects.jsonl")} if plan.state else {}
    source = with_column_hints(plan.source, settings)
    # A plan checks what it is given, and these may have come with a checkpoint or a model.
    stored = {
        name: getattr(settings, name) for name in ("labeller", "time", "audit_rate", "explore")
    }
    given, outputs = {**stored, **plan.given}, {**outputs, **plan.outputs}
    return replace(plan, source=source, given=given, outputs=outputs)


def _new_job(plan: Plan, settings: Settings) -> Job:
    if settings.step == "paper" and settings.horizon is None:
        settings = replace(settings, horizon=_count_events(plan))
    job = Job(settings, plan.conditions)
    for spec, reader in zip(plan.sources, job.times, strict=False):
        if settings.time and not (spec.is_topic or spec.is_pipe):
            _settle_times(job, spec, reader)
    # The first labels of a file may come long after its first events, which need the task known.
    for spec in reversed(plan.sources):
        if not (spec.is_topic or spec.is_pipe):
            with closing(look_ahead(spec, OPENING_ROWS)) as blocks:
                # A filled-in sheet repeats labels, and not in the log's own form.
                peeked = islice(blocks, _PEEKED_BLOCKS)
                of_log = (it for it in peeked if not cut_sheet(it, job.encoder.roles))
                if any(job.infer_task(block, is_ahead=True) for block in of_log):
                    break
    return job


def _settle_times(job: Job, spec: SourceSpec, reader: TimeReader) -> None:
    """A sorted log may hold twelve days of dates that read two ways, before one that tells."""
    with closing(look_ahead(spec, 1 << 14)) as blocks:
        for block in blocks:
            if reader is job.times[1]:
                name_as_events(block, job.settings)
            job.unpack(block)
            if reader.settle(block) or not reader.has_times(block):
                return


def _count_events(plan: Plan) -> int:
    """The number of events that the paper's step is set for."""
    if plan.options.max_events:
        return plan.options.max_events * plan.options.passes
    if plan.source.is_live or plan.source.is_topic:
        raise InputError(
            "--step paper needs the number of events: give --horizon, or use --step anytime."
        )
    events = sum(len(block.records) for block in look_ahead(plan.source, 1 << 16))
    return max(events, 1) * plan.options.passes


def _resumed_job(plan: Plan, settings: Settings, saved: State, sources: list[Source]) -> Job:
    job = stored_jobs.resumed_job(saved, settings, plan.conditions)
    del saved["job"]  # it can be large
    for source, position in zip(sources, saved["positions"], strict=False):
        source.seek(position)
    saved["counts"] += [0] * (len(sources) - len(saved["counts"]))
    if plan.options.from_:
        log.info("%s has its own model by now, so %s is not read.", plan.state, plan.options.from_)
    log.info("Resuming %s after %s events.", plan.state, f"{job.ledger.events:,}")
    return job


def _check_sources(plan: Plan, saved: State) -> None:
    """More files may follow those of before, and a source of labels may be added."""
    given = [list(map(identity, spec.addresses)) for spec in plan.sources]
    for what, before, now in zip(
        ("source", "--labels"), saved["sources"], [*given, []], strict=False
    ):
        if now[: len(before)] != before:
            raise InputError(
                f"{plan.state} was made from another source: the {what} was "
                f"{', '.join(before)} and is now {', '.join(now) or 'not given'}. "
                "Give the old one, or start a new --state folder from this model with --from."
            )
