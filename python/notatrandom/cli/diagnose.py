"""Report a table's gaps, their patterns and what predicts them."""

import argparse
from pathlib import Path

from .._base.atomic import replacing
from ..io import read_table
from ..io._table import position_of
from ..missingness import diagnose
from ..plots import missing_patterns
from ._options import add_table_arguments, table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a CSV, TSV, ARFF, xlsx or Parquet file")
    parser.add_argument(
        "--categorical",
        type=lambda names: names.split(","),
        action="extend",
        default=[],
        metavar="NAMES",
        help="columns of numbers that are codes of categories, separated by commas",
    )
    parser.add_argument("--plot", metavar="IMAGE", help="draw the patterns to a PNG, SVG or PDF")
    add_table_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    table = read_table(arguments.table, **table_options(arguments))
    names = list(table.columns)
    codes = [names[position_of(name, names, arguments.table)] for name in arguments.categorical]
    print(diagnose(table, categorical=codes))
    if arguments.plot:
        with replacing(arguments.plot) as draft, draft.open("wb") as file:
            suffix = Path(arguments.plot).suffix[1:] or "png"
            missing_patterns(table).figure.savefig(file, format=suffix, dpi=150)
