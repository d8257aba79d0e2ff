"""A sheet of a workbook (xlsx, xlsb, xls or ODS), which calamine reads.

Three things are looked up in a zipped workbook's XML, because calamine does not tell them: the
size of a sheet, which ends the process if it cannot fit; formulas with no saved result, which come
as empty cells; and whether an ODS sheet has merged rows.
"""

import datetime
import html
import io
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from .._base.checks import import_extra
from .._base.errors import InputError
from ._bytes import ZIP, check_file_memory, password_error, refusing
from ._cells import SAMPLE_ROWS, Column, FileOptions, Table, as_text, no_rows
from ._header import find_start
from ._numbers import is_word

_BYTES_PER_CELL, _BYTES_PER_XML_BYTE = 64, 5
# A result that is empty text has t="str". These have no result at all.
_BARE_FORMULA = (
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?: [^>]*)?(?:/>|>([^<]*)</f>)'
    rb"(?:<v ?/>|<v></v>)?</c>"
)


def read_workbook(content: bytes, path: Path, options: FileOptions) -> Table:
    calamine = import_extra("python_calamine", "files")
    with refusing(path, "could not be read as a workbook of Excel or OpenDocument"):
        xmls = _sheet_xmls(content, path) if content.startswith(ZIP) else {}
        try:
            book = calamine.load_workbook(io.BytesIO(content))
        except calamine.PasswordError:
            raise password_error(path) from None
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        hidden = {s.name for s in sheets if s.visible != calamine.SheetVisibleEnum.Visible}
        name = _sheet_name(book, [sheet.name for sheet in sheets], hidden, path, options.sheet)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except calamine.MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        if sheet.end:
            check_file_memory(_BYTES_PER_CELL * (sheet.end[0] + 1) * (sheet.end[1] + 1), path)
        rows = sheet.to_python(skip_empty_area=False)
    xml = xmls.get(name, b"")
    if re.search(rb'number-rows-spanned="(?!1")', xml):
        raise InputError(
            f"{path} has merged cells, which are not read in this format.",
            "Save it as xlsx, or unmerge the cells and fill each.",
        )
    formulas = {
        (int(line) - 1, _column_number(letters) - 1): f"={html.unescape(text.decode())}"
        for letters, line, text in (re.findall(_BARE_FORMULA, xml) if b"<f" in xml else ())
    }
    shape = np.max(
        [(len(rows), len(rows[0]) if rows else 0), *np.add([*formulas] or [(-1, -1)], 1)], 0
    )
    cells = np.full(shape, None, dtype=object)
    for target, row in zip(cells, rows, strict=False):
        target[: len(row)] = list(map(_plain, row))
    for place, formula in formulas.items():
        cells[place] = formula
    return _table_in(cells, merged, formulas, path, options)


def _sheet_name(book: Any, names: list[str], hidden: set[str], path: Path, asked: Any) -> str:
    """The sheet that is asked for, or else the only one in sight that holds a table."""
    if asked in names:
        return str(asked)
    if str(asked).isdecimal() and int(asked) < len(names):
        return names[int(asked)]
    if asked is not None:
        raise InputError(f"{path} has no sheet {asked!r}.", f"Choose one of {names}.")
    if len(names) == 1:
        return names[0]
    tops = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=SAMPLE_ROWS)
        for name in names
    }
    used = [name for name in names if tops[name]]
    if not (used := [name for name in used if name not in hidden] or used):
        raise no_rows(path)
    tables = [name for name in used if sum(len(row) - row.count("") > 1 for row in tops[name]) > 1]
    if len(tables := tables or used) > 1:
        raise InputError(
            f"{path} has tables on the sheets {tables}.",
            f"Choose one, as in `sheet={tables[0]!r}`.",
        )
    return tables[0]


def _table_in(
    cells: np.ndarray, merged: list[Any], formulas: dict[Any, str], path: Path, options: FileOptions
) -> Table:
    skipped = [line - 1 for line in options.skip_lines if line <= len(cells)]
    known = np.not_equal(cells, np.array(None))
    known[skipped] = False
    if not len(filled := np.flatnonzero(known.any(axis=1))):
        raise no_rows(path)

    def span(rows: np.ndarray) -> slice:
        used = np.flatnonzero(known[rows].any(axis=0))
        return slice(used[0], used[-1] + 1)

    sample = [list(map(as_text, row)) for row in cells[filled[:SAMPLE_ROWS], span(filled)]]
    top, has_header = find_start(sample, (filled + 1).tolist(), path, options)
    if len(filled) == top + has_header:
        raise no_rows(path)
    used, first, last = span(filled[top:]), filled[top + has_header], filled[-1]
    for (upper, left), (lower, right) in merged:
        # A heading may reach down from the row above the header.
        if (first <= upper <= last or upper < lower == filled[top]) and left < cells.shape[1]:
            cells[upper : lower + 1, left : right + 1] = cells[upper, left]
    header = list(map(as_text, cells[filled[top], used])) if has_header else None
    # An empty row within the table has nothing known, as a row of bare separators has.
    rows = np.setdiff1d(np.arange(filled[top] + has_header, last + 1), skipped)
    for j in {j for i, j in formulas if i >= first and i not in skipped}:
        others = (cells[i, j] for i in rows if (i, j) not in formulas)
        if not any(isinstance(cell, str) and is_word(cell) for cell in others):  # else it is text
            line = 1 + min(i for i, column in formulas if column == j and i in rows)
            raise InputError(
                f"{path}, line {line}, has a formula with no saved result.",
                "Open the workbook in a spreadsheet program, and save it again.",
            )
    columns = [Column.of_cells(column.tolist()) for column in cells[rows, used].T]
    return Table(path, header, columns, lambda: rows + 1)


def _plain(value: Any) -> Any:
    """A workbook has one type for all numbers, and one for days and moments."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if type(value) is datetime.date:
        return datetime.datetime(value.year, value.month, value.day)
    return None if isinstance(value, str) and not value.strip() else value


def _sheet_xmls(content: bytes, path: Path) -> dict[str, bytes]:
    """Each sheet's XML by its name. A workbook that cannot fit in memory is refused."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        size = sum(p.file_size for p in archive.filelist if p.filename.endswith((".xml", ".bin")))
        check_file_memory(_BYTES_PER_XML_BYTE * size, path)
        xmls, reach = {}, _excel_reach
        if "content.xml" in names:
            manifest = "META-INF/manifest.xml"
            if manifest in names and b"encryption-data" in archive.read(manifest):
                raise password_error(path)
            reach = _open_document_reach
            for xml in archive.read("content.xml").split(b"</table:table>"):
                name = re.search(rb'<table:table [^>]*table:name="([^"]*)"', xml)
                xmls[html.unescape(name[1].decode()) if name else ""] = xml
        elif "xl/workbook.xml" in names:
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {link.get("Id"): link.get("Target", "") for link in links}
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(
                ".//{*}sheet"
            ):
                link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
                member = "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
                xmls[sheet.get("name", "")] = archive.read(member) if member in names else b""
    for height, width in map(reach, xmls.values()):
        what = f"{path}, whose cells reach row {height:,} and column {width:,},"
        check_file_memory(_BYTES_PER_CELL * height * width, what)
    return xmls


def _excel_reach(xml: bytes) -> tuple[int, int]:
    """Of the cells that hold something. The stated size also counts those with only a style."""
    columns = set(re.findall(rb'<c r="([A-Z]+)\d+"[^>/]*>', xml))
    last = re.compile(rb'<c r="[A-Z]+(\d+)').match(xml, xml.rfind(b'<c r="', 0, xml.rfind(b"</c>")))
    return (int(last[1]), max(map(_column_number, columns))) if last and columns else (0, 0)


def _open_document_reach(xml: bytes) -> tuple[int, int]:
    """A row or a cell may stand for thousands, and empty ones pad every sheet to its end."""

    def count(part: bytes, tag: bytes, axis: bytes) -> int:
        filled = (
            part[: part.find(b">", part.rfind(b"value-type"))] if b"value-type" in part else b""
        )
        repeats = re.findall(rb'number-%b-repeated="(\d+)"' % axis, filled)
        return filled.count(tag) + sum(int(times) - 1 for times in repeats)

    rows = xml.split(b"<table:table-row")[1:]
    width = max((count(row, b"<table:table-cell", b"columns") for row in rows), default=0)
    return count(xml, b"<table:table-row", b"rows"), width


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
