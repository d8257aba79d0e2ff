"""`notatrandom impute`."""

from argparse import Namespace
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from ..io._writing import PACKED, check_fits, format_of, write_tables
from ..tables import Imputations, Imputer
from ._console import STREAM, announce, say, show
from ._inputs import check_apart, settings_for, show_table, table_of
from ._table_rules import rules_of

_MOST_TABLES = 10_000
_FOR_DRAWS = (
    "shift",
    "factor",
    "mean",
    "total",
    "after_dropout",
    "reference",
    "carry_shift",
    "n_cycles",
)
_STACK_COLUMNS = [".imp", ".id"]  # as mice names them


def run(arguments: Namespace) -> None:
    paths = _output_paths(arguments)
    source, categorical = table_of(arguments)
    if paths:
        check_fits(source.frame, paths[0], like=source)
    if arguments.stacked and (taken := [x for x in _STACK_COLUMNS if x in source.frame]):
        raise InputError(f"`stacked` adds the column {taken[0]!r}, which the table has already.")
    tables = _filled(source.frame, categorical, arguments)
    n_missing, n_rows = _count_missing(source.frame), len(source.frame)
    n_filled = n_missing - _count_missing(tables[0].iloc[:n_rows])
    summary = f"filled {n_filled:,} of {n_missing:,} missing values"
    rows = np.arange(len(tables[0]))
    if len(rows) > n_rows:
        summary += f", and added {len(rows) - n_rows:,} rows for absent visits"
    rows[n_rows:] = -1
    if arguments.stacked:
        # Imputation 0 is the incomplete table, which mice, Stata and SPSS expect.
        original = tables.incomplete if isinstance(tables, Imputations) else source.frame
        rows, tables = np.tile(rows, len(tables) + 1), [_stacked([original, *tables])]
    if len(rows) > n_rows:
        source = source.take(rows)
    if not paths:
        show_table(tables[0], source, arguments.escape_formulas)
        say(summary)
        return
    names = f"{paths[0]} to {paths[-1]}" if len(paths) > 1 else paths[0]
    announce(f"writing {names}", arguments)
    write_tables(
        dict(zip(paths, tables, strict=True)),
        like=source,
        escape_formulas=arguments.escape_formulas,
    )
    show(f"{names}: {summary}")
    is_numbered = arguments.multiple and not arguments.stacked
    if is_numbered and (older := _numbered(arguments.output, len(paths) + 1)).exists():
        warn(f"{older} is not from this run. Do not pool it with the new tables.", DataWarning)


def _output_paths(arguments: Namespace) -> list[Path]:
    """The files to write, checked. There are none if the table is printed."""
    count = arguments.multiple
    given = [name for name in _FOR_DRAWS if name in arguments] + ["stacked"] * arguments.stacked
    if count is None and given:
        raise InputError(f"`{given[0]}` is for draws, which need --multiple.")
    if count is not None and count > _MOST_TABLES:
        raise ValueError(f"--multiple must be at most {_MOST_TABLES:,}. 20 to 100 are usual.")
    is_one_file = count is None or arguments.stacked
    if arguments.output == STREAM:
        if not is_one_file:
            raise ValueError(
                "--multiple writes several files, so give -o a name such as draw.csv, or --stacked."
            )
        return []
    if is_one_file:
        check_apart(arguments.output, arguments.table)
        format_of(arguments.output)
        return [Path(arguments.output)]
    format_of(arguments.output)
    paths = [_numbered(arguments.output, number) for number in range(1, count + 1)]
    for path in paths:
        check_apart(path, arguments.table)
    return paths


def _numbered(name: str, number: int) -> Path:
    path = Path(name).expanduser()
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() in PACKED else path.suffix
    return path.with_name(f"{path.name.removesuffix(ending)}-{number}{ending}")


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    numbers, rows = np.divmod(np.arange(len(tables) * len(tables[0])), len(tables[0]))
    labels = pd.DataFrame(dict(zip(_STACK_COLUMNS, (numbers, rows + 1), strict=True)))
    return pd.concat([labels, pd.concat(tables, ignore_index=True)], axis=1)


def _filled(
    table: pd.DataFrame, categorical: list[Hashable], arguments: Namespace
) -> list[pd.DataFrame]:
    rules = rules_of(arguments, table)
    if not _count_missing(table) and not rules:
        warn(
            f"{arguments.table} has no missing values, and is written as it is. If a value such as "
            "0 or -99 marks them, name it in --missing.",
            DataWarning,
        )
        return [table] * (arguments.multiple or 1)
    departures = {name: rules.pop(name) for name in _FOR_DRAWS if name in rules}
    settings = settings_for(Imputer, arguments) | rules
    settings["categorical"] = categorical
    imputer = Imputer(**settings).fit(table)
    if arguments.methods:
        _say_methods(imputer, table)
    if arguments.multiple is not None:
        draws = imputer.sample_imputations(table, arguments.multiple, **departures)
        if arguments.methods:
            say(draws.describe())
        return draws
    announce("filling the missing values", arguments)
    return [imputer.transform(table)]


def _say_methods(imputer: Imputer, table: pd.DataFrame) -> None:
    for label, method in imputer.draws_[table.isna().any().to_numpy()].items():
        if label in imputer.selection_.index:
            scale, rho, error, strength = imputer.selection_.loc[label]
            method += (
                f" ({scale}, rho {rho:.2f} +- {error:.2f}, instruments' strength {strength:.1f})"
            )
        say(f"{label}: {method}")


def _count_missing(table: pd.DataFrame) -> int:
    return int(table.isna().to_numpy().sum())
