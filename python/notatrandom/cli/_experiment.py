"""`notatrandom experiment`."""

from argparse import Namespace

import pandas as pd

from ..ratings._evaluation._experiment import BEST, TEST, run_experiment
from ._figures import check_output, deliver, show_sizes
from ._inputs import ratings_of, settings_for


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
