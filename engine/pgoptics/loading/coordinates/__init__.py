"""Finding, parsing and validating the coordinates of a dataset."""
