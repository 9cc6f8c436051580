"""GeoJSON, with guards for two behaviours of GDAL: it fetches a linked CRS, and it skips unreadable features.

Both guards scan the bytes and do not parse them. GDAL accepts text that a JSON parser rejects, such as the NaN that
Python writes, and a streaming parser takes several times as long as this scan.
"""

import json
import mmap
import re
from pathlib import Path
from typing import IO

import numpy as np

from pgoptics.errors import InputError
from pgoptics.loading.compression import copy_stream, open_text
from pgoptics.loading.dataset import Dataset, ReadContext
from pgoptics.loading.formats.ogr import OgrReader
from pgoptics.messages import Option
from pgoptics.runtime.cancellation import CancellationToken

CHUNK_BYTES = 1 << 20

# A member named crs whose value is an object, in any syntax that GDAL's lenient JSON parser accepts.
_CRS_MEMBER = re.compile(
    rb"""["'](?:c|\\u00[46]3)(?:r|\\u00[57]2)(?:s|\\u00[57]3)(?:\\u0000.*?)?["']\s*(?::\s*)?(?=[{/])""", re.I
)
_MAX_CRS_BYTES = 8192
_FEATURES_MEMBER = re.compile(rb'"features"\s*:\s*(?=\[)')
_DEPTH_CHANGE_BY_BYTE = np.zeros(256, np.int8)
_DEPTH_CHANGE_BY_BYTE[list(b"[{")] = 1
_DEPTH_CHANGE_BY_BYTE[list(b"]}")] = -1
_ROOT_DEPTH, _MEMBER_DEPTH, _FEATURE_DEPTH = 1, 2, 3


def read_geojson(path: Path, context: ReadContext) -> Dataset:
    """Validate an uncompressed UTF-8 copy of the file, and read that copy with GDAL."""
    copy_path = context.temporary_directory / "layer.geojson"
    reader = OgrReader(f"GeoJSON:{copy_path}", path.name, context)
    context.reporter.stage("reading")
    with (
        open_text(path, context.options.encoding) as source,
        copy_path.open("w", encoding="utf-8", newline="") as destination,
    ):
        copy_stream(source, destination, context.cancellation)
        destination.write("\n")  # mmap rejects an empty file
    feature_count = scan_geojson(copy_path, path.name, context.cancellation)
    return reader.read_layer(feature_count, missing_feature_detail=', and each needs "type": "Feature"')


def scan_geojson(path: Path, display_name: str, cancellation: CancellationToken) -> int | None:
    """Raise if UTF-8 GeoJSON is unsafe to open, and return its feature count if it is a non-empty collection."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if not re.match(rb"\s*\{", data):
            raise InputError(f"{display_name} is not GeoJSON, which starts with '{{'", hint="check its format")
        for match in _CRS_MEMBER.finditer(data):
            if _is_linked_crs(data[match.end() : match.end() + _MAX_CRS_BYTES]):
                raise InputError(
                    "the file's crs member is a link, and links are not opened", hint=t"remove it and pass {Option.CRS}"
                )
        array_offsets = {match.end() for match in _FEATURES_MEMBER.finditer(data)}
        return _count_features(file, array_offsets, cancellation) or None


def _is_linked_crs(data: bytes) -> bool:
    """Return whether the JSON value at the start of `data` may be a link. An invalid value counts as one."""
    try:
        crs, _ = json.JSONDecoder(object_pairs_hook=list).raw_decode(data.decode("latin-1"))  # keeps duplicate keys
    except ValueError, RecursionError:
        return True
    return re.search(r'"(link|url|href)', json.dumps(crs), re.I) is not None


def _count_features(file: IO[bytes], array_offsets: set[int], cancellation: CancellationToken) -> int:
    """Count the items of the root's "features" array. `array_offsets` locates every array of that name."""
    feature_count = root_count = 0
    # The scanner's state at the start of a chunk:
    chunk_offset = depth = quote_count = 0
    is_in_features = False
    pending_backslash = b""
    while chunk := file.read(CHUNK_BYTES):
        cancellation.raise_if_cancelled()
        # After escapes are masked, every remaining quote starts or ends a string.
        masked_chunk = (pending_backslash + chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        chunk = masked_chunk[len(pending_backslash) :]
        pending_backslash = b"\\" if chunk.endswith(b"\\") else b""

        data = np.frombuffer(chunk, np.uint8)
        token_offsets = np.flatnonzero(_DEPTH_CHANGE_BY_BYTE[data] | (data == ord('"')))  # brackets and quotes
        tokens = data[token_offsets]
        quote_counts = quote_count + np.cumsum(tokens == ord('"'))
        depth_changes = np.where(quote_counts % 2 == 0, _DEPTH_CHANGE_BY_BYTE[tokens], 0)  # ignores string content
        depths = depth + np.cumsum(depth_changes)
        is_opening = depth_changes > 0

        root_count += int(np.count_nonzero(is_opening & (depths == _ROOT_DEPTH)))
        if root_count > 1:
            raise InputError("the file is a sequence of JSON objects", hint="save it as one FeatureCollection")
        member_offsets = token_offsets[is_opening & (depths == _MEMBER_DEPTH)]
        item_offsets = token_offsets[is_opening & (depths == _FEATURE_DEPTH)]
        # One flag for the member that is open at the start of the chunk, then one for each that opens in it.
        is_features_member = np.array(
            [is_in_features, *(chunk_offset + offset in array_offsets for offset in member_offsets.tolist())]
        )
        feature_count += int(np.count_nonzero(is_features_member[np.searchsorted(member_offsets, item_offsets)]))

        chunk_offset += len(chunk)
        is_in_features = is_features_member[-1]
        if len(tokens):
            depth, quote_count = depths[-1], quote_counts[-1]
    return feature_count
