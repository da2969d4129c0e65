"""From options to the engine, for the commands that read events."""

import json
import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from unflip.checkpoint.folder import read_saved
from unflip.cli.console import progress_bar, start_reporting
from unflip.cli.parsing import Call
from unflip.engine import scoring
from unflip.engine.ledger import Ledger
from unflip.engine.loading import model_in
from unflip.options.files import Files
from unflip.options.kafka import Kafka
from unflip.options.running import Destinations, Running
from unflip.options.serving import Serving, host_and_port
from unflip.options.settings import Settings
from unflip.runtime.plan import Plan, check_destinations, check_topic_options
from unflip.runtime.reading import blocks_of, reading_for
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.starting import open_outputs, open_session
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

log = logging.getLogger("unflip")


def spec_of(call: Call) -> SourceSpec:
    files, kafka = call.of(Files).for_connector(), call.of(Kafka).for_connector()
    return SourceSpec(tuple(call.arguments["source"]), files, kafka, "state" in call.options)


def plan_of(call: Call) -> Plan:
    start_reporting()
    outputs = call.of(Destinations).addresses()
    return Plan(spec_of(call), call.given(Settings), outputs, call.of(Running))


def replayed(plan: Plan) -> Snapshot:
    start_reporting()
    with open_session(plan, threading.Event()) as session, progress_bar() as progress:
        return session.run(progress)


def replay(plan: Plan, serving: Serving, *, as_json: bool) -> None:
    snapshot = replayed(plan)
    for warning in snapshot.summary["warnings"]:
        log.warning("%s", warning)
    _present(plan, snapshot.named(serving.name), serving, as_json)


def run(plan: Plan, serving: Serving, stopping: threading.Event, *, as_json: bool) -> None:
    address = host_and_port(serving.listen)
    with ExitStack() as stack:
        session = stack.enter_context(open_session(plan, stopping))
        if address:
            from unflip.serve import server

            site = server.serving(*address, session.snapshot, session.answer, serving)
            url = stack.enter_context(site)
            log.info("Dashboard at %s", url)
        snapshot = session.run(stack.enter_context(progress_bar()))
    _present(plan, snapshot.named(serving.name), serving, as_json)


def predict(
    model: Path, source: SourceSpec, given: Mapping[str, Any], addresses: Mapping[str, str]
) -> None:
    start_reporting()
    check_topic_options([source])
    check_destinations([*source.addresses, *[str(model)] * model.is_file()], addresses)
    job, ledger = model_in(read_saved(model), **given), Ledger()
    if "rejects" in addresses:
        ledger.advice = f"see {addresses['rejects']}"
    with (
        closing(reading_for(source, job.settings).open()) as events,
        open_outputs(addresses, source.kafka) as outputs,
    ):
        scoring.predict_blocks(job, blocks_of(events, job.task.block_rows()), outputs, ledger)
        outputs.sync()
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


def _present(plan: Plan, snapshot: Snapshot, serving: Serving, as_json: bool) -> None:
    """The summary gives way to an output that has taken stdout."""
    stream = sys.stderr if "-" in plan.outputs.values() else sys.stdout
    if as_json:
        print(json.dumps(snapshot.summary, allow_nan=False), file=stream)
    else:
        from unflip.display.terminal import show_summary

        show_summary(snapshot.summary, stream)
    if plan.options.report:
        from unflip.serve.report import write_report

        write_report(plan.options.report, snapshot, with_contents=serving.show_events != "off")
