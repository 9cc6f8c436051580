"""SIMD operations, processor intrinsics, sorting and string arrays."""
