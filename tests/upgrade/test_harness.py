"""The upgrade tests are only meaningful if they run the released code and detect small differences."""

import math
from dataclasses import replace

import pytest

from support import released
from upgrade.digests import find_differences, hash_query


def test_assert_imported_rejects_installed_version():
    release = released.require_release()
    with pytest.raises(AssertionError, match="is not in"):
        replace(release, variables={}).assert_imported()


@pytest.mark.parametrize(("ci_value", "expected"), [("", pytest.skip.Exception), ("true", released.MissingCommitError)])
def test_require_release_missing_commit(monkeypatch, ci_value, expected):
    monkeypatch.setattr(released, "RELEASED_COMMIT", "0" * 40)
    monkeypatch.setenv("CI", ci_value)
    with pytest.raises(expected, match="is not in the git history"):
        released.require_release()


def test_hash_query_detects_last_bit_and_ignores_row_order(connection):
    def hash_values(ids, values):
        query = t"SELECT * FROM unnest({ids}::integer[], {values}::float8[]) AS source (id, value)"
        return hash_query(connection, query, ["id"])

    expected = hash_values([1, 2], [0.1, 0.0])
    assert hash_values([2, 1], [0.0, 0.1]) == expected
    for values in ([math.nextafter(0.1, 1), 0.0], [0.1, -0.0], [0.1, None], [0.0, 0.1]):
        [difference] = find_differences(expected, hash_values([1, 2], values))
        assert difference.startswith("/value: ")
