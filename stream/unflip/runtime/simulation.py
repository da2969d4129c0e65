"""`unflip simulate`: a synthetic stream, written as a log."""

import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from unflip.batches import Column
from unflip.columns import ByName, Chosen, Values, Words
from unflip.noise.injection import ClassInjection, Injection
from unflip.noise.synthetic import (
    BinaryEvents,
    BinaryStream,
    ClassEvents,
    ClassStream,
    Crowd,
    MultiLabelStream,
    labeller_name,
)
from unflip.options import learner, monitoring
from unflip.options.commands import Simulation
from unflip.overwrite import OverwriteGuard, table_format
from unflip.rates import Rates
from unflip.runtime.lines import ColumnTable
from unflip.runtime.outputs import open_outputs
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_records.arrays import Floats
from unflip_records.errors import InputError

_LABELS, _CLASSES, _VOTES = 8, 4, 3
_BLOCK_VALUES = 1 << 18
_BLOCKS_A_SECOND = 50  # under a rate limit
_DECIMALS = 4
_MOST_COLUMNS = 100  # of labellers. A larger crowd is written as one record for each vote
_OUTPUT = "simulate"

SyntheticStream = BinaryStream | MultiLabelStream | ClassStream


def write_simulation(
    options: Simulation,
    destination: str,
    guard: OverwriteGuard,
    kafka: KafkaSettings,
    stopping: threading.Event,
) -> None:
    """Write the stream. `stopping` ends it after a whole block, so that a file is complete."""
    tables = _tables(_stream_for(options), options, is_flat=bool(table_format(destination)))
    with open_outputs({_OUTPUT: destination}, guard, kafka, stopping=stopping) as outputs:
        for table in tables:
            outputs.append(_OUTPUT, table)
            if stopping.is_set():
                break
        outputs.finish()


def _stream_for(options: Simulation) -> SyntheticStream:
    injection = _injection_for(options)
    if options.votes_per_event and not options.labellers:
        raise InputError("--votes-per-event needs --labellers.")
    if options.classes or options.labellers or isinstance(injection, ClassInjection):
        return _class_stream_for(options)
    if options.labels and not injection.multilabel:
        raise InputError("--inject RP,RN is for binary labels. Use extra:R, missing:R or dirty:R.")
    if options.drift_noise and (injection.multilabel or not options.drift):
        raise InputError("--drift-noise needs --drift, and binary labels.")
    other = _parsed_rates("--drift-noise", options.drift_noise) if options.drift_noise else None
    features, drift, seed = options.features, options.drift, options.seed
    try:
        if injection.multilabel:
            return MultiLabelStream(features, options.labels or _LABELS, injection, drift, seed)
        share = options.positive_share
        return BinaryStream(features, share, injection.rates, drift, seed, other_noise=other)
    except ValueError as error:
        raise InputError(str(error)) from error


def _class_stream_for(options: Simulation) -> ClassStream:
    if options.noise or options.drift_noise or options.labels or options.positive_share != 0.5:
        raise InputError(
            "classes cannot go with --noise, --drift-noise, --positive-share or --labels."
        )
    if options.labellers and options.inject:
        raise InputError("a crowd makes its own errors, so --labellers takes no --inject.")
    # Not the seed itself: noise injected later with that seed must not repeat this.
    source = _parsed_injection(options.inject or "sym:0.3", seed := options.seed + 2**32)
    if not isinstance(source, ClassInjection):
        raise InputError(f"--inject {options.inject} is not for classes. Use sym:R or pair:R.")
    crowd = options.labellers and Crowd(options.labellers, options.votes_per_event or _VOTES, seed)
    classes = options.classes or _CLASSES
    return ClassStream(options.features, classes, crowd or source, options.drift, options.seed)


def _injection_for(options: Simulation) -> Any:
    if options.noise and (options.inject or options.labels):
        raise InputError("--noise is for binary labels, and cannot go with --labels or --inject.")
    if options.inject or options.labels:
        return _parsed_injection(options.inject or "missing:0.3", options.seed)
    return Injection(_parsed_rates("--noise", options.noise or "0.3,0.1"), options.seed)


def _parsed_rates(flag: str, text: str) -> Rates:
    try:
        return learner.parse_rates(text)
    except ValueError as error:
        raise InputError(f"{flag} {text}: {error}") from None


def _parsed_injection(spec: str, seed: int) -> Any:
    try:
        return monitoring.parse_injection(spec, seed)
    except ValueError as error:
        raise InputError(f"--inject {spec}: {error}") from None


def _tables(
    stream: SyntheticStream, options: Simulation, *, is_flat: bool
) -> Iterator[ColumnTable]:
    """The events in blocks, at most --rate a second. If `is_flat`, a map is several columns."""
    is_garbled = isinstance(stream, MultiLabelStream) and _injection_for(options).dirty_share > 0
    began, done, count = time.monotonic(), 0, 1
    while count:
        events = stream.take(count)
        rows, labels = np.arange(count), dict[str, Column]()
        if isinstance(events, ClassEvents):
            assert isinstance(stream, ClassStream)
            is_long = events.labeller is not None and stream.labellers > _MOST_COLUMNS
            rows = rows.repeat(events.seen.shape[1] if is_long else 1)
            labels |= _class_columns(events, stream, is_long=is_long, is_flat=is_flat)
            labels["true_label"] = Words(stream.names, events.true[rows])
        elif isinstance(events, BinaryEvents):
            labels["label"], labels["true_label"] = 1 * (events.seen > 0), 1 * (events.true > 0)
        else:
            labels |= (
                _tag_values(events.seen, is_flat) if is_garbled else {"label": _tags(events.seen)}
            )
            labels["true_label"] = _tags(events.true)
        features = enumerate(events.features[rows].round(_DECIMALS).T, 1)
        columns = {"id": done + 1 + rows, **{f"x{n}": column for n, column in features}, **labels}
        done += count
        if options.rate:
            time.sleep(max(began + done / options.rate - time.monotonic(), 0))
        yield ColumnTable(len(rows), columns)
        values = (options.features + 1) * len(rows) // count + events.seen[0].size
        count = max(min(_BLOCK_VALUES // values, int((options.rate or 1e9) / _BLOCKS_A_SECOND)), 1)
        count = min(count, options.events - done) if options.events else count


def _class_columns(
    events: ClassEvents, stream: ClassStream, *, is_long: bool, is_flat: bool
) -> dict[str, Column]:
    names = [*stream.names, None]
    if events.labeller is None:
        return {"label": Words(names, events.seen.ravel())}
    if is_long:
        who = Values(list(map(labeller_name, events.labeller.ravel().tolist())))
        return {"labeller": who, "label": Words(names, events.seen.ravel())}
    table = np.full((len(events.seen), stream.labellers), len(stream.names))
    np.put_along_axis(table, events.labeller, events.seen, axis=1)
    votes = {labeller_name(at): Words(names, column) for at, column in enumerate(table.T)}
    if is_flat:
        return {f"votes.{name}": column for name, column in votes.items()}
    rows = zip(*(column.tolist() for column in votes.values()), strict=True)
    return {"votes": Values([dict(zip(votes, row, strict=True)) for row in rows])}


def _tag_names(values: Floats) -> list[str]:
    return [f"tag{number + 1}" for number in range(values.shape[1])]


def _tags(values: Floats) -> Chosen:
    is_on = values.round(_DECIMALS) > 0
    return Chosen(_tag_names(values), is_on, np.full(len(values), values.shape[1]))


def _tag_values(values: Floats, is_flat: bool) -> dict[str, Column]:
    """A number for each tag, as the label of a garbled label set."""
    names, rounded = _tag_names(values), values.round(_DECIMALS)
    if is_flat:
        return {f"label.{name}": column for name, column in zip(names, rounded.T, strict=True)}
    return {"label": ByName(names, rounded, np.full(len(values), len(names)))}
