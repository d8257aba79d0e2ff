"""From a path to a file's bytes, unpacked, and from those to UTF-8."""

import codecs
import io
import mmap
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
from xopen import xopen

from .._base.checks import check_memory
from .._base.errors import InputError, InputTypeError, TooLargeError
from .._persist import PathLike

# A large plain file is mapped, since a copy takes a third as long as the parsing. So content is
# only sliced, searched with `find` or a pattern, or lent as a buffer.
Content = bytes | mmap.mmap
_MAPPED_SIZE = 2**22

ZIP = b"PK\x03\x04"
_WORKING_COPIES = 3  # the bytes, the cells and the typed columns
_SMALLER = "Use part of the file, or a larger machine."

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows, DOS and the Macintosh save as plain text. Rarer code pages only add false verdicts.
_CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1258), 850, 874, 932, 949)),
    *("gb18030", "big5", "euc-jp", "koi8-r", "mac-roman"),
)
_WEAK_VERDICT = 0.02  # chardet's confidence in a word or two that it does not know
# Rare signs of Windows-1252, or more accented letters in a row than a Western word has.
_NOT_WESTERN = re.compile(rb"[\x81\x83\x86-\x90\x98\x9a\x9b\x9d-\x9f]|[\xa1-\xff]{4}")


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"path must be the name of a file, not a {type(path).__name__}.")
    if isinstance(path, str) and re.match(r"[A-Za-z][\w+.-]+://", path):
        raise InputError(f"{path} is an address, and only local files are read. Download it first.")
    return Path(path).expanduser()


def read_bytes(path: Path) -> Content:
    """A file's content, without its compression or the archive in which it is alone."""
    check_file_memory(_WORKING_COPIES * path.stat().st_size, path)
    # Opened by its number, a file has no name for xopen to trust, and names are often wrong.
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        refusing(path, "could not be unpacked, and may be cut short"),
    ):
        stream: Any = xopen(file, "rb", threads=0)
        if stream is file and path.stat().st_size > _MAPPED_SIZE:
            return _only_member(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
        return _only_member(_read_stream(stream, path), path)


def _only_member(content: Content, path: Path) -> Content:
    def only(names: list[str]) -> str:
        # macOS adds a file of attributes for each of the user's.
        names = [name for name in names if not re.search(r"/$|(^|/)(\._|\.DS_Store)", name)]
        if len(names) != 1:
            raise InputError(f"{path} is an archive of {len(names)} files. Unpack it and name one.")
        return names[0]

    if content[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            member: Any = tar.extractfile(only([entry.name for entry in tar if entry.isfile()]))
            return _read_stream(member, path)
    if content[:4] == ZIP:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if not {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:  # a workbook
                entry = archive.getinfo(only(archive.namelist()))
                if entry.flag_bits & 1:
                    raise password_error(path)
                check_file_memory(_WORKING_COPIES * entry.file_size, path)
                return _read_stream(archive.open(entry), path)
    return content


def _read_stream(stream: IO[bytes], path: Path) -> bytes:
    """A stream has no size to ask for, so it is read only until it is plainly too large."""
    content = io.BytesIO()
    while content.write(stream.read(2**22)):
        check_file_memory(_WORKING_COPIES * content.tell(), path)
    return content.getvalue()


def as_utf8(content: Content, encoding: str | None, path: Path) -> Content:
    """The text, without a byte-order mark, the NULs that pad fields, or DOS's closing Ctrl-Z."""
    is_utf8 = _is_utf8(content)
    encoding = encoding or _encoding_of(content, is_utf8)
    if not is_utf8 or codecs.lookup(encoding).name != "utf-8":
        try:
            content = str(content, encoding).encode()
        except UnicodeDecodeError as error:
            line = content[: error.start].decode(encoding, "replace").count("\n") + 1
            raise InputError(
                f"{path}, line {line}, is not text in {encoding.upper()}.",
                "Save the file as UTF-8, or name its encoding, as in `encoding='cp1252'`.",
            ) from None
    if content[:3] == codecs.BOM_UTF8 or content[-1:] == b"\x1a" or content.find(b"\0") >= 0:
        return content[:].removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a").replace(b"\0", b"")
    return content


def _is_utf8(content: Content) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _encoding_of(content: Content, is_utf8: bool) -> str:
    """chardet's verdict. Where it has none to trust, UTF-8, as which the file is then refused."""
    start = content[:4096]
    if b"\0" in start:
        verdict = chardet.detect(start, include_encodings=_UNICODE, no_match_encoding="utf-8")
        if (verdict["encoding"] or "").lower().startswith(("utf-16", "utf-32")):
            return str(verdict["encoding"])
    if is_utf8:
        return "utf-8"
    # The numbers and the English of a table would drown the few words that tell.
    telling = re.finditer(rb'(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][^,;"\t\r\n]{0,80}', content)
    words = list(dict.fromkeys(match[0] for match in islice(telling, 5000)))
    if 2 * sum(map(_is_utf8, words)) >= len(words):  # UTF-8 with a flaw
        return "utf-8"
    sample = b" ".join(words)
    ranked = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES)
    scores = {codecs.lookup(v["encoding"]).name: v["confidence"] for v in ranked if v["encoding"]}
    best = max(scores.values(), default=0)
    if best < _WEAK_VERDICT:
        return "utf-8" if _NOT_WESTERN.search(sample) else "cp1252"
    # The Latin code pages share most letters, and Windows-1252 is by far the commonest.
    return "cp1252" if 1.5 * scores.get("cp1252", 0) > best else max(scores, key=scores.__getitem__)


def password_error(path: Path) -> InputError:
    return InputError(f"{path} has a password.", "Save a copy without one.")


@contextmanager
def refusing(path: Path, fault: str) -> Iterator[None]:
    """Each library has errors of its own for a bad file, and lets those of its parsers through."""
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        raise InputError(f"{path} {fault} ({error}).", "Save or export it again.") from error


def check_file_memory(n_bytes: float, what: Path | str) -> None:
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
