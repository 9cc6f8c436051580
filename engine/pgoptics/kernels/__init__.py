"""The numba kernels: arrays in and arrays out, with no SQL and no I/O."""
