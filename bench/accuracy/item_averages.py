"""How often the 90% intervals of `item_averages` hold the truth, on simulated taste groups.

The simulation is a mixture and the estimate rests on ordinal factors, so the model is wrong.
"""

import argparse

import numpy as np
import pandas as pd

import notatrandom as nar

# The simulation's settings, and how many random ratings there are to anchor on.
SCENARIOS = {
    "500 users, 500 random ratings": ({"n_users": 500, "n_items": 40}, 500),
    "500 users, 100 random ratings": ({"n_users": 500, "n_items": 40}, 100),
    "500 users, no random ratings": ({"n_users": 500, "n_items": 40}, 0),
    "1,000 users, uneven popularity, no random ratings": (
        {"n_users": 1000, "n_items": 40, "popularity_spread": 0.8},
        0,
    ),
    "1,000 users, uneven popularity": (
        {"n_users": 1000, "n_items": 40, "popularity_spread": 0.8},
        2000,
    ),
    "300 users, 150 items, 12 groups": ({"n_users": 300, "n_items": 150, "n_components": 12}, 600),
}


def trial(settings: dict, n_random: int, seed: int) -> dict[str, float]:
    chosen, others = nar.simulate_ratings(
        **settings, random_per_user=settings["n_items"], random_state=seed
    )
    truth = pd.concat([chosen.to_frame(), others.to_frame()]).groupby("item")["rating"].mean()
    asked = others.to_frame().sample(n_random, random_state=seed) if n_random else None
    table = nar.item_averages(chosen, asked, level=0.9)
    return {
        "coverage": truth.between(table["lower"], table["upper"]).mean(),
        "width": (table["upper"] - table["lower"]).mean(),
        "error": np.abs(table["average"] - truth).mean(),
        "error of the observed average": np.abs(table["observed"] - truth).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    n_trials = parser.parse_args().trials
    for name, scenario in SCENARIOS.items():
        trials = pd.DataFrame([trial(*scenario, seed) for seed in range(n_trials)])
        figures = ", ".join(f"{key} {value:.3f}" for key, value in trials.mean().items())
        print(
            f"{name}: {figures}; standard error of coverage {trials['coverage'].sem():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
