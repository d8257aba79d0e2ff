"""Opening a raster file so that it leads to nothing but local files, and means what it says.

Some of GDAL's formats are descriptions that name other data, which may be at an address, and GDAL
tells formats by their contents. So a file is opened only as what its name says, or as a format
that holds its own cells, or as a VRT whose sources pass the same test.

GDAL reads any word in an ASCII grid as 0 and does not count the cells, so those are checked first.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

from ..._base.checks import import_extra
from ..._base.errors import InputError

# Maxent's files, and most grids, mark a missing value with this.
NO_DATA = -9999

_GDAL = {
    "GDAL_CACHEMAX": 2**27,
    "AAIGRID_DATATYPE": "Float64",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
}
_BY_SUFFIX = {".tif": ["GTiff"], ".tiff": ["GTiff"], ".asc": ["AAIGrid", "GRASSASCIIGrid"]}
SUFFIXES = tuple(_BY_SUFFIX)
_SELF_CONTAINED = [
    *("GTiff", "HFA", "AIG", "AAIGrid", "GRASSASCIIGrid", "DTED", "PNG", "JPEG", "GIF", "BMP"),
    *("WEBP", "PNM", "JP2OpenJPEG", "PCRaster", "SRTMHGT", "netCDF", "HDF4Image", "HDF5Image"),
    *("GRIB", "RST", "GSAG", "GSBG", "GS7BG", "RRASTER", "USGSDEM", "SAGA", "GPKG", "KEA", "BAG"),
    *("NITF", "ILWIS", "GXF", "ZMap", "BT", "LAN", "LCP", "HF2", "SIGDEM", "SNODAS", "NSIDCbin"),
    *("NWT_GRD", "NWT_GRC", "RMF", "XYZ", "GenBin", "ENVI", "EHdr"),
]
_SOURCE_KEYS = ("sourcefilename", "sourcedataset", "dempath", "x_dataset", "y_dataset")
_REMOTE = re.compile(
    r"\b(?:https?|ftps?|s3|gs|az|dap4|dods):/"
    r'|(?:^|[":{,=]|/vsi(?:zip|gzip|tar)/?)/vsi(?!zip/|gzip/|tar/)',
    re.I,
)
_VARIABLE = re.compile(r"(?:NETCDF|HDF5|HDF4_\w+|GPKG|GTIFF_DIR):", re.I)
_ARCHIVE = re.compile(r"/vsi(?:zip|gzip|tar)/")

_ASCII_HEADER = re.compile(
    r"\s*(ncols|nrows|[xy]ll(?:corner|center)|cellsize|d[xy]|nodata_value"
    r"|(?:north|south|east|west|rows|cols|null|type|multiplier)(?=\s*:))[\s:]+(\S*)",
    re.I,
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_ASCII_MARKS = {"*", ".", "-", "na", "n/a", "nan", "-nan", "null"}
_DIGITS_AS_0 = str.maketrans("123456789\x1a", "000000000 ")  # and DOS's end of file as a space


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    """The open file, under the settings with which it must be read."""
    with import_extra("rasterio", "geo").Env(**_GDAL), ExitStack() as held:
        if marks := _ascii_marks(path):
            path = _copy_without(marks, path, Path(held.enter_context(TemporaryDirectory())))
        yield held.enter_context(_open(path, set()))


def files_behind(path: Path) -> set[Path]:
    """The file, and every other that reading it would read."""
    seen = {path.resolve()}
    if not _is_ascii_grid(path):
        with import_extra("rasterio", "geo").Env(**_GDAL):
            _open(path, seen).close()
    return seen


def _is_ascii_grid(path: Path) -> bool:
    return bool(_ASCII_HEADER.match(_head(path).decode("latin-1")))


def _ascii_marks(path: Path) -> set[str]:
    """The words that mark missing cells in an ASCII grid. Any other fault in it is refused."""
    if not _is_ascii_grid(path):
        return set()
    header: dict[str, str] = {}
    marks: set[str] = set()
    counts: list[int] = []
    with path.open(encoding="latin-1") as lines:
        for line in lines:
            if not counts and (entry := _ASCII_HEADER.match(line)):
                header[entry[1].lower()] = entry[2]
            elif forms := line.translate(_DIGITS_AS_0).split():
                counts.append(len(forms))
                if not all(map(_NUMBER.fullmatch, set(forms))):  # a line has few distinct forms
                    marks |= {word for word in line.split() if not _NUMBER.fullmatch(word)}
    if not _NUMBER.fullmatch(declared := header.get("nodata_value") or header.get("null") or "0"):
        marks.add(declared)
    if odd := [word for word in marks - {declared, "\x1a"} if word.lower() not in _ASCII_MARKS]:
        raise UnreadableRasterError(
            f"{path} holds {min(odd)[:30]!r}, which is not a number.",
            "Correct it, or declare it in the header as the NoData value.",
        )
    sizes = [header.get(f"n{key}") or header.get(key, "") for key in ("rows", "cols")]
    if all(map(str.isdecimal, sizes)):  # else GDAL refuses the header
        n_rows, n_columns = map(int, sizes)
        # Lines may wrap anywhere, but if there is one for each row they must be the rows.
        if sum(counts) != n_rows * n_columns or (len(counts) == n_rows and len(set(counts)) > 1):
            raise UnreadableRasterError(
                f"{path} should have {n_rows:,} rows of {n_columns:,} cells, but its lines hold "
                f"{sum(counts):,} in all, from {min(counts, default=0):,} to "
                f"{max(counts, default=0):,} each.",
                "Export it again, with a NoData value in every missing cell.",
            )
    return marks


def _copy_without(marks: set[str], path: Path, folder: Path) -> Path:
    """A copy of an ASCII grid and its sidecars, with a number for each of these words."""
    for sidecar in (path.with_suffix(".prj"), path.with_suffix(".PRJ"), Path(f"{path}.aux.xml")):
        if sidecar.is_file():
            shutil.copyfile(sidecar, folder / sidecar.name)
    numbers = dict.fromkeys(marks, str(NO_DATA))
    with (
        path.open(encoding="latin-1") as lines,
        (folder / path.name).open("w", encoding="latin-1") as copy,
    ):
        for line in lines:
            words = line.replace(":", ": ").split()
            copy.write(" ".join(map(numbers.get, words, words)) + "\n")
    return folder / path.name


def _open(path: Path, seen: set[Path]) -> Any:
    seen.add(path.resolve())
    drivers = _BY_SUFFIX.get(path.suffix.lower(), _SELF_CONTAINED)
    head = _head(path)
    # A source is opened by GDAL itself, which would prefer to take markup for a description.
    if re.search(rb"<VRTDataset|^\W*<\?xml|<(?:GDAL_|WCS_|GDALTile|MRF_)", head):
        if drivers is not _SELF_CONTAINED or b"<VRTDataset" not in head:
            raise _refusal(path, "holds a description of other data, and no cells")
        drivers = ["VRT"]
        for source, is_raw in _sources(path):
            _check_source(source, is_raw, path, seen)
    _check_sidecars(path, seen)
    file = _as_one_of(str(path), drivers)
    if overviews := file.tags(ns="OVERVIEWS").get("OVERVIEW_FILE"):
        source = overviews.replace(":::BASE:::", f"{path.parent}/")
        try:
            _check_source(source, False, path, seen)
        except FileNotFoundError:
            pass  # lost overviews do no harm
        except ValueError:
            file.close()
            raise
    return file


def _head(path: Path) -> bytes:
    """The text by which GDAL tells a format."""
    with path.open("rb") as file:
        return file.read(1024).partition(b"\0")[0]


def _check_sidecars(path: Path, seen: set[Path]) -> None:
    """GDAL writes a mask or overviews beside a file as a TIFF, but opens them as any format."""
    for suffix in (".msk", ".MSK", ".ovr", ".OVR"):
        if not (beside := Path(f"{path}{suffix}")).is_file():
            continue
        if _head(beside) in (b"II*", b"II+", b"MM", b""):
            _check_sidecars(beside, seen)
        else:
            _check_source(str(beside), False, path, seen)


def _as_one_of(name: str, drivers: list[str]) -> Any:
    rasterio = import_extra("rasterio", "geo")
    try:
        return rasterio.io.DatasetReader(name, driver=drivers)  # `open` takes just one driver
    except rasterio.errors.RasterioIOError as error:
        kinds = {"GTiff": "a GeoTIFF", "AAIGrid": "an ASCII grid", "VRT": "a VRT"}
        kind = "a local raster" if drivers is _SELF_CONTAINED else kinds[drivers[0]]
        raise UnreadableRasterError(
            f"{name} cannot be read as {kind}: {error}",
            "Restore it if it is damaged, or convert it to a GeoTIFF with 'rio convert'.",
        ) from None


class UnreadableRasterError(InputError, OSError):
    """A file is damaged, or is not of the format that its name says."""


def _sources(vrt: Path) -> Iterator[tuple[str, bool]]:
    """What a VRT names, and whether that is plain bytes. GDAL reads tags in any case."""
    try:
        root = ElementTree.fromstring(vrt.read_bytes().decode("utf-8-sig", "replace").strip())
    except ElementTree.ParseError as error:
        raise UnreadableRasterError(f"{vrt} is damaged: {error}.") from None
    for parent in root.iter():
        is_raw = parent.get("subClass") == "VRTRawRasterBand"
        for element in parent:
            tag, text = element.tag.rpartition("}")[2].lower(), (element.text or "").strip()
            attributes = {key.lower(): value for key, value in element.items()}
            if (attributes.get("key", "") if tag == "mdi" else tag).lower() in _SOURCE_KEYS:
                is_plain = not (_REMOTE.search(text) or _VARIABLE.match(text) or "://" in text)
                beside = is_plain and attributes.get("relativetovrt", "0") != "0"
                yield str(vrt.resolve().parent / text) if beside else text, is_raw
            elif tag == "ooi" and attributes.get("key", "").upper() == "ROOT_PATH":
                raise _refusal(vrt, "moves its sources elsewhere with ROOT_PATH")
            elif tag not in ("mdi", "description") and _REMOTE.match(text):
                raise _refusal(vrt, f"leads to {text}")
            yield from ((attributes[key], False) for key in _SOURCE_KEYS if key in attributes)


def _check_source(source: str, is_raw: bool, owner: Path, seen: set[Path]) -> None:
    share = Path(source).drive
    is_another_host = share.startswith("\\\\") and share != owner.resolve().drive
    if _REMOTE.search(source) or "<" in source or is_another_host:
        raise _refusal(owner, f"leads to {source}")
    if _VARIABLE.match(source):
        return
    if _ARCHIVE.match(source):
        _as_one_of(source, _SELF_CONTAINED).close()
        return
    path = Path(re.sub(r"^vrt://([^?]*)(?:\?bands=[\d,]+)?$", r"\1", source))
    if path.is_dir():
        path /= "hdr.adf"  # an ArcInfo grid
    if not path.is_file():
        if re.match(r"\w\w+:", source):
            raise _refusal(owner, f"leads to {source}")
        raise FileNotFoundError(f"{owner} needs the file {source}, which is not there.")
    if not is_raw and path.resolve() not in seen:
        if marks := _ascii_marks(path):
            raise _refusal(owner, f"reads {path}, in which GDAL would take {min(marks)!r} for 0")
        _open(path, seen).close()
    seen.add(path.resolve())


def _refusal(path: Path, fault: str) -> InputError:
    return InputError(
        f"{path} {fault}.",
        "A layer must be a local raster file, or a .vrt of such files.",
        "Save its cells as a GeoTIFF.",
    )
