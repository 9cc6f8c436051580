"""Validating the user's filter, and making its result repeatable."""

import re

import psycopg
from psycopg import sql

from pgoptics.db.catalog import Relation
from pgoptics.db.connection import Connection
from pgoptics.db.error_translation import translate_database_error
from pgoptics.errors import InputError
from pgoptics.messages import Option

_CLOCK_KEYWORD_TYPES = frozendict(
    current_date="date", current_time="timetz", localtime="time", localtimestamp="timestamp"
)
# String literals, quoted identifiers and comments are matched first, so that a clock function inside one is unchanged.
_TOKEN = re.compile(
    r"""
    \be'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | --[^\n]* | /\*.*?\*/
    | (?<![\w.$]) (?:
        (?P<function>(?:pg_catalog\.)?(?:now|(?:transaction|statement|clock)_timestamp)) \s*\(\s*\)
        | (?P<keyword>current_timestamp|current_date|current_time|localtimestamp|localtime) (?![\w$])
          \s*(?P<precision>\(\s*\d\s*\))?
    )
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def prepare_where_clause(connection: Connection, relation: Relation, where: str) -> str:
    """Validate the condition `where`, and return it with each clock function replaced by a constant.

    Every tile, and any later verification, then selects the same rows.
    """
    [(timestamp,)] = connection.execute("SELECT to_json(now()) #>> '{}'")
    where_sql = replace_clock_functions(where, timestamp)
    condition = sql.SQL(where_sql)
    try:
        # Only a single complete condition parses both with and without parentheses. Binary results require the
        # extended protocol, which rejects multiple statements.
        for clause in (t"{condition:q}\n", t"({condition:q}\n)"):
            connection.execute(t"SELECT FROM {relation.identifier:i} WHERE {clause:q} LIMIT 0", binary=True)
    except psycopg.Error as error:
        translated_error = translate_database_error(error)
        if isinstance(translated_error, InputError):
            raise InputError(t"{Option.WHERE} is not a valid condition: {translated_error.message}") from error
        raise translated_error from error
    return where_sql


def replace_clock_functions(where: str, timestamp: str) -> str:
    """Replace `now()` and the other SQL clock functions in `where` by `timestamp`, cast to the function's type."""

    def replace_token(token: re.Match[str]) -> str:
        if not (token["function"] or token["keyword"]):
            return token[0]
        type_name = _CLOCK_KEYWORD_TYPES.get((token["keyword"] or "").lower(), "timestamptz")
        result_type = sql.SQL(type_name + (token["precision"] or ""))
        return sql.as_string(t"({timestamp:l}::timestamptz::{result_type:q}) ")

    return _TOKEN.sub(replace_token, where).strip()
