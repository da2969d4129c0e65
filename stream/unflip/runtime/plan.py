"""What a command asks a job to do, checked for options that cannot go together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unflip.engine.cleaning import Retained
from unflip.engine.job import Conditions
from unflip.options.declaring import mention
from unflip.options.running import Running
from unflip.overwrite import table_format
from unflip_connectors.opening import SourceSpec, identity, is_topic
from unflip_records.errors import InputError


@dataclass(frozen=True)
class Plan:
    """The sources, outputs and options of one `replay` or `run`. A replay has no `state`."""

    source: SourceSpec
    given: Mapping[str, Any] = field(default_factory=dict)  # those of the Settings that were given
    outputs: Mapping[str, str] = field(default_factory=dict)  # the Destinations that were
    options: Running = field(default_factory=Running)

    def __post_init__(self) -> None:
        if (
            self.options.passes > 1
            and any(spec.is_pipe for spec in self.sources)
            and not (self.options.shuffle and not self.labels)
        ):
            raise InputError("--passes cannot read a pipe twice. Give a file, or add --shuffle.")
        if self.options.shuffle and self.given.get("time"):
            raise InputError("--shuffle cannot go with --time, which needs the log's own order.")
        check_topics(self.sources, self.outputs)
        if self.options.is_shared_out:
            self._check_shared_out()
        for name, address in self.outputs.items():
            if self.state and table_format(address) == "parquet":
                raise InputError(
                    f"{mention(name)} {address}: a run cannot resume a Parquet file, which is "
                    "unreadable until it is complete. Name a .csv or .jsonl file."
                )

    @property
    def state(self) -> Path | None:
        return self.options.state

    @property
    def sources(self) -> list[SourceSpec]:
        return [self.source, self.labels] if self.labels else [self.source]

    @property
    def labels(self) -> SourceSpec | None:
        return self._beside(self.options.labels)

    @property
    def test(self) -> SourceSpec | None:
        return self._beside(self.options.test)

    def _beside(self, address: str | None) -> SourceSpec | None:
        return replace(self.source, addresses=(address,)) if address else None

    @property
    def conditions(self) -> Conditions:
        options, is_stored = self.options, bool(self.state or self.options.review_state)
        is_reviewed = bool(self.outputs.keys() & {"suspects", "audit_queue"})
        is_reviewed |= bool(options.review or options.review_state or self.given.get("audit_count"))
        with_places = is_reviewed or any(map(is_topic, self.outputs.values()))
        has_inferred = "inferred" in self.outputs and not (self.state or options.is_shared_out)
        retained: Retained = "verified labels" if has_inferred else "nothing"
        return Conditions(
            bool(self.labels),
            options.is_shared_out,
            with_places,
            is_stored=is_stored and not options.is_shared_out,
            has_page=options.review,
            retained="events" if "cleaned" in self.outputs else retained,
            amends_at_end=has_inferred,
            lists_suspects=bool(is_stored or options.report or options.save),
        )

    def _check_shared_out(self) -> None:
        waits = "an event and its label may be on different workers"
        answers = "an answer must find its event in one process"
        refusals = {
            "--labels": (self.labels, waits),
            "--delay": (self.given.get("delay"), "workers do not share one order of events"),
            "--max-wait": (self.given.get("max_wait"), waits),
            "--labeller": (
                self.given.get("labeller"),
                "an event's votes may be on different workers. Put them in one record, for --votes",
            ),
            "--time on a topic": (
                self.given.get("time") and self.source.is_topic,
                "workers cannot merge partitions in time order",
            ),
            "--audit-queue": (self.outputs.get("audit_queue"), answers),
            "--audit-count": (self.given.get("audit_count"), answers),
            "--review": (self.options.review, answers),
            "--review-state": (self.options.review_state, answers),
            "--cleaned": (self.outputs.get("cleaned"), "one model must judge every event"),
            "--audit-rate": (self.given.get("audit_rate"), answers),
            "--simulate-audits": (self.given.get("simulate_audits"), answers),
            "--explore": (
                self.given.get("explore") is not None,
                "its events must wait in one process",
            ),
            "--shuffle": (self.options.shuffle, "it holds the whole log in one process"),
            "--exact-regret": (
                self.given.get("exact_regret"),
                "it needs the whole log in one process",
            ),
            "--follow": (
                self.source.files.follow and not self.source.is_topic,
                "workers cannot track a rotating file",
            ),
            "A pipe": (self.source.is_pipe, "only this process can read it"),
        }
        for what, (is_used, reason) in refusals.items():
            if is_used:
                raise InputError(f"{what} cannot go with --workers or --scheduler: {reason}.")


def check_topics(sources: list[SourceSpec], outputs: Mapping[str, str]) -> None:
    """Refuse an option for topics when none is read, and a topic that is used twice."""
    kafka = sources[0].kafka
    given = {"start": kafka.start, "kafka_key": kafka.key_field, "schema_registry": kafka.registry}
    taken = {identity(it.addresses[0]): "an input" for it in sources if it.is_topic}
    for name in filter(given.get, given) if not taken else ():
        raise InputError(f"{mention(name)} is for reading a topic, and no source is one.")
    for name, address in outputs.items():
        if is_topic(address) and taken.setdefault(identity(address), mention(name)) != mention(
            name
        ):
            raise InputError(f"{mention(name)} {address}: that is also {taken[identity(address)]}.")
