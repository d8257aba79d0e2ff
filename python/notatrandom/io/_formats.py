"""Which reader a file needs, judged by its content."""

import re
from collections.abc import Collection

from .._base.errors import InputError
from .._persist import PathLike
from ._arff import is_arff, read_arff
from ._arrow import read_feather, read_parquet, read_parquet_folder
from ._bytes import ZIP, local_path, unpacked
from ._delimited import read_delimited
from ._grid import Grid
from ._json_lines import read_json_lines
from ._options import Options
from ._statistical import read_statistical, statistical_format
from ._text import Text
from ._typed_table import TypedTable
from ._workbook import read_workbook

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_NO_TABLES = {
    rb"%PDF": "a PDF document",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format 3": "an SQLite database",
    rb"RD[AX]\d\n|X\n\0\0\0": "an R data file",
    rb"\x80[\x02-\x05]": "a pickle",
}
_SAVE = "Save the table as CSV, xlsx or Parquet."


def open_table(name: PathLike, options: Options) -> Grid | TypedTable:
    path = local_path(name)
    if path.is_dir():
        return read_parquet_folder(path)
    source = unpacked(path)
    start = source.start()
    if start.startswith(b"PAR1\x15"):
        return read_parquet(source)
    if start.startswith((b"ARROW1\0\0", b"FEA1\0")):
        return read_feather(source)
    if start.startswith((ZIP, _OLD_EXCEL)):
        return read_workbook(source, options)
    if kind := statistical_format(start):
        return read_statistical(source, kind, options)
    for magic, kind in _NO_TABLES.items():
        if re.match(magic, start):
            raise InputError(f"{path} is {kind}.", _SAVE)
    return _read_text(Text.of(source, options), options)


def open_grid(name: PathLike, options: Options, words: Collection[str] = ()) -> Grid:
    """Any format as cells. `words` are those of a scale, which value labels may have."""
    opened = open_table(name, options)
    return opened if isinstance(opened, Grid) else opened.as_grid(set(words))


def _read_text(text: Text, options: Options) -> Grid:
    top = next((block for block in text.blocks() if not block.isspace()), "")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", top[:4096])) > len(top[:4096]) / 100:
        raise InputError(f"{text.path} is not text, nor a kind of table that can be read.", _SAVE)
    if top.lstrip().startswith("```"):  # a table that was copied from Markdown
        text.skip(n for n, line in enumerate(text.lines(), 1) if line.startswith("```"))
        top = next(text.blocks())
    if is_arff(text):
        return read_arff(text)
    if re.match(r'(\s|(#|//).*)*+\{ *".*\}[ \t]*\n', top):
        return read_json_lines(text)
    if re.match(r'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<html|<table)', top):
        raise InputError(
            f"{text.path} holds a JSON, XML or HTML document, not a table.",
            "Save it as CSV, or as JSON Lines with one record on each line.",
        )
    return read_delimited(text, options)
