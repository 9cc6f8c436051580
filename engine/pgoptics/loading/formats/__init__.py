"""One reader per input format, each of which returns a `Dataset`."""
