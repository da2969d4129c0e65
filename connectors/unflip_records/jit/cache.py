"""Machine code on disk, valid only for the sources that it was compiled from."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_OWN_IMPORT = re.compile(rb"^from (unflip[\w.]*) import (\([^)]*\)|.*)", re.M)


class SourceCache(FunctionCache):
    """Numba's own key covers one file, and so misses a step or a constant from another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file._source_stamp = fingerprint(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Loads without first setting up Numba's compiler, which takes a third of a short run."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        return None


@cache
def fingerprint(module: str) -> str:
    """A digest of a module's source and of all of unflip's that it imports, however indirectly."""
    digests: dict[str, bytes] = {}
    waiting = [module, __name__]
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
    for package, names in _OWN_IMPORT.findall(source):
        imports += [package, *(b"%s.%s" % (package, it) for it in re.findall(rb"\w+", names))]
    return hashlib.sha256(source).digest(), [name.decode() for name in imports]
