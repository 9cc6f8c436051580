"""The decorators and compiler options of all kernels.

A kernel cannot use a name bound by `lazy import`: numba reads a function's globals without resolving them.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numba.extending
import numpy as np

from pgoptics.kernels.compilation.cache import find_cache_directory

# Without numba's runtime (NRT) a kernel cannot allocate, so all memory comes from the budgeted allocator, and no time
# is spent on reference counts. fastmath stays off: it would reorder sums and remove the comparisons with infinity.
KERNEL_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE_OPTIONS: Any = KERNEL_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}

# Casts for use in kernels. One integer type for all arguments means one specialization of each inlined function, and
# an unsigned index omits numba's wraparound check for a negative one.
signed: Any = np.int64
unsigned: Any = np.uint64
intrinsic: Any = numba.extending.intrinsic


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that Python calls. It is compiled on its first call, and cached on disk."""
    config: Any = numba.config
    cache_directory = find_cache_directory()
    # numba reads this global setting at decoration time. It is restored for other libraries in the process.
    original_directory = config.CACHE_DIR
    config.CACHE_DIR = str(cache_directory)
    try:
        return cast(Function, numba.njit(cache=cache_directory is not None, **KERNEL_OPTIONS)(function))
    finally:
        config.CACHE_DIR = original_directory


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that only kernels call. It is inlined into them, and has no Python entry point."""
    return cast(Function, numba.njit(**INLINE_OPTIONS)(function))
