"""The round trip of Arrow values through binary COPY."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgoptics.db.copy_format import COPY_HEADER, COPY_TRAILER
from pgoptics.loading.copy_encoder import encode_rows
from pgoptics.loading.sql_types import get_sql_type
from support.loader import TableLoader

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
STRATEGY_BY_TYPE = {
    pa.bool_(): st.booleans(),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.decimal128(20, 4): st.decimals(Decimal("-1e15"), Decimal("1e15"), places=4),
    pa.decimal128(38, 30): st.decimals(Decimal("-1e7"), Decimal("1e7"), places=30),
    pa.decimal256(50, 4): st.decimals(Decimal("-1e45"), Decimal("1e45"), places=4),
    pa.string(): TEXTS,
    pa.dictionary(pa.int32(), pa.string()): TEXTS,
    pa.binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    pa.duration("us"): st.timedeltas(timedelta(-9999), timedelta(9999)),
    pa.list_(pa.int64()): st.lists(st.integers(-9, 9)),
}


@settings(max_examples=25)
@given(st.lists(st.tuples(*(st.none() | strategy for strategy in STRATEGY_BY_TYPE.values())), max_size=6))
def test_arrow_values_round_trip(dsn, connection, tmp_path_factory, rows):
    loader = TableLoader(dsn, connection, tmp_path_factory.getbasetemp())
    columns = {
        f"c{index}": pa.array([row[index] for row in rows], arrow_type)
        for index, arrow_type in enumerate(STRATEGY_BY_TYPE)
    }
    path = loader.directory / "types.parquet"
    pq.write_table(pa.table(columns), path, row_group_size=4)
    loader.load_source(path)
    assert [row[1:] for row in loader.fetch_rows()] == rows


@pytest.mark.parametrize(
    ("value", "arrow_type", "expected"),
    [
        (None, pa.null(), None),
        (255, pa.uint8(), 255),
        (0.5, pa.float16(), 0.5),
        (Decimal("-1.50"), pa.decimal32(4, 2), Decimal("-1.50")),
        (Decimal("1E+3"), pa.decimal128(5, -2), Decimal(1000)),
        ("a\0b", pa.string(), "ab"),
        ("é", pa.string_view(), "é"),
        (b"\0a", pa.binary_view(), b"\0a"),
        (b"ab", pa.binary(2), b"ab"),
        (UUID(int=7).bytes, pa.uuid(), UUID(int=7)),
        (date(1, 1, 1), pa.date64(), date(1, 1, 1)),
        (61, pa.time32("s"), time(0, 1, 1)),
        (1_999, pa.time64("ns"), time(microsecond=1)),
        (1_999, pa.timestamp("ns"), datetime(1970, 1, 1, microsecond=1)),
        (1, pa.timestamp("s", "Asia/Tokyo"), datetime(1970, 1, 1, second=1, tzinfo=UTC)),
        (1_999, pa.duration("ns"), timedelta(microseconds=1)),
        ({"a": float("nan")}, pa.struct({"a": pa.float64()}), {"a": None}),
    ],
    ids=str,
)
def test_encode_rows_converts_sliced_column(connection, value, arrow_type, expected):
    values = pa.array([None, value, None], arrow_type)[1:]
    with connection.transaction(force_rollback=True):
        connection.execute(t"CREATE TEMP TABLE encoded (value {get_sql_type(arrow_type).build_sql():q})")
        with connection.cursor().copy("COPY encoded FROM STDIN (FORMAT binary)") as copy:
            copy.write(COPY_HEADER + encode_rows([values]) + COPY_TRAILER)
        assert connection.execute("SELECT value FROM encoded", prepare=False).fetchall() == [(expected,), (None,)]
