"""Logs with vectors or with text, and a tiny sentence encoder that knows the text's topics."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

TOPICS, WORDS, WIDTH = ("cards", "loans", "fees"), 2000, 24  # so many words that few come twice
VOCABULARY = ["[UNK]", *TOPICS, *(f"{topic}{at}" for topic in TOPICS for at in range(WORDS))]
KINDS = "binary", "multiclass", "multilabel"


def word_vectors(seed: int = 0) -> np.ndarray:
    """A topic's name lies at its centre, and its words around that."""
    chance = np.random.default_rng(seed)
    centres = chance.normal(size=(len(TOPICS), WIDTH))
    words = centres.repeat(WORDS, axis=0) + chance.normal(size=(len(TOPICS) * WORDS, WIDTH))
    return np.vstack([np.ones(WIDTH), centres, words]).astype(np.float32)


def tiny_encoder(folder: Path | str, seed: int = 0) -> str:
    """Write a network that only looks each token up. Gives its folder."""
    Path(folder, "onnx").mkdir(parents=True, exist_ok=True)
    words = Tokenizer(models.WordLevel({it: at for at, it in enumerate(VOCABULARY)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(f"{folder}/tokenizer.json")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [None] * 3)],
        [numpy_helper.from_array(word_vectors(seed), "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, f"{folder}/onnx/model.onnx")
    return str(folder)


def _label(kind: str, topic: int):
    tags = [TOPICS[topic], *["urgent"] * (topic == 0)]
    return {"binary": int(topic == 0), "multiclass": TOPICS[topic], "multilabel": tags}[kind]


def tickets(count: int, kind: str = "multiclass", seed: int = 0) -> list[dict]:
    """Three words of one topic each. Some have no text."""
    chance, rows = np.random.default_rng(seed), []
    for number, topic in enumerate(chance.integers(len(TOPICS), size=count).tolist(), 1):
        text = " ".join(f"{TOPICS[topic]}{at}" for at in chance.integers(WORDS, size=3))
        row = {"id": number, "text": text if number % 50 else None, "age": chance.normal()}
        rows.append({**row, "label": _label(kind, topic)})
    return rows


def points(count: int, kind: str = "multiclass", width: int = 32, seed: int = 0) -> list[dict]:
    """Vectors around a centre for each topic, which float32 holds exactly. Some rows have none."""
    centres = np.random.default_rng(width).normal(size=(len(TOPICS), width)) * 3 / width**0.5
    chance, rows = np.random.default_rng(seed), []
    for number, topic in enumerate(chance.integers(len(TOPICS), size=count).tolist(), 1):
        vector = (centres[topic] + chance.normal(size=width)).astype(np.float32).tolist()
        row = {"id": number, "age": chance.normal(), "v": vector if number % 50 else None}
        rows.append({**row, "label": _label(kind, topic)})
    return rows
