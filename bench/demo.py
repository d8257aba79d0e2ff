"""What ignoring selection would say, what `notatrandom` says, and the truth, on simulated data."""

import numpy as np
import pandas as pd

import notatrandom as nar

N_USERS, N_ITEMS, N_SHOWN = 1500, 50, 6


def main() -> None:
    chosen, others = nar.simulate_ratings(N_USERS, N_ITEMS, random_per_user=N_ITEMS, random_state=0)
    given, hidden = chosen.to_frame(), others.to_frame()
    print(
        f"{N_USERS:,} simulated users have an opinion of {N_ITEMS} items, and mostly rate those "
        f"that they like.\nThe models see only the {len(given):,} ratings that were given.\n"
    )
    models = {
        "ignoring selection": nar.OrdinalFactors(selection="ignore", random_state=0),
        "notatrandom": nar.OrdinalFactors(random_state=0),
    }
    guesses = pd.DataFrame(
        {
            name: model.fit(chosen).predict(hidden["user"], hidden["item"])
            for name, model in models.items()
        }
    ).assign(truth=hidden["rating"])
    errors = guesses.drop(columns="truth").sub(guesses["truth"], axis=0)
    summary = pd.DataFrame({"mean": guesses.mean(), "RMSE": np.sqrt((errors**2).mean())})
    print(f"The {len(hidden):,} opinions that were not given:")
    print(summary.T[guesses.columns].to_string(float_format="{:.2f}".format, na_rep=""))

    averages = nar.item_averages(chosen)
    averages["truth"] = pd.concat([given, hidden]).groupby("item")["rating"].mean()
    names = {"observed": "as given", "average": "notatrandom"}
    shown = averages[["observed", "average", "lower", "upper", "truth"]].rename(columns=names)
    print("\nEach item's average, had everyone rated it, with a 95% interval:")
    print(shown.head(N_SHOWN).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
