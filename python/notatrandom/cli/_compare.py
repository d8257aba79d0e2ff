"""`notatrandom compare`."""

from argparse import Namespace
from collections.abc import Iterator

import pandas as pd

from ..ratings import Ratings, compare, simulate_ratings
from ._console import show
from ._figures import check_output, deliver, show_sizes
from ._inputs import ratings_of, settings_for


def run(arguments: Namespace) -> None:
    check_output(arguments)
    chosen, random = _simulated(arguments) if arguments.ratings is None else ratings_of(arguments)
    show_sizes(chosen, random)
    table = compare(chosen, random, **settings_for(compare, arguments))
    deliver(table.reset_index(), "\n".join(_report(table)), arguments)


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
