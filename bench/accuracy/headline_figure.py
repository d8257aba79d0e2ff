"""Draw the README's picture: jokes' average ratings when users mostly rate what they like."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib import pyplot

import notatrandom as nar
from bench.loaders import ratings as data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds jester/")
    parser.add_argument("output", type=Path, help="such as docs/images/headline.png")
    options = parser.parse_args()
    kept, hidden = data.selections(options.data)["fans"]
    table = nar.item_averages(nar.Ratings(kept, users=range(data.SELECTED_USERS)))
    table["truth"] = pd.concat([kept, hidden]).groupby("item")["rating"].mean()
    table = table.sort_values("truth").reset_index()

    figure, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    ax.plot(table["observed"], "x", color="C3", label="the ratings that were given")
    ax.plot(table["average"], "o", color="C0", markersize=4, label="notatrandom, with its range")
    ax.vlines(table.index, table["lower"], table["upper"], color="C0", alpha=0.35)
    ax.plot(table["truth"], color="black", label="the truth: everyone's rating")
    ax.set(xlabel="60 jokes, from worst to best", ylabel="average rating", xticks=[])
    ax.legend(loc="lower right")
    figure.savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
