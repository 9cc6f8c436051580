"""Choosing a reader, and a member of a zip archive."""

import gzip

import pytest

from pgoptics import InputError
from support.loader import build_zip


@pytest.mark.parametrize(
    ("content", "file_name", "message"),
    [
        ("", "in.csv", "is empty"),
        ("a", "in.docx", "unsupported suffix"),
        (gzip.compress(b"a"), "in.gpkg.gz", "cannot be read inside .gz"),
        (build_zip({"a.pdf": "a"}), "in.zip", "no table"),
    ],
    ids=["empty", "suffix", "compressed", "archive"],
)
def test_unsupported_file_is_rejected(reader, content, file_name, message):
    with pytest.raises(InputError, match=message):
        reader.read_content(content, file_name)


def test_path_must_be_an_existing_file(reader, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        reader.read_file(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="regular file"):
        reader.read_file(tmp_path)


@pytest.mark.parametrize("layer", ["second", "data/second.csv"])
def test_layer_selects_zip_member(reader, layer):
    archive = build_zip({"first.csv": "a,b\n1,2\n", "data/second.csv": "c,d\n3,4\n"})
    with pytest.raises(InputError, match=r"layer with one of 'first\.csv', 'data/second\.csv'"):
        reader.read_content(archive, "in.zip")
    assert reader.read_content(archive, "in.zip", layer=layer).to_pylist() == [{"c": 3, "d": 4}]
