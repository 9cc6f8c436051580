"""PostgreSQL access that is independent of the optics schema: connections, settings, the catalog and bulk fetches."""
