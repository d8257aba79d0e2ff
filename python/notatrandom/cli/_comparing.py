"""`notatrandom compare` and `experiment`, which score rating models side by side."""

from argparse import Namespace
from collections.abc import Iterator

import pandas as pd

from ..io._writing import format_of, write_tables
from ..ratings import Ratings, compare, simulate_ratings
from ..ratings._evaluation import _experiment
from ..ratings._evaluation._experiment import BEST, TEST
from ._console import show
from ._inputs import check_apart, ratings_of, settings_for


def run_compare(arguments: Namespace) -> None:
    _check_output(arguments)
    chosen, random = _simulated(arguments) if arguments.ratings is None else ratings_of(arguments)
    _show_sizes(chosen, random)
    table = compare(chosen, random, **settings_for(compare, arguments))
    _deliver(table.reset_index(), "\n".join(_report(table)), arguments)


def _simulated(arguments: Namespace) -> tuple[Ratings, Ratings | None]:
    if arguments.random_ratings is not None:
        raise ValueError(
            "--random needs a file of chosen ratings too: compare RATINGS --random FILE"
        )
    show("No file was given, so these ratings are simulated: users tend to rate what they like.")
    return simulate_ratings(1000, 60, random_state=arguments.random_state)


def _report(table: pd.DataFrame) -> Iterator[str]:
    yield f"\nScored on {table['tested_on'].iloc[0]} ratings that no model was fitted to:\n"
    shown = ["mae", "mae_se", "mse", "ndcg", "log_score", "corrected_mse", "corrected_mse_se"]
    figures = table.filter(shown).rename_axis(None)
    yield figures.to_string(float_format="{:.3f}".format)
    yield "\nLower is better for mae and mse, and higher for ndcg and log_score."
    for name, warning in table["warning"][table["warning"] != ""].items():
        yield f"Note on {name}: {warning}"


def run_experiment(arguments: Namespace) -> None:
    _check_output(arguments)
    chosen, random = ratings_of(arguments)
    _show_sizes(chosen, random)
    settings = settings_for(_experiment.run_experiment, arguments)
    table = _experiment.run_experiment(chosen, random, **settings)
    sections = [f"Means (standard errors) over {arguments.n_folds} folds of users."]
    for (protocol, kind), rows in table.groupby(TEST, sort=False):
        title = f"{protocol.capitalize()} generalisation, tested on {kind} ratings"
        sections.append(f"{title}\n{_experiment_report(rows)}")
    _deliver(table, "\n\n".join(sections), arguments)


def _experiment_report(rows: pd.DataFrame) -> str:
    """A line for each model: its scores at the best K, then its MAE at every K."""
    best = rows[rows["size"] == BEST].set_index("model")
    columns = {
        metric.upper(): best[metric].combine(best[f"{metric}_se"], "{:.3f} ({:.3f})".format)
        for metric in ("mae", "nmae", "ndcg")
    }
    columns["best K by fold"] = best["picked"]
    for size, sized in rows[rows["size"] != BEST].groupby("size", sort=False):
        columns[f"MAE K={size}"] = sized.set_index("model")["mae"].map("{:.3f}".format)
    return pd.DataFrame(columns, index=best.index.rename(None)).fillna("").to_string()


def _check_output(arguments: Namespace) -> None:
    if arguments.output is not None:
        check_apart(arguments.output, arguments.ratings, arguments.random_ratings)
        format_of(arguments.output)


def _show_sizes(chosen: Ratings, random: Ratings | None) -> None:
    show(f"Chosen: {chosen}" + ("" if random is None else f"\nRandom: {random}"))


def _deliver(figures: pd.DataFrame, report: str, arguments: Namespace) -> None:
    """The fits took long, so a failure of either the file or the screen spares the other."""
    try:
        if arguments.output is not None:
            write_tables({arguments.output: figures})
    finally:
        show(report)
