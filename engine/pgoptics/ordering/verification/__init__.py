"""Checking a stored ordering against the distances of PostGIS."""
