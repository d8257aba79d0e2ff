"""SPSS, Stata and SAS, which pyreadstat reads, with their labels and kinds of missing value."""

import codecs
import io
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import import_extra
from .._base.errors import InputError
from ._bytes import check_file_memory, refusing
from ._cells import Column, FileOptions, Table

# By the ending of pyreadstat's function: the program, and how its files start.
_FORMATS = {
    "sav": ("SPSS", rb"\$FL[23]@"),
    "por": ("SPSS", rb"(?s).{40}ASCII SPSS PORT FILE"),
    "dta": ("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "sas7bdat": ("SAS", rb"\0{12}\xc2\xea\x81\x60"),
    "xport": ("SAS", rb"HEADER RECORD\*{7}LIB"),
}
# A time is a number with a display format: the format's pattern, and NumPy's name for its unit
# and origin. A duration has no origin. pyreadstat knows too few formats, and drops whole days.
_TIMES = {
    "SPSS": [
        (r"[DM]?TIME", "s", None),
        (r"[AEJS]?DATE|YMDHMS|QYR|MOYR|WKYR", "s", "1582-10-14"),
    ],
    "Stata": [
        (r"%-?t[cC][HMShms:.,_amp]+$", "ms", None),
        (r"%-?t[cC]", "ms", "1960-01-01"),
        (r"%-?t?d", "D", "1960-01-01"),
        (r"%-?tm", "M", "1960-01"),
        (r"%-?tq", "3M", "1960-01"),
        (r"%-?th", "6M", "1960-01"),
    ],
    "SAS": [
        (r"TIME|TOD|HHMM|MMSS|HOUR|[BEI]S?8601TM", "s", None),
        (r"DATETIME|DATEAMPM|DT[A-Z]|MDYAMPM|NLDATM|[BEI]S?8601D[TNZ]", "s", "1960-01-01"),
        (
            r"DATE|DDMMYY|MMDDYY|MMYY|MONYY|YY[MQ]|WEEKDAT|WORDDAT|JULIAN|NLDATE|[BEI]S?8601DA",
            "D",
            "1960-01-01",
        ),
    ],
}
_SECONDS = {"ms": 1e-3, "s": 1, "D": 86_400, "M": 2_629_746, "3M": 7_889_238, "6M": 15_778_476}
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh"}
_BYTES_PER_CELL = 48


def statistical_format(content: bytes) -> str | None:
    return next((kind for kind, (_, magic) in _FORMATS.items() if re.match(magic, content)), None)


def read_statistical(content: bytes, path: Path, kind: str, options: FileOptions) -> Table:
    readstat, program = import_extra("pyreadstat", "files"), _FORMATS[kind][0]
    settings: dict[str, Any] = {"disable_datetime_conversion": True}
    if kind != "por" and options.encoding:
        name = codecs.lookup(options.encoding).name
        settings["encoding"] = _ICONV_NAMES.get(name, name).replace("_", "-").upper()
    if kind not in ("por", "xport"):
        settings["user_missing"] = True
    read = partial(getattr(readstat, f"read_{kind}"), **settings)
    with refusing(path, f"could not be read as a file of {program}"):
        sizes = read(io.BytesIO(content), metadataonly=True)[1]
        check_file_memory(_BYTES_PER_CELL * (sizes.number_rows or 0) * sizes.number_columns, path)
        try:
            frame, notes = read(io.BytesIO(content))
        except (UnicodeDecodeError, readstat.ReadstatError) as error:
            if not re.search("encod|decod|character set", str(error)):
                raise
            raise InputError(
                f"{path} has text that is not in the encoding that it declares.",
                "Name the true one, as in `encoding='cp1252'`.",
            ) from error
        labels = notes.variable_value_labels
        # SAS keeps value labels in a file of their own.
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if kind == "sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            formats = readstat.read_sas7bcat(catalog)[1].value_labels
            labels = {n: formats[f] for n, f in notes.variable_to_label.items() if f in formats}
    table = Table.of_frame(path, frame)
    for name, column in zip(frame, table.columns, strict=True):
        _declare(column, name, labels.get(name, {}), notes)
        shown = notes.original_variable_types.get(name) or ""
        for pattern, unit, origin in _TIMES[program]:
            if notes.readstat_variable_types[name] != "string" and re.match(pattern, shown):
                column.as_times = partial(_as_times, path, name, unit, origin)
                break
    return table


def code_text(code: Any) -> str:
    return str(code).removesuffix(".0")


def _declare(column: Column, name: str, labels: dict[Any, str], notes: Any) -> None:
    """Mask the values that the file declares missing, and note the kind of each."""
    values: Any = column.values
    stored = notes.readstat_variable_types[name]
    letters, spans = notes.missing_user_values.get(name, []), notes.missing_ranges.get(name, [])

    def is_missing(code: Any) -> bool:
        if isinstance(code, str) and stored != "string":  # .a to .z
            return True
        alike = (s for s in spans if isinstance(s["lo"], str) == isinstance(code, str))
        return any(span["lo"] <= code <= span["hi"] for span in alike)

    if codes := list(filter(is_missing, values.dropna().unique())) if letters or spans else []:
        kinds = {code: labels.get(code) or "." * bool(letters) + code_text(code) for code in codes}
        column.missing_kinds = values.map(kinds).astype("category")
        values = values.mask(values.isin(codes))
    if stored == "string":
        column.values = values.mask(values == "")
    else:  # in double precision, a float's 4.7 would be written as 4.699999809265137
        dtype = "Int64" if stored.startswith("int") else "float32" if stored == "float" else float
        column.values = pd.to_numeric(values).astype(dtype)
    column.value_labels = {code: label for code, label in labels.items() if not is_missing(code)}
    column.is_ordinal = notes.variable_measure.get(name) == "ordinal"
    column.label = notes.column_names_to_labels.get(name)


def _as_times(path: Path, name: str, unit: str, origin: str | None, counts: pd.Series) -> pd.Series:
    numbers = counts.to_numpy(float, na_value=np.nan)
    years = numbers * _SECONDS[unit] / (12 * _SECONDS["M"]) + (int(origin[:4]) if origin else 5000)
    if (impossible := numbers[(years < 1) | (years >= 10_001)]).size:
        raise InputError(
            f"{path}: column {name!r} holds {impossible[0]:g}, which is no possible time.",
            f"If it means missing, pass `missing_in={ {name: [float(impossible[0])]}!r}`.",
        )
    if unit.endswith("M"):
        steps = np.floor(numbers).astype(f"m8[{unit}]")
    else:
        steps = np.rint(numbers * (1e6 * _SECONDS[unit])).astype("m8[us]")
    return pd.Series((np.datetime64(origin) + steps).astype("M8[us]") if origin else steps)
