"""The columns that supply a row's coordinates: a geometry, or several numeric columns."""
