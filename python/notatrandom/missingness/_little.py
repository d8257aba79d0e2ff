"""Little's test of whether values are missing completely at random."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from .._base.checks import check_memory
from .._base.em import em_steps
from .._base.loop import run_steps
from .._base.warnings import ConvergenceWarning, DataWarning, warn
from .._data import (
    CATEGORY,
    EMPTY,
    TEXT,
    Columns,
    as_table,
    centres_and_spreads,
    listed,
    one_hot,
    require_room_for,
)
from ._gaussian import IncompleteGaussian, work_per_step
from ._patterns import Patterns

# The indicator of a rarer level is too skewed for the chi-squared approximation.
_RAREST_LEVEL = 0.05
_ROUNDING = 1e-9
_BYTES_PER_CELL = 64
_SLOW_STEP = 1e10  # the work of some seconds


@dataclass(frozen=True)
class LittlesTest:
    """The result of `littles_test`.

    Attributes
    ----------
    statistic : float
        About chi-squared if the data are missing completely at random.
    df : int
        The degrees of freedom: the known columns of every pattern, less the number of columns.
    pvalue : float
        Small if the data are not missing completely at random.
    n_patterns : int
        The number of distinct patterns of gaps.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> result = nar.littles_test(np.array([[1, 2], [3, np.nan], [4, 6], [6, 5]]))
    >>> result.df, result.n_patterns
    (1, 2)
    """

    statistic: float
    df: int
    pvalue: float
    n_patterns: int


def littles_test(
    table: Any, *, categorical: Any = None, max_iter: int = 1000, verbose: bool = False
) -> LittlesTest:
    """Test whether values are missing completely at random (Little, 1988).

    The means of the rows with each pattern of gaps are compared with the overall means, which EM
    estimates along with the covariance. A large p-value does not show that the data are missing
    at random: no test on the known values can. Very skewed columns make it reject too often.

    Parameters
    ----------
    table : DataFrame or array
        A category enters as indicators of its levels that hold at least 5% of its known cells.
        Constant and empty columns carry no evidence, and are left out.
    categorical : list, optional
        Columns of numbers that are codes of categories.
    max_iter : int, default=1000
        The most iterations of EM.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    LittlesTest
        With a single pattern there is nothing to compare: `df` is 0 and `pvalue` is 1.

    Raises
    ------
    ValueError
        If there are no more rows than columns, or no column varies.

    Warns
    -----
    DataWarning
        If a column is left out because it is a linear function of others, or the test will be slow.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> table = np.random.default_rng(0).normal(size=(200, 2))
    >>> table[table[:, 0] > 0.5, 1] = np.nan
    >>> bool(nar.littles_test(table).pvalue < 0.001)
    True
    """
    require_room_for(as_table(table).shape, _BYTES_PER_CELL)
    columns = Columns.of(table, categorical)
    comparison = PatternComparison(columns, columns.encode(table))
    if comparison.work_per_step > _SLOW_STEP and not verbose:
        warn(
            f"Little's test may take many minutes on {len(comparison.patterns.counts):,} patterns "
            f"of {comparison.values.shape[1]:,} columns. Test fewer.",
            DataWarning,
            ("Or follow its progress with `verbose=True`."),
        )
    result = comparison.run(max_iter=max_iter, verbose=verbose)
    for remark, category in comparison.remarks:
        warn(remark, category)
    return result


class PatternComparison:
    """Little's test, in two stages so that its cost is known before it runs."""

    def __init__(self, columns: Columns, coded: np.ndarray) -> None:
        require_room_for(coded.shape, _BYTES_PER_CELL)
        values, labels = _standardised(columns, coded)
        values = values[~np.isnan(values).all(axis=1)]
        if len(values) <= len(labels):
            raise ValueError(
                f"Little's test needs more rows than columns to estimate their covariance, and has "
                f"{len(values):,} rows for {len(labels):,} columns and levels. Test fewer columns."
            )
        check_memory(
            64 * len(labels) ** 2 + 6 * values.nbytes, "Little's test", "Test fewer columns."
        )
        redundant = _redundant(values)
        self.remarks: list[tuple[str, Any]] = []
        if redundant.any():
            names = list(dict.fromkeys(labels[d] for d in np.flatnonzero(redundant)))
            remark = (
                f"Little's test leaves out {listed(names)}: duplicates or linear functions of "
                "others."
            )
            self.remarks.append((remark, DataWarning))
            values = values[:, ~redundant]
            values = values[~np.isnan(values).all(axis=1)]
        self.values = values
        self.patterns = Patterns.of(np.isnan(values))

    @property
    def work_per_step(self) -> float:
        return work_per_step(self.patterns)

    def run(self, *, max_iter: int, verbose: bool = False) -> LittlesTest:
        missing, counts, of_row = self.patterns
        df = int(np.count_nonzero(~missing)) - missing.shape[1]
        if df == 0:
            return LittlesTest(0.0, 0, 1.0, len(counts))
        problem = IncompleteGaussian(self.values, self.patterns)
        steps = em_steps(problem, problem.start(), accelerate=True)
        run = run_steps(steps, max_iter=max_iter, tol=1e-10, label="Little's test", verbose=verbose)
        if run.cut_short:
            remark = (
                f"Little's test is approximate: EM had not settled in {max_iter} iterations. "
                "Test fewer columns, or give littles_test a higher max_iter."
            )
            self.remarks.append((remark, ConvergenceWarning))
        # A completed row's distance under the full precision is that of its known part alone.
        completed, precision, _, _ = problem.complete(run.state)
        sums = np.column_stack([np.bincount(of_row, column) for column in completed.T])
        statistic = float(np.sum((sums @ precision) * sums / counts[:, None]))
        return LittlesTest(statistic, df, float(stats.chi2.sf(statistic, df)), len(counts))


def _standardised(columns: Columns, coded: np.ndarray) -> tuple[np.ndarray, list[Hashable]]:
    """The numbers and indicators that vary, and the column that each comes from."""
    features, labels = [], []
    for label, kind, column in zip(columns.labels, columns.kinds, coded.T, strict=True):
        if kind in (EMPTY, TEXT):
            continue
        for feature in _indicators(column) if kind == CATEGORY else [column]:
            if np.nanmin(feature) < np.nanmax(feature):
                features.append(feature)
                labels.append(label)
    if not features:
        raise ValueError("Little's test needs a column of numbers or categories that varies.")
    values = np.column_stack(features)
    centres, spreads = centres_and_spreads(values)
    return (values - centres) / spreads, labels


def _indicators(codes: np.ndarray) -> list[np.ndarray]:
    gaps = np.isnan(codes)
    shares = np.bincount(codes[~gaps].astype(np.intp)) / np.count_nonzero(~gaps)
    common = np.flatnonzero(shares >= _RAREST_LEVEL)
    # One level is implied by the others, unless the rare ones together can take its place.
    if 1 - shares[common].sum() < _RAREST_LEVEL:
        common = common[1:]
    return list(one_hot(codes, common).T)


def _redundant(values: np.ndarray) -> np.ndarray:
    """The columns that earlier ones determine, which would make the covariance singular."""
    known = (~np.isnan(values)).astype(float)
    filled = np.nan_to_num(values)
    # Pairs, on the rows that have both.
    n_both = np.maximum(known.T @ known, 1)
    means = filled.T @ known / n_both
    variances = (filled**2).T @ known / n_both - means**2
    covariances = filled.T @ filled / n_both - means * means.T
    products = variances * variances.T
    copies = (n_both >= 10) & (products > _ROUNDING) & (covariances**2 > (1 - _ROUNDING) * products)
    redundant = np.triu(copies, 1).any(axis=0)

    # Any number of columns, on the complete rows if they are enough to tell.
    rest = np.flatnonzero(~redundant)
    complete = values[:, rest][known[:, rest].all(axis=1)]
    if len(complete) >= 2 * len(rest) + 10:
        residuals = np.cov(complete, rowvar=False).reshape(len(rest), -1)
        for d, variance in enumerate(np.diag(residuals).copy()):
            if variance > _ROUNDING and residuals[d, d] <= _ROUNDING * variance:
                redundant[rest[d]] = True
            elif variance > _ROUNDING:
                below = residuals[d:, d].copy()
                residuals[d:, d:] -= np.outer(below, below / below[0])
    return redundant
