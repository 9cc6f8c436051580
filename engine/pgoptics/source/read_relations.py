"""Finding the published tables that a source reads, so that a run never replaces its own input."""

from pgoptics.db.connection import Connection

# A transaction keeps the lock on every table that it has read, through a view, the filter, a policy or a function.
# optics.publication is not used, because the source can be in a database without the optics schema.
_SELECT_READ_RELATIONS = """
SELECT DISTINCT format('%I.%I', nspname, relname)
FROM pg_locks
JOIN pg_class AS class ON class.oid = relation
JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
WHERE pid = pg_backend_pid() AND (
    relkind = 'm'
    OR relkind = 'r' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = class.oid AND attname = 'stable_id')
)
ORDER BY 1
"""


def list_read_relations(connection: Connection) -> list[str]:
    """Return the names of the relations that this transaction has read, and that can be or copy a published table."""
    return [name for (name,) in connection.execute(_SELECT_READ_RELATIONS)]
