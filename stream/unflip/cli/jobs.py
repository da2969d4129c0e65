"""`unflip replay`, `run` and `predict`: from their options to a job, and its result."""

import json
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from unflip.checkpoint.folder import read_saved
from unflip.cli.console import progress_bar, start_logging
from unflip.cli.parser import Call
from unflip.engine import scoring
from unflip.engine.ledger import Ledger
from unflip.engine.stored_jobs import model_in
from unflip.options.commands import Calling
from unflip.options.files import Files
from unflip.options.kafka import Kafka
from unflip.options.running import Destinations, Results, Running
from unflip.options.serving import Serving, host_and_port
from unflip.options.settings import Settings
from unflip.overwrite import OverwriteGuard
from unflip.runtime.outputs import open_outputs
from unflip.runtime.plan import Plan, check_topics
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.sources import blocks_of, with_column_hints
from unflip.runtime.startup import open_session
from unflip_connectors.opening import SourceSpec
from unflip_records.blocks import Block
from unflip_records.errors import InputError

log = logging.getLogger("unflip")


def source_of(call: Call) -> SourceSpec:
    """The source of events that a command names."""
    files, kafka = call.of(Files).for_connector(), call.of(Kafka).for_connector()
    return SourceSpec(tuple(call.arguments["source"]), files, kafka, "state" in call.options)


def learn(call: Call, stopping: threading.Event) -> None:
    """Carry out a `replay` or, with --state, a `run`, which also serves the dashboard."""
    start_logging()
    outputs, serving = call.of(Destinations).addresses(), call.of(Serving)
    plan = Plan(source_of(call), call.given(Settings), outputs, call.of(Running))
    address = host_and_port(serving.listen) if plan.state else None
    if plan.options.review and not address:
        raise InputError("--review needs an address for its page: leave out --listen off.")
    if plan.options.review_host and not plan.options.review:
        raise InputError("--review-host is for the review page: add --review.")
    with ExitStack() as stack:
        session = stack.enter_context(open_session(plan, call.inputs(), stopping))
        if address:
            from unflip.serve import review_page, server

            page = None
            if plan.state and plan.options.review:
                access = review_page.stored_secret(plan.state), address[0], plan.options.review_host
                page = review_page.ReviewPage(session.worklist(), session.snapshot, *access)
            site = server.serving(*address, session.snapshot, session.answer, serving, page)
            log.info("Dashboard at %s", url := stack.enter_context(site))
            if page:
                log.info("Review at %s", page.link(url))
        with progress_bar() as progress:
            session.learn(progress)
        if plan.options.review and not stopping.is_set():
            log.info("The source has ended. The review page stays until Ctrl-C.")
            session.await_answers()
        session.conclude(partial(_present, plan, serving, call.of(Calling).json))


def predict(call: Call) -> None:
    """Write a saved model's predictions for a source."""
    start_logging()
    source = source_of(call)
    addresses = {"predictions": "-", **call.of(Destinations).addresses()}
    check_topics([source], addresses)
    guard = OverwriteGuard(call.inputs(), overwrite=call.of(Results).overwrite)
    job = model_in(read_saved(Path(call.arguments["model"])), **call.given(Settings))
    ledger = Ledger()
    if "rejects" in addresses:
        ledger.advice = f"see {addresses['rejects']}"
    if job.encoder.meaning:
        job.encoder.meaning.load()
    is_printed = "-" in addresses.values() and sys.stdout.isatty()
    with (
        closing(with_column_hints(source, job.settings).open()) as events,
        open_outputs(addresses, guard, source.kafka) as outputs,
        progress_bar(is_wanted=not is_printed) as progress,
    ):

        def blocks() -> Iterator[Block]:
            for block in blocks_of(events, job.block_rows()):
                yield block
                progress(ledger.events, events.status().progress)

        scoring.predict_blocks(job, blocks(), outputs, ledger)
        outputs.finish()
    if rejected := ledger.outcomes["rejected"]:
        if rejected == ledger.events:
            raise InputError(
                f"{source.name}: nothing usable: all {rejected:,} events were rejected."
            )
        log.warning(
            "%s of %s events were rejected, and have no prediction.",
            f"{rejected:,}",
            f"{ledger.events:,}",
        )


def _present(plan: Plan, serving: Serving, as_json: bool, snapshot: Snapshot) -> None:
    """Print the summary, to stderr if an output has taken stdout, and write the report."""
    snapshot = snapshot.named(serving.name)
    stream = sys.stderr if "-" in plan.outputs.values() else sys.stdout
    for warning in () if plan.state else snapshot.summary["warnings"]:  # a run logs them as it goes
        log.warning("%s", warning)
    if "cleaned" in plan.outputs and not snapshot.summary["basis"]:
        log.warning(
            "No audits back the cleaned labels. Errors that the model has learned stay in them, "
            "and their confidence only ranks them. Draw some with --audit-count."
        )
    try:
        if as_json:
            print(json.dumps(snapshot.summary, allow_nan=False), file=stream)
        else:
            from unflip.report.terminal import show_summary

            show_summary(snapshot.summary, stream)
    finally:
        if plan.options.report:
            from unflip.serve.report import write_report

            write_report(plan.options.report, snapshot, with_contents=serving.show_events != "off")
