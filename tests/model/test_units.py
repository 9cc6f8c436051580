import pytest

from pgoptics import InputError
from pgoptics.messages import Option
from pgoptics.model.units import format_bytes, format_count, parse_bytes, parse_distance, parse_seconds


@pytest.mark.parametrize(
    ("value", "metres_per_unit", "expected"),
    [("2km", 1.0, 2000), (" 2 KM ", 1000.0, 2), ("3", None, 3), ("1mi", 0.3048, 5280), (7.5, 0.3048, 7.5)],
)
def test_parse_distance_converts_to_the_run_unit(value, metres_per_unit, expected):
    assert parse_distance(value, metres_per_unit, Option.EPS) == pytest.approx(expected)


def test_parse_distance_rejects_a_unit_for_unitless_data():
    with pytest.raises(InputError, match="eps '5m' has a unit but the data has none"):
        parse_distance("5m", None, Option.EPS)


def test_durations_sizes_and_counts():
    assert parse_seconds("26h", Option.MAX_AGE) == 93_600
    assert parse_bytes("1.5GB", Option.MEMORY) == 3 * 2**29
    assert (format_bytes(1), format_bytes(3 * 2**29)) == ("1MB", "1.5GB")
    assert (format_count(1, "row"), format_count(1200, "row")) == ("1 row", "1,200 rows")
    with pytest.raises(InputError, match="max_age must be a positive duration with a unit"):
        parse_seconds("26", Option.MAX_AGE)
