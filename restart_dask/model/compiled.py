"""How the package's inner loops are compiled.

Kernels are serial and release the GIL, so Dask's threads are the only parallelism. Code that
allocates nothing need count no references to its arrays, which in a call for each node would cost
as much as the work.
"""

# mypy: allow-untyped-calls

import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile on first use and keep the result on disk."""
    return _cached(function)


def lean(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `compiled`, for a kernel that neither allocates nor returns an array."""
    return _cached(function, _nrt=False)


def step(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a lean function that only kernels call. It becomes machine code only as part of them."""
    return _jit(function, **_STEP)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a step so short that, as a call, it would spend half its time passing arrays."""
    return _jit(function, **_STEP, forceinline=True)


def _count_trailing_zeros(_typing_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


trailing_zeros = cast("Callable[[int], int]", intrinsic(_count_trailing_zeros))
"""For kernels: the place of the lowest bit that is set, in one instruction."""


def _prefetch(_typing_context: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(it) for it in (0, 3, 1)]  # To read, keep close, and as data.
        kind = ir.FunctionType(ir.VoidType(), [it.type for it in (address, *hints)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind),
            [address, *hints],
        )

    return numba.void(array, place), generate


prefetch = cast("Callable[[Any, int], None]", intrinsic(_prefetch))
"""For kernels: start to load a place of an array into the cache. It may lie past the end."""

wide = cast("Callable[[Any], int]", np.int64)
"""For kernels: widens an argument, since a step is compiled anew for each type of integer."""

index = cast("Callable[[Any], int]", np.uint64)
"""For kernels: an index that is not negative, which spares the test for counting from the end."""


def _jit(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    return cast("Callable[_P, _R]", numba.njit(function, **options))


def _cached(function: Callable[_P, _R], **options: Any) -> Callable[_P, _R]:
    kernel = _jit(function, nogil=True, **options)
    # It raises if neither the package's folder nor the user's cache can be written.
    with suppress(RuntimeError, OSError):
        vars(kernel)["_cache"] = _QuickCache(function)
    return kernel


class _QuickCache(FunctionCache):
    """Loads a kernel without first importing the rest of the compiler, and SciPy's BLAS with it.

    The kernel is stale once a module from which its own takes a function or a class has changed.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Numba looks only at the kernel's own file, and only after it has unpickled the old types.
        used = {getattr(it, "__module__", None) or "" for it in function.__globals__.values()}
        own = (sys.modules[it] for it in sorted(used) if it.startswith("restart_dask."))
        stamps = [Path(inspect.getfile(module)).stat().st_mtime_ns for module in own]
        self._cache_file._version = f"{numba.__version__} {stamps}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _StepLibrary(JITCodeLibrary):
    """Numba would optimise and assemble each step by itself, and then again in each caller."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _StepCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")
        return super().define_pipelines()


_STEP = {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": _StepCompiler}


class _FirstUse(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _explain_the_wait()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. Later runs will be quicker.")


event.register("numba:compile", _FirstUse())
