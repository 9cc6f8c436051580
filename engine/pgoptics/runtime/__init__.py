"""Process-level services: threads, cancellation, budgeted memory, system limits and atomic files."""
