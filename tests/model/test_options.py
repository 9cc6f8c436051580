import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyproj
import pytest

from pgoptics import Choice, InputError
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.options import PublishOptions, ResourceOptions, RunOptions, StartRule
from pgoptics.model.units import parse_bytes


def test_fields_are_converted_to_their_declared_types():
    options = RunOptions("t", np.float32(0.5), np.int64(7), key="id", columns=np.array(["a", "b"]), start="core")
    assert options == RunOptions("t", 0.5, 7, key=("id",), columns=("a", "b"), start=StartRule.CORE)
    assert [type(value) for value in (options.eps, options.min_pts, options.columns[0])] == [float, int, str]
    assert RunOptions("t", min_pts=5.0).min_pts == 5
    assert ResourceOptions(spool="/tmp").spool == Path("/tmp")


def test_computed_values_are_accepted():
    assert Choice(cut=Decimal("2.5")).cut == 2.5
    assert RunOptions("t", min_pts=Decimal(7), min_rows=900.9) == RunOptions("t", min_pts=7, min_rows=900.9)
    assert parse_bytes(ResourceOptions(memory=0.3 * 2**32).memory, Option.MEMORY) == 1_288_490_188
    assert LoadOptions(crs=pyproj.CRS(27700)).crs == "EPSG:27700"


@pytest.mark.parametrize(
    ("build_options", "expected"),
    [
        (lambda: ResourceOptions(workers="2"), "workers must be an integer, got '2'"),
        (lambda: ResourceOptions(workers=0), "workers must be at least 1, got 0"),
        (lambda: ResourceOptions(source_dsn=b"password=s3cret"), "source_dsn must be a string, got bytes$"),
        (lambda: RunOptions(None), "table must be a string, got None"),
        (lambda: RunOptions("t", min_pts=None), "min_pts must be an integer, got None"),
        (lambda: RunOptions("t", min_pts=2.5), "min_pts must be an integer, got 2.5"),
        (lambda: RunOptions("t", min_pts=math.inf), "min_pts must be an integer, got inf"),
        (lambda: RunOptions("t", eps=math.nan), "eps must be a distance"),
        (lambda: RunOptions("t", start="edge"), "start must be any or core, got 'edge'"),
        (lambda: RunOptions("t", z="no"), "z must be true or false, got 'no'"),
        (lambda: RunOptions("t", key=[1]), r"key must be a list of strings, got \[1\]"),
        (lambda: RunOptions("t", standardize=True), "standardize applies to numeric columns: name them with columns"),
        (lambda: Choice(xi="0.05"), "xi must be a number, got '0.05'"),
        (lambda: Choice(cut=1, xi=0.05), "choose one of cut, xi and hdbscan"),
        (lambda: PublishOptions(choice=Choice(cut=1)), "add into"),
        (lambda: PublishOptions("t", Choice(cut="2km")).validate_cut("500m"), r"cut must not exceed eps \(500m\)"),
        (lambda: LoadOptions(dates="ymd"), "dates must be dmy or mdy, got 'ymd'"),
    ],
)
def test_invalid_value_raises_input_error_with_python_name(build_options, expected):
    with pytest.raises(InputError, match=expected):
        build_options()
