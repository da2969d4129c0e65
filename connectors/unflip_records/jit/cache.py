"""Machine code on disk, valid only for the sources that it was compiled from."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import CodeLibrary, JITCodeLibrary
from numba.core.compiler import compile_result

_OWN_IMPORT = re.compile(rb"\nfrom (unflip[\w.]*) import (\([^)]*\)|.*)")


class _StoredLibrary(JITCodeLibrary):
    """Machine code from disk. Its bitcode is parsed only if a new loop calls this one."""

    _finalized = True

    def __init__(self, codegen: Any, stored: tuple[str, str, tuple[bytes, bytes]]) -> None:
        name, _, (machine_code, self._bitcode) = stored
        CodeLibrary.__init__(self, codegen, name)
        codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(machine_code))

    def get_pointer_to_function(self, name: str) -> Any:
        return self._codegen._engine.get_function_address(name)

    def _get_module_for_linking(self) -> Any:
        return llvm.parse_bitcode(self._bitcode)


class _Format(CompileResultCacheImpl):
    """Leaves out the annotated source, and the steps' environments, which no loop reads."""

    def reduce(self, result: Any) -> Any:
        stored = result.library.serialize_using_object_code()
        result.fndesc.typemap = result.fndesc.calltypes = None
        return stored, result.fndesc, result.environment, result.signature

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        stored, descriptor, environment, signature = payload
        library = _StoredLibrary(target_context.codegen(), stored)
        return compile_result(
            target_context=target_context,
            typing_context=target_context.typing_context,
            library=library,
            environment=environment,
            entry_point=target_context.get_executable(library, descriptor, environment),
            fndesc=descriptor,
            signature=signature,
            objectmode=False,
            lifted=(),
            reload_init=[],
        )


class SourceCache(FunctionCache):
    """Numba's own key covers one file, and so misses a step or a constant from another."""

    _impl_class = _Format

    def __init__(self, function: Callable[..., Any], source_stamp: str) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_stamp

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Loads without first setting up Numba's compiler, which takes a third of a short run."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


@cache
def fingerprint(module: str) -> str:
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
