"""The command line. Large libraries are imported lazily, so that --help is fast."""
