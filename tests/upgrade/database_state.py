"""Everything that a role can read from a database, as JSON: `python -m upgrade.database_state DSN`.

Both versions run this module, so it may use only the interfaces that the release documents. It writes nothing.
"""

import dataclasses
import json
import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import psycopg
from psycopg import sql

import pgoptics
from support.released import Installation
from upgrade.digests import hash_frame, hash_query

_TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
_MAX_FULL_READ_ROWS = 10_000
# data_age depends on the current time. The other two are the columns of optics.publication that the migration drops.
_IGNORED_COLUMNS = frozenset({"data_age", "labels", "clusters"})
_USER_RELATIONS = """
SELECT relname::text
FROM pg_class
WHERE relnamespace = 'public'::regnamespace
    AND relkind IN ('r', 'v', 'm')
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
"""


def run_module(installation: Installation, module: str, *arguments: object) -> str:
    """Run a module of this directory with one version of pgoptics, and return its output."""
    search_path = [*installation.variables.get("PYTHONPATH", "").split(os.pathsep), str(_TESTS_DIRECTORY)]
    python_path = os.pathsep.join(filter(None, search_path))
    return installation.run_python("-P", "-m", module, *arguments, PYTHONPATH=python_path).stdout


def read_state(installation: Installation, dsn: str) -> dict[str, object]:
    """Return what `installation` reads from the database, through SQL and through the Python API."""
    return json.loads(run_module(installation, "upgrade.database_state", dsn))


def hash_relation(connection: psycopg.Connection, schema: str, name: str) -> dict[str, object]:
    """Hash a table or view, except for `_IGNORED_COLUMNS`."""
    description = connection.execute(t"SELECT * FROM {schema:i}.{name:i} LIMIT 0").description
    column_names = [column.name for column in description if column.name not in _IGNORED_COLUMNS]
    select_list = sql.SQL(", ").join(map(sql.Identifier, column_names))
    return hash_query(connection, t"SELECT {select_list:q} FROM {schema:i}.{name:i}", column_names[:2])


def collect_sql_state(connection: psycopg.Connection) -> dict[str, object]:
    relations = [("optics", name) for name in ("run", "run_group", "ordering", "publication", "status")]
    relations += [("public", name) for (name,) in connection.execute(_USER_RELATIONS)]
    state = {f"{schema}.{name}": hash_relation(connection, schema, name) for schema, name in relations}
    finished_runs = connection.execute("SELECT id, name, eps, n_points FROM optics.run WHERE state = 'done'")
    for run_id, name, eps, point_count in finished_runs.fetchall():
        calls = {"dbscan": t"optics.dbscan({run_id:l}, {min(eps / 2, 60):l})"}
        if point_count <= _MAX_FULL_READ_ROWS:
            for function in ("xi", "xi_tree", "hdbscan", "hdbscan_tree"):
                calls[function] = t"optics.{function:i}({run_id:l})"
        for function, call in calls.items():
            key_column = "cluster_id" if function.endswith("_tree") else "position"
            state[f"{function} of {name}"] = hash_query(connection, t"SELECT * FROM {call:q}", [key_column])
    return state


def collect_api_state(database: pgoptics.Database) -> dict[str, object]:
    state = {}
    for record in database.runs():
        state[record.name] = {
            "record": {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
        }
        if record.state == "done":
            state[record.name] |= collect_run_state(database.get_run(record.name))
    return state


def collect_run_state(run: pgoptics.Run) -> dict[str, object]:
    if run.record.n_points > _MAX_FULL_READ_ROWS:
        return {"verify": run.verify(2)}
    frames = {
        "ordering": run.ordering(),
        "dbscan": run.dbscan(min(run.record.eps / 2, 60)),
        "xi": run.xi(),
        "xi_tree": run.xi_tree(),
        "hdbscan": run.hdbscan(),
        "hdbscan_tree": run.hdbscan_tree(),
    }
    state = {name: hash_frame(frame) for name, frame in frames.items()} | {"suggest": run.suggest()}
    if run.record.where_sql is None:  # only the role that wrote a filter may execute it again
        state |= {"verify": run.verify(20), "skipped keys": [key for key, _ in run.skipped()]}
    return state


def encode_json_value(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def main() -> None:
    dsn = sys.argv[1]
    logging.getLogger("pgoptics").setLevel(logging.ERROR)
    with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as connection:
        state = {"SQL": collect_sql_state(connection), "Python": collect_api_state(pgoptics.connect(dsn))}
    json.dump(state, sys.stdout, default=encode_json_value)


if __name__ == "__main__":
    main()
