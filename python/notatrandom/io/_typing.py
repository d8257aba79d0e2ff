"""From cells to columns of numbers, booleans, dates and text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from .._base.checks import bad_setting
from .._base.errors import InputError
from .._data.columns import usual_spellings
from .._data.sentinels import (
    NA_TEXTS,
    as_sentinels,
    declared_sentinels,
    is_sentinel,
    means_missing,
    sentinel_words,
    without_sentinels,
)
from . import _numbers
from ._cells import Distinct, FileOptions, Table, check_switches, is_formula, unescape_formula
from ._dates import looks_like_dates, read_dates
from ._statistical import code_text

_CURRENCY = "[$£¥\u20a0-\u20bf]"
_UNIT = r"\s?°[CF]?|\s[^\W\d_][\w/²³]{0,9}"
_AMOUNT = re.compile(
    rf"([A-Z]{{0,2}}{_CURRENCY}\s?|)([-+]?\d[\d.,\s]*?)(\s?(?:%|{_CURRENCY})|({_UNIT})|)"
)
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}  # beside which NA is North America
_CODE = re.compile(r"[A-Z]{1,3}|[A-Za-z]+-?\d+|\d+[A-Za-z+]|\d+-\d+")  # X, A45, 12b, 20+, 5-9
_MOST_LEVELS = 10_000  # beyond which text is not looked at for other spellings


def as_texts(setting: str, codes: Any) -> frozenset[str]:
    """One value that means missing, or several, as a file would spell them."""
    return frozenset(str(code).strip() for code in as_sentinels(setting, codes))


def as_columns(setting: str, columns: Any) -> list[Any]:
    """One column's name or position, or several."""
    if isinstance(columns, bool) or not isinstance(columns, Integral | Iterable):
        raise bad_setting(setting, "a list of columns", columns)
    return [columns] if isinstance(columns, str | Integral) else list(columns)


@dataclass
class ColumnOptions:
    """What the arguments of `read_table` ask of the columns, which go by their positions."""

    missing: frozenset[str] | None = None
    missing_in: dict[int, frozenset[str]] = field(default_factory=dict)
    text: set[int] = field(default_factory=set)
    dates: set[int] = field(default_factory=set)
    finds_dates: bool = False
    categorical: set[int] = field(default_factory=set)  # these are neither dates nor amounts
    merge_spellings: bool = False
    value_labels: bool = False

    @classmethod
    def of(
        cls,
        table: Table,
        *,
        missing: Any = None,
        missing_in: Any = None,
        text_columns: Any = (),
        dates: Any = False,
        categorical: Any = (),
        merge_spellings: bool | None = True,
        value_labels: bool = True,
    ) -> "ColumnOptions":
        def positions(setting: str, columns: Any) -> set[int]:
            return {table.position(setting, column) for column in as_columns(setting, columns)}

        if isinstance(missing, Mapping):
            raise InputError("Give values by column in `missing_in=`.")
        check_switches(merge_spellings=merge_spellings, value_labels=value_labels)
        declared = declared_sentinels(missing_in, table.names)
        return cls(
            None if missing is None else as_texts("missing", missing),
            {j: as_texts("missing_in", codes) for j, codes in declared.items()},
            positions("text_columns", text_columns),
            set() if isinstance(dates, bool) else positions("dates", dates),
            dates is True,
            positions("categorical", categorical),
            merge_spellings is None or bool(merge_spellings),
            value_labels,
        )

    def named(self, position: int) -> frozenset[str]:
        """What the user says is missing in a column."""
        return (self.missing or frozenset()) | self.missing_in.get(position, frozenset())

    def na(self, position: int, *, among_numbers: bool = False) -> frozenset[str]:
        usual = _numbers.USUAL_NA if among_numbers else NA_TEXTS
        return self.named(position) | (usual if self.missing is None else frozenset())


@dataclass(frozen=True)
class Spelling:
    """How a column's text spells its values, so that new ones can be written alike."""

    decimal: str = "."
    template: str = "{}"  # with a currency, a percent sign or a unit
    date_format: str | None = None


@dataclass
class Numerals:
    """Text whose every cell is a number under each of the decimal `marks`."""

    cells: Distinct
    marks: set[str]
    template: str = "{}"

    @classmethod
    def of(cls, cells: Distinct) -> "Numerals | None":
        if not (first := cells.top(1)):
            return None
        if marks := _numbers.is_number(first[0]) and _numbers.decimal_marks(cells.texts):
            return cls(cells, marks)
        if not all(map(_amount, cells.top(30))):
            return None
        if not all(amounts := list(map(_amount, cells.texts))):
            return None
        templates = {f"{amount[1]}{{}}{amount[3]}" for amount in amounts}
        if not any(amount[4] for amount in amounts):  # a word must follow all, as 12 b is no amount
            templates -= {"{}"}
        bare = cells.respelled([amount[2] for amount in amounts])
        marks = _numbers.decimal_marks(bare.texts)
        return cls(bare, marks, *templates) if marks and len(templates) == 1 else None


def _amount(text: str) -> Any:
    """A match of the number, with the currency, percent sign or unit before and after it."""
    return _AMOUNT.fullmatch(re.sub(f"^-({_CURRENCY})", r"\1-", text))


def choose_decimals(
    columns: dict[int, Numerals], proven: set[str], table: Table, given: str | None
) -> dict[int, str]:
    """The decimal mark of each column of numbers. `proven` are those of the other columns."""
    chosen = {j: min(column.marks) for j, column in columns.items() if len(column.marks) == 1}
    proven = proven | set(chosen.values())

    def refusal(j: int, fault: str) -> InputError:
        row, text = (cells := columns[j].cells).first([bool({*".,"} & {*x}) for x in cells.texts])
        return InputError(
            f"{table.place(row)}: {text!r} {fault}.",
            "Pass `decimal=','` or `decimal='.'`.",
            f"If the column holds no amounts, pass `text_columns={[table.names[j]]!r}`.",
        )

    if given:  # beside decimal points, 2,4 is likely a list of two choices
        usable = {j: column.marks & {given, "."} for j, column in columns.items()}
        return {j: given if given in marks else "." for j, marks in usable.items() if marks}
    for j in sorted(columns.keys() - chosen.keys()):
        texts = columns[j].cells.texts
        signs = {*".,"} & {*"".join(texts)}
        comma_is_unheard_of = "," not in proven and table.separator != ";"
        if not signs:
            chosen[j] = max(proven, default=".")
        elif comma_is_unheard_of and (table.separator == "," or signs == {"."}):
            chosen[j] = "."
        elif len(proven) == 1 and not _are_thousands(texts, *proven):
            chosen[j] = min(proven)
        else:
            raise refusal(j, "could have a decimal mark or a thousands mark")
    if len(proven) < 2 or table.separator in (";", None):
        return chosen
    if table.separator != ",":
        comma = next((j for j, mark in chosen.items() if mark == ","), min(chosen))
        raise refusal(comma, "has another decimal mark than some other column")
    return {j: mark for j, mark in chosen.items() if mark == "."}


def _are_thousands(texts: list[str], decimal: str) -> bool:
    """Whether a column speaks against the file's decimal mark, as 52,000 beside 900 does."""
    is_round = [text.endswith("0") for text in texts if decimal in text]
    return any(is_round) if len(is_round) < len(texts) else all(is_round)


@dataclass
class TypedColumns:
    """Gives some columns of a table their types, and notes how its text spelled each."""

    table: Table
    file: FileOptions
    options: ColumnOptions
    spellings: dict[int, Spelling] = field(default_factory=dict)
    # By column, so that one message settles them all.
    _unanswered: dict[Any, list[str]] = field(default_factory=dict)
    _words: dict[Any, list[str]] = field(default_factory=dict)
    _first_word: str = ""

    def of(self, positions: Collection[int]) -> dict[int, Any]:
        table, options = self.table, self.options
        spelled = [j for j in positions if not table.is_typed and j not in options.text]
        open_to_numbers = [
            j for j in spelled if j not in options.dates and not table.columns[j].is_text
        ]
        typed, proven = _numbers.plain_numbers(
            {j: table.columns[j].text for j in open_to_numbers if table.columns[j].values is None},
            options.na(-1, among_numbers=True) | {""},
            self.file.decimal,
            table.separator,
        )
        if table.separator:  # its reader converts only measurements that have a decimal point
            measured = {j: x.values for j, x in enumerate(table.columns) if x.values is not None}
            typed, proven = typed | measured, proven | {"." for _ in measured}
        if (decimal := self.file.decimal or max(proven, default=".")) != ".":
            self.spellings |= dict.fromkeys(typed, Spelling(decimal))
        cells = {j: Distinct.of(table.columns[j].text) for j in spelled if j not in typed}
        numerals = {}
        for j in cells.keys() & open_to_numbers:
            if found := Numerals.of(cells[j].without(options.na(j, among_numbers=True))):
                numerals[j] = found
        for j, decimal in choose_decimals(numerals, proven, table, self.file.decimal).items():
            if (numbers := self._numbers(j, numerals[j], decimal)) is not None:
                typed[j] = numbers
        for j in positions:
            if table.is_typed:
                typed[j] = self._stored(j)
            elif j in options.text:
                typed[j] = self._text(j).as_text()
            elif j not in typed:
                typed[j] = self._other(j, cells[j], j in numerals)
            if not table.is_typed and typed[j].dtype.kind in "iufM" and options.named(j):
                decimal = self.spellings.get(j, Spelling()).decimal
                codes = [code.replace(decimal, ".") for code in options.named(j)]
                typed[j] = _masked(pd.Series(typed[j]), codes).array
        self._refuse_suspects()
        return {j: _plain_if_complete(typed[j]) for j in positions}

    def _refuse_suspects(self) -> None:
        if self._words:
            has_limits = any(word[0] in "<>≤≥" for words in self._words.values() for word in words)
            raise InputError(
                self._first_word,
                f"Mend it, or if such words mean missing, pass `missing_in={self._words!r}`.",
                "A value beyond a limit can then be imputed within `bounds=`." * has_limits,
                f"To keep them as text, pass `text_columns={[*self._words]!r}`.",
            )
        if self._unanswered:
            name, labels = next(iter(self._unanswered.items()))
            answers: dict[Any, list[str]] = {key: [] for key in self._unanswered}
            raise InputError(
                f"{self.table.path}: column {name!r} has a code labelled {labels[0]!r}, which the "
                "file does not declare missing.",
                f"If such codes are missing, pass `missing_in={self._unanswered!r}`.",
                f"If they are answers, pass `missing_in={answers!r}`.",
            )

    def _numbers(self, position: int, numerals: Numerals, decimal: str) -> Any:
        """None if they are codes."""
        cells, stored = numerals.cells, self.table.columns[position].values
        numbers = _numbers.parse(cells.texts, decimal)
        if numbers.dtype == object or _are_codes(cells, numbers):
            return None
        if stored is not None and stored.dtype.kind not in "if":
            return None
        self.spellings[position] = Spelling(decimal, numerals.template)
        if stored is None or (stored.dtype.kind == numbers.dtype.kind == "i"):
            values = cells.spread(numbers if numbers.dtype.kind == "f" else pd.array(numbers))
            return values if stored is None else stored.fillna(pd.Series(values)).array
        return np.where(
            stored.isna(), cells.spread(numbers), stored.to_numpy(float, na_value=np.nan)
        )

    def _other(self, position: int, cells: Distinct, are_numerals: bool) -> Any:
        """A column whose text is no amounts."""
        options, column = self.options, self.table.columns[position]
        known, stored = cells.without(options.na(position, among_numbers=True)), column.values
        is_named = position in options.dates
        if stored is not None and not len(known.array):
            if stored.dtype.kind == "M" or not is_named:
                return stored.array
        elif stored is None and not len(cells.without(options.na(position)).array):
            return np.full(len(cells.codes), np.nan)
        has_dates = False
        if stored is not None:
            has_dates = stored.dtype.kind == "M" and stored.count() >= np.sum(known.codes >= 0)
            cells = Distinct.of(column.spelled())
            known = cells.without(options.na(position, among_numbers=True))
        is_open = position not in options.categorical
        if is_named or has_dates or (options.finds_dates and is_open and looks_like_dates(known)):
            return self._dates(position, known)
        if len(known.array) < 7 and _numbers.all_match("(?ai:true|false)", known.texts or ["-"]):
            return known.spread(pd.array([text.lower() == "true" for text in known.texts]))
        all_are_real = position in options.missing_in and not any(options.missing_in[position])
        if is_open and not (column.is_text or are_numerals or all_are_real):
            self._note_words(position, known)
        marks = options.na(position) - _meant_na(cells, known) | options.named(position)
        return self._levels(self._unescaped(cells.without(marks))).as_text()

    def _text(self, position: int) -> Distinct:
        cells = Distinct.of(self.table.columns[position].spelled())
        return self._unescaped(cells.without(self.options.na(position)))

    def _unescaped(self, cells: Distinct) -> Distinct:
        """Without the apostrophes that keep formulas text. Beside a live formula, they stay."""
        if self.table.separator is None or not pc.starts_with(cells.array, "'").true_count:
            return cells
        if any(text[:1] != "'" and is_formula(text) for text in cells.texts):
            return cells
        return cells.respelled(list(map(unescape_formula, cells.texts)))

    def _levels(self, cells: Distinct) -> Distinct:
        if not self.options.merge_spellings or len(cells.array) > _MOST_LEVELS:
            return cells
        usual = usual_spellings(cells.texts, cells.counts)
        return cells if usual == cells.texts else cells.respelled(usual)

    def _dates(self, position: int, cells: Distinct) -> Any:
        dates = read_dates(cells, self.table, position, self.file.day_first)
        if self.table.columns[position].values is None:
            self.spellings[position] = Spelling(date_format=dates.spelling)
        return cells.spread(dates.values.array)

    def _note_words(self, position: int, cells: Distinct) -> None:
        """A few words would turn a column of measurements into text."""
        top = cells.top(30)
        if not any(map(_numbers.is_number, top)) or any(re.match(r"0\d", text) for text in top):
            return
        decimal = self.file.decimal or max(
            ".,", key=lambda mark: sum(_numbers.is_number(text, mark) for text in cells.top(200))
        )
        is_word = np.array([not _numbers.is_number(text, decimal) for text in cells.texts])
        texts = np.array(cells.texts, object)
        words, numbers = (
            texts[is_word].tolist(),
            _numbers.parse(texts[~is_word], decimal, floats=True),
        )
        # A remark such as "about 30" is no level beside numbers that are too varied to be levels.
        varied = len(numbers) >= min(20, 0.8 * cells.counts[~is_word].sum())
        remarks = 0 < len(words) <= len(numbers) / 4 and not any(map(_CODE.fullmatch, words))
        if sentinel_words(words, numbers) or (varied and remarks):
            row, word = cells.first(is_word)
            name = self.table.names[position]
            self._first_word = self._first_word or (
                f"{self.table.place(row)}: {word!r} is not a number, as the rest of {name!r} is."
            )
            self._words[name] = words[:30]

    def _stored(self, position: int) -> Any:
        """A column that its format types, under the arguments that are about values."""
        options, column = self.options, self.table.columns[position]
        values: pd.Series = column.values
        labels, named = dict(column.value_labels or {}), options.named(position)
        if named and values.dtype.kind in "iufOM":
            codes = [*named, *(code for code, label in labels.items() if label in named)]
            stored, values = values, _masked(values, codes)
            if labels:
                gone = stored[values.isna()].dropna().map(lambda x: labels.get(x, code_text(x)))
                declared = pd.Series(column.missing_kinds, values.index, object)
                column.missing_kinds = declared.combine_first(gone).astype("category")
                keys = pd.Series(list(labels))
                kept = keys[~is_sentinel(keys, codes)]
                column.value_labels = labels = {code: labels[code] for code in kept}
        if column.as_times:
            values = column.as_times(values)
        elif labels:
            values = self._labelled(position, values, labels)
        if position in options.text:
            return values.astype(str).mask(values.isna()).array
        if position in options.dates and values.dtype.kind != "M":
            column.values = values.convert_dtypes()
            return self._dates(position, Distinct.of(column.spelled()))
        if options.merge_spellings and pd.api.types.infer_dtype(values) == "string":
            counts = values.value_counts()
            if len(counts) <= _MOST_LEVELS:
                usual = usual_spellings(counts.index.tolist(), counts.to_numpy())
                values = values.map(dict(zip(counts.index, usual, strict=True))).astype(
                    values.dtype
                )
        return values.array

    def _labelled(self, position: int, values: pd.Series, labels: dict[Any, str]) -> pd.Series:
        """Categories, if every value has a label, and not only the ends of a scale."""
        column, used = self.table.columns[position], values.dropna().unique().tolist()
        as_levels = self.options.value_labels and all(code in labels for code in used)
        # Without an order, "Don't know" is a level like any other.
        if (column.is_ordinal or not as_levels) and position not in self.options.missing_in:
            unanswered = [
                labels[x] for x in sorted(used) if x in labels and means_missing(labels[x])
            ]
            self._unanswered |= {self.table.names[position]: unanswered} if unanswered else {}
        return _as_categories(values, labels, column.is_ordinal) if as_levels else values


def _meant_na(cells: Distinct, known: Distinct) -> set[str]:
    """NA is a level among regions, and among two-letter codes that also have empty cells."""
    levels = known.top(300)
    are_codes = _numbers.all_match("[A-Z]{2}", levels) and cells.codes.min() < 0
    return {"NA"} if (are_codes and len(levels) > 1) or _REGIONS.intersection(levels) else set()


def _as_categories(values: pd.Series, labels: dict[Any, str], ordered: bool) -> pd.Series:
    uses = Counter(labels.values())
    levels = {
        code: label if uses[label] == 1 else f"{label} ({code_text(code)})"
        for code, label in sorted(labels.items())
    }
    dtype = pd.CategoricalDtype(list(levels.values()), ordered=ordered)
    return values.astype(object).map(levels).astype(dtype)


def _are_codes(cells: Distinct, numbers: np.ndarray) -> bool:
    """Leading zeros mark ids and postal codes. Padded amounts differ in that many are zero."""
    joined = "\n".join(cells.texts)
    if np.isinf(numbers).any() and "inf" not in joined.lower():  # as 12E345 is
        return True
    if not re.search(r"(?m)^0\d", joined):
        return False
    counts = cells.counts
    if counts[numbers == 0].sum() > np.median(counts) or not numbers.any():
        return False
    # Amounts with a fraction are padded to one shape. Codes such as 008.45 and 250.0 are not.
    return numbers.dtype.kind == "i" or len({re.sub(r"[-\d]", "0", x) for x in cells.texts}) > 1


def _masked(values: pd.Series, codes: Collection[Any]) -> pd.Series:
    return (
        without_sentinels(values, found) if (found := is_sentinel(values, codes)).any() else values
    )


def _plain_if_complete(values: Any) -> Any:
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return values if values.isna().any() else values.to_numpy(values.dtype.numpy_dtype)
    return values.to_numpy() if type(values) is pd.arrays.NumpyExtensionArray else values
