"""Little's test of whether values are missing completely at random."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from .._base.checks import check_memory
from .._base.em import em_steps
from .._base.errors import InputError
from .._base.loop import run_steps
from .._base.warnings import ConvergenceWarning, DataWarning, warn
from .._data import Columns, Design, as_table, check_sentinels, listed, require_room_for
from .._stats.gaussian import GaussianEM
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
        The number of distinct patterns of missing values.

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
    table: Any,
    *,
    categorical: Any = None,
    missing_in: Mapping[Hashable, Any] | None = None,
    max_iter: int = 1000,
    verbose: bool = False,
) -> LittlesTest:
    """Test whether values are missing completely at random (Little, 1988).

    The means of the rows with each pattern are compared with the overall means, which EM
    estimates along with the covariance. A large p-value does not show that the data are missing
    at random: no test on the known values can. Very skewed columns make it reject too often.

    Parameters
    ----------
    table : DataFrame or array
        A category enters as indicators of its levels that hold at least 5% of its known cells.
        Constant and empty columns carry no evidence, and are left out.
    categorical : list, optional
        Columns of numbers that are codes of categories.
    missing_in : dict, optional
        Values that mean missing, by column, as in `{"income": [-999]}`. Any other value that
        looks like such a code is refused; an empty list says that a column's values are real.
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
    table = check_sentinels(table, missing_in, categorical)
    columns = Columns.of(table, categorical)
    comparison = PatternComparison(columns, columns.encode(table))
    if comparison.work_per_step > _SLOW_STEP and not verbose:
        warn(
            f"Little's test may take many minutes on {len(comparison.patterns.counts):,} patterns "
            f"of {comparison.values.shape[1]:,} columns. Test fewer.",
            DataWarning,
            "Or follow its progress with `verbose=True`.",
        )
    result = comparison.run(max_iter=max_iter, verbose=verbose)
    for remark, category in comparison.remarks:
        warn(remark, category)
    return result


class PatternComparison:
    """Little's test, in two stages so that its cost is known before it runs."""

    def __init__(self, columns: Columns, coded: np.ndarray) -> None:
        values, sources = standardised_features(columns, coded)
        labels = [columns.labels[d] for d in sources]
        if not labels:
            raise InputError("Little's test needs a column of numbers or categories that varies.")
        values = values[~np.isnan(values).all(axis=1)]
        if len(values) <= len(labels):
            raise InputError(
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
        self.patterns = Patterns.of(np.isnan(values))
        self.values = values[np.argsort(self.patterns.of_row, kind="stable")]

    @property
    def work_per_step(self) -> float:
        """A rough count of the arithmetic in one step of EM."""
        missing, counts, _ = self.patterns
        sizes, width = missing.sum(axis=1).astype(float), missing.shape[1]
        per_row = width * (width + 100) + 10 * sizes**2
        return float(2 * np.sum(sizes**3) + counts @ per_row + width**3)

    def run(self, *, max_iter: int, verbose: bool = False) -> LittlesTest:
        missing, counts, _ = self.patterns
        df = int(np.count_nonzero(~missing)) - missing.shape[1]
        if df == 0:
            return LittlesTest(0.0, 0, 1.0, len(counts))
        problem = GaussianEM(self.values)
        steps = em_steps(problem, problem.start(), accelerate=True)
        run = run_steps(steps, max_iter=max_iter, tol=1e-10, label="Little's test", verbose=verbose)
        if run.cut_short:
            remark = (
                f"Little's test is approximate: EM had not settled in {max_iter} iterations. "
                "Test fewer columns, or give littles_test a higher max_iter."
            )
            self.remarks.append((remark, ConvergenceWarning))
        # A completed row's distance under the full precision is that of its known part alone.
        completion, precision, _ = problem.complete(run.state)
        sums = np.add.reduceat(completion.rows, counts.cumsum() - counts)
        statistic = float(np.sum((sums @ precision) * sums / counts[:, None]))
        return LittlesTest(statistic, df, float(stats.chi2.sf(statistic, df)), len(counts))


def standardised_features(columns: Columns, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and indicators that vary, and the position of the column that each comes from."""
    design = Design.of(columns, coded, drop_first=True, min_share=_RAREST_LEVEL)
    design = design.take(np.isfinite(design.scales))
    return design.matrix(coded, fill=np.nan), design.sources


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
