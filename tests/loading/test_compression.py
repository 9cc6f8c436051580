"""Compressed files, archives and text encodings."""

import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

from pgoptics import InputError
from pgoptics.loading import compression
from support.loader import BASELINE_CSV, build_zip


def compress_zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def build_zip_with_extra_members(data):
    return build_zip({"../up/in.csv": data, "readme.txt": "hello", "__MACOSX/._in.csv": "?"})


@pytest.mark.parametrize(
    ("file_name", "compress_data"),
    [
        ("IN.CSV.GZ", gzip.compress),
        ("in.csv.bz2", bz2.compress),
        ("in.tsv.xz", lzma.compress),
        ("in.csv.zst", compress_zstd),
        ("in.zip", build_zip_with_extra_members),
    ],
)
def test_compressed_file_is_read_unless_truncated(reader, baseline_table, file_name, compress_data):
    data = compress_data(BASELINE_CSV.encode())
    assert reader.read_content(data, file_name) == baseline_table
    with pytest.raises(InputError, match="corrupt"):
        reader.read_content(data[:-12], file_name)


def test_zstd_file_with_several_frames(reader, baseline_table):
    data = BASELINE_CSV.encode()
    assert reader.read_content(compress_zstd(data[:50]) + compress_zstd(data[50:]), "in.csv.zst") == baseline_table


def test_decompressed_size_limit(reader, monkeypatch):
    monkeypatch.setattr(compression, "MIN_DECOMPRESSED_SIZE_LIMIT", 100_000)
    data = b"a,b\n" + b"1,2\n" * 500_000
    for file_name, content in (("in.csv.gz", gzip.compress(data)), ("in.zip", build_zip({"in.csv": data}))):
        with pytest.raises(InputError, match="200 times"):
            reader.read_content(content, file_name)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("cp1252", r"Z\\xfcrich.*encoding"), ("cp850", "encoding.*cp850"), ("utf-16", "encoding.*utf-16")],
)
def test_non_utf8_text_requires_encoding(reader, baseline_table, encoding, message):
    with pytest.raises(InputError, match=message):
        reader.read_content(BASELINE_CSV.encode(encoding))
    assert reader.read_content(BASELINE_CSV.encode(encoding), encoding=encoding) == baseline_table


def test_utf16_without_byte_order_mark_is_rejected(reader):
    with pytest.raises(InputError, match="the file's encoding"):
        reader.read_content(BASELINE_CSV.replace("ü", "u").encode("utf-16-le"))
