"""A synthetic stream, written as a log."""

import io
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import polars as pl

from unflip.noise.synthetic import BinaryEvents, BinaryStream, MultiLabelEvents, MultiLabelStream
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.opening import is_topic, open_sink
from unflip_records.arrays import Floats
from unflip_records.errors import InputError

_BLOCK_VALUES = 1 << 21
_BLOCKS_A_SECOND = 50  # under a rate limit
_DECIMALS = 4
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def frames(
    stream: BinaryStream | MultiLabelStream, events: int, rate: float | None, *, garbled: bool
) -> Iterator[pl.DataFrame]:
    """`events` events, or no end of them if that is 0, and at most `rate` a second."""
    began, done, rows = time.monotonic(), 0, 1
    while True:
        frame = _frame(stream.take(rows), done, garbled)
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


def _frame(events: BinaryEvents | MultiLabelEvents, first: int, garbled: bool) -> pl.DataFrame:
    features = {
        f"x{index + 1}": column for index, column in enumerate(events.features.round(_DECIMALS).T)
    }
    frame = pl.DataFrame({"id": np.arange(first + 1, first + len(events.seen) + 1), **features})
    if isinstance(events, BinaryEvents):
        return frame.with_columns(
            label=(events.seen > 0).astype(np.int8), true_label=(events.true > 0).astype(np.int8)
        )
    seen = _tag_columns(events.seen).to_struct() if garbled else _tag_lists(events.seen)
    return frame.with_columns(label=seen, true_label=_tag_lists(events.true))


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
    if isinstance(frame.schema["label"], pl.Struct):
        frame = frame.unnest("label", separator=".")
    lists = [name for name, kind in frame.schema.items() if isinstance(kind, pl.List)]
    return frame.with_columns(
        pl.format("[{}]", pl.col(name).list.join(",")).alias(name) for name in lists
    )
