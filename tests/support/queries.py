"""Running SQL in tests. `target` is a connection, or a DSN to connect to for one statement."""

from contextlib import nullcontext

import psycopg


def execute_query(target, statement, values=None):
    """Return the rows of `statement`, or None if it has no result set."""
    with psycopg.connect(target, autocommit=True) if isinstance(target, str) else nullcontext(target) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None


def fetch_scalar(target, statement, values=None):
    [(value,)] = execute_query(target, statement, values)
    return value


def fetch_status(target, name):
    """Return the state and the error of a run name."""
    [row] = execute_query(target, t"SELECT state, error FROM optics.status WHERE name = {name}")
    return row


def list_orphaned_tables(target):
    """Return the tables, the ordering rows and the group rows that belong to no finished run."""
    query = """
    SELECT relname::text
    FROM pg_class
    WHERE relnamespace = 'optics'::regnamespace AND relkind IN ('r', 'p') AND relname ~ '^ordering_'
        AND split_part(relname, '_', 2) NOT IN (SELECT id::text FROM optics.run WHERE state = 'done')
    UNION
    SELECT 'groups of ' || id FROM optics.run_group JOIN optics.run ON id = run_id WHERE state <> 'done'
    UNION
    SELECT 'rows of ' || run_id
    FROM optics.ordering
    WHERE run_id NOT IN (SELECT id FROM optics.run WHERE state = 'done')
    """
    return execute_query(target, query)


def is_waiting_for_lock(target, application_name="pgoptics %"):
    query = t"""
    SELECT count(*) > 0
    FROM pg_stat_activity
    WHERE datname = current_database() AND application_name LIKE {application_name} AND wait_event_type = 'Lock'
    """
    return fetch_scalar(target, query)
