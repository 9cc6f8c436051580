"""Arrays under a memory budget. An array that does not fit is memory-mapped from a spool file.

A spool file is unlinked from its creation, so no other process can open it, and the operating system frees it however
this process exits.
"""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgoptics.errors import PgopticsError
from pgoptics.messages import Option

Array = NDArray[Any]
type Shape = int | tuple[int, ...]

MIN_BUDGETED_BYTES = 32 * 1024  # few smaller arrays are live at once, and the budget's fixed overhead covers them
_MIN_MAPPED_BYTES = 2 * 1024 * 1024  # without a budget, smaller arrays come from the heap, which reuses freed blocks


class ArrayAllocator:
    """Allocates zeroed arrays, in memory up to `budget` bytes. An array's bytes are released when it is collected.

    `reserved_fraction` is the fraction of the budget that an allocation must leave free for arrays with a higher
    priority.
    """

    def __init__(self, budget: float = math.inf, spool_directory: Path | None = None) -> None:
        self.budget = budget
        self.spool_directory = spool_directory
        self.memory_bytes = 0
        self.spool_bytes = 0
        self.peak_spool_bytes = 0
        self._lock = threading.RLock()  # reentrant: the garbage collector can release an array while it is held

    def allocate_zeros(self, shape: Shape, dtype: DTypeLike, *, reserved_fraction: float = 0.0) -> Array:
        """Allocate an array in memory if it fits the budget, and otherwise in the spool."""
        array = self.allocate_in_memory(shape, dtype, reserved_fraction=reserved_fraction)
        if array is not None:
            return array
        byte_count = _count_bytes(shape, dtype)
        with self.translate_spool_errors(), self.create_spool_file() as file:
            # Reserve the blocks now: writing to a mapped page on a full disk raises SIGBUS, not OSError.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, byte_count)
            else:
                file.truncate(byte_count)
            self.add_spool_bytes(byte_count)
            return self.map_spool_file(file, byte_count, dtype).reshape(shape)

    def allocate_in_memory(self, shape: Shape, dtype: DTypeLike, *, reserved_fraction: float = 0.0) -> Array | None:
        """Allocate an array in memory, or return None if it does not fit the budget."""
        byte_count = _count_bytes(shape, dtype)
        if byte_count < (_MIN_MAPPED_BYTES if self.budget == math.inf else MIN_BUDGETED_BYTES):
            return np.zeros(shape, dtype)
        with self._lock:
            if self.memory_bytes + byte_count > self.budget * (1 - reserved_fraction):
                return None
            self.memory_bytes += byte_count
        # Unlike heap memory, a mapping returns to the operating system when it is freed. It also avoids the huge pages
        # that numpy requests, which can cost more than they save in a virtual machine with free page reporting.
        mapping = mmap.mmap(-1, byte_count, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        weakref.finalize(mapping, self._add_memory_bytes, -byte_count)
        return np.ndarray(shape, dtype, buffer=mapping)

    def prepare_random_access(self, array: Array) -> Array:
        """Return a spooled array copied to memory if it now fits, and otherwise with read-ahead disabled."""
        mapping = _find_spool_mapping(array)
        if mapping is None:
            return array
        copy = self.allocate_in_memory(array.shape, array.dtype)
        if copy is None:
            mapping.madvise(mmap.MADV_RANDOM)
            return array
        copy[...] = array
        return copy

    def create_spool_file(self) -> IO[bytes]:
        """Open a new unlinked file in the spool directory."""
        return tempfile.TemporaryFile(dir=self.spool_directory, prefix="pgoptics-")

    def map_spool_file(self, file: IO[bytes], byte_count: int, dtype: DTypeLike) -> Array:
        """Map the first `byte_count` bytes of `file` as a one-dimensional array."""
        mapping = _SpoolMapping(file.fileno(), byte_count)
        weakref.finalize(mapping, self.add_spool_bytes, -byte_count)
        return np.ndarray(byte_count // np.dtype(dtype).itemsize, dtype, buffer=mapping)

    def add_spool_bytes(self, byte_count: int) -> None:
        """Add `byte_count`, which may be negative, to the spool's recorded size."""
        with self._lock:
            self.spool_bytes += byte_count
            self.peak_spool_bytes = max(self.peak_spool_bytes, self.spool_bytes)

    def _add_memory_bytes(self, byte_count: int) -> None:
        with self._lock:
            self.memory_bytes += byte_count

    @contextmanager
    def translate_spool_errors(self) -> Iterator[None]:
        """Convert an `OSError` in the block to an error that names the spool directory."""
        try:
            yield
        except OSError as error:
            raise PgopticsError(
                f"cannot write the spool in '{self.spool_directory}' ({error.strerror})",
                hint=t"free space there, or choose another directory with {Option.SPOOL}",
            ) from error


class ArrayBuilder:
    """A one-dimensional array that several threads append to. It moves to the spool when it exceeds the budget."""

    def __init__(
        self, allocator: ArrayAllocator, dtype: DTypeLike, expected_size: float = 0, *, reserved_fraction: float = 0.0
    ) -> None:
        self.size = 0
        self._allocator = allocator
        self._dtype = np.dtype(dtype)
        self._expected_size = int(expected_size)
        self._reserved_fraction = reserved_fraction
        self._array: Array = np.zeros(0, dtype)
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append_values(self, values: Array) -> int:
        """Append `values`, and return the index of the first."""
        with self._lock, self._allocator.translate_spool_errors():
            start, stop = self.size, self.size + len(values)
            if self._file is None and stop > len(self._array):
                self._grow_capacity(max(stop, self._expected_size, 2 * start))
            if self._file is None:
                self._array[start:stop] = values
            else:
                self._write_values(self._file, values)
            self.size = stop
            return start

    def build_array(self) -> Array:
        """Return all appended values. The builder releases them, and must not be used afterwards."""
        array, self._array = self._array[: self.size], np.zeros(0, self._dtype)
        if self._file is None or not self.size:
            return array
        with self._allocator.translate_spool_errors(), self._file as file:
            file.flush()
            return self._allocator.map_spool_file(file, self.size * self._dtype.itemsize, self._dtype)

    def _grow_capacity(self, capacity: int) -> None:
        array = self._allocator.allocate_in_memory(capacity, self._dtype, reserved_fraction=self._reserved_fraction)
        if array is None:
            self._file = self._allocator.create_spool_file()
            weakref.finalize(self, _discard_file, self._file)
            self._write_values(self._file, self._array[: self.size])
            array = np.zeros(0, self._dtype)
        else:
            array[: self.size] = self._array[: self.size]
        self._array = array

    def _write_values(self, file: IO[bytes], values: Array) -> None:
        file.write(np.ascontiguousarray(values, self._dtype).view(np.uint8).data)
        self._allocator.add_spool_bytes(len(values) * self._dtype.itemsize)


class _SpoolMapping(mmap.mmap):
    """A mapping of a spool file, as distinct from an anonymous mapping."""


def _discard_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes the buffer, which fails again on a full disk
        file.close()


def _find_spool_mapping(array: Array) -> _SpoolMapping | None:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, _SpoolMapping) else None


def _count_bytes(shape: Shape, dtype: DTypeLike) -> int:
    return int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
