"""Writing clusters to label and cluster tables, and assigning new rows to published clusters."""
