"""A user's table as a float matrix: NaN if missing, numbers as they are, categories as codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._base.checks import check_memory
from .._base.errors import InputError, InputTypeError
from .._base.warnings import DataWarning, warn
from .frames import as_table, has_names, listed
from .lookup import column_mask

NUMBER = "number"
TIME = "time"  # dates, coded as seconds since 1970 in UTC
DURATION = "duration"  # coded as seconds
CATEGORY = "category"  # booleans too; coded as positions in the column's levels
TEXT = "text"  # nearly unique, such as names or ids; always coded as NaN
EMPTY = "empty"  # nothing was known at fit; always coded as NaN

_INFERRED_KINDS = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], NUMBER),
    **dict.fromkeys(["datetime64", "datetime", "date"], TIME),
    **dict.fromkeys(["timedelta64", "timedelta"], DURATION),
}
_FEW_ROWS = 16
_SECOND = np.timedelta64(1, "s")  # in a finer unit, distant dates would overflow


@dataclass(frozen=True, eq=False)
class Columns:
    """The names, kinds and levels of a table's columns, fixed at fit.

    `names` is None for an unlabelled table. `levels[d]` lists the values seen in a category
    column, in sorted or declared order, and is empty for the other kinds.
    """

    names: list[Hashable] | None
    kinds: list[str]
    levels: list[list[Any]]

    @classmethod
    def of(cls, table: Any, categorical: Any = None, *, all_categorical: bool = False) -> "Columns":
        """Read the columns off a training table, and warn of text that is not used.

        Text, booleans and pandas categoricals are categories. So are the columns in `categorical`
        (names, positions or a mask), and with `all_categorical` every column of numbers.
        """
        data = as_table(table)
        names = list(data.columns) if has_names(table) else None  # type: ignore[union-attr]
        labels = list(range(data.shape[1])) if names is None else names
        declared = column_mask("categorical", categorical, labels)
        kinds = np.where(np.asarray(pd.notna(data)).any(axis=0), NUMBER, EMPTY).tolist()
        levels: list[list[Any]] = [[] for _ in kinds]
        for d in np.flatnonzero(declared | all_categorical | ~_plain_numbers(data)).tolist():
            if kinds[d] == EMPTY:
                continue
            known = _column(data, d).dropna()
            kinds[d], levels[d] = _describe(known, labels[d], declared[d] or all_categorical)
            if declared[d] or isinstance(known.dtype, pd.CategoricalDtype):
                continue
            if len(levels[d]) > max(9, 0.9 * len(known)) and _inferred_kind(known) == CATEGORY:
                kinds[d], levels[d] = TEXT, []
        columns = cls(names, kinds, levels)
        if text := columns.labels_of(TEXT):
            how = (
                "Use .astype('category')" if all_categorical else "Name a column in `categorical=`"
            )
            warn(
                f"The text in columns {listed(text)} is nearly unique, so it is left as it is and "
                "not used.",
                DataWarning,
                f"{how} to treat it as a category.",
            )
        return columns

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def labels(self) -> list[Hashable]:
        """The names, or the positions if there are none."""
        return list(range(len(self))) if self.names is None else self.names

    @property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each column: 0 unless it is a category."""
        return np.array([len(levels) for levels in self.levels], dtype=np.int64)

    def where(self, *kinds: str) -> np.ndarray:
        """The positions of the columns of these kinds."""
        return np.flatnonzero([kind in kinds for kind in self.kinds])

    def labels_of(self, *kinds: str) -> list[Hashable]:
        return [self.labels[d] for d in self.where(*kinds)]

    def report_to(self, model: Any) -> None:
        """Set `n_features_in_`, and `feature_names_in_` if all names are text."""
        model.n_features_in_ = len(self)
        vars(model).pop("feature_names_in_", None)
        if self.names is not None and all(isinstance(name, str) for name in self.names):
            model.feature_names_in_ = np.array(self.names, dtype=object)

    def positions_in(self, data: Any, named: bool, owner: str = "the model") -> np.ndarray:
        """Where each fitted column is in `data`: by name if both have names, else by place."""
        numbered = list(range(len(self)))
        if named and self.names is not None and list(data.columns) != self.names:
            given, names = _with_one_nan(data.columns), _with_one_nan(self.names)
            places = {name: place for place, name in enumerate(given)}
            absent = [name for name in names if name not in places]
            fitted = set(names)
            extra = [name for name in given if name not in fitted]
            if not absent and not extra:
                return np.array([places[name] for name in names])
            # Numbered columns are as good as unnamed, unless the other side has some of them.
            if numbered not in (given, names) or len(absent) < len(self):
                raise _other_names(absent, extra, owner)
        if data.shape[1] != len(self):
            raise InputError(
                f"X has {data.shape[1]} features, but {owner} is expecting {len(self)} features "
                "as input."
            )
        return np.array(numbered)

    def order_of(self, table: Any) -> np.ndarray:
        """The fitted position of each of the table's columns."""
        return np.argsort(self.positions_in(as_table(table), has_names(table)))

    def missing(self, table: Any) -> np.ndarray:
        """Which cells are missing, in fitted order. Unlike in `encode`, an unseen level is not."""
        data = as_table(table)
        return np.asarray(pd.isna(data))[:, self.positions_in(data, has_names(table))]

    def encode(self, table: Any, model: Any = None) -> np.ndarray:
        """A new C-ordered float64 matrix with the columns in fitted order.

        An unseen level becomes NaN. `model` is only named in errors.
        """
        data = as_table(table)
        owner = "the model" if model is None else type(model).__name__
        places = self.positions_in(data, has_names(table), owner)
        require_room_for(data.shape, 9)
        labels, plain = self.labels, _plain_numbers(data)[places]
        if plain.all():
            cells: Any = np.asarray(data)
            in_order = (places == np.arange(len(places))).all()
            values = np.array(cells if in_order else cells.take(places, 1), np.float64, order="C")
        else:
            # pandas takes far longer to hand out a column than NumPy does to convert a few cells.
            cells = data.to_numpy(object) if len(data) <= _FEW_ROWS else None  # type: ignore[union-attr]
            values = np.full(data.shape, np.nan)
            block = np.flatnonzero(plain & self._is_number)
            if cells is not None:
                values[:, block] = cells[:, places[block]]
            for d in self.where(NUMBER, TIME, DURATION):
                if cells is None or not (plain[d] and self._is_number[d]):
                    values[:, d] = _numbers(_column(data, places[d]), self.kinds[d], labels[d])
        if np.isinf(values).any():
            row, d = np.argwhere(np.isinf(values))[0]
            row = data.index[row] if isinstance(data, pd.DataFrame) else row
            raise _infinite(f"Row {row} of column {labels[d]!r}")
        for d, code_of in self._level_codes.items():
            if cells is None or len(data) > _FEW_ROWS:
                rows, distinct = _distinct(_column(data, places[d]), labels[d])
                values[:, d] = np.array([*_codes(distinct, code_of, labels[d]), np.nan])[rows]
            else:
                values[:, d] = _codes(cells[:, places[d]].tolist(), code_of, labels[d])
        values[:, self.where(TEXT, EMPTY)] = np.nan
        return values

    @cached_property
    def _is_number(self) -> np.ndarray:
        return np.array(self.kinds) == NUMBER

    @cached_property
    def _level_codes(self) -> dict[int, dict[Any, int]]:
        """The code of each level, and of its `level_key` where no other level shares that."""
        tables = {}
        for d in self.where(CATEGORY).tolist():
            keys = [level_key(level) for level in self.levels[d]]
            uses = Counter(keys)
            tables[d] = {key: code for code, key in enumerate(keys) if uses[key] == 1}
            tables[d] |= {level: code for code, level in enumerate(self.levels[d])}
        return tables

    def warn_of_empty(self, values: np.ndarray) -> None:
        """Warn of columns, and of rows of the encoded training table, with nothing known."""
        self.warn_of_empty_count(count_empty_rows(values))

    def warn_of_empty_count(self, n_rows: int) -> None:
        if empty := self.labels_of(EMPTY):
            warn(
                f"Nothing is known in the columns {listed(empty)}, so they are not used.",
                DataWarning,
            )
        if n_rows:
            warn(f"Nothing is known in {n_rows} row(s), so they get the prior.", DataWarning)


def require_room_for(shape: tuple[int, ...], bytes_per_cell: float) -> None:
    """Refuse a table whose working copies cannot fit."""
    check_memory(
        bytes_per_cell * shape[0] * shape[1],
        f"A table of {shape[0]:,} rows and {shape[1]:,} columns",
        "Pass fewer rows or columns at a time.",
    )


def count_empty_rows(values: np.ndarray) -> int:
    return int(np.isnan(values).all(axis=1).sum())


def _with_one_nan(names: Iterable[Hashable]) -> list[Hashable]:
    """A pivot can name a column NaN, which lists and dicts match only as the same object."""
    return [np.nan if isinstance(name, float) and np.isnan(name) else name for name in names]


def _column(data: np.ndarray | pd.DataFrame, place: int) -> pd.Series:
    return data.iloc[:, place] if isinstance(data, pd.DataFrame) else pd.Series(data[:, place])


def _plain_numbers(data: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Which columns hold NumPy's own integers or floats, and so need no look at their cells."""
    if isinstance(data, np.ndarray):
        return np.ones(data.shape[1], dtype=bool)
    return np.array([isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in data.dtypes])


def _inferred_kind(known: pd.Series) -> str:
    return _INFERRED_KINDS.get(infer_dtype(known), CATEGORY)


def _describe(known: pd.Series, label: Hashable, as_category: bool) -> tuple[str, list[Any]]:
    """The kind and levels of a column, from its known cells."""
    if isinstance(known.dtype, pd.CategoricalDtype):
        return CATEGORY, known.cat.remove_unused_categories().cat.categories.tolist()
    if infer_dtype(known) == "complex":
        raise InputError(f"Complex data not supported: split column {label!r} into two real ones.")
    if not as_category and (kind := _inferred_kind(known)) != CATEGORY:
        return kind, []
    rows, levels = _distinct(known, label)
    if not as_category and infer_dtype(known) == "string":
        levels = list(set(usual_spellings(levels, np.bincount(rows))))
    if any(isinstance(level, float) and np.isinf(level) for level in levels):
        raise _infinite(f"Column {label!r}")
    return CATEGORY, sorted(levels, key=_numbers_then_text)


def _numbers_then_text(level: Any) -> tuple[bool, Any]:
    return (False, level) if isinstance(level, Number) else (True, str(level))


def _distinct(column: pd.Series, label: Hashable) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the distinct values (-1 if missing), and those values."""
    try:
        places, distinct = pd.factorize(column)
    except TypeError as error:
        raise _no_level(label, error) from None
    plain = np.number | np.bool_ | np.str_
    return places, [value.item() if isinstance(value, plain) else value for value in distinct]


def level_key(level: Any) -> Any:
    """A level without its spacing, Unicode form and letter case, and with "1" as 1."""
    if not isinstance(level, str):
        return level
    text = " ".join(unicodedata.normalize("NFKC", level).split())
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?", text):
        return float(text)
    # Case is the content of a code such as aB3x, and of a genotype such as Aa or BBcc.
    is_word = all(part.isupper() or part[1:] == part[1:].lower() for part in re.split(r"\W", text))
    if not is_word or re.fullmatch(r"(?i)(?:([a-z])\1)+", text):
        return text
    return {"true": True, "false": False}.get(text.casefold(), text.casefold())


def usual_spellings(texts: Sequence[str], counts: np.ndarray) -> list[str]:
    """The commonest spelling of each distinct text. Names and ids are left as they are."""
    if len(texts) > max(20, 0.9 * counts.sum()):
        return list(texts)
    # As text, 36 and 36.0 are two codes.
    keys = [x if type(key := level_key(x)) is float else key for x in texts]
    if len(set(keys)) > 3:  # beyond M, F and U, single letters are codes, as the units s and S are
        keys = [text if len(text) == 1 else key for text, key in zip(texts, keys, strict=True)]
    usual: dict[Any, str] = {}
    for position in np.argsort(-counts, kind="stable"):
        usual.setdefault(keys[position], texts[position])
    return [usual[key] for key in keys]


def _codes(cells: list[Any], code_of: dict[Any, int], label: Hashable) -> list[float]:
    try:
        return [code_of[x] if x in code_of else code_of.get(level_key(x), np.nan) for x in cells]
    except TypeError as error:
        raise _no_level(label, error) from None


def _no_level(label: Hashable, error: TypeError) -> InputTypeError:
    return InputTypeError(
        f"Column {label!r} holds a value that cannot be a level ({error}): each argument "
        "must be a string or a number."
    )


def _numbers(column: pd.Series, kind: str, label: Hashable) -> np.ndarray:
    known = column.notna().to_numpy()
    values = np.full(len(column), np.nan)
    cells = column[known]
    try:
        if len(cells) and kind != NUMBER:
            if cells.dtype.kind in "biuf":
                raise TypeError("it now holds plain numbers")
            if kind == TIME:
                cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
            cells = pd.to_timedelta(cells) / _SECOND
        elif len(cells) and cells.dtype.kind in "cmM":
            raise TypeError(f"it now has the type {cells.dtype}")
        values[known] = cells.to_numpy(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"Column {label!r} must hold a {kind} or a missing value in each cell ({error})."
        ) from None
    return values


def _other_names(absent: list[Hashable], extra: list[Hashable], owner: str) -> InputError:
    return InputError(
        "The feature names should match those that were passed during fit.",
        f"Add the columns {listed(absent)}, all missing if need be." if absent else "",
        f"Drop the columns {listed(extra)}, which {owner} has not seen." if extra else "",
    )


def _infinite(place: str) -> InputError:
    return InputError(f"{place} holds an infinity.", "Replace it with a number, or with NaN.")
