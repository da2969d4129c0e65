"""From options to the engine, for the commands that read events."""

import codecs
import json
import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unflip.cli import options
from unflip.cli.console import progress_bar, start_reporting
from unflip.engine.ledger import Ledger
from unflip.engine.loading import job_in, read_saved
from unflip.runtime import scoring
from unflip.runtime.plan import Plan, check_destinations
from unflip.runtime.snapshot import Snapshot
from unflip.runtime.starting import open_outputs, open_session, reading_for
from unflip_connectors.files.options import FileOptions
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.opening import SourceSpec
from unflip_records.errors import InputError

log = logging.getLogger("unflip")


def kafka_settings(kafka: options.Kafka) -> KafkaSettings:
    passed_on = tuple(kafka.kafka_option or ())
    return KafkaSettings(kafka.kafka_client, passed_on, kafka.kafka_group, kafka.skip_lost_offsets)


@dataclass
class Reading:
    files: options.Files
    kafka: options.Kafka
    follow: bool = False
    is_run: bool = False

    def spec(self, addresses: list[str]) -> SourceSpec:
        files = self.files
        delimiter = "\t" if files.delimiter in ("\\t", "tab") else files.delimiter
        if delimiter is not None and not (
            len(delimiter.encode()) == 1 and delimiter not in '" \r\n'
        ):
            raise InputError(
                f"--delimiter {delimiter!r}: give one ASCII character, but no quote or space."
            )
        try:
            codecs.decode(b"", files.encoding or "utf-8")
            "".encode(files.encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(f"--encoding {files.encoding}: no such text encoding.") from None
        reading = FileOptions(
            files.format, files.encoding, delimiter, files.decimal, follow=self.follow
        )
        return SourceSpec(tuple(addresses), reading, kafka_settings(self.kafka), self.is_run)


def plan(
    source: SourceSpec, outputs: options.Outputs, workers: options.Workers, **others: Any
) -> Plan:
    start_reporting()
    sinks = {name: getattr(outputs, name) for name in ("predictions", "suspects", "rejects")}
    return Plan(
        source,
        outputs={name: address for name, address in sinks.items() if address},
        suspect_threshold=outputs.suspect_threshold,
        save=outputs.save,
        report=outputs.report,
        **vars(workers),
        **others,
    )


def replayed(plan: Plan) -> Snapshot:
    start_reporting()
    with open_session(plan, threading.Event()) as session, progress_bar() as progress:
        return session.run(progress)


def replay(plan: Plan, *, as_json: bool) -> None:
    snapshot = replayed(plan)
    for warning in snapshot.summary["warnings"]:
        log.warning("%s", warning)
    _present(plan, snapshot, as_json)


def run(plan: Plan, listen: str, stopping: threading.Event, *, as_json: bool) -> None:
    address = None if listen == "off" else _host_and_port(listen)
    with ExitStack() as stack:
        session = stack.enter_context(open_session(plan, stopping))
        if address:
            from unflip.serve.server import serving

            url = stack.enter_context(serving(*address, session.snapshot, session.predict))
            log.info("Dashboard at %s", url)
        snapshot = session.run(stack.enter_context(progress_bar()))
    _present(plan, snapshot, as_json)


def predict(model: Path, source: SourceSpec, destinations: Mapping[str, str | None]) -> None:
    start_reporting()
    addresses = {name: address for name, address in destinations.items() if address}
    check_destinations([*source.addresses, str(model)], addresses)
    job, ledger = job_in(read_saved(model)), Ledger()
    if "rejects" in addresses:
        ledger.advice = f"see {addresses['rejects']}"
    with (
        closing(reading_for(source, job.settings).open()) as events,
        open_outputs(addresses, source.kafka) as outputs,
    ):
        scoring.predict_source(job, events, outputs, ledger)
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


def _host_and_port(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(f"--listen {listen}: give HOST:PORT, such as 127.0.0.1:9464, or off.")
    return host.strip("[]") or "127.0.0.1", int(port)


def _present(plan: Plan, snapshot: Snapshot, as_json: bool) -> None:
    """The summary gives way to an output that has taken stdout."""
    stream = sys.stderr if "-" in plan.outputs.values() else sys.stdout
    if as_json:
        print(json.dumps(snapshot.summary, allow_nan=False), file=stream)
    else:
        from unflip.cli.summary import show_summary

        show_summary(snapshot.summary, stream)
    if plan.report:
        from unflip.serve.report import write_report

        write_report(plan.report, snapshot)
