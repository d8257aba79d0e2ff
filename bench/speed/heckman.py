"""HeckmanRegression with two categories of 150 levels, over statsmodels' probit and OLS.

python -m bench.speed.heckman [ROWS ...]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm

import notatrandom as nar


def survey(n_rows: int, n_levels: int = 150) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    x, gift, e, v = rng.normal(size=(4, n_rows))
    town, trade = rng.integers(n_levels, size=(2, n_rows))
    effects = rng.normal(0, 0.3, (3, n_levels))
    answers = 0.3 + gift + effects[2, town] - 0.6 * e + 0.8 * v > 0
    X = pd.DataFrame({"x": x, "gift": gift, "town": town, "trade": trade})
    y = np.where(answers, x + effects[0, town] + effects[1, trade] + e, np.nan)
    return X.astype({"town": "category", "trade": "category"}), y


def probit_and_ols(X: pd.DataFrame, y: np.ndarray) -> None:
    Z, known = sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float)), ~np.isnan(y)
    sm.Probit(known, Z).fit(disp=0)
    sm.OLS(y[known], Z[known].drop(columns="gift")).fit()


def main() -> None:
    warnings.simplefilter("ignore")
    model = nar.HeckmanRegression(["gift"])
    for n_rows in map(int, sys.argv[1:] or ["3000", "20000"]):
        X, y = survey(n_rows)
        seconds = []
        for fit in (model.fit, probit_and_ols):
            start = time.perf_counter()
            fit(X, y)
            seconds.append(time.perf_counter() - start)
        ours, theirs = seconds
        print(f"{n_rows:,} rows: {ours:.2f} s over {theirs:.2f} s is {ours / theirs:.1f}; ", end="")
        print(f"rho is {model.rho_:.2f}")


if __name__ == "__main__":
    main()
