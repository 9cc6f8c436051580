"""Opening files as bytes or text, with a limit on their decompressed size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.runtime.cancellation import CancellationToken

# The decompressed size is limited to the larger of these two. Real tables reach a ratio of about 20.
MAX_COMPRESSION_RATIO = 200
MIN_DECOMPRESSED_SIZE_LIMIT = 512 << 20

_CHUNK_SIZE = 1 << 20
_DECOMPRESSORS: frozendict[str, Callable[[IO[bytes]], Any]] = frozendict(
    {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
)
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_ZIP_ENCRYPTED_FLAG = 1


class _SizeLimitedReader(io.RawIOBase):
    """Wraps a decompressor, enforces the size limit, and translates its errors."""

    def __init__(self, stream: IO[bytes], compressed_size: int) -> None:
        self._stream = stream
        self._compressed_size = compressed_size
        self._decompressed_size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        try:
            data = self._stream.read(len(view))
        except _DECOMPRESSION_ERRORS as error:
            raise InputError(
                f"the compressed file is corrupt or truncated ({error})", hint="download or export it again"
            ) from error
        self._decompressed_size += len(data)
        validate_decompressed_size(self._decompressed_size, self._compressed_size)
        view[: len(data)] = data
        return len(data)


def is_compressed(path: Path) -> bool:
    """Return whether `path` ends with the suffix of a stream compression, such as .gz."""
    return path.suffix.lower() in _DECOMPRESSORS


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix that precedes any compression suffix."""
    uncompressed_path = path.with_suffix("") if is_compressed(path) else path
    return uncompressed_path.suffix.lower()


def validate_decompressed_size(decompressed_size: int, compressed_size: int) -> None:
    """Raise if `decompressed_size` exceeds the limit for a file of `compressed_size` bytes."""
    if decompressed_size > max(MIN_DECOMPRESSED_SIZE_LIMIT, MAX_COMPRESSION_RATIO * compressed_size):
        raise InputError(
            f"the file's decompressed size exceeds the limit of {MAX_COMPRESSION_RATIO} times its size",
            hint="if that size is expected, save it uncompressed",
        )


def validate_small_compressed_file(path: Path, cancellation: CancellationToken) -> None:
    """Decompress a small file once, so that it exceeds the limit before the far slower parsing starts."""
    if is_compressed(path) and path.stat().st_size * MAX_COMPRESSION_RATIO < MIN_DECOMPRESSED_SIZE_LIMIT:
        with open_bytes(path) as stream:
            while stream.read(_CHUNK_SIZE):
                cancellation.raise_if_cancelled()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, and decompress it if its suffix says so."""
    with path.open("rb") as file:
        if not is_compressed(path):
            yield file
            return
        with _DECOMPRESSORS[path.suffix.lower()](file) as stream:
            yield io.BufferedReader(_SizeLimitedReader(stream, path.stat().st_size), _CHUNK_SIZE)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """Open a possibly compressed file as text, by default UTF-8, without translating line endings."""
    try:
        with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="") as text:
            yield text
    except UnicodeError as error:
        offset = getattr(error, "start", 0)
        excerpt = getattr(error, "object", b"")[max(offset - 12, 0) : offset + 12]
        raise make_encoding_error(encoding, f"near {repr(excerpt).removeprefix('b')}") from error


def make_encoding_error(encoding: str | None, location: str) -> InputError:
    """Return the error for text that is invalid in `encoding` at `location`, such as "on line 1"."""
    return InputError(
        f"the text is not {encoding or 'UTF-8'} {location}",
        hint=t"pass the file's {Option.ENCODING}, "
        t"such as cp1252 (Windows), cp850 (DOS) or utf-16 (Excel's Unicode text)",
    )


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive that is within the size limit and is not encrypted."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            validate_decompressed_size(sum(member.file_size for member in members), path.stat().st_size)
            if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
                raise InputError("the archive is encrypted", hint="extract it first")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(
            f"the file is corrupt, encrypted or not a {path.suffix} file ({error})", hint="save it again"
        ) from error


def extract_members(
    archive: zipfile.ZipFile, members: Iterable[str], output_directory: Path, cancellation: CancellationToken
) -> None:
    """Extract `members` under their base names, which prevents path traversal out of `output_directory`."""
    for member in members:
        with archive.open(member) as source, (output_directory / Path(member).name).open("wb") as destination:
            copy_stream(source, destination, cancellation)


def copy_stream[Data: (str, bytes)](source: IO[Data], destination: IO[Data], cancellation: CancellationToken) -> None:
    """Copy the rest of `source` to `destination`, polling `cancellation` between chunks."""
    while chunk := source.read(_CHUNK_SIZE):
        cancellation.raise_if_cancelled()
        destination.write(chunk)
