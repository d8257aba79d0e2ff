"""Hiding cells by a known mechanism, to see how a method copes."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from .._base.checks import Seed, check_choice, check_number, draw_seed
from .._data import as_frame, column_mask, has_names, is_polars, listed, require_room_for


def ampute(
    table: Any,
    *,
    mechanism: str = "mcar",
    share: float = 0.2,
    columns: Iterable[Hashable] | None = None,
    depends_on: Iterable[Hashable] | None = None,
    strength: float = 2.0,
    random_state: Seed = None,
) -> Any:
    """Hide a share of a table's known cells.

    Each cell gets `strength * score` plus logistic noise, and the highest are hidden. So the log
    odds of being hidden rise by about `strength` for each standard deviation of the score. Scores
    are normal scores of ranks, with categories in their sorted or declared order.

    Parameters
    ----------
    table : DataFrame or array
    mechanism : {"mcar", "mar", "nmar"}, default="mcar"
        The score is 0, that of the row's `depends_on` columns, or that of the cell itself.
        "mnar" is another name for "nmar".
    share : float, default=0.2
        The share of the known cells of `columns` to hide, met to the nearest cell.
    columns : list, optional
        Where to hide cells, by name or position. By default the whole table.
    depends_on : list, optional
        For "mar": the columns whose summed scores decide. They lose no cells, so the others lose
        more. By default it is one of the most complete columns, outside `columns` if possible.
    strength : float, default=2.0
        A negative strength hides low values, and 0 is "mcar".
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    DataFrame or array
        A copy, with the other cells untouched. In a pandas frame, integers and booleans that gain
        missing values take nullable dtypes, such as `Int64`. An array of integers becomes floats.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> int(np.isnan(nar.ampute(np.ones((10, 3)), share=0.2)).sum())
    6
    """
    name = mechanism.lower().replace("mnar", "nmar") if isinstance(mechanism, str) else mechanism
    check_choice("mechanism", name, ("mcar", "mar", "nmar"))
    share = check_number("share", share, high=1.0)
    strength = check_number("strength", strength, low=-100.0, high=100.0)
    if depends_on is not None and name != "mar":
        raise ValueError(f"depends_on is for mechanism='mar', not {mechanism!r}.")
    frame = as_frame(table)
    require_room_for(frame.shape, 36)
    chosen = np.ones(frame.shape[1], bool) if columns is None else _mask(frame, columns, "columns")
    eligible = frame.notna().to_numpy(bool) & chosen
    count = round(share * np.count_nonzero(eligible))

    urge = np.random.default_rng(draw_seed(random_state)).logistic(size=frame.shape)
    if name == "nmar":
        urge[:, chosen] += strength * _scores(frame.loc[:, chosen])
    elif name == "mar":
        causes = (
            _cause(frame, chosen) if depends_on is None else _mask(frame, depends_on, "depends_on")
        )
        eligible &= ~causes
        if count > np.count_nonzero(eligible):
            raise ValueError(
                f"share={share} is too much: under 'mar' missingness depends on the columns "
                f"{listed(frame.columns[causes].tolist())}, which stay whole. Lower it, or add "
                "columns."
            )
        total = _scores(frame.loc[:, causes]).sum(axis=1, keepdims=True)
        urge += strength * total / (total.std() or 1.0)
    hidden = np.zeros(frame.shape, bool)
    if count:
        highest = np.argpartition(np.where(eligible, urge, -np.inf), -count, axis=None)[-count:]
        hidden.flat[highest] = True
    return _hide(table, frame, hidden)


def _mask(frame: pd.DataFrame, keys: Any, setting: str) -> np.ndarray:
    mask = column_mask(setting, keys, list(frame.columns))
    if not mask.any():
        raise ValueError(f"{setting} must name at least one column.")
    return mask


def _cause(frame: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """The first column that varies, preferring one that is not chosen, complete and numeric."""
    merits = [
        (column.nunique() > 1, not is_chosen, column.count(), column.dtype.kind in "iuf")
        for (_, column), is_chosen in zip(frame.items(), chosen, strict=True)
    ]
    if not max(merits)[0]:
        raise ValueError("mechanism='mar' needs a column that varies, to decide what is hidden.")
    return np.arange(len(merits)) == merits.index(max(merits))


def _scores(frame: pd.DataFrame) -> np.ndarray:
    """Normal scores with mean 0 and variance 1 in each column, and 0 where missing."""
    scores = np.zeros(frame.shape)
    for target, (label, column) in zip(scores.T, frame.items(), strict=True):
        try:
            codes = pd.factorize(column, sort=True)[0]
        except TypeError as error:
            raise TypeError(f"Column {label!r} cannot be ranked ({error}). Leave it out.") from None
        if codes.max() > 0:
            known = codes >= 0
            ranks = stats.rankdata(codes[known])
            target[known] = stats.zscore(special.ndtri(ranks / (len(ranks) + 1)))
    return scores


def _hide(table: Any, frame: pd.DataFrame, hidden: np.ndarray) -> Any:
    if is_polars(table):
        pairs = zip(table.get_columns(), hidden.T, strict=True)
        return type(table)(
            [column.clone().scatter(np.flatnonzero(rows), None) for column, rows in pairs]
        )
    if not has_names(table):
        plain = frame.infer_objects().to_numpy()
        return np.where(
            hidden, np.nan, plain if plain.dtype.kind in "iuf" else plain.astype(object)
        )
    result = frame.copy()
    for d in np.flatnonzero(hidden.any(axis=0)):
        column = frame.iloc[:, d]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
            column = column.convert_dtypes()
        result.isetitem(d, column.mask(hidden[:, d]))
    return result
