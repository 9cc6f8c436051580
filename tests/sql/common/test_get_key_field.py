"""optics._get_key_field, the inverse of optics.key_text for composite keys."""

from hypothesis import given
from hypothesis import strategies as st

from pgoptics.model.templates import join_templates


@given(st.lists(st.text('a ",\\()', max_size=5), min_size=2, max_size=3))
def test_composite_key_fields_round_trip(connection, fields):
    row = join_templates(", ", (t"{field}::text" for field in fields))
    query = t"""
    SELECT optics._get_key_field(optics.key_text(ROW({row:q})), field_number, {len(fields):l})
    FROM generate_series(1, {len(fields):l}) AS field_number
    """
    assert [field for (field,) in connection.execute(query)] == fields
