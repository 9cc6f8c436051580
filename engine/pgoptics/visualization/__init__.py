"""Plots of a run: the queries, a matplotlib figure, and an interactive page."""
