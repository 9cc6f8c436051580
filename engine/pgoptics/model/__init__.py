"""Immutable value types that every package shares: options, records, results, units and coordinate systems."""
