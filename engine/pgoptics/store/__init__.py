"""The optics schema: its migration, the rows of optics.run, ordering partitions, locks and retention."""
