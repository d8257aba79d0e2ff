"""From a file's bytes to text in UTF-8 with plain line ends."""

import codecs
import re
from pathlib import Path

from ._bytes import FORMATS

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"%PDF": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"ARROW1": "an Arrow file",
    b"SQLite format 3": "an SQLite database",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}


def as_utf8(content: bytes, path: Path, encoding: str | None) -> bytes:
    """Text in UTF-8, with no byte-order mark or padding, every line ending in a line feed."""
    for magic, kind in _OTHER_FORMATS.items():
        if content.startswith(magic):
            raise ValueError(f"{path} is {kind}. {FORMATS}")
    encoding = encoding or _wide_encoding(content)
    if encoding or not content.isascii():
        content = _decode(content, path, encoding).removeprefix("\ufeff").encode()
    start = content[:4096]
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 100 or start[:1] == b"\0":
        raise ValueError(f"{path} is not text, nor a kind of table that can be read. {FORMATS}")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Fixed-width exports pad with NULs, and DOS ended a file with Ctrl-Z.
    content = content.replace(b"\0", b"").removesuffix(b"\x1a")
    return content if content.endswith(b"\n") else content + b"\n"


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2], content[1:400:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 10:
            return encoding
    return None


def _decode(content: bytes, path: Path, encoding: str | None) -> str:
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None and _looks_western(content):
            return content.decode("cp1252", errors="replace")
        if encoding is None and b"\0" in content[:4096]:
            raise ValueError(f"{path} is not text. {FORMATS}") from None
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {line}, is not valid {encoding or 'UTF-8'}. Save the file as UTF-8, "
            f"or name its encoding, as in encoding='cp1251'."
        ) from None


def _looks_western(content: bytes) -> bool:
    """Windows-1252 has accents here and there. Other scripts, and damaged UTF-8, have runs."""
    return not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|\xc3[\x80-\xbf]", content)
