"""`--embed`, with a tiny encoder that the tests make, and with a real one where it is named."""

import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import unflip
from tests.logs import changed, delayed, lines_of, write
from tests.meaning.logs import KINDS, VOCABULARY, tickets, tiny_encoder, word_vectors
from unflip import Engine
from unflip.engine.scoring import predict_events
from unflip.features import sentences
from unflip.features.encoder import Encoder


@pytest.fixture
def tiny(tmp_path):
    return tiny_encoder(tmp_path / "tiny")


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    """A stand-in for the hub, with one model. Gives the files that it was asked for."""
    asked, hub, cache = [], Path(tiny_encoder(tmp_path / "hub")), tmp_path / "cache"

    def download(name, file):
        asked.append(file)
        if name != "some/tiny" or not (hub / file).exists():
            raise FileNotFoundError(file)
        (cache / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(hub / file, cache / file)

    def cached(name, file):
        return str(cache / file) if name == "some/tiny" and (cache / file).exists() else None

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    return asked


def test_an_event_gets_the_mean_of_the_tokens_of_its_texts_at_length_one(tiny):
    encoder = Encoder(embed=tiny, reads_vectors=True)
    event = {"a": "cards1 cards2 fees3", "b": "loans7 loans8 strange", "kind": "fees9", "n": 2}
    tokens = "cards1 cards2 fees3 loans7 loans8 [UNK]".split()  # noqa: SIM905
    mean = word_vectors()[list(map(VOCABULARY.index, tokens))].mean(axis=0)
    found = encoder.encode_one(event, learn=True).vectors
    np.testing.assert_allclose(found[0], mean / np.linalg.norm(mean), atol=1e-6)
    Path(tiny, "1_Pooling").mkdir()
    Path(tiny, "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    first = word_vectors()[VOCABULARY.index("cards1")]
    found = Encoder(embed=tiny, reads_vectors=True).encode_one(event, learn=True).vectors
    np.testing.assert_allclose(found[0], first / np.linalg.norm(first), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, ()) for kind in KINDS),
        ("binary", ("--learner", "unbiased")),
        ("binary", ("--kernel", "rbf")),
        ("multilabel", ("--learner", "nmld")),
    ],
)
def test_meaning_tells_words_that_were_never_seen(cli, tiny, kind, options):
    log, metric = write("a.jsonl", tickets(600, kind)), "accuracy"
    metric = "average_precision" if kind == "multilabel" else metric
    words, meaning = (
        cli.replay(log, *options, *more)["metrics"]["observed"][metric]
        for more in ([], ["--embed", tiny])
    )
    assert words < 0.8 and meaning > (0.85 if "rbf" in options else 0.9)


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_restarts_change_nothing(tiny, kind, tmp_path):
    rows = delayed(tickets(400, kind), 25)
    expected, found = Engine(embed=tiny, task=kind).process(rows), []
    engine = Engine(embed=tiny, task=kind)
    for start in range(0, len(rows), 149):
        found += engine.process(rows[start : start + 1])
        found += engine.process(rows[start + 1 : start + 149])
        engine.save(tmp_path / "model")
        engine = Engine.open(tmp_path / "model")
    assert found == expected


def test_a_saved_model_scores_alike_everywhere(cli, monkeypatch):
    tiny_encoder("tiny")
    cli.replay(write("a.jsonl", tickets(300)), "--embed", "tiny", "--save", "model")
    events = tickets(20, seed=1)
    cli("predict", "model", write("b.jsonl", events), "--predictions", "p.jsonl", "--explain", 1)
    written = lines_of("p.jsonl")
    assert [it["prediction"] for it in written] == [it["label"] for it in events]
    assert {it["reasons"][0]["feature"] for it in written} == {"meaning of text"}
    monkeypatch.chdir("tiny")
    model = unflip.load("../model")
    unflip.save(model, "../again")
    for it in model, pickle.loads(pickle.dumps(model)), unflip.load("../again"):
        for event, row in zip(events, written, strict=True):
            assert it.predict_proba_one(event) == pytest.approx(row["probabilities"])


def test_a_model_refuses_another_encoder_and_takes_its_own_from_anywhere(cli, tiny):
    log, other = write("a.jsonl", tickets(100)), tiny_encoder("other", seed=1)
    run = "run", log, "--state", "state", "--listen", "off"
    cli(*run, "--embed", tiny, "--max-events", 50)
    for command in run, ("predict", "state", log), ("replay", log, "--from", "state"):
        assert "checksum" in cli.refusal(*command, "--embed", other)
    shutil.move(tiny, "moved")
    assert "Give --embed" in cli.refusal("predict", "state", log)
    assert "meaning of text" in cli("inspect", "state").out
    assert cli.json(*run, "--embed", "moved")["learned"] == 100
    tiny_encoder("moved", seed=2)
    assert "checksum" in cli.refusal(*run)
    cli.replay(log, "--save", "words")
    assert "made without --embed" in cli.refusal("predict", "words", log, "--embed", other)


def test_only_the_option_downloads(cli, downloads):
    log = write("a.jsonl", tickets(50))
    assert "--embed" in cli("replay", log).out and not downloads
    assert "--embed" not in cli("replay", log, "--embed", "some/tiny", "--save", "model").out
    assert "onnx/model.onnx" in downloads
    downloads.clear()
    cli("replay", log, "--embed", "some/tiny")
    shutil.rmtree("cache")
    assert "to download it" in cli.refusal("predict", "model", log)
    assert not downloads
    assert cli("predict", "model", log, "--embed", "some/tiny").out.count("\n") == 50
    assert "no such folder" in cli.refusal("replay", log, "--embed", "some/other")


def test_what_cannot_work_is_refused_by_name(cli, tiny, monkeypatch):
    log = write("a.jsonl", changed(tickets(50, "binary"), p=lambda _: 0.5))
    assert "--embed is for" in cli.refusal("replay", log, "--embed", tiny, "--score", "p")
    Path(tiny, "onnx/model.onnx").write_bytes(b"damaged")
    assert "no working sentence encoder" in cli.refusal("replay", log, "--embed", tiny)
    assert "needs tokenizer.json" in cli.refusal("replay", log, "--embed", ".")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, sentences.__name__)
    monkeypatch.delattr(unflip.features, "sentences")
    assert "unflip[text]" in cli.refusal("replay", log, "--embed", tiny)


def test_a_log_without_text_gets_a_warning(cli, tiny):
    log = write("a.jsonl", changed(tickets(50), text=lambda _: None))
    assert "no_text" in cli.replay(log, "--embed", tiny)["warning_codes"]


def test_each_text_is_encoded_once_and_outside_the_locks(tiny, monkeypatch):
    encode, texts, waits = sentences.SentenceEncoder._encode, [], []

    def watched(self, text):
        def look():
            for lock in job.lock, job.encoder_lock:
                waits.append(not lock.acquire(timeout=1) or lock.release())

        if text.count(" ") > 1:
            texts.append(text)
            looker = threading.Thread(target=look)
            looker.start()
            looker.join()
        return encode(self, text)

    monkeypatch.setattr(sentences.SentenceEncoder, "_encode", watched)
    engine, rows, new = Engine(embed=tiny, task="multiclass"), tickets(30), tickets(5, seed=1)
    job = engine._job
    engine._task_guess = None
    engine.process(rows + rows)
    engine.process(rows)
    assert len(predict_events(job, new).predictions) == 5
    assert sorted(texts) == sorted(row["text"] for row in rows + new)
    assert waits and not any(waits)


@pytest.mark.skipif(
    "UNFLIP_TEST_ENCODER" not in os.environ, reason="UNFLIP_TEST_ENCODER is not set"
)
def test_a_real_encoder_knows_paraphrases_whatever_their_batch():
    taught = {
        "card": ["My card was stolen", "I lost my debit card", "Somebody took my credit card"],
        "weather": ["Will it rain today", "How hot is it outside", "Is snow coming this week"],
    }
    asked = {"wallet pinched, visa gone": "card", "sunny forecast for tomorrow?": "weather"}
    rows = [{"text": texts[at], "label": name} for at in range(3) for name, texts in taught.items()]
    engine = Engine(embed=os.environ["UNFLIP_TEST_ENCODER"], task="multiclass")
    engine.process(rows * 2)
    found = engine.predict([{"text": text} for text in asked])
    assert [it["prediction"] for it in found] == list(asked.values())
    encoder = engine.model.encoder.meaning.load()
    together = encoder.encode([*asked, "word " * 100_000])
    np.testing.assert_array_equal(together[:2], [encoder._encode(text) for text in asked])
