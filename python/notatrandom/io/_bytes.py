"""From a path to a file's bytes, unpacked, if there is room for them."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from .._base.checks import check_memory
from .._base.errors import InputError, InputTypeError, TooLargeError
from .._persist import PathLike

ZIP = b"PK\x03\x04"
# A table takes several times the size of its text while it is built.
_WORKING_COPIES = 3
_SMALLER = "Use part of the file, or a larger machine."


@dataclass
class Source:
    """Bytes that can be read more than once. A plain file stays on the disk."""

    path: Path
    content: bytes | None = None

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.content is None else len(self.content)

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def start(self) -> bytes:
        with self.open() as file:
            return file.read(4096)


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if isinstance(path, str) and re.match(r"[A-Za-z][\w+.-]+://", path):
        raise InputError(f"{path} is an address, and only local files are read. Download it first.")
    return Path(path).expanduser()


def unpacked(path: Path) -> Source:
    check_fit_memory(_WORKING_COPIES * path.stat().st_size, path)
    # Opened by its number, a file has no name for xopen to trust, and names are often wrong.
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        refusing_damage(path, "is compressed, but damaged or cut short"),
    ):
        stream: Any = xopen(file, "rb", threads=0)
        # On macOS, /dev/stdin cannot be read twice even if it is a file.
        on_disk = stream is file and path.is_file() and not path.is_relative_to("/dev")
        source = Source(path, None if on_disk else _read_all(stream, path))
    return _only_member(source) if source.start().startswith(ZIP) else source


def _only_member(source: Source) -> Source:
    """The one file in a zip archive. A workbook is left as it is."""
    path = source.path
    fault = "is a zip archive that is damaged, cut short or locked"
    with source.open() as file, refusing_damage(path, fault), zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if "[Content_Types].xml" in names or "mimetype" in names:
            return source
        if len(names) != 1:
            raise InputError(f"{path} is an archive of {len(names)} files. Unpack it and name one.")
        check_fit_memory(_WORKING_COPIES * archive.getinfo(names[0]).file_size, path)
        return Source(path, _read_all(archive.open(names[0]), path))


def _read_all(stream: IO[bytes], path: Path) -> bytes:
    """A stream has no size to ask for, so it is read only until it is plainly too large."""
    content = io.BytesIO()
    while content.write(stream.read(2**24)):
        check_fit_memory(_WORKING_COPIES * content.tell(), path)
    return content.getvalue()


@contextmanager
def refusing_damage(path: Path, fault: str) -> Iterator[None]:
    """Each library has errors of its own for a bad file, and lets those of its parsers through."""
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        raise InputError(f"{path} {fault} ({error}).", "Get a fresh copy.") from error


def check_fit_memory(n_bytes: float, what: Path | str) -> None:
    check_memory(n_bytes, f"Reading {what}", _SMALLER)


@contextmanager
def naming_memory_errors(path: PathLike) -> Iterator[None]:
    """What a file needs is only estimated, so memory can still run out while it is read."""
    try:
        yield
    except TooLargeError:
        raise
    except MemoryError:
        raise TooLargeError(f"The memory ran out while {path} was read.", _SMALLER) from None
