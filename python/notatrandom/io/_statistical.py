"""SPSS, Stata and SAS, which pyreadstat reads, with their labels and their kinds of gap."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from .._base.checks import import_extra
from ._bytes import Source, check_fit_memory, refusing_damage
from ._grid import no_rows
from ._options import Options
from ._typed_table import TypedTable, code_text

# By the ending of pyreadstat's function: the program, and how its files start.
_FORMATS = {
    "sav": ("SPSS", rb"\$FL[23]@"),
    "por": ("SPSS", rb"(?s).{40}ASCII SPSS PORT FILE"),
    "dta": ("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "sas7bdat": ("SAS", rb"\0{12}\xc2\xea\x81\x60"),
    "xport": ("SAS", rb"HEADER RECORD\*{7}LIB"),
}
_BYTES_PER_CELL = 48


def statistical_format(start: bytes) -> str | None:
    return next((kind for kind, (_, magic) in _FORMATS.items() if re.match(magic, start)), None)


def read_statistical(source: Source, kind: str, options: Options) -> TypedTable:
    path, readstat = source.path, import_extra("pyreadstat", "files")
    settings: dict[str, Any] = {"dates_as_pandas_datetime": True}
    if kind != "por":
        settings["encoding"] = options.encoding
    if kind not in ("por", "xport"):
        settings["user_missing"] = True

    def read(**more: Any) -> tuple[pd.DataFrame, Any]:
        with source.open() as file:
            return getattr(readstat, f"read_{kind}")(file, **settings, **more)

    with refusing_damage(path, f"is not a readable {_FORMATS[kind][0]} file"):
        sizes = read(metadataonly=True)[1]
        check_fit_memory(_BYTES_PER_CELL * (sizes.number_rows or 0) * sizes.number_columns, path)
        frame, notes = read()
        labels = notes.variable_value_labels
        if kind == "sas7bdat" and (catalog := _catalog_beside(path)):
            formats = readstat.read_sas7bcat(catalog)[1].value_labels
            labels = {n: formats[f] for n, f in notes.variable_to_label.items() if f in formats}
    if frame.empty:
        raise no_rows(path)
    table = TypedTable(path, frame)
    for name in frame:
        _take_column(table, name, labels.get(name, {}), notes)
    table.ordinal = {name for name, kind in notes.variable_measure.items() if kind == "ordinal"}
    table.column_labels = {n: label for n, label in notes.column_names_to_labels.items() if label}
    return table


def _catalog_beside(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    usual = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((catalog for catalog in usual if catalog.is_file()), None)


def _take_column(table: TypedTable, name: str, labels: dict[Any, str], notes: Any) -> None:
    """Blank the values that the file declares missing, and note the kind of each."""
    values, stored = table.frame[name], notes.readstat_variable_types[name]
    letters, spans = notes.missing_user_values.get(name, []), notes.missing_ranges.get(name, [])

    def is_gap(code: Any) -> bool:
        if isinstance(code, str) and stored != "string":  # .a to .z
            return True
        return any(type(code) is type(s["lo"]) and s["lo"] <= code <= s["hi"] for s in spans)

    codes = list(filter(is_gap, values.dropna().unique().tolist())) if letters or spans else []
    if codes:
        kinds = {code: labels.get(code) or "." * bool(letters) + code_text(code) for code in codes}
        table.gap_kinds[name] = values.map(kinds).astype("category")
        values = values.mask(values.isin(codes))
    if stored == "string":
        values = values.mask(values == "")
    elif pd.api.types.infer_dtype(values) not in ("datetime", "datetime64", "date", "time"):
        values = pd.to_numeric(values, errors="coerce" if letters else "raise")
        if stored.startswith("int"):
            values = values.astype("Int64" if values.hasnans else "int64")
        elif stored == "float":  # or 4.7 would be written as 4.699999809265137
            values = values.astype("float32")
    table.frame[name] = values
    if real := {code: label for code, label in labels.items() if not is_gap(code)}:
        table.value_labels[name] = real
