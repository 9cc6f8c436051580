import math

import pytest
from psycopg import sql

from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction, XiExtraction, describe_options, format_flags
from pgoptics.messages import Message


@pytest.mark.parametrize(
    ("extraction", "expected_call", "expected_flags", "expected_description"),
    [
        (DbscanCut(3, 200.0), "optics.dbscan(3, eps => 200.0)", "--cut 200", "cut=200.0"),
        (DbscanCut(3, math.inf), "optics.dbscan(3, eps => 'Infinity'::float8)", "--cut inf", "cut=inf"),
        (XiExtraction(3, 0.05, None), "optics.xi(3, xi => 0.05)", "--xi 0.05", "xi=0.05"),
        (
            XiExtraction(3, 0.1, 9),
            "optics.xi(3, xi => 0.1, min_cluster_size => 9)",
            "--xi 0.1 --min-cluster-size 9",
            "xi=0.1 min_cluster_size=9",
        ),
        (HdbscanExtraction(3, None), "optics.hdbscan(3)", "--hdbscan", "hdbscan=True"),
        (
            HdbscanExtraction(3, 9),
            "optics.hdbscan(3, min_cluster_size => 9)",
            "--hdbscan --min-cluster-size 9",
            "hdbscan=True min_cluster_size=9",
        ),
    ],
)
def test_extraction_text_forms(extraction, expected_call, expected_flags, expected_description):
    assert sql.as_string(extraction.build_label_call()) == expected_call
    assert format_flags(extraction) == expected_flags
    assert Message.build_from(describe_options(extraction)).render_text() == expected_description


def test_extra_arguments_are_quoted_literals():
    call = XiExtraction(3, 0.1, None).build_label_call(leaves_only=False, variant="it's")
    assert sql.as_string(call) == "optics.xi(3, xi => 0.1, leaves_only => false, variant => 'it''s')"


def test_tree_calls_name_tree_functions():
    xi_call = XiExtraction(3, 0.1, None).build_tree_call(variant="sklearn")
    assert sql.as_string(xi_call) == "optics.xi_tree(3, xi => 0.1, variant => 'sklearn')"
    assert sql.as_string(HdbscanExtraction(3, 9).build_tree_call()) == "optics.hdbscan_tree(3, min_cluster_size => 9)"


@pytest.mark.parametrize(
    ("extraction", "expected_values"),
    [
        (DbscanCut(3, 2.5), [3, "dbscan", 2.5, None, None]),
        (XiExtraction(3, 0.1, 9), [3, "xi", None, 0.1, 9]),
        (HdbscanExtraction(3, 9), [3, "hdbscan", None, None, 9]),
    ],
)
def test_parameters_have_the_same_keys_for_every_method(extraction, expected_values):
    assert list(extraction.parameters) == ["run_id", "method", "cut", "xi", "min_cluster_size"]
    assert list(extraction.parameters.values()) == expected_values
