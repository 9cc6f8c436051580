"""Compiling the kernels, caching their machine code, and loading it."""
