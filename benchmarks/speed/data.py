"""The same events in each learner's best format."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from pyarrow import parquet

from unflip.noise.synthetic import BinaryStream
from unflip.rates import Rates

NOISE = Rates(0.3, 0.1)
BLOCK = 250_000
CLASSES = 10


def dense(events: int, features: int = 30) -> Iterator[pl.DataFrame]:
    stream = BinaryStream(features, noise=NOISE)
    for first in range(0, events, BLOCK):
        block = stream.take(min(BLOCK, events - first))
        frame = _numbers(block.features)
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
        frame = pl.DataFrame({f"c{n}": names[n].gather(value) for n, value in enumerate(values)})
        yield _flipped(frame, true, chance)


def texts(events: int, words: int = 40, vocabulary: int = 50_000) -> Iterator[pl.DataFrame]:
    chance = np.random.default_rng(0)
    letters = chance.integers(ord("a"), ord("z") + 1, (vocabulary, 9), np.uint8)
    lengths, effects = chance.integers(3, 10, vocabulary), chance.normal(0, 1, vocabulary)
    names = pl.Series([row[:n].tobytes().decode() for row, n in zip(letters, lengths, strict=True)])
    for first in range(0, events, BLOCK):
        used = (vocabulary ** chance.random((words, min(BLOCK, events - first)))).astype(int) - 1
        score = effects[used].sum(axis=0)
        frame = pl.select(text=pl.concat_str([names.gather(it) for it in used], separator=" "))
        yield _flipped(frame, score > np.median(score), chance)


def curved(events: int, features: int = 30) -> Iterator[pl.DataFrame]:
    chance = np.random.default_rng(0)
    for first in range(0, events, BLOCK):
        x = chance.standard_normal((min(BLOCK, events - first), features))
        yield _flipped(_numbers(x), x[:, 0] * x[:, 1] + x[:, 2] ** 2 + x[:, 3] / 2 > 0.8, chance)


def classes(events: int, features: int = 30) -> Iterator[pl.DataFrame]:
    """A fifth of the labels are drawn at random."""
    chance = np.random.default_rng(0)
    centres = chance.normal(0, 0.7, (CLASSES, features))
    for first in range(0, events, BLOCK):
        true, other = chance.integers(0, CLASSES, (2, min(BLOCK, events - first)))
        frame = _numbers(centres[true] + chance.standard_normal((len(true), features)))
        seen = np.where(chance.random(len(true)) < 0.2, other, true)
        yield frame.with_columns(label=seen, true_label=true)


def _numbers(x: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(x.round(4), [f"x{n}" for n in range(x.shape[1])], orient="row")


def _flipped(frame: pl.DataFrame, true: np.ndarray, chance: np.random.Generator) -> pl.DataFrame:
    seen = true ^ (chance.random(len(true)) < np.where(true, *NOISE))
    return frame.with_columns(label=seen.astype(np.int8), true_label=true.astype(np.int8))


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
    return np.concatenate(truth)


def _vw_lines(frame: pl.DataFrame) -> pl.DataFrame:
    """Numbered features and bare category names, which VW parses fastest."""
    features = frame.drop("label", "true_label").schema
    cells = [
        pl.format(f"{index}:{{}}", name) if kind.is_numeric() else pl.col(name)
        for index, (name, kind) in enumerate(features.items())
    ]
    label = pl.col("label") + 1 if frame["label"].max() > 1 else 2 * pl.col("label") - 1
    return frame.select(pl.concat_str(pl.format("{} |", label), *cells, separator=" "))
