"""The rows of `optics.ordering`: the values that they keep of the source, and their encoding for COPY."""
