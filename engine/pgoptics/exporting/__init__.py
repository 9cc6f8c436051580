"""Exporting labels and clusters to files and DataFrames."""
