"""Real ratings as frames of user, item and rating."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

JESTER_USERS = 15_000


def long_form(matrix: np.ndarray, known: np.ndarray) -> pd.DataFrame:
    users, items = np.nonzero(known)
    return pd.DataFrame({"user": users, "item": items, "rating": matrix[users, items]})


def divide(frame: pd.DataFrame, share: float, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A random `share` of the rows, and the others."""
    picked = np.zeros(len(frame), bool)
    picked[np.random.default_rng(seed).permutation(len(frame))[: round(share * len(frame))]] = True
    return frame[picked], frame[~picked]


def coat(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Chosen ratings, and random ones. `seen` marks the random pairs that were also chosen."""
    chosen, asked = (np.loadtxt(folder / f"coat/{name}.ascii", int) for name in ("train", "test"))
    random = long_form(asked, asked != 0)
    random["seen"] = chosen[random["user"], random["item"]] != 0
    return long_form(chosen, chosen != 0), random


def coat_features(folder: Path) -> dict[str, np.ndarray]:
    return {
        name: np.loadtxt(folder / f"coat/user_item_features/{name}.ascii")
        for name in ("user_features", "item_features")
    }


def _five_bins(scores: np.ndarray) -> np.ndarray:
    """Jester's scores run from -10 to 10."""
    return np.digitize(scores, [-6, -2, 2, 6]) + 1


def jester_response(strength: float) -> np.ndarray:
    return 0.5 + strength * np.arange(-2, 3)


def jester(folder: Path, strength: float, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ten jokes that everyone rated, thinned by value: the kept ratings and the hidden ones."""
    scores = np.loadtxt(folder / "jester/gauge.tsv")
    sampled = np.sort(np.random.default_rng(0).permutation(len(scores))[:JESTER_USERS])
    ratings = _five_bins(scores[sampled])
    kept = (
        np.random.default_rng(seed).random(ratings.shape) < jester_response(strength)[ratings - 1]
    )
    return long_form(ratings, kept), long_form(ratings, ~kept)


def jester_full(folder: Path) -> pd.DataFrame:
    """All 100 jokes. The file's first column is a count, and 99 is unrated."""
    scores = np.loadtxt(folder / "jester/jester-data-1.csv.gz", delimiter=",")[:, 1:]
    return long_form(_five_bins(scores), scores != 99)


def beauty(folder: Path) -> pd.DataFrame:
    """Purchases, with each shopper's order in the column time."""
    return pd.read_csv(folder / "beauty/clicks.csv.gz").rename(columns={"position": "time"})


def movielens_with_times(folder: Path) -> pd.DataFrame:
    frame = pd.read_csv(folder / "movielens/ratings.csv")
    return frame.set_axis(["user", "item", "rating", "time"], axis=1)


def movielens(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Nine tenths to train on, and a tenth to test on."""
    table = pd.read_csv(folder / "movielens/ratings.csv", usecols=[0, 1, 2])
    table.columns = ["user", "item", "rating"]
    return divide(table, 0.1)[::-1]


def synthetic(n_users: int, n_items: int, per_user: int, seed: int = 0) -> pd.DataFrame:
    """For timing: ten taste groups, with log-normal activity and a few very popular items."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(np.log(per_user) - 0.5, 1.0, n_users).clip(1, n_items // 2)
    pairs = np.repeat(np.arange(n_users) * n_items, activity.astype(int))
    pairs += (n_items * rng.random(len(pairs)) ** 2).astype(int)
    pairs.sort()
    pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
    users, items = (pairs // n_items).astype(np.int32), (pairs % n_items).astype(np.int32)
    tastes, groups = rng.normal(3, 1, (10, n_items)), rng.integers(0, 10, n_users)
    liking = tastes[groups[users], items] + rng.normal(0, 0.8, len(users))
    ratings = liking.round().clip(1, 5).astype(np.int8)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings})


SELECTIONS = ("fans", "extremes", "complainers", "activity", "taste", "generous", "uneven extremes")
SELECTED_USERS = 2000


def selections(folder: Path) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """The last 60 jokes of users who rated all 100, as kept and hidden by each of seven rules."""
    table = jester_full(folder).pivot(index="user", columns="item", values="rating")
    earlier, ratings = np.hsplit(table.dropna().to_numpy(int)[:SELECTED_USERS], [40])
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 0.8, (SELECTED_USERS, 1)) + rng.normal(0, 0.8, ratings.shape[1])
    design = np.column_stack([np.ones(SELECTED_USERS), earlier])
    expected = design @ np.linalg.lstsq(design, ratings, rcond=None)[0]
    rules = (
        effects + 0.7 * (ratings - 3) - 1.8,
        logit([0.35, 0.08, 0.05, 0.15, 0.6])[ratings - 1],
        effects - 0.6 * (ratings - 3) - 1.8,
        effects - 1.6,
        effects + expected - 4.8,
        effects + earlier.mean(axis=1)[:, None] - 4.8,
        effects + np.array([-1, -2.6, -3, -2, -0.2])[ratings - 1],
    )
    kept = rng.random((len(rules), *ratings.shape)) < expit(rules)
    return {
        name: (long_form(ratings, mask), long_form(ratings, ~mask))
        for name, mask in zip(SELECTIONS, kept, strict=True)
    }


def songs(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Ratings of songs that were dealt at random: of those that people knew, and the others."""
    table = pd.read_csv(folder / "songs/ratings.csv.gz")
    was_known = table.pop("chosen").astype(bool)
    return table[was_known], table[~was_known]


# The log odds that a buyer with each opinion, from 1 to 5, writes a review.
REVIEW_ODDS = {
    "J-shaped": [-0.9, -2.2, -2.6, -1.8, -0.6],
    "fans": [-2.8, -2.3, -1.8, -1.2, -0.6],
    "complainers": [0, -0.7, -1.4, -2, -2.2],
    "no selection": [-1.4] * 5,
}


def stores(folder: Path) -> dict[str, pd.DataFrame]:
    """Real ratings, taken as the opinions of all buyers. In two of the stores each buys once."""
    films = pd.read_csv(folder / "movielens/ratings.csv", usecols=[0, 1, 2])
    films.columns = ["user", "item", "rating"]
    films["rating"] = np.ceil(films["rating"]).astype(int)
    once = {
        "films, once": films[films["item"].map(films["item"].value_counts()) >= 30],
        "jokes, once": jester_full(folder).sample(100_000, random_state=0),
    }
    return {"films": films} | {name: x.assign(user=range(len(x))) for name, x in once.items()}


def reviews(bought: pd.DataFrame, rule: str, seed: int = 0) -> pd.DataFrame:
    """Users and items also differ in their odds of a review."""
    rng, log_odds = np.random.default_rng(seed), np.take(REVIEW_ODDS[rule], bought["rating"] - 1)
    for axis, sd in (("user", 0.7), ("item", 0.3)):
        codes, ids = pd.factorize(bought[axis])
        log_odds = log_odds + rng.normal(0, sd, len(ids))[codes]
    return bought[rng.random(len(bought)) < expit(log_odds)]
