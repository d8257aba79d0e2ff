"""Whether a file can be written, and one plain line when writing it fails."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._persist import PathLike, replacing
from ._bytes import local_path


class OutputError(OSError):
    """A file cannot be written. The message names it, and not its draft."""


def check_writable(path: PathLike) -> None:
    """Try what `writing` will need, and change nothing. Call it before long work."""
    target = local_path(path)
    try:
        folder = target.resolve().parent
        if target.is_dir():
            raise OutputError(f"{path} is a folder. Give the name of a file.")
        if target.exists() and not target.is_file():
            raise OutputError(f"{path} is a device or a pipe. Give the name of an ordinary file.")
        if not folder.is_dir():
            raise OutputError(f"Cannot write {path}: create the folder {target.parent} first.")
        if target.exists():  # a rename would replace even a read-only file
            target.open("r+b").close()
        tempfile.TemporaryFile(dir=folder).close()
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {_cause(error)}. Choose another place.") from error


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Yield a draft, which replaces `path` if the block ends well."""
    existed = local_path(path).exists()
    try:
        with replacing(path) as draft:
            yield draft
    except OutputError:
        raise
    except OSError as error:
        outcome = "The older file is unchanged" if existed else "No part of it was left"
        raise OutputError(f"Cannot write {path}: {_cause(error)}. {outcome}.") from error


def _cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error).rstrip(".")
