"""The load order and the digests of the SQL files."""

import pytest

from pgoptics.errors import PgopticsError
from pgoptics.store.sql_files import MIGRATIONS_DIRECTORY, SQL_DIRECTORIES, read_sql_files


def write_and_read(directory, files):
    for relative_path, text in files.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return read_sql_files.__wrapped__(directory)


def test_sql_directories_match_package():
    sql_directory = MIGRATIONS_DIRECTORY / "sql"
    directories = {path.parent.relative_to(sql_directory).as_posix() for path in sql_directory.rglob("*.sql")}
    assert sorted(SQL_DIRECTORIES) == sorted(directories)
    assert SQL_DIRECTORIES[-1] == "views"


def test_definitions_follow_directory_order(tmp_path):
    files = {"sql/views/a.sql": "4", "sql/assignment/a.sql": "3", "sql/common/z.sql": "2", "sql/common/b.sql": "1"}
    assert write_and_read(tmp_path, files).definitions == ("1", "2", "3", "4")


@pytest.mark.parametrize("relative_path", ["sql/a.sql", "sql/unlisted/a.sql", "sql/common/unlisted/a.sql"])
def test_unlisted_directory_raises(tmp_path, relative_path):
    with pytest.raises(PgopticsError, match="add it to SQL_DIRECTORIES"):
        write_and_read(tmp_path, {relative_path: ""})


@pytest.mark.parametrize("relative_path", ["sql/extraction/xi/a.sql", "sql/views/new.sql", "hooks/a.sql"])
def test_digest_covers_definitions_and_hooks(tmp_path, relative_path):
    original = write_and_read(tmp_path, {"sql/extraction/xi/a.sql": "1", "hooks/a.sql": "2"})
    assert write_and_read(tmp_path, {}).digest == original.digest
    assert write_and_read(tmp_path, {relative_path: "3"}).digest != original.digest


def test_declaration_digest_covers_only_arguments_and_result(tmp_path):
    def hash_declarations(definition):
        files = write_and_read(tmp_path, {"sql/common/a.sql": f"CREATE OR REPLACE FUNCTION optics.{definition};"})
        return files.hash_helper_declarations()

    original = hash_declarations("_get_value(a int) RETURNS int LANGUAGE sql RETURN 1")
    assert list(original) == ["_get_value"]
    assert hash_declarations("_get_value(a int)  -- LANGUAGE\nRETURNS int\nLANGUAGE sql STRICT RETURN 2") == original
    assert hash_declarations("_get_value(b int) RETURNS int LANGUAGE sql RETURN 1") != original
    assert hash_declarations("_get_value(a int) RETURNS bigint LANGUAGE sql RETURN 1") != original
    assert hash_declarations("get_value(a int) RETURNS int LANGUAGE sql RETURN 1") == {}
