"""Alembic runs offline: it renders the revisions as SQL, which pgoptics.store.migration puts in its script."""

from alembic import context

context.configure(
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},  # does not escape %
    literal_binds=True,
    transactional_ddl=False,  # the whole script is one transaction
    version_table_schema="optics",
)
context.run_migrations()
