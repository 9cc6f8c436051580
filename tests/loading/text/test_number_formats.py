"""Numbers and booleans as text."""

import pytest

from support.loader import BASELINE_CSV, DECIMAL_COMMA_CSV

EQUIVALENT_FILES = {
    "decimal commas": DECIMAL_COMMA_CSV,
    "thousands points": DECIMAL_COMMA_CSV.replace("1234,5", "1.234,5").replace("20000", "20.000"),
    "thousands spaces": DECIMAL_COMMA_CSV.replace("1234,5", "1\xa0234,5").replace("20000", "20\xa0000"),
    "thousands commas": BASELINE_CSV.replace("1234.5", '"1,234.5"').replace("20000", '"20,000"'),
    "exponent": BASELINE_CSV.replace("20000", "2.0E+04"),
    "minus sign": BASELINE_CSV.replace(",-", ",−"),
    "upper-case booleans": BASELINE_CSV.replace("true", "TRUE"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_number_format_gives_baseline_table(reader, baseline_table, variant):
    assert reader.read_content(EQUIVALENT_FILES[variant]) == baseline_table
