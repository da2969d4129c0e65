"""A synthetic stream, written as a log."""

import io
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import polars as pl

from unflip.noise.synthetic import (
    BinaryEvents,
    BinaryStream,
    ClassEvents,
    ClassStream,
    MultiLabelStream,
    labeller_name,
)
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.opening import is_topic, open_sink
from unflip_records.arrays import Floats
from unflip_records.errors import InputError

_BLOCK_VALUES = 1 << 21
_BLOCKS_A_SECOND = 50  # under a rate limit
_DECIMALS = 4
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MOST_COLUMNS = 100  # of labellers. A larger crowd is written as one record for each vote

Stream = BinaryStream | MultiLabelStream | ClassStream


def frames(
    stream: Stream, events: int, rate: float | None, *, garbled: bool
) -> Iterator[pl.DataFrame]:
    """`events` events, or no end of them if that is 0, and at most `rate` a second."""
    began, done, rows = time.monotonic(), 0, 1
    while True:
        frame = _frame(stream, rows, done, garbled)
        done += rows
        if rate:
            time.sleep(max(began + done / rate - time.monotonic(), 0))
        yield frame
        if done == events:
            return
        rows = max(min(_BLOCK_VALUES // frame.width, int((rate or 1e9) / _BLOCKS_A_SECOND)), 1)
        rows = min(rows, events - done) if events else rows


def write(frames: Iterator[pl.DataFrame], destination: str, kafka: KafkaSettings) -> None:
    """As CSV, TSV or Parquet where the name says so, and else as JSON Lines."""
    name = "" if is_topic(destination) else destination.lower().removesuffix(".gz")
    if name.endswith(".parquet"):
        _write_parquet(frames, destination)
        return
    separator = _SEPARATORS.get(name[-4:])
    with closing(open_sink(destination, kafka)) as sink:
        for index, frame in enumerate(frames):
            lines = io.BytesIO()
            if separator:
                _flat(frame).write_csv(lines, separator=separator, include_header=not index)
            else:
                frame.write_ndjson(lines)
            sink.write(lines.getvalue())


def _write_parquet(frames: Iterator[pl.DataFrame], path: str) -> None:
    from pyarrow import parquet

    first = next(frames).to_arrow()
    try:
        with parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            writer.write_table(first)
            for frame in frames:
                writer.write_table(frame.to_arrow())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error}") from error


def _frame(stream: Stream, rows: int, first: int, garbled: bool) -> pl.DataFrame:
    events = stream.take(rows)
    features = {
        f"x{index + 1}": column for index, column in enumerate(events.features.round(_DECIMALS).T)
    }
    frame = pl.DataFrame({"id": np.arange(first + 1, first + len(events.seen) + 1), **features})
    if isinstance(events, ClassEvents):
        assert isinstance(stream, ClassStream)
        return _with_classes(frame, events, stream)
    if isinstance(events, BinaryEvents):
        return frame.with_columns(
            label=(events.seen > 0).astype(np.int8), true_label=(events.true > 0).astype(np.int8)
        )
    seen = _tag_columns(events.seen).to_struct() if garbled else _tag_lists(events.seen)
    return frame.with_columns(label=seen, true_label=_tag_lists(events.true))


def _with_classes(frame: pl.DataFrame, events: ClassEvents, stream: ClassStream) -> pl.DataFrame:
    names = pl.Series([*stream.names, None])
    true, seen = names.gather(events.true), names.gather(events.seen.ravel())
    if events.labeller is None:
        return frame.with_columns(label=seen, true_label=true)
    if stream.labellers > _MOST_COLUMNS:
        rows = np.arange(len(frame)).repeat(events.seen.shape[1])
        who = pl.Series(list(map(labeller_name, events.labeller.ravel().tolist())))
        return frame[rows].with_columns(labeller=who, label=seen, true_label=true.gather(rows))
    table = np.full((len(frame), stream.labellers), len(stream.names))
    np.put_along_axis(table, events.labeller, events.seen, axis=1)
    columns = {labeller_name(at): names.gather(column) for at, column in enumerate(table.T)}
    return frame.with_columns(votes=pl.DataFrame(columns).to_struct(), true_label=true)


def _tag_columns(values: Floats) -> pl.DataFrame:
    return pl.DataFrame(
        {f"tag{n + 1}": column for n, column in enumerate(values.round(_DECIMALS).T)}
    )


def _tag_lists(values: Floats) -> pl.Series:
    table = _tag_columns(values)
    names = [pl.when(pl.col(name) > 0).then(pl.lit(name)) for name in table.columns]
    return table.select(pl.concat_list(names).list.drop_nulls()).to_series()


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """For a table: a map becomes columns, and a list becomes `[a,b]`."""
    maps = [name for name, kind in frame.schema.items() if isinstance(kind, pl.Struct)]
    frame = frame.unnest(maps, separator=".")
    lists = [name for name, kind in frame.schema.items() if isinstance(kind, pl.List)]
    return frame.with_columns(
        pl.format("[{}]", pl.col(name).list.join(",")).alias(name) for name in lists
    )
