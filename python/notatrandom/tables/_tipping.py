"""How far the missing values would have to depart from the imputed ones to turn a conclusion."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import Seed, check_integer, check_number
from .._base.errors import InputError, InputTypeError
from .._data import listed
from ._estimates import is_fit
from ._imputer import Imputer, Scenarios
from ._pooling import pool

_HALVINGS = 5


def tipping_point(
    imputer: Imputer,
    table: Any,
    analyse: Callable[[Any], Any],
    column: Hashable,
    shifts: Any,
    *,
    term: Hashable | None = None,
    where: Any = None,
    factor: bool = False,
    towards: Hashable | None = None,
    null: float = 0.0,
    level: float = 0.95,
    df_complete: float | None = None,
    n: int = 20,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Repeat a pooled analysis over shifts of one column's draws, and find where it turns.

    The conclusion is whether the interval lies above `null`, below it or around it. All shifts
    start from the same imputations, so the results differ by the shift alone.
    `notatrandom.plots.tipping_point` draws them.

    Parameters
    ----------
    imputer : Imputer
        Fitted to the table.
    table : frame or array
        With its gaps.
    analyse : callable
        From a completed table to a statsmodels result, to a pair of estimates and their variances,
        or to a dict with such a pair for each name.
    column : column name
    shifts : list of numbers
        What to add to the column's draws, or to a category's log odds.
    term : name, optional
        The one parameter to follow. By default all are.
    where : expression or mask, optional
        The rows to shift, such as `"arm == 'drug'"`. By default all.
    factor : bool, default=False
        The shifts multiply the draws, so that 1 is no change.
    towards : level, optional
        The level of a category whose log odds are shifted. Of two, by default the second.
    null : float, default=0
    level, df_complete : float
        As for `pool`.
    n : int, default=20
        The number of imputed tables.
    random_state : int, Generator or RandomState, optional
        Replaces the imputer's seed.

    Returns
    -------
    DataFrame
        A row for each `shift` and `term`, with the columns of `pool`, whether the interval leaves
        out `null` (`significant`), and the term's `tipping_point`. That is the shift, nearest to no
        change, at which its conclusion turns, and NaN if it holds over all those tried.

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> table = pd.DataFrame({"gain": [1, 2, 3, None] * 10, "arm": ["a"] * 20 + ["b"] * 20})
    >>> mean = lambda table: (table["gain"].mean(), table["gain"].sem() ** 2)
    >>> imputer = nar.Imputer(bounds={"gain": (-50, 50)}, random_state=0).fit(table)
    >>> nar.tipping_point(imputer, table, mean, "gain", [0, -8], n=5)["significant"].tolist()
    [True, False]
    """
    if not isinstance(imputer, Imputer) or not callable(analyse):
        raise InputTypeError(
            "tipping_point takes a fitted Imputer, a table and a function of a table."
        )
    for name, label in {"column": column, "term": term, "towards": towards}.items():
        if not isinstance(label, Hashable):
            raise InputTypeError(f"{name} must be one name, not {label!r}.")
    grid = _grid(shifts)
    null, neutral = check_number("null", null, low=-np.inf), 1.0 if factor else 0.0
    scenarios = Scenarios(imputer, table, check_integer("n", n, minimum=2), random_state)

    def departure(size: float) -> Any:
        amount = size if where is None else _only_where(where, size, neutral)
        change = {column: amount if towards is None else {towards: amount}}
        return scenarios.shifts(*((None, change) if factor else (change, None)))

    departure(grid[0])  # which finds a fault before the long work
    tables = list(scenarios)

    @cache
    def pooled(size: float) -> pd.DataFrame:
        shifted = departure(size)
        results = [analyse(completed(shifted)) for completed in tables]
        frame = pool(*_as_pool_takes(results), df_complete=df_complete, level=level)
        if term is not None and term not in list(frame.index):
            raise InputError(
                f"term is {term!r}, and the analysis gives {listed(list(frame.index))}."
            )
        return frame if term is None else frame.loc[[term]]

    frames = [pooled(size) for size in grid]
    path = sorted({*grid, neutral})
    points = [_turning_point(pooled, k, path, neutral, null) for k in range(len(frames[0]))]
    result = pd.concat(frames, ignore_index=True)
    result.insert(0, "shift", np.repeat(grid, len(points)))
    result.insert(1, "term", list(frames[0].index) * len(grid))
    result["significant"] = (result["lower"] > null) | (result["upper"] < null)
    result["tipping_point"] = points * len(grid)
    result.attrs = {"column": column, "factor": factor, "null": null}
    return result


def _grid(shifts: Any) -> list[float]:
    grid = np.asarray(list(shifts) if np.iterable(shifts) else [])
    if (
        grid.dtype.kind not in "iuf"
        or grid.ndim != 1
        or not grid.size
        or not np.isfinite(grid).all()
    ):
        raise InputError(
            f"shifts must be a list of finite numbers, such as [0, 5, 10], not {shifts!r}."
        )
    return grid.astype(float).tolist()


def _only_where(where: Any, size: float, neutral: float) -> Any:
    if isinstance(where, str):
        return f"{neutral!r} + {size - neutral!r} * (({where}) != 0)"
    if np.asarray(where).dtype != bool:
        raise InputTypeError(
            "where must be an expression such as \"arm == 'drug'\", or True or False for each row."
        )
    return neutral + (size - neutral) * (
        where if isinstance(where, pd.Series) else np.asarray(where)
    )


def _as_pool_takes(results: list[Any]) -> tuple[Any, ...]:
    if is_fit(results[0]):
        return (results,)
    pairs = [list(r.values()) if isinstance(r, Mapping) else [r] for r in results]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for row in pairs for pair in row):
        raise InputTypeError(
            "analyse must return a statsmodels result, a pair (estimate, variance) or a dict of "
            f"such pairs, not {type(results[0]).__name__}."
        )
    if isinstance(results[0], Mapping):
        return tuple([{name: pair[k] for name, pair in r.items()} for r in results] for k in (0, 1))
    return tuple([pair[k] for pair in results] for k in (0, 1))


def _turning_point(
    pooled: Callable[[float], pd.DataFrame], k: int, grid: list[float], neutral: float, null: float
) -> float:
    """Halve the step in which parameter k first turns, and then follow its interval's end."""

    def result_at(size: float) -> pd.Series:
        return pooled(size).iloc[k]

    def verdict(size: float) -> int:
        return int(result_at(size)["lower"] > null) - int(result_at(size)["upper"] < null)

    found, start, first = [], grid.index(neutral), verdict(neutral)
    for path in (grid[start:], grid[start::-1]):
        step = next((pair for pair in pairwise(path) if verdict(pair[1]) != first), None)
        if step is None:
            continue
        holds, turned = step
        for _ in range(_HALVINGS):
            middle = (holds + turned) / 2
            holds, turned = (middle, turned) if verdict(middle) == first else (holds, middle)
        end = "lower" if (first or verdict(turned)) > 0 else "upper"
        before, after = (result_at(size)[end] - null for size in (holds, turned))
        share = before / (before - after) if np.isfinite(before - after) else 0.5
        found.append(holds + (turned - holds) * share)
    return min(found, key=lambda size: abs(size - neutral), default=np.nan)
