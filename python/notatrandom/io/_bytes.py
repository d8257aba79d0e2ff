"""From a path to a file's content, unpacked, if there is room for it."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .._base.checks import require_memory
from .._saving import PathLike

# Text takes several times its size while it is split into cells.
_WORKING_COPIES = 4
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_SMALLER = "Use part of the file, or a larger machine."
FORMATS = "Save it as CSV, xlsx, Parquet or ARFF."


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if isinstance(path, str) and re.match(r"[A-Za-z][\w+.-]+://", path):
        raise ValueError(f"{path} is an address, and only local files are read. Download it first.")
    return Path(path).expanduser()


def read_content(path: Path) -> bytes:
    """The file's bytes. Compression is recognised by content, since names are often wrong."""
    require_room(_WORKING_COPIES * path.stat().st_size, path)
    if path.is_file():
        content = path.read_bytes()
    else:  # a pipe has no size to ask for
        with path.open("rb") as file:
            content = _read_all(file, path)
    if is_zip(content):
        return _only_member(content, path)
    for magic, opener in _OPENERS.items():
        if re.match(magic, content):
            with _unpacking(path):
                return _read_all(opener(io.BytesIO(content)), path)
    return content


def _only_member(content: bytes, path: Path) -> bytes:
    """The one file in a zip archive. A workbook is left as it is."""
    with _unpacking(path):
        archive = zipfile.ZipFile(io.BytesIO(content))
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if "[Content_Types].xml" in names:
        return content
    if "mimetype" in names:
        raise ValueError(f"{path} is an OpenDocument file. {FORMATS}")
    if len(names) != 1:
        raise ValueError(f"{path} is an archive of {len(names)} files. Unpack it and name one.")
    require_room(_WORKING_COPIES * archive.getinfo(names[0]).file_size, path)
    with _unpacking(path):
        return _read_all(archive.open(names[0]), path)


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is compressed, but damaged or cut short ({error}). Get a fresh copy."
        ) from error
    except RuntimeError as error:
        raise ValueError(f"{path} cannot be unpacked here ({error}). Unpack it first.") from error


def _read_all(file: IO[bytes], path: Path) -> bytes:
    pieces: list[bytes] = []
    size = 0
    while piece := file.read(2**26):
        pieces.append(piece)
        size += len(piece)
        require_room(_WORKING_COPIES * size, path)
    return b"".join(pieces)


def require_room(n_bytes: float, what: Path | str) -> None:
    require_memory(n_bytes, f"Reading {what}", _SMALLER)


@contextmanager
def naming_memory_errors(path: PathLike) -> Iterator[None]:
    """What a file needs is only estimated, so memory can still run out while it is read."""
    try:
        yield
    except MemoryError as error:
        if str(error).endswith(_SMALLER):
            raise
        raise MemoryError(f"The memory ran out while {path} was read. {_SMALLER}") from None


def is_zip(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")
