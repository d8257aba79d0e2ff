"""Fill a table's gaps, and write it with its known cells unchanged."""

import argparse
from pathlib import Path

from .._base.checks import check_integer
from ..io import check_output, read_table_file, write_table
from ..io._table import position_of
from ..tables._imputer import Imputer
from ._options import add_table_arguments, table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a CSV, TSV, ARFF, xlsx or Parquet file")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a CSV, TSV, xlsx or Parquet file"
    )
    parser.add_argument(
        "--categorical",
        type=lambda names: names.split(","),
        action="extend",
        default=[],
        metavar="NAMES",
        help="columns of numbers that are codes of categories, separated by commas",
    )
    parser.add_argument(
        "--multiple",
        type=int,
        metavar="N",
        help="draw N tables for multiple imputation: OUT.csv becomes OUT-1.csv, OUT-2.csv, ...",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default 0)")
    add_table_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output)
    if arguments.multiple is not None:
        check_integer("--multiple", arguments.multiple)
    source = read_table_file(arguments.table, **table_options(arguments))
    table, names = source.frame, list(source.frame.columns)
    codes = [names[position_of(name, names, arguments.table)] for name in arguments.categorical]
    imputer = Imputer(categorical=codes, random_state=arguments.seed).fit(table)
    if arguments.multiple is None:
        outputs = {Path(arguments.output): imputer.transform(table)}
    else:
        draws = enumerate(imputer.sample_imputations(table, arguments.multiple), 1)
        outputs = {_numbered(Path(arguments.output), number): draw for number, draw in draws}
    n_gaps = table.isna().to_numpy().sum()
    for path, filled in outputs.items():
        write_table(filled, path, like=source)
        print(f"{path}: filled {n_gaps - filled.isna().to_numpy().sum():,} of {n_gaps:,} gaps")


def _numbered(path: Path, number: int) -> Path:
    packed = path.suffix.lower() in (".gz", ".bz2", ".xz")
    ending = "".join(path.suffixes[-2:]) if packed else path.suffix
    return path.with_name(f"{path.name.removesuffix(ending)}-{number}{ending}")
