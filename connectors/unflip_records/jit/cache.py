"""Numba's cache of machine code, keyed on all the sources that a loop was compiled from."""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_OWN_IMPORT = re.compile(rb"\nfrom (unflip[\w.]*) import (\([^)]*\)|.*)")


class SourceCache(FunctionCache):
    """One loop's cache. Numba's own key covers one file, and so misses a step from another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _fingerprint(function.__module__)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # The disk is full or read-only, and the loop runs all the same.
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):
    """A loop's files in the cache. A damaged one counts as missing, and so is written anew.

    Numba writes the index before the code, so a full disk can leave a new index that points to old
    code. Each entry therefore says what it was compiled from, under a checksum.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = self._dump((self._source_stamp, self._version, key, data))
        super().save(key, (hashlib.sha256(entry).digest(), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A damaged pickle can raise anything.
            checksum, entry = super().load(key)
            if checksum == hashlib.sha256(entry).digest():
                *origin, data = pickle.loads(entry)
                if origin == [self._source_stamp, self._version, key]:
                    return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


@cache
def _fingerprint(module: str) -> str:
    """A digest of a module's source and of all of unflip's that it imports, however indirectly."""
    digests: dict[str, bytes] = {}
    waiting = [module, __package__]
    while waiting:
        name = waiting.pop()
        if name not in digests and (path := getattr(sys.modules.get(name), "__file__", None)):
            digests[name], imports = _read(path)
            waiting += imports
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@cache
def _read(path: str) -> tuple[bytes, list[str]]:
    """A file's digest, and every name that its top-level imports may give a module."""
    source, imports = Path(path).read_bytes(), []
    for package, names in _OWN_IMPORT.findall(b"\n" + source):
        imports += [package, *(b"%s.%s" % (package, it) for it in re.findall(rb"\w+", names))]
    return hashlib.sha256(source).digest(), [name.decode() for name in imports]
