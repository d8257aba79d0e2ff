"""Real tables as populations: incomplete samples of them, and the analyses to be pooled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special, stats

# For each name, an estimate and its variance.
Results = dict[str, tuple[float, float]]
Sampling = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]

_ROWS, _SCHOOLS, _PUPILS = 1000, 80, 10
_MISSING_SHARE = 0.4


@dataclass(frozen=True)
class Study:
    population: pd.DataFrame
    sample: Sampling
    analyse: Callable[[pd.DataFrame], Results]
    df_complete: int = 990
    settings: dict[str, Any] = field(default_factory=dict)
    stated_truth: dict[str, float] | None = None

    def truth(self) -> dict[str, float]:
        return self.stated_truth or {
            k: pair[0] for k, pair in self.analyse(self.population).items()
        }

    def samples(self, n: int) -> Iterator[pd.DataFrame]:
        rng = np.random.default_rng(1)
        return (self.sample(self.population, rng) for _ in range(n))


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(next((folder / "populations").glob(f"{name}.csv*")))


def study(folder: Path, name: str) -> Study:
    """One of "cost", "wage", "school" and "refusal"."""
    if name == "cost":
        return Study(read(folder, "cost"), _at_random(_rows, "meddol", "disea"), _costs)
    if name == "school":
        pupils = read(folder, "school")
        truth = {"between variance": pupils.groupby("school")["mAch"].mean().var(ddof=0)}
        sampling = _at_random(_schools, "mAch", "ses")
        return Study(pupils, sampling, _between, _SCHOOLS - 2, {"clusters": "school"}, truth)
    men = read(folder, "wage").rename(columns={"wage": "lwage"})
    men["lwage"] = np.log(men["lwage"])
    if name == "wage":
        return Study(men, _at_random(_rows, "lwage", "education"), _earnings)
    settings = {"not_at_random": {"lwage": ["incentive"]}}
    return Study(men, _refusing(men), lambda t: {"mean log wage": _mean(t["lwage"])}, 990, settings)


def scattered_gaps(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """750 rows of "mroz" or "wage" with 30% of the cells hidden, and the same rows whole."""
    table = read(folder, name)
    if name == "mroz":
        table = table[["inlf", "hours", "kidslt6", "age", "educ", "exper"]]
    whole = table.sample(750, random_state=0, ignore_index=True)
    return whole.mask(np.random.default_rng(0).random(whole.shape) < 0.3), whole


def _rows(population: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return population.take(rng.integers(len(population), size=_ROWS)).reset_index(drop=True)


def _schools(population: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    rolls = list(population.groupby("school").indices.values())
    chosen = [rolls[k] for k in rng.integers(len(rolls), size=_SCHOOLS)]
    rows = np.concatenate([roll[rng.integers(len(roll), size=_PUPILS)] for roll in chosen])
    pupils = population.take(rows).reset_index(drop=True)
    return pupils.assign(school=np.repeat(np.arange(_SCHOOLS), _PUPILS))


def _at_random(sampling: Sampling, column: str, cause: str) -> Sampling:
    """The log odds of being missing rise by 0.7 per standard deviation of the cause's rank."""

    def sample(population: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        table = sampling(population, rng)
        pull = 0.7 * stats.zscore(table[cause].rank().to_numpy())
        base = optimize.brentq(lambda b: special.expit(b + pull).mean() - _MISSING_SHARE, -9, 9)
        table.loc[rng.random(len(table)) < special.expit(base + pull), column] = np.nan
        return table

    return sample


def _refusing(men: pd.DataFrame) -> Sampling:
    """Those who earn more than their traits suggest answer less, and a random incentive helps."""
    traits = np.column_stack([men["education"], men["experience"], men["parttime"] == "yes"])
    excess = stats.zscore(sm.OLS(men["lwage"].to_numpy(), sm.add_constant(traits)).fit().resid)

    def sample(population: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        table = _rows(population.assign(excess=excess), rng)
        table["incentive"], mood = rng.normal(size=(2, _ROWS))
        willingness = 0.35 + table["incentive"] - 0.6 * table.pop("excess") + 0.8 * mood
        return table.assign(lwage=table["lwage"].where(willingness > 0))

    return sample


def _mean(values: pd.Series) -> tuple[float, float]:
    return values.mean(), values.var() / len(values)


def _costs(table: pd.DataFrame) -> Results:
    return {"share of zeros": _mean(table["meddol"] == 0), "mean": _mean(table["meddol"])}


def _earnings(table: pd.DataFrame) -> Results:
    decades, years = (table["experience"] - 18) / 10, table["education"] - 13
    terms = [decades**2, decades * years, decades, years, table["parttime"] == "yes"]
    fit = sm.OLS(table["lwage"].to_numpy(), sm.add_constant(np.column_stack(terms))).fit(
        cov_type="HC1"
    )
    names = ["experience squared", "experience x education"]
    return {name: (fit.params[k], fit.bse[k] ** 2) for k, name in enumerate(names, 1)}


def _between(table: pd.DataFrame) -> Results:
    scores = table.groupby("school")["mAch"]
    squares = (scores.mean() - scores.mean().mean()) ** 2 * scores.ngroups / (scores.ngroups - 1)
    return {"between variance": _mean(squares - scores.sem() ** 2)}
