"""From a file's bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import chardet

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from ._bytes import Source
from ._options import Options

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LONGEST_LINE = 20_000_000
_NAME_IT: str = "Save the file as UTF-8, or name its encoding, as in `encoding='cp1251'`."


@dataclass
class Text:
    """A file's lines, each ending in a line feed. Those to be skipped are blank."""

    source: Source
    encoding: str
    options: Options
    skipped: list[int]

    @classmethod
    def of(cls, source: Source, options: Options) -> "Text":
        encoding = options.encoding or _encoding_of(source)
        return cls(source, encoding, options, list(options.skip_lines))

    @property
    def path(self) -> Path:
        return self.source.path

    def blocks(self, size: int = 2**16, first_line: int = 1) -> Iterator[str]:
        """Runs of whole lines, of about `size` characters."""
        try:
            with io.TextIOWrapper(self.source.open(), self.encoding) as file:
                line = 1 + sum(1 for _ in islice(file, first_line - 1))
                while block := file.read(size):
                    block += file.readline(_LONGEST_LINE)
                    if len(block) - block.rfind("\n", 0, -1) > _LONGEST_LINE:
                        raise self._endless_line()
                    # Fixed-width exports pad with NULs, and DOS ended a file with Ctrl-Z.
                    block = block.removeprefix("\ufeff").removesuffix("\x1a")
                    block = block.replace("\0", "") if "\0" in block else block
                    block += "" if block.endswith("\n") else "\n"
                    if self.skipped and line <= self.skipped[-1]:
                        block, line = self._with_blanks(block, line), line + block.count("\n")
                    yield block
        except UnicodeError:
            line = self._first_line(lambda text: "\ufffd" in text)
            raise InputError(
                f"{self.path}, line {line}, is not text in {self.encoding.upper()}.", _NAME_IT
            ) from None

    def skip(self, lines: Iterable[int]) -> None:
        self.skipped = sorted({*self.skipped, *lines})

    def lines(self) -> Iterator[str]:
        return lines_of(self.blocks())

    def _with_blanks(self, block: str, first_line: int) -> str:
        skipped = set(self.skipped)
        numbered = enumerate(block.split("\n"), first_line)
        return "\n".join("" if number in skipped else line for number, line in numbered)

    def _endless_line(self) -> InputError:
        line = self._first_line(lambda text: len(text) == _LONGEST_LINE)
        return InputError(
            f"{self.path}, line {line}, is longer than {_LONGEST_LINE // 10**6} MB.",
            "Check that each row has a line of its own.",
        )

    def _first_line(self, is_faulty: Callable[[str], bool]) -> int:
        with io.TextIOWrapper(self.source.open(), self.encoding, "replace") as file:
            lines = iter(lambda: file.readline(_LONGEST_LINE), "")
            with suppress(UnicodeError):  # UTF-16 without its byte-order mark
                return next((n for n, line in enumerate(lines, 1) if is_faulty(line)), 1)
        return 1


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, blocks))


def _encoding_of(source: Source) -> str:
    """Judged on the first stretch that is not plain ASCII, which may lie far down the file."""
    with source.open() as file:
        stretches = iter(lambda: file.read(2**16), b"")
        telling = (s + file.read(4) for s in stretches if not s.isascii() or b"\0" in s)
        sample = next(telling, b"")
    verdict = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    encoding = verdict["encoding"] or "utf-8"
    # Any code page passes for Windows-1252, and only a reader can tell whether the words are right.
    if codecs.lookup(encoding).name == "cp1252" and not sample.isascii():
        words = re.findall(r"(?a)[^\s,;|\"]+", sample.decode(encoding, "replace"))
        example = next((word for word in words if not word.isascii()), "")
        warn(
            f"{source.path} is not Unicode, and was read as Windows-1252, as in {example[:30]!r}.",
            DataWarning,
            ("If that is right, pass `encoding='cp1252'`; if not, name another."),
        )
    return encoding
