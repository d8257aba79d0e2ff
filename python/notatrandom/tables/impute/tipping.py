"""How far the missing values would have to depart from the imputed ones to turn a conclusion."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._base.checks import Seed, check_integer, check_number
from ..._base.errors import InputError, InputTypeError
from ..._data import as_frame, column_position, listed
from .._estimates import is_fit
from .._pooling import pool
from .estimator import Imputer
from .sensitivity import Dropout, Shifts

_HALVINGS = 5


def tipping_point(
    imputer: Imputer,
    table: Any,
    analyse: Callable[[Any], Any],
    column: Hashable,
    shifts: Any,
    *,
    term: Hashable | None = None,
    by: Hashable | None = None,
    where: Any = None,
    factor: bool = False,
    towards: Hashable | None = None,
    after_dropout: str | None = None,
    reference: Mapping[Hashable, Any] | None = None,
    carry_shift: bool = False,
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
        With its missing values.
    analyse : callable
        From a completed table to a statsmodels result, to a pair of estimates and their variances,
        or to a dict with such a pair for each name.
    column : column name
    shifts : list of numbers, or dict of two such lists
        What to add to the column's draws, or to a category's log odds. A dict such as
        `{"drug": [0, 2, 4], "placebo": [-2, 0, 2]}` gives a grid over two levels of `by`.
    term : name, optional
        The one parameter to follow. By default all are.
    by : column name, optional
        The column of arms, for a grid.
    where : expression or mask, optional
        The rows to shift, such as `"arm == 'drug'"`. By default all.
    factor : bool, default=False
        The shifts multiply the draws, so that 1 is no change.
    towards : level, optional
        The level of a category whose log odds are shifted. Of two, by default the second.
    after_dropout, reference, carry_shift : optional
        As for `Imputer.sample_imputations`. The shifts come on top.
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
        change, at which its conclusion turns, and NaN if it holds over all those tried. In a grid
        `shift` is the first arm's and `other_shift` the second's, and each `other_shift` has its
        own tipping point.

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
    for name, label in {"column": column, "term": term, "towards": towards, "by": by}.items():
        if not isinstance(label, Hashable):
            raise InputTypeError(f"{name} must be one name, not {label!r}.")
    check_is_fitted(imputer)
    null, neutral = check_number("null", null, low=-np.inf), 1.0 if factor else 0.0
    is_grid = isinstance(shifts, Mapping)
    if is_grid != (by is not None) or (is_grid and len(shifts) != 2):
        raise InputError(
            "A grid needs `by=`, the column of arms, and a dict of shifts for two of its levels."
        )
    grid, others = map(_grid, shifts.values()) if is_grid else (_grid(shifts), [neutral])
    dropout = Dropout.of(after_dropout, reference, carry_shift, imputer._plan)
    scenarios = imputer._scenarios(
        table, check_integer("n", n, minimum=2), dropout, None, random_state
    )
    arms = _arms(scenarios.X, by, list(shifts)) if is_grid else None

    def shifted_by(size: float) -> Shifts:
        amount = _only_where(where, size, neutral)
        change = {column: amount if towards is None else {towards: amount}}
        return scenarios.shifts(None, change) if factor else scenarios.shifts(change, None)

    def departure(size: float, other: float) -> Shifts:
        first = shifted_by(size)
        return first if arms is None else first.by_arm(shifted_by(other), arms)

    departure(grid[0], others[0])  # which finds a fault before the long work
    draws = list(scenarios.draws(lambda draw: draw))

    @cache
    def pooled(other: float, size: float) -> pd.DataFrame:
        shifted = departure(size, other)
        results = [analyse(scenarios.table(draw, shifted)) for draw in draws]
        frame = pool(*_as_pool_takes(results), df_complete=df_complete, level=level)
        if term is not None and term not in list(frame.index):
            raise InputError(
                f"term is {term!r}, and the analysis gives {listed(list(frame.index))}."
            )
        return frame if term is None else frame.loc[[term]]

    def line(other: float) -> pd.DataFrame:
        frames, path = [pooled(other, size) for size in grid], sorted({*grid, neutral})
        along = partial(pooled, other)
        points = [_turning_point(along, k, path, neutral, null) for k in range(len(frames[0]))]
        result = pd.concat(frames, ignore_index=True)
        result.insert(0, "shift", np.repeat(grid, len(points)))
        result.insert(1, "term", list(frames[0].index) * len(grid))
        if is_grid:
            result.insert(1, "other_shift", other)
        result["significant"] = (result["lower"] > null) | (result["upper"] < null)
        return result.assign(tipping_point=points * len(grid))

    result = pd.concat(map(line, others), ignore_index=True)
    result.attrs = {"column": column, "factor": factor, "null": null}
    if is_grid:
        result.attrs["arms"] = list(shifts)
    return result


def _arms(table: Any, by: Hashable, levels: list[Any]) -> np.ndarray:
    """Two masks, of the rows in each arm."""
    frame = as_frame(table)
    cells = frame.iloc[:, column_position("by", by, list(frame.columns))]
    masks = np.array([cells.isin([level]) for level in levels])
    if cells.hasnans or not masks.any(axis=1).all():
        raise InputError(
            f"A grid needs an arm in every row of {by!r}, and rows in both of {levels}.",
            f"It holds {listed(cells.unique().tolist())}.",
        )
    return masks


def _grid(shifts: Any) -> list[float]:
    grid = np.asarray(list(shifts) if np.iterable(shifts) else [])
    is_list = grid.dtype.kind in "iuf" and grid.ndim == 1 and grid.size
    if not (is_list and np.isfinite(grid).all()):
        raise InputError(
            f"shifts must be a list of finite numbers, such as [0, 5, 10], not {shifts!r}."
        )
    return grid.astype(float).tolist()


def _only_where(where: Any, size: float, neutral: float) -> Any:
    if where is None:
        return size
    if isinstance(where, str):
        return f"{neutral!r} + {size - neutral!r} * (({where}) != 0)"
    if np.asarray(where).dtype != bool:
        raise InputTypeError(
            "where must be an expression such as \"arm == 'drug'\", or True or False for each row."
        )
    mask = where if isinstance(where, pd.Series) else np.asarray(where)
    return neutral + (size - neutral) * mask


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
