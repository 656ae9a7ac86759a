"""The compiler's options, set once."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from .cache import cache_on_disk

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
# Unsigned, so that Numba need not allow for counting from the end.
Indices: TypeAlias = NDArray[np.uint32]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Spelled out because a callee would otherwise inherit its caller's flags.
    "fastmath": False,
    # Without Numba's runtime a kernel counts no references, and one that allocates won't compile.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def _not_compiled(*arguments: Any) -> Any:
    # The kernels' vectors exist only in compiled code, so Python cannot stand in.
    raise ImportError(
        "fastsb's solvers must be compiled, and NUMBA_DISABLE_JIT forbids that: "
        "unset it, and start Python again"
    )


def kernel(function: Function) -> Function:
    """Compile an entry point, to be called from Python and cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _not_compiled)
    # Numba's cache misses edits to callees in other files, but it is keyed on this name.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.jit(**_OPTIONS)(function)
    cache_on_disk(compiled)
    return compiled


def step(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return numba.jit(**_OPTIONS, no_cpython_wrapper=True)(function)


def glue(function: Function) -> Function:
    """Paste a few lines into their callers. A step would compile all that they call anew."""
    return numba.jit(**_OPTIONS, inline="always")(function)


def inlined(function: Function) -> Function:
    """Compile a step into its callers. Passing a tableau costs more than most steps do."""
    options = _OPTIONS | {"fastmath": {"contract"}}
    return numba.jit(**options, no_cpython_wrapper=True, forceinline=True)(function)
