"""Seeded events with ids, as rows and as files."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl

from tests.logs import as_csv, as_jsonl
from unflip.noise.injection import Injection
from unflip.noise.synthetic import BinaryStream, MultiLabelStream
from unflip.rates import Rates


def _numbered(features) -> list[dict]:
    names = [f"x{column}" for column in range(features.shape[1])]
    rows = enumerate(features.round(3).tolist(), 1)
    return [{"id": number, **dict(zip(names, row, strict=True))} for number, row in rows]


def binary(count: int, features=8) -> list[dict]:
    events = BinaryStream(features, noise=Rates(0.3, 0.1), seed=1).take(count)
    rows = zip(_numbered(events.features), events.seen > 0, events.true > 0, strict=True)
    return [{**row, "label": int(seen), "true_label": int(true)} for row, seen, true in rows]


def tagged(count: int) -> list[dict]:
    events = MultiLabelStream(8, 6, Injection.parse("missing:0.3", 0), seed=1).take(count)
    names = np.array(list("abcdef"))
    return [
        {**row, "label": names[seen > 0].tolist(), "true_label": names[true > 0].tolist()}
        for row, seen, true in zip(
            _numbered(events.features), events.seen, events.true, strict=True
        )
    ]


def worded(count: int) -> list[dict]:
    """Notes whose words tell the label, with one flip in five. Rare words keep turning up."""
    chance = np.random.default_rng(0)
    true = chance.integers(2, size=count)
    words = chance.zipf(1.3, (count, 8)) % 3000
    leans = np.where(chance.random(words.shape) < 0.75, true[:, None], 1 - true[:, None])
    seen = np.where(chance.random(count) < 0.2, 1 - true, true)
    notes = (" ".join(f"w{word}" for word in row) for row in (2 * words + leans).tolist())
    rows = enumerate(zip(notes, seen.tolist(), true.tolist(), strict=True), 1)
    return [{"id": n, "note": note, "label": y, "true_label": t} for n, (note, y, t) in rows]


def spoiled(rows: list[dict], every: int) -> list[dict]:
    """Each row whose id is a multiple of `every` has a label that must be rejected."""
    bad = [[]] if isinstance(rows[0]["label"], list) else 7
    return [{**row, "label": bad} if row["id"] % every == 0 else row for row in rows]


def messages(rows: list[dict]) -> list[bytes]:
    return [json.dumps(row).encode() for row in rows]


def save(path: Path, rows: list[dict]) -> Path:
    """In the format that the name says."""
    if path.suffix == ".parquet":
        pl.DataFrame(rows).write_parquet(path, row_group_size=1500)
        return path
    data = (as_csv(rows) if ".csv" in path.suffixes else as_jsonl(rows)).encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path
