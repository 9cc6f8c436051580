"""Parsing delimited text, and inferring column types from strings."""
