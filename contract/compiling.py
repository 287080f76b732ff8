"""Numba's compiler, with a cache on disk that can neither run the wrong code nor stop a run.

Numba's own cache keeps all variants of a function behind one index, which it writes first and without a lock, and it
notices changes to one source file only. Here each variant is one file, which is written whole or not at all, and is
used only if its checksum matches both its content and today's sources. A cache that cannot be read or written costs
the time to compile. Every private name of Numba's compiler is used here, and nowhere else.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from numba.core import compiler, config, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from contract.background import NotCompiled, may_skip_compiling
from contract.interrupts import uninterrupted

_PACKAGE = Path(__file__).resolve().parent
_COMPILED_IN = "algebra", "program", "machines/numba", "machines/cuda", "planning", "relaxation"
"""The folders whose functions and constants end up in machine code."""


@cache
def _sources() -> bytes:
    files = sorted(file for folder in _COMPILED_IN for file in (_PACKAGE / folder).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def _folders() -> list[Path]:
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "tensorve")]
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "__pycache__", *([Path(home, "tensorve")] if os.path.isabs(home) else [])]


class Entry:
    """The place of one thing that has been compiled. `variant` is all that it depends on apart from the sources."""

    def __init__(self, name: str, *variant: object) -> None:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, str(_PACKAGE)
        self._key = repr((name, variant, versions)).encode()
        self._name = f"{name}-{hashlib.sha256(self._key).hexdigest()[:24]}.kernel"

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._key + _sources() + content).digest()

    def read(self) -> bytes | None:
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / self._name).read_bytes()
                if stored[:32] == self._checksum(stored[32:]):
                    return stored[32:]
        return None

    def write(self, content: bytes) -> None:
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as own:
                    Path(own, self._name).write_bytes(self._checksum(content) + content)
                    Path(own, self._name).replace(folder / self._name)
                return


class _Cache:
    """What a dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, name: str, *variant: object) -> None:
        self.name, self.variant = name, variant

    def _entry(self, signature: Any, context: Any) -> Entry:
        arguments = getattr(signature, "args", signature)
        return Entry(self.name, self.variant, list(map(str, arguments)), context.codegen().magic_tuple())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache loads all that it needs to compile, which takes longer than to import it.
        rtsys.initialize(context)
        content = self._entry(signature, context).read()
        if not content and may_skip_compiling():
            raise NotCompiled(
                f"{self.variant[0]}:{self.name}", tuple(getattr(signature, "args", signature)), _folders()
            )
        return content and compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            self._entry(signature, result.target_context).write(serialize.dumps(result._reduce()))


def kernel(function: Callable[..., Any], *variant: object, **options: Any) -> Any:
    """`numba.njit`, cached. `variant` tells apart the closures of one function."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher._compile_for_args = uninterrupted()(dispatcher._compile_for_args)
    dispatcher._cache = _Cache(function.__name__, function.__module__, variant)
    # Read now, so that an upgrade while this process runs cannot file the old code under the new sources.
    _sources()
    return dispatcher


class _OnlyLinked(compiler.Compiler):
    """Numba optimises each function and makes machine code of it, with all that it calls, so the innermost loops of a
    kernel would be compiled once for each level above them. This keeps a function's LLVM for its callers alone."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        library = self.state.library = self.state.targetctx.codegen().create_library("part")
        library.enable_object_caching()

        def set_aside() -> None:
            library._finalized = True
            library._shared_module = (whole := library._get_module_for_linking()).clone()
            # Numba writes to these.
            names = [own.name for own in whole.global_variables if "NumbaEnv" in own.name]
            library._final_module = llvm.parse_assembly(
                "\n".join(f'@"{name}" = common global i8* null' for name in names)
            )

        library._optimize_final_module = set_aside


def inlined(function: Callable[..., Any], pipeline: Any = _OnlyLinked) -> Any:
    """A part of a kernel. It allocates nothing, and so counts no references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(function, nogil=True, error_model="numpy", pipeline_class=pipeline, **options)


def kernel_without_allocation(function: Callable[..., Any], *variant: object) -> Any:
    return kernel(function, *variant, _nrt=False)


@contextmanager
def for_scalar_threads() -> Iterator[None]:
    """Code for a GPU must not be vectorised for this CPU. No other thread compiles meanwhile."""
    with global_compiler_lock:
        usual, config.LOOP_VECTORIZE = config.LOOP_VECTORIZE, 0
        try:
            yield
        finally:
            config.LOOP_VECTORIZE = usual


def llvm_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, str]:
    """The LLVM module of a part of a kernel, and its name there. It takes two pointers before its own arguments."""
    dispatcher = inlined(function, compiler.Compiler)
    with for_scalar_threads():
        dispatcher.compile(arguments)
    return dispatcher.inspect_llvm(arguments), dispatcher.overloads[arguments].fndesc.mangled_name
