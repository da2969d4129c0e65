"""Parquet files with a vector of 384 numbers, and `--embed` beside a bare ONNX Runtime loop."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from pyarrow import parquet

from benchmarks.speed import data
from benchmarks.speed.timing import Measure, Race, call, in_turn, print_races, process, unflip

WIDTH, CLASSES, CSV_WIDTH = 384, 20, 24
ENCODER = os.environ.get("UNFLIP_TEST_ENCODER", "Xenova/all-MiniLM-L6-v2")
_BLOCK, _PEER_BATCH = 50_000, 1000
_WORDS = (
    "my card was has not been why is the a payment transfer charged twice refund where how long "
    "does it take to arrive can I change pin account top up failed cash fee rate new lost app"
)
# The quickest plain way: one text at a time on a thread for each core, which beats padded batches.
_BARE_LOOP = """
import csv, os, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, onnxruntime, tokenizers
words = tokenizers.Tokenizer.from_file(sys.argv[2])
words.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
network = onnxruntime.InferenceSession(sys.argv[3], options)
def encode(row):
    ids = np.array([words.encode(row["text"]).ids])
    given = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
    return network.run(None, given)[0][0].mean(axis=0)
with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(encode, csv.DictReader(open(sys.argv[1]))))
"""


def embeddings(events: int, classes: int) -> Iterator[pl.DataFrame]:
    """Vectors of length about 1 around each class's centre. A fifth of the labels are random."""
    chance = np.random.default_rng(0)
    centres = chance.normal(0, 0.2, (classes, WIDTH)).astype(np.float32)
    for first in range(0, events, _BLOCK):
        true, other = chance.integers(0, classes, (2, min(_BLOCK, events - first)))
        x = centres[true] + chance.standard_normal((len(true), WIDTH), np.float32)
        seen = np.where(chance.random(len(true)) < 0.2, other, true)
        yield pl.DataFrame({"v": x / np.float32(WIDTH**0.5), "label": seen, "true_label": true})


def partial_fit(log: Path) -> Measure:
    """In memory, in batches of 1,000 that are scored and then learned."""
    from sklearn.linear_model import SGDClassifier

    table = parquet.read_table(log)
    x = table["v"].combine_chunks().flatten().to_numpy().reshape(-1, WIDTH)
    seen, true = table["label"].to_numpy(), table["true_label"].to_numpy()

    def learn() -> float:
        model, right = SGDClassifier("log_loss", random_state=0), 0
        for first in range(0, len(x), _PEER_BATCH):
            rows = slice(first, first + _PEER_BATCH)
            right += first and np.count_nonzero(model.predict(x[rows]) == true[rows])
            model.partial_fit(x[rows], seen[rows], classes=np.arange(CLASSES))
        return right / len(x)

    return call(learn)


def _races(folder: Path, scale: float, repeats: int) -> Iterator[Race]:
    events, log, table = int(5e5 * scale), folder / "log.parquet", folder / "table.csv"
    own = partial(unflip, "replay", log)
    data.write(embeddings(events, 2), log, ".parquet")
    data.write(data.dense(events * WIDTH // CSV_WIDTH, CSV_WIDTH), table, ".csv")
    contenders = {"unflip": own, "CSV": partial(unflip, "replay", table)}
    for contender in contenders.values():
        contender("--max-events", 50_000)  # compiles
    found = in_turn(contenders, repeats)
    peer = "unflip, as many values in CSV"
    yield "Vectors, two classes", peer, found["unflip"], events, found["CSV"], events

    data.write(embeddings(events, CLASSES), log, ".parquet")
    own("--max-events", 50_000)
    found = in_turn({"unflip": own, "peer": partial(partial_fit, log)}, repeats)
    peer = "scikit-learn's `partial_fit`"
    yield f"Vectors, {CLASSES} classes", peer, found["unflip"], events, found["peer"], events


def _embedding(folder: Path, scale: float, repeats: int) -> Race:
    from unflip.features.sentences import folder_of

    events, log, words = int(3e4 * scale), folder / "texts.csv", np.array(_WORDS.split())
    used = np.random.default_rng(0).integers(0, len(words), (events, 12))
    true = (used < 2).any(axis=1).astype(np.int8)
    texts = list(map(" ".join, words[used]))
    pl.DataFrame({"text": texts, "label": true, "true_label": true}).write_csv(log)
    files = folder_of(ENCODER, may_download=True)
    bare = sys.executable, "-c", _BARE_LOOP, log, files / "tokenizer.json"
    contenders = {
        "unflip": partial(unflip, "replay", log, "--embed", ENCODER),
        "peer": partial(process, *bare, files / "onnx/model_quantized.onnx"),
    }
    contenders["unflip"]("--max-events", 500)
    found = in_turn(contenders, repeats)
    return "`--embed`", "ONNX Runtime alone", found["unflip"], events, found["peer"], events


def run(folder: Path, scale: float, repeats: int) -> None:
    print_races([*_races(folder, scale, repeats), _embedding(folder, scale, repeats)])
