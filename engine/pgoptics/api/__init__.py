"""The Python API: typed signatures over the packages below. The command line calls it."""
