"""`notatrandom experiment`."""

from argparse import ArgumentParser, Namespace

import pandas as pd

from ..ratings._reports._experiment import BEST, TEST, run_experiment
from ._figures import check_output, deliver, show_sizes
from ._flags import add_fitting, add_ratings, add_share, integer
from ._inputs import ratings_of, settings_for


def declare(parser: ArgumentParser) -> None:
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


def run(arguments: Namespace) -> None:
    check_output(arguments)
    chosen, random = ratings_of(arguments)
    show_sizes(chosen, random)
    table = run_experiment(chosen, random, **settings_for(run_experiment, arguments))
    sections = [f"Means (standard errors) over {arguments.n_folds} folds of users."]
    for (protocol, kind), rows in table.groupby(TEST, sort=False):
        title = f"{protocol.capitalize()} generalisation, tested on {kind} ratings"
        sections.append(f"{title}\n{_report(rows)}")
    deliver(table, "\n\n".join(sections), arguments)


def _report(rows: pd.DataFrame) -> str:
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
