"""A digest at the end of a file, which shows that pgoptics wrote the file and that it is unmodified.

Files of earlier releases carry the same marker, so its format must not change.
"""

import hashlib
import zlib
from pathlib import Path

_PNG_SIGNATURE = b"\x89PNG"
_PNG_END_CHUNK_BYTES = 12
_MAX_FILE_BYTES = 2**28  # far larger than any plot


def add_marker(content: bytes) -> bytes:
    """Add the digest of `content`: to a PNG as a text chunk before its end chunk, and otherwise as an XML comment."""
    digest = hashlib.sha256(content).hexdigest().encode()
    if not content.startswith(_PNG_SIGNATURE):
        return content + b"<!-- pgoptics " + digest + b" -->\n"
    text = b"pgoptics\0" + digest
    chunk = len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
    return content[:-_PNG_END_CHUNK_BYTES] + chunk + content[-_PNG_END_CHUNK_BYTES:]


def has_valid_marker(path: Path) -> bool:
    """Return whether `path` is a regular file whose marker matches the rest of its content."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        return False
    content = path.read_bytes()
    header = content[:_PNG_END_CHUNK_BYTES]
    marker_bytes = len(add_marker(header)) - len(header)  # the length depends only on the file format
    marker_stop = len(content) - (_PNG_END_CHUNK_BYTES if header.startswith(_PNG_SIGNATURE) else 0)
    return add_marker(content[: marker_stop - marker_bytes] + content[marker_stop:]) == content
