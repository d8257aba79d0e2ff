"""Top-10 lists against implicit, EASE and popularity, in time order too, and their calibration."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import notatrandom as nar
from bench.loaders import ratings as data

HIDDEN = 0.2  # the share that is held out


def numbered(ratings: pd.DataFrame) -> pd.DataFrame:
    return ratings.assign(
        **{axis: np.unique(ratings[axis], return_inverse=True)[1] for axis in ("user", "item")}
    )


def table_of(pairs: pd.DataFrame, like: pd.DataFrame) -> np.ndarray:
    table = np.zeros((like["user"].max() + 1, like["item"].max() + 1), np.float32)
    table[pairs["user"], pairs["item"]] = 1
    return table


def ease(chosen: np.ndarray, penalty: float) -> np.ndarray:
    """Steck's closed form, solved on the side of the users or the items, whichever are fewer."""
    n_users, n_items = chosen.shape
    if n_users < n_items:
        kernel = chosen @ chosen.T
        solved = np.linalg.solve(kernel + penalty * np.eye(n_users, dtype="f"), chosen)
        fitted, leverages = kernel @ solved, (chosen * solved).sum(axis=0)
    else:
        gram = chosen.T @ chosen
        hat = np.linalg.solve(gram + penalty * np.eye(n_items, dtype="f"), gram)
        fitted, leverages = chosen @ hat, hat.diagonal()
    return fitted / (1 - leverages)  # for the pairs that were not chosen


def rivals(chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's scores under each of its settings."""
    yield "popularity", np.broadcast_to(chosen.sum(axis=0), chosen.shape)
    for penalty in (30, 100, 300, 1000):
        yield "EASE", ease(chosen, penalty)
    for penalty, alpha in ((0.01, 1), (10, 1), (30, 3), (100, 10)):
        with threadpool_limits(1, "blas"):
            peer = AlternatingLeastSquares(64, penalty, alpha, random_state=0)
            peer.fit(sparse.csr_matrix(chosen), show_progress=False)
        yield "implicit ALS", peer.user_factors @ peer.item_factors.T


def top_ten(scores: np.ndarray, chosen: np.ndarray) -> pd.DataFrame:
    allowed = (chosen == 0) & chosen.any(axis=0)
    best = np.argsort(np.where(allowed, -scores, np.inf), axis=1)[:, :10]
    return pd.DataFrame({"user": np.arange(len(best)).repeat(10), "item": best.ravel()})


def lists(name: str, ratings: pd.DataFrame, seed: int) -> None:
    """The test items are the held-out ones, of known users and items: if rated, 4 or more."""
    test, train = data.divide(ratings, HIDDEN, seed)
    test = test[test["user"].isin(train["user"]) & test["item"].isin(train["item"])]
    chosen = table_of(train, ratings)
    entries = [(rival, top_ten(scores, chosen)) for rival, scores in rivals(chosen)]
    entries.append(("ResponseModel", nar.ResponseModel(random_state=0).fit(train).recommend()))
    threshold = 4 if "rating" in ratings else None
    if threshold:
        ordinal = nar.OrdinalFactors(random_state=0).fit(train)
        entries += [(f"by={by}", ordinal.recommend(by=by)) for by in ("rating", "liked")]
    scores = pd.DataFrame(
        [nar.evaluate_lists(x, test, like_threshold=threshold, train=train) for _, x in entries],
        [entry for entry, _ in entries],
    ).sort_values("ndcg")
    print(f"\n{name}, split {seed}; each rival at its best setting")
    print(scores[~scores.index.duplicated(keep="last")].round(3).to_string())


def niches() -> pd.DataFrame:
    """3,000 users and 1,500 items, with eight broad tastes and 200 niches."""
    rng = np.random.default_rng(1)
    log_odds = 0.3 * rng.normal(size=(3000, 8)) @ rng.normal(size=(8, 1500)) - 5.5
    log_odds += rng.normal(0, 0.6, (3000, 1)) + rng.normal(size=1500)
    belongs = rng.random((3000, 200)) < rng.gamma(2, 0.012, 200)
    log_odds += 4.5 * belongs[:, rng.integers(200, size=1500)]
    chosen = rng.logistic(size=log_odds.shape) < log_odds
    return numbered(pd.DataFrame(np.argwhere(chosen), columns=["user", "item"]))


def in_time_order(folder: Path, n_seeds: int) -> None:
    """Each shopper's last purchase, each viewer's last five films, and four weeks of groceries."""
    beauty = pd.read_csv(folder / "beauty/clicks.csv.gz").rename(columns={"position": "time"})
    is_last = beauty["time"] == beauty.groupby("user")["time"].transform("max")
    past, last = beauty[~is_last], beauty[is_last & beauty["item"].isin(beauty["item"][~is_last])]
    films = pd.read_csv(folder / "movielens/ratings.csv")
    films = films.set_axis(["user", "item", "rating", "time"], axis=1)
    films = films.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    is_late = films.groupby("user").cumcount(ascending=False) < 5
    liked = films[is_late & (films["rating"] >= 4) & films["item"].isin(films["item"][~is_late])]
    bought = pd.read_csv(folder / "groceries/purchases.csv.gz").rename(columns={"week": "time"})
    year, month = bought.query("time <= 48"), bought.query("49 <= time <= 52")
    tasks = {
        "Beauty": (nar.ResponseModel, past, last),
        "Beauty with no times": (nar.ResponseModel, past.drop(columns="time"), last),
        "MovieLens": (nar.OrdinalFactors, films[~is_late], liked),
        "Groceries": (nar.ResponseModel, year, month[month["user"].isin(year["user"])]),
    }
    for name, (model, train, test) in tasks.items():
        fits = (model(random_state=seed).fit(train) for seed in range(n_seeds))
        found = (fit.recommend(repeats=name == "Groceries") for fit in fits)
        print(name, *(f"{nar.evaluate_lists(x, test)['ndcg']:.4f}" for x in found), flush=True)


def calibration(name: str, ratings: pd.DataFrame) -> None:
    """A share of all cells, rated or not, is blanked before the fit, and then predicted."""
    rated = table_of(ratings, ratings) > 0
    blanked = np.random.default_rng(0).random(rated.shape) < HIDDEN
    seen = rated & ~blanked
    users, items = np.nonzero(blanked & seen.any(axis=0) & seen.any(axis=1, keepdims=True))
    model = nar.ResponseModel(random_state=0).fit(sparse.csr_array(seen))
    activity, popularity = seen.sum(axis=1), seen.sum(axis=0)
    predictions = {
        "ResponseModel": model.predict_response(users, items),
        "activity x popularity": activity[users] * popularity[items] / activity.sum(),
    }
    outcomes = rated[users, items]
    print(f"\n{name}: log loss; rated over predicted, in tenths of the predicted responses | pairs")
    for label, in_training in predictions.items():
        chance = np.minimum(in_training / (1 - HIDDEN), 0.99)
        loss = -np.log(np.where(outcomes, chance, 1 - chance)).mean()
        order, ratios = np.argsort(chance), []
        for weights in (chance[order], np.ones(len(order))):
            tenth = (10 * weights.cumsum() / weights.sum()).astype(int).clip(0, 9)
            ratios.append(np.bincount(tenth, outcomes[order]) / np.bincount(tenth, chance[order]))
        shown = " | ".join(" ".join(f"{x:.2f}" for x in row) for row in ratios)
        print(f"{label:22}{loss:.4f}  {shown}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    sets = {
        "MovieLens": numbered(pd.concat(data.movielens(arguments.data)).sort_index()),
        "Coat": data.coat(arguments.data)[0],
    }
    in_time_order(arguments.data, arguments.seeds)
    songs = data.songs(arguments.data)[0][["user", "item"]]
    for name, ratings in (sets | {"Songs": numbered(songs), "Niches": niches()}).items():
        for seed in range(arguments.splits):
            lists(name, ratings, seed)
    for name, ratings in (sets | {"Jester": data.jester_full(arguments.data)}).items():
        calibration(name, ratings)


if __name__ == "__main__":
    main()
