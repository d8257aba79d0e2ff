"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, with the same suffix. It replaces `path` if the block ends well."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is a device or a pipe. Give the name of an ordinary file.")
    draft = target.with_name(f".{secrets.token_hex(6)}.{target.name[-100:]}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None:  # worded already, as by the writing of another file
            raise
        outcome = "The older file is unchanged" if target.exists() else "No part of it was left"
        raise OSError(f"Cannot write {path}: {os.strerror(error.errno)}. {outcome}.") from error
    finally:
        draft.unlink(missing_ok=True)
