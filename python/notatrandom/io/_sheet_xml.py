"""The two things about a zipped workbook that calamine does not tell.

It lays out a sheet's whole rectangle, and ends the process if that cannot fit. And it gives a
formula with no saved result as an empty cell.
"""

import html
import re
import zipfile

from ._bytes import Source, check_fit_memory

BYTES_PER_CELL = 64
_BYTES_PER_XML_BYTE = 5
# A result that is empty text has t="str". These have no result at all.
_BARE_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>'

Formula = tuple[int, int, str]  # its row and its column, from 1, and its text


def surveyed(source: Source) -> dict[int, list[Formula]]:
    """Refuse a workbook that cannot fit, and give the bare formulas of each sheet, by number."""
    formulas = {}
    with source.open() as file, zipfile.ZipFile(file) as archive:
        size = sum(p.file_size for p in archive.filelist if p.filename.endswith((".xml", ".bin")))
        check_fit_memory(_BYTES_PER_XML_BYTE * size, source.path)
        for name in archive.namelist():
            if sheet := re.fullmatch(r"xl/worksheets/sheet(\d+)\.xml", name):
                xml = archive.read(name)
                _require_room_for(*_excel_reach(xml), source)
                formulas[int(sheet[1])] = _bare_formulas(xml) if b"<f>" in xml else []
            elif name == "content.xml":
                for table in archive.read(name).split(b"</table:table>"):
                    _require_room_for(*_open_document_reach(table), source)
    return formulas


def _require_room_for(height: int, width: int, source: Source) -> None:
    reach = f"{source.path}, whose cells reach row {height:,} and column {width:,},"
    check_fit_memory(BYTES_PER_CELL * height * width, reach)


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


def _bare_formulas(xml: bytes) -> list[Formula]:
    return [
        (int(line), _column_number(letters), f"={html.unescape(text.decode())}")
        for letters, line, text in re.findall(_BARE_FORMULA, xml)
    ]
