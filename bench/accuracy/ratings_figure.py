"""Draw the answers to an analyst's three questions, on simulated ratings."""

import argparse
from pathlib import Path

from matplotlib import pyplot

import notatrandom as nar


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="such as docs/images/ratings_questions.png")
    output = parser.parse_args().output
    chosen, random = nar.simulate_ratings(400, 40, random_state=0)
    _, anchor = random.split(0.1, random_state=0)
    figure, axes = pyplot.subplots(1, 3, figsize=(14, 4), layout="constrained")
    nar.plots.selection_effect(nar.selection_effect(chosen, anchor), ax=axes[0])
    nar.plots.item_averages(nar.item_averages(chosen, anchor, level=0.9), n=12, ax=axes[1])
    nar.plots.selection_sensitivity(nar.selection_sensitivity(chosen), n=8, ax=axes[2])
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main()
