"""The same events in each learner's best format."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from pyarrow import parquet

from unflip.noise.rates import Rates
from unflip.noise.synthetic import BinaryStream

NOISE = Rates(0.3, 0.1)
BLOCK = 250_000


def dense(events: int, features: int = 30) -> Iterator[pl.DataFrame]:
    stream = BinaryStream(features, noise=NOISE)
    for first in range(0, events, BLOCK):
        block = stream.take(min(BLOCK, events - first))
        frame = pl.DataFrame(
            block.features.round(4), [f"x{n}" for n in range(features)], orient="row"
        )
        yield frame.with_columns(
            label=(block.seen > 0).astype(np.int8), true_label=(block.true > 0).astype(np.int8)
        )


def clicks(events: int, fields: int = 20, most_values: int = 100_000) -> Iterator[pl.DataFrame]:
    """Categories with long tails, from 10 values a field up to `most_values`."""
    chance = np.random.default_rng(0)
    sizes = np.geomspace(10, most_values, fields).astype(int)
    effects = [chance.normal(0, 6 / np.sqrt(fields), size) for size in sizes]
    names = [
        pl.Series([f"v{code:07x}" for code in chance.integers(0, 1 << 28, size)]) for size in sizes
    ]
    for first in range(0, events, BLOCK):
        rows = min(BLOCK, events - first)
        values = [(size ** chance.random(rows)).astype(int) - 1 for size in sizes]
        score = sum(effect[value] for effect, value in zip(effects, values, strict=True))
        true = score - np.median(score) + chance.logistic(size=rows) > 0
        seen = true ^ (chance.random(rows) < np.where(true, *NOISE))
        frame = pl.DataFrame({f"c{n}": names[n].gather(value) for n, value in enumerate(values)})
        yield frame.with_columns(label=seen.astype(np.int8), true_label=true.astype(np.int8))


def write(frames: Iterator[pl.DataFrame], stem: Path, *suffixes: str) -> np.ndarray:
    """Write `stem` with each suffix, and return the true labels."""
    truth = []
    with ExitStack() as stack:
        files = {
            suffix: stack.enter_context(stem.with_suffix(suffix).open("wb")) for suffix in suffixes
        }
        for frame in frames:
            if ".csv" in files:
                frame.write_csv(files[".csv"], include_header=not truth)
            if ".jsonl" in files:
                frame.write_ndjson(files[".jsonl"])
            if ".vw" in files:
                _vw_lines(frame).write_csv(files[".vw"], include_header=False, quote_style="never")
            if ".parquet" in files:
                table = frame.to_arrow()
                if not truth:  # uncompressed, as VW's cache is
                    options = {"compression": "none", "use_dictionary": False}
                    writer = stack.enter_context(
                        parquet.ParquetWriter(files[".parquet"], table.schema, **options)
                    )
                writer.write_table(table)
            truth.append(frame["true_label"].to_numpy())
    return np.concatenate(truth) > 0


def _vw_lines(frame: pl.DataFrame) -> pl.DataFrame:
    """Numbered features and bare category names, which VW parses fastest."""
    features = frame.drop("label", "true_label").schema
    cells = [
        pl.format(f"{index}:{{}}", name) if kind.is_numeric() else pl.col(name)
        for index, (name, kind) in enumerate(features.items())
    ]
    return frame.select(
        pl.concat_str(pl.format("{} |", 2 * pl.col("label") - 1), *cells, separator=" ")
    )
