"""Loading a file or a DataFrame into a new table."""
