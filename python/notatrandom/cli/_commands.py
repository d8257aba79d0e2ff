"""Each command's flags. A function's docstring is its command's line in the help.

Nothing here imports the library, so the help and a mistyped flag are answered at once.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from typing import Any

from ._console import STREAM
from ._flags import (
    COLUMN_LIST,
    WRITTEN_FORMATS,
    add_escaping,
    add_fitting,
    add_rating_reading,
    add_ratings,
    add_reading,
    add_selection,
    add_share,
    add_table,
    add_threads,
    integer,
    levels,
    names,
)

_IDS: dict[str, Any] = COLUMN_LIST | {"metavar": "IDS"}
_OUTER_COMMA = re.compile(r",(?![^(]*\))")


def _declare_fit(parser: ArgumentParser) -> None:
    """Fit a recommender to a file of ratings or clicks, and save it."""
    parser.add_argument(
        "ratings", metavar="RATINGS", help="a file of ratings or of clicks, or - for a pipe"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="the file to write, as model.nar"
    )
    parser.add_argument(
        "--clicks",
        dest="ResponseModel",  # so that a message which names that model names this flag
        action="store_true",
        help="use only who chose what (the default for a file with no rating column)",
    )
    add_selection(parser)
    for axis in ("user", "item"):
        parser.add_argument(
            f"--{axis}-features",
            default=None,
            metavar="FILE",
            help=f"a table with a row for each {axis}, and its id in the first column",
        )
    parser.add_argument(
        "--n-factors",
        type=integer(1),
        metavar="N",
        help="the number of latent factors (default 16)",
    )
    parser.add_argument(
        "--n-sweeps", type=integer(1), metavar="N", help="how long to sample (by default, enough)"
    )
    parser.add_argument(
        "--compact",
        action=BooleanOptionalAction,
        default=True,
        help="whether to save only what serving needs (by default, yes)",
    )
    parser.add_argument(
        "--keep-users",
        action=BooleanOptionalAction,
        default=True,
        help="whether the file holds the users (by default, yes); if not, it needs --history",
    )
    add_fitting(parser)
    add_rating_reading(parser)


def _declare_predict(parser: ArgumentParser) -> None:
    """Predict the rating, or the probability of a click, of each pair in a file."""
    _add_model(parser)
    parser.add_argument(
        "pairs",
        metavar="PAIRS",
        help="a file with a user and an item on each line, or - for a pipe",
    )
    parser.add_argument(
        "--given",
        choices=("unrated", "rated", "any"),
        help="whether the users chose not to rate these items, chose to, or either",
    )
    parser.add_argument(
        "--statistic",
        choices=("mean", "median", "mode"),
        default=None,
        help="what to predict (default mean)",
    )
    parser.add_argument(
        "--probabilities",
        action="store_true",
        help="add a column for the probability of each rating",
    )


def _declare_recommend(parser: ArgumentParser) -> None:
    """List each user's best items among those that they do not have yet."""
    _add_model(parser)
    parser.add_argument(
        "--users", help="as 7,12 (by default those in --candidates or --history, or all)", **_IDS
    )
    _add_criterion(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--items", help="choose only among these", **_IDS)
    choice.add_argument("--candidates", metavar="FILE", help="choose only among these pairs")
    parser.add_argument("--exclude", metavar="FILE", help="more pairs to leave out")


def _declare_similar(parser: ArgumentParser) -> None:
    """List the items that appeal to the same users as each item."""
    _add_model(parser, history=False)
    _add_length(parser)
    parser.add_argument("--items", help="those to list for (by default all)", **_IDS)
    parser.add_argument("--candidates", help="choose only among these (by default all)", **_IDS)


def _declare_update(parser: ArgumentParser) -> None:
    """Add new ratings or clicks to a saved recommender, or remove users from it."""
    parser.add_argument("model", metavar="MODEL", help="a file that 'notatrandom fit' wrote")
    parser.add_argument(
        "news", nargs="?", default=None, metavar="NEWS", help="a file of them, or - for a pipe"
    )
    parser.add_argument(
        "--exposures", default=None, metavar="FILE", help="new orders: the columns user and item"
    )
    parser.add_argument("--forget", help="users to remove for good", **_IDS)
    parser.add_argument(
        "-o", "--output", default=None, metavar="MODEL", help="by default, the same file"
    )
    add_threads(parser)
    add_rating_reading(parser)


def _declare_evaluate(parser: ArgumentParser) -> None:
    """Score a recommender's lists, or its predicted ratings, on held-out pairs."""
    _add_model(parser)
    parser.add_argument("test", metavar="TEST", help="a file of ratings or clicks, or - for a pipe")
    _add_criterion(parser)
    parser.add_argument(
        "--given",
        choices=("unrated", "rated", "any"),
        help="score predicted ratings instead; 'rated' suits ratings that users chose to give",
    )


def _declare_averages(parser: ArgumentParser) -> None:
    """Estimate each item's average rating and rank, corrected for who chose to rate it."""
    parser.add_argument("ratings", metavar="RATINGS", help="a file of ratings, or - for a pipe")
    _add_output(parser)
    add_selection(parser)
    parser.add_argument(
        "--model", default=None, metavar="MODEL", help="one that was fitted to these ratings"
    )
    parser.add_argument("--level", type=float, help="the intervals' coverage (default 0.95)")
    add_fitting(parser)
    add_rating_reading(parser)


def _declare_compare(parser: ArgumentParser) -> None:
    """Fit the rating models to a file of ratings, and score them side by side."""
    add_ratings(parser, required=False)
    add_share(parser, "test", 0.2, "of the chosen ratings that is tested, with no --random")
    add_share(parser, "anchor", 0.2, "of the random ratings that is fitted; the rest is tested")
    add_fitting(parser)


def _declare_experiment(parser: ArgumentParser) -> None:
    """Run the nine-model experiment of Marlin's thesis on chosen and random ratings."""
    add_ratings(parser, required=True)
    parser.add_argument(
        "--sizes",
        type=lambda text: list(map(integer(1), text.split(","))),
        metavar="K,K",
        help="the numbers of components or hidden units (default 1,5,10,20)",
    )
    parser.add_argument(
        "--n-folds", type=integer(2), default=5, metavar="N", help="of users (default 5)"
    )
    add_share(parser, "test", 0.2, "of the chosen ratings that is withheld and tested")
    add_share(parser, "anchor", 0.1, "of the training users' random ratings that is fitted")
    add_share(parser, "validation", 0.1, "of each kind of rating that picks K")
    add_fitting(parser)


def _declare_impute(parser: ArgumentParser) -> None:
    """Fill a table's missing values, and write it with its known cells unchanged."""
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help=f"a name that ends in {WRITTEN_FORMATS}, or - to print the table",
    )
    parser.add_argument(
        "--multiple",
        type=integer(1),
        default=None,
        metavar="N",
        help="draw N tables for multiple imputation: OUT.csv becomes OUT-1.csv, OUT-2.csv, ...",
    )
    parser.add_argument(
        "--stacked",
        action="store_true",
        default=False,
        help="write the N tables to one file, after the original, with columns .imp and .id",
    )
    parser.add_argument(
        "--cycles", dest="n_cycles", type=integer(1), metavar="N", help="passes over the columns"
    )
    parser.add_argument(
        "--draws",
        choices=("auto", "donors", "model"),
        help="where the N tables' values come from (default auto: donors, if there are enough)",
    )
    parser.add_argument(
        "--methods",
        action="store_true",
        default=False,
        help="say what draws each column, and for N tables give a paragraph for a methods section",
    )
    _add_rules(parser)
    add_escaping(parser)
    add_table(parser)
    add_fitting(parser)


def _declare_diagnose(parser: ArgumentParser) -> None:
    """Report a table's missing values, their patterns and what predicts them."""
    parser.add_argument(
        "--plot", default=None, metavar="IMAGE", help="draw the patterns to a .png, .svg or .pdf"
    )
    add_table(parser)


def _declare_map(parser: ArgumentParser) -> None:
    """Map each species in a file of records, corrected for where people looked."""
    parser.add_argument(
        "records", metavar="RECORDS", help="a table with a species and two coordinates in each row"
    )
    parser.add_argument(
        "layers", nargs="+", metavar="LAYERS", help="raster files on one grid, or folders of them"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="for the maps, scores and model"
    )
    for role, meaning in (
        ("species", "species"),
        ("x", "longitudes or eastings"),
        ("y", "latitudes or northings"),
        ("presence", "0, false or absent where the species was not found"),
    ):
        parser.add_argument(
            f"--{role}",
            metavar="COLUMN",
            help=f"the column of {meaning}, by name or position from 0",
        )
    parser.add_argument(
        "--crs",
        default=None,
        metavar="CODE",
        help="the records' coordinate system, as EPSG:4326, if not the layers'",
    )
    parser.add_argument(
        "--categorical",
        help="layers of classes, as soil,cover (by default, those that plainly are)",
        **COLUMN_LIST,
    )
    parser.add_argument(
        "--nodata",
        action="append",
        default=[],
        metavar="[LAYER=]VALUE",
        help="a NoData value that is not declared, or LAYER= if it has none; may be repeated",
    )
    parser.add_argument(
        "--mask",
        action="append",
        default=None,
        metavar="LAYER",
        help="the region: where this layer is known (may be repeated), or where a raster is not 0",
    )
    parser.add_argument(
        "--background",
        dest="n_background",
        type=integer(1),
        default=10_000,
        metavar="N",
        help="the number of background cells (default 10000)",
    )
    parser.add_argument(
        "--bias", default=None, metavar="RASTER", help="the effort in each cell, if it is known"
    )
    parser.add_argument(
        "--effort",
        choices=("shared", "ignore"),
        help="whether to estimate the effort and take it out (by default, unless --bias gives it)",
    )
    parser.add_argument(
        "--thin",
        action=BooleanOptionalAction,
        default=True,
        help="keep one record of a species in each cell (the default)",
    )
    parser.add_argument(
        "--regularization", type=float, metavar="X", help="above 1 for flatter maps (default 1)"
    )
    parser.add_argument(
        "--tree-weight", type=float, metavar="X", help="the trees' share in the blend (default 0.5)"
    )
    parser.add_argument(
        "--folds",
        dest="n_splits",
        type=integer(2),
        default=5,
        metavar="N",
        help="the number of spatial folds for the scores (default 5)",
    )
    parser.add_argument(
        "--threshold",
        choices=("minimum", "p10", "equal", "max_sss"),
        default=None,
        help="also write range maps, cut by this rule",
    )
    parser.add_argument(
        "--uncertainty",
        action="store_true",
        default=False,
        help="also write maps of the standard deviation",
    )
    add_fitting(parser)
    add_escaping(parser)
    add_reading(parser)


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default=STREAM,
        metavar="OUT",
        help=f"a name that ends in {WRITTEN_FORMATS} (by default, the table is printed)",
    )
    add_escaping(parser)


def _add_length(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--n", type=integer(1), default=10, metavar="N", help="items for each (default 10)"
    )
    parser.add_argument(
        "--min-ratings", type=integer(0), metavar="N", help="leave out items with fewer ratings"
    )


def _add_criterion(parser: ArgumentParser) -> None:
    _add_length(parser)
    parser.add_argument(
        "--by",
        choices=("liked", "rating", "response"),
        help="what they will both choose and like (the default), like best, or choose",
    )
    parser.add_argument(
        "--like-threshold",
        type=lambda text: levels(text)[0] if "," not in text else text,
        metavar="RATING",
        help="the lowest that counts as liked (by default, the top quarter of the scale does)",
    )
    parser.add_argument("--repeats", action="store_true", help="also rank what they already have")


def _add_model(parser: ArgumentParser, *, history: bool = True) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that 'notatrandom fit' wrote")
    _add_output(parser)
    add_threads(parser)
    if not history:
        parser.set_defaults(history=None)
        return
    parser.add_argument(
        "--history",
        default=None,
        metavar="FILE",
        help="ratings or clicks of users to fold in, in place of what the model holds of them",
    )
    parser.add_argument(
        "--history-adds", action="store_true", help="keep what the model holds of them too"
    )
    parser.add_argument(
        "--history-complete", action="store_true", help="the history is all that they chose"
    )
    add_rating_reading(parser)


def _add_rules(parser: ArgumentParser) -> None:
    def by_column(group: Any, flag: str, read: Callable[[str], Any], form: str, help: str) -> None:
        group.add_argument(flag, type=_pair(read, form), action="append", metavar=form, help=help)

    group = parser.add_argument_group("what you know", "A flag that takes NAME= may be repeated.")
    group.add_argument(
        "--clusters", help="a column of like rows, or nested ones as school,class", **COLUMN_LIST
    )
    group.add_argument("--weights", metavar="NAME", help="the column of survey weights")
    group.add_argument("--carry", help="columns to pass through unused, as id,name", **COLUMN_LIST)
    by_column(group, "--derived", str, "NAME=FORMULA", "as 'bmi=wgt/(hgt/100)**2'")
    by_column(
        group, "--applies", str, "NAME=CONDITION", "as \"hours=job=='yes'\"; else it stays empty"
    )
    by_column(
        group, "--bounds", _ends, "NAME=LOW,HIGH", "the range of its fills, as crp=0,0.5 or age=18,"
    )

    group = parser.add_argument_group("the planned analysis")
    group.add_argument("--analysis", metavar="FORMULA", help="draw to suit it, as 'y ~ x * z'")
    group.add_argument("--family", choices=("linear", "logistic", "poisson", "cox"))
    group.add_argument("--event", metavar="NAME", help="for cox: 1 for an event, 0 if censored")

    group = parser.add_argument_group("a trial in long form")
    group.add_argument("--subject", metavar="NAME", help="the column of subjects")
    group.add_argument("--visit", metavar="NAME", help="the column of visits; absent ones get rows")
    group.add_argument(
        "--after-dropout",
        choices=("at_random", "jump_to_reference", "copy_reference", "copy_increments"),
        metavar="STRATEGY",
        help="at_random (the default), jump_to_reference, copy_reference or copy_increments",
    )
    by_column(group, "--reference", str, "NAME=LEVEL", "the reference arm, as arm=placebo")
    group.add_argument(
        "--carry-shift", action="store_true", help="a shift also moves the later visits"
    )

    group = parser.add_argument_group("values that are missing not at random")
    group.add_argument(
        "--detection",
        choices=("auto", "on", "off"),
        help="whether low values in columns on one scale go undetected (default auto)",
    )
    group.add_argument(
        "--not-at-random",
        type=_instrumented,
        action="append",
        metavar="NAME[=INSTRUMENTS]",
        help="its value bears on its being missing; instruments affect only whether it is known",
    )
    by_column(
        group,
        "--shift",
        _amount,
        "NAME=AMOUNT",
        "add to the draws, as income=-500 or \"pain=2*(arm=='drug')\", or to a level's log odds, "
        "as 'home[rents]=0.7'",
    )
    by_column(group, "--factor", _amount, "NAME=AMOUNT", "multiply the draws, as cost=1.2")
    by_column(group, "--mean", _amount, "NAME=VALUE", "shift the draws to a known mean")
    by_column(group, "--total", _amount, "NAME=VALUE", "shift the draws to a known total")


def _pair(read: Callable[[str], Any], form: str) -> Callable[[str], tuple[str, Any]]:
    def convert(text: str) -> tuple[str, Any]:
        name, sign, rule = (part.strip() for part in text.partition("="))
        if not name or not sign:
            raise ArgumentTypeError(f"give {form}, not {text!r}")
        return name, read(rule)

    return convert


def _instrumented(text: str) -> tuple[str, list[str]]:
    name, _, instruments = (part.strip() for part in text.partition("="))
    return name, names(instruments) if instruments else []


def _ends(text: str) -> tuple[Any, ...]:
    ends = [end.strip() for end in _OUTER_COMMA.split(text)]
    if len(ends) != 2:
        raise ArgumentTypeError(f"give two ends, of which one may be empty, as 0,0.5, not {text!r}")
    return tuple(_amount(end) if end else None for end in ends)


def _amount(text: str) -> float | str:
    """A number, or else an expression."""
    try:
        return float(text)
    except ValueError:
        return text


# In the order of the help. Each has the function that declares it, and the one that runs it.
COMMANDS = {
    "fit": (_declare_fit, "_fitting:run_fit"),
    "predict": (_declare_predict, "_serving:run_predict"),
    "recommend": (_declare_recommend, "_serving:run_recommend"),
    "similar": (_declare_similar, "_serving:run_similar"),
    "update": (_declare_update, "_serving:run_update"),
    "evaluate": (_declare_evaluate, "_serving:run_evaluate"),
    "averages": (_declare_averages, "_fitting:run_averages"),
    "compare": (_declare_compare, "_comparing:run_compare"),
    "experiment": (_declare_experiment, "_comparing:run_experiment"),
    "impute": (_declare_impute, "_impute:run"),
    "diagnose": (_declare_diagnose, "_diagnose:run"),
    "map": (_declare_map, "_map:run"),
}
