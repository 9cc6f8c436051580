"""Reading and running the examples in the documentation."""

import re
import shlex
import sys
from pathlib import Path

import psycopg

from pgoptics.cli.output import format_table
from support.processes import run_shell

PROJECT_ROOT = Path(__file__).resolve().parents[2]


def list_code_blocks(page):
    """Return (language, text) for each fenced block. `page` is absolute, or relative to the project's root."""
    text = (PROJECT_ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def list_examples(page, language):
    return [text for block_language, text in list_code_blocks(page) if block_language == language]


def run_examples(blocks, dsn, directory):
    """Run the sql, sh and python blocks in order. A text block is the expected output of the block before it."""
    output = None
    with psycopg.connect(dsn, autocommit=True) as connection:
        for language, text in blocks:
            if language == "sql":
                output = _run_sql(connection, text)
            elif language == "sh":
                output = [run_script(line, dsn, directory) for line in text.replace("\\\n", "").splitlines()][-1]
            elif language == "python":
                output = run_script(shlex.join([sys.executable, "-c", text]), dsn, directory)
            elif language == "text":
                assert _mask_run_ids(output) == _mask_run_ids(text)
    assert output is not None, "the page has no example"


def run_script(script, dsn, directory=None):
    """Run a shell script against `dsn`, assert that it succeeds, and return its stdout."""
    process = run_shell(script, directory, PGOPTICS_DSN=dsn, MPLBACKEND="agg")
    assert process.returncode == 0, process.stderr
    return process.stdout


def _run_sql(connection, text):
    cursor = connection.execute(text)
    while cursor.nextset():
        pass
    if cursor.description is None:
        return ""
    rows = [dict(zip([column.name for column in cursor.description], row, strict=True)) for row in cursor]
    assert any(value is not None for row in rows for value in row.values()), text
    return format_table(rows)


def _mask_run_ids(text):
    return re.sub(r"extract \d+", "extract RUN", text).strip()
