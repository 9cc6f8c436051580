"""The Alembic revisions, migration hooks, SQL functions and views of the optics schema."""
