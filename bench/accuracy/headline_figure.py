"""Draw the README's picture: the ratings that people gave, and those that they did not."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import notatrandom as nar
from bench.loaders import ratings as data


def shares(chosen: pd.DataFrame, hidden: pd.DataFrame) -> pd.DataFrame:
    model = nar.OrdinalFactors(random_state=0).fit(chosen)
    predicted = model.predict_proba(hidden["user"], hidden["item"], given="unrated")
    columns = {
        "the ratings that the model saw": chosen["rating"].value_counts(normalize=True),
        "the others, as predicted": pd.Series(predicted.mean(axis=0), model.scale_),
        "the others, in truth": hidden["rating"].value_counts(normalize=True),
    }
    return 100 * pd.DataFrame(columns).sort_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds songs/ and coat/")
    parser.add_argument("output", type=Path, help="such as docs/images/headline.png")
    options = parser.parse_args()
    chosen, random = data.coat(options.data)
    tables = {
        "Songs": shares(*data.songs(options.data)),
        "Coats": shares(chosen, random[~random["seen"]]),
    }
    figure, axes = pyplot.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for ax, (name, table) in zip(axes, tables.items(), strict=True):
        table.plot.bar(ax=ax, color=["C3", "C0", "0.25"], width=0.8, legend=False, title=name)
        ax.set_xticks(np.arange(len(table)), table.index.astype(int), rotation=0)
        ax.set(xlabel="rating", ylabel="% of ratings")
    axes[1].legend(frameon=False)
    figure.savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
