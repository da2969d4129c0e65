"""A sentence encoder on ONNX Runtime, from a folder or from the Hugging Face hub."""

import hashlib
import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from unflip.features.batch import Vectors
from unflip.options.declaring import mention
from unflip_records.errors import InputError

try:
    import onnxruntime
    from tokenizers import Tokenizer
except ImportError as error:
    raise InputError(f"{mention('embed')} needs: pip install 'unflip[text]'") from error

log = logging.getLogger("unflip")

_NETWORKS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256  # unless the tokenizer has a limit of its own
_LETTERS_PER_TOKEN = 16  # far more than any real text has, so the rest need not be split
_CACHED_TEXTS = 1 << 14
_MOST_THREADS = 16


class SentenceEncoder:
    """Turns each text into a vector of length 1. Any thread may use it.

    Texts go through the network one at a time, on a thread for each core. That is no slower than
    batches, in which a quantized network's result would depend on the other texts.
    """

    def __init__(self, folder: Path) -> None:
        network, words, pooling = _files_in(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self._inputs = [it.name for it in self._session.get_inputs()]
        outputs = [it.name for it in self._session.get_outputs()]
        self._outputs = ["sentence_embedding"] if "sentence_embedding" in outputs else outputs[:1]
        self._is_by_first_token = bool(json.loads(pooling or "{}").get("pooling_mode_cls_token"))
        self._tokenizer = Tokenizer.from_buffer(words)
        tokens = (self._tokenizer.truncation or {}).get("max_length", _MOST_TOKENS)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(tokens)
        self._letters = _LETTERS_PER_TOKEN * tokens
        self._cached = lru_cache(_CACHED_TEXTS)(self._encode)
        self.width = len(self._encode("a"))

    def encode(self, texts: list[str]) -> Vectors:
        """A row for each text, with zeros for an empty one."""
        texts = [text[: self._letters] for text in texts]
        distinct = list(dict.fromkeys(filter(None, texts)))
        if (threads := min(len(distinct), os.cpu_count() or 1, _MOST_THREADS)) > 1:
            with ThreadPoolExecutor(threads, "unflip-embed") as pool:
                found = dict(zip(distinct, pool.map(self._cached, distinct), strict=True))
        else:
            found = {text: self._cached(text) for text in distinct}
        found[""] = np.zeros(self.width, np.float32)
        return np.array([found[text] for text in texts]).reshape(len(texts), self.width)

    def _encode(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids or [0]], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        [[found]] = self._session.run(self._outputs, {name: given[name] for name in self._inputs})
        if found.ndim == 2:  # a row for each token
            found = found[0] if self._is_by_first_token else found.mean(axis=0)
        vector: Vectors = found.astype(np.float32)
        length = np.linalg.norm(vector)
        return vector / length if 0 < length < np.inf else np.zeros_like(vector)


def _network_in(folder: Path) -> Path | None:
    found = (folder / name for name in _NETWORKS if (folder / _TOKENIZER).is_file())
    return next(filter(Path.is_file, found), None)


def _files_in(folder: Path) -> tuple[bytes, bytes, bytes]:
    """All that decides the vectors: the network, the tokenizer, and any word on the pooling."""
    if not (network := _network_in(folder)):
        raise InputError(f"{folder} needs {_TOKENIZER}, and model.onnx or onnx/model.onnx.")
    pooling = (folder / _POOLING).read_bytes() if (folder / _POOLING).is_file() else b""
    return network.read_bytes(), (folder / _TOKENIZER).read_bytes(), pooling


def _stamp_of(folder: Path) -> tuple[tuple[int, int], ...]:
    files = (folder / name for name in (*_NETWORKS, _TOKENIZER, _POOLING))
    return tuple((it.stat().st_mtime_ns, it.stat().st_size) for it in files if it.is_file())


def checksum_of(folder: Path) -> str:
    """The SHA-256 of the encoder's files."""
    return _checksum(folder, _stamp_of(folder))


def encoder_in(folder: Path) -> SentenceEncoder:
    """The folder's encoder, which the jobs of a process share while its files stay the same."""
    return _opened(folder, _stamp_of(folder))


@lru_cache(maxsize=8)
def _checksum(folder: Path, stamp: object) -> str:
    return hashlib.sha256(b"".join(_files_in(folder))).hexdigest()


@lru_cache(maxsize=2)
def _opened(folder: Path, stamp: object) -> SentenceEncoder:
    try:
        return SentenceEncoder(folder)
    except InputError:
        raise
    except Exception as error:  # neither library has a type for its errors
        raise InputError(f"{folder} is no working sentence encoder: {error!s:.200}") from error


def folder_of(name: str, *, may_download: bool) -> Path | None:
    """The folder of this name, or else the hub's model in its cache. None if it is not there."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser().absolute()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with suppress(ValueError):  # no name of the hub's
        cached = try_to_load_from_cache(name, _TOKENIZER)
        if isinstance(cached, str) and _network_in(Path(cached).parent):
            return Path(cached).parent
    if not may_download:
        return None
    try:
        folder = Path(hf_hub_download(name, _TOKENIZER)).parent
    except (OSError, ValueError) as error:
        raise InputError(
            f"{mention('embed')} {name}: there is no such folder, and the Hugging Face hub gave no "
            f"such model: {str(error).splitlines()[0]}"
        ) from error
    log.info("Downloading %s from the Hugging Face hub.", name)
    for file in _POOLING, *_NETWORKS:
        with suppress(OSError):
            hf_hub_download(name, file)
        if _network_in(folder):
            return folder
    raise InputError(f"{mention('embed')} {name}: the hub gave no model.onnx or onnx/model.onnx.")
