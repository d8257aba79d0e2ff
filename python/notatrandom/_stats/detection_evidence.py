"""Whether a table's missing values follow a detection curve, and in which columns.

No test can prove it. These ask that many columns on one scale agree, decisively, and that none of
the usual ways of being missing at random explains the same pattern.
"""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import stats

from .._data import Columns, Design
from .detection import Scale
from .factors import Chunk, FactorEM, FactorPrior, pattern_order, start_from

_FEWEST_COLUMNS = 4
_MANY_COLUMNS = 30  # from which the columns themselves are a sample, of features
_MOST_FEATURES = 1000
_FEWEST_MISSING = 5  # in a column that is asked
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _SAMPLE_CELLS = 4000, 100, 100_000
_MOST_COVARIATES, _RAREST_LEVEL = 20, 0.05
_AGREES, _DECISIVE = 2.0, 5.0  # z-scores
_N_FACTORS, _N_PASSES = 4, 10


def detected_scale(
    columns: Columns,
    table: np.ndarray,
    candidates: np.ndarray,
    usable: np.ndarray,
    rng: np.random.Generator,
    n_threads: int,
    *,
    test: bool = True,
    select: bool = True,
) -> Scale | None:
    """The columns to put on a detection curve, or None. The rows of `table` are in random order.

    With `select`, only the `candidates` that share one scale are taken, and with `test`, only if
    they follow a curve. The other `usable` columns are controls, and then covariates.
    """
    sample = table[:_SAMPLE_ROWS] if test else table
    if test and np.count_nonzero(np.isnan(sample).any(axis=0)[candidates]) < _FEWEST_COLUMNS:
        return None
    if (scale := _common_scale(sample, candidates, select)) is None:
        return None
    others = _terms(columns, sample, np.setdiff1d(usable, scale.columns))
    rows, terms = scale.forward(sample), others.matrix(sample, fill=np.nan)
    if test:
        features = np.hstack([rows, terms])
        if not _follows_curve(rows, features[:, ~np.isnan(features).any(axis=0)], rng, n_threads):
            return None
    if len(table) < len(scale.columns):
        return scale
    products = np.nan_to_num(terms).T @ np.nan_to_num(rows - np.nanmean(rows, axis=0))
    closest = np.argsort(-np.linalg.norm(products, axis=1), kind="stable")[:_MOST_COVARIATES]
    return replace(scale, covariates=others.take(np.sort(closest)))


def _terms(columns: Columns, table: np.ndarray, used: np.ndarray) -> Design:
    design = Design.of(columns, table, used, drop_first=True, min_share=_RAREST_LEVEL)
    return design.take(np.isfinite(design.scales))


@np.errstate(over="ignore", invalid="ignore")
def _common_scale(table: np.ndarray, candidates: np.ndarray, select: bool) -> Scale | None:
    """Raw intensities are logged. None unless values are missing, and the known ones vary."""
    missing = np.isnan(table)
    has_missing = missing.any(axis=0)
    used = candidates[~missing.all(axis=0)[candidates]]
    values, is_incomplete = table[:, used], has_missing[used]
    if not is_incomplete.any():
        return None
    is_positive = np.nanmin(values, axis=0) > 0
    is_raw = is_positive[is_incomplete].mean() > 0.5 if select else is_positive.all()
    logged = bool(is_raw and _is_lognormal(_some_known(values[:, is_positive & is_incomplete])))
    if logged:
        values, used = np.log2(values[:, is_positive]), used[is_positive]
    if select:
        alike = _alike(values, has_missing[used])
        values, used = values[:, alike], used[alike]
    if not has_missing[used].any() or not 0 < (spread := float(np.nanstd(values))) < np.inf:
        return None
    lowest = 0.0 if np.nanmin(values) >= 0 else -np.inf
    return Scale(used, logged, float(np.nanmean(values)), spread, lowest, Design.unscaled([], []))


def _some_known(values: np.ndarray) -> np.ndarray:
    """Evenly spaced order statistics of the known cells."""
    known = np.sort(values[~np.isnan(values)])
    return known[:: len(known) // _SAMPLE_CELLS + 1]


def _is_lognormal(values: np.ndarray) -> bool:
    """Whether they span a factor of ten, and a normal fits their logarithms better than them."""
    low, high = np.quantile(values, [0.01, 0.99])
    logs = np.log(values)
    return bool(high > 10 * low and logs.std() < np.exp(logs - logs.mean()).std())


def _alike(values: np.ndarray, is_incomplete: np.ndarray) -> np.ndarray:
    """Runs have much the same distribution. Features differ, but within that of the table."""
    centres, spreads = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    are_features = len(centres) >= _MANY_COLUMNS
    typical = np.ones(len(centres), bool) if are_features else is_incomplete
    distances = np.abs(centres - np.median(centres[typical]))
    spread = np.median(spreads[typical])
    reach = np.hypot(spread, np.median(distances[typical]) / stats.norm.ppf(0.75))
    if are_features:
        return (distances <= 8 * reach) & (spreads <= 4 * reach)
    return (distances <= 3 * reach) & (spreads <= 2 * spread) & (spreads >= spread / 2)


def _follows_curve(
    rows: np.ndarray, controls: np.ndarray, rng: np.random.Generator, n_threads: int
) -> bool:
    """`rows` are on their common scale, and `controls` code the table's complete columns."""
    missing = np.isnan(rows)
    is_incomplete = missing.any(axis=0)
    if np.count_nonzero(is_incomplete) < _FEWEST_COLUMNS or not _is_measured(rows):
        return False
    if _dropout_share(missing[:, is_incomplete]) > 0.6:  # a trend over visits would mimic a curve
        return False
    if _levels_agree(rows, missing):
        return True
    chosen = np.flatnonzero(~missing[:, is_incomplete].all(axis=1))
    columns = rng.permutation(rows.shape[1])[:_SAMPLE_COLUMNS]
    sample = rows[np.ix_(chosen, columns)]
    counts = np.isnan(sample).sum(axis=0)
    asked = np.minimum(counts, len(sample) - counts) >= _FEWEST_MISSING
    if np.count_nonzero(asked) < _FEWEST_COLUMNS or 4 * controls.shape[1] > len(sample):
        return False
    if not _occur_together(missing):
        return False
    used = asked | (counts == 0)
    return _columns_agree(sample[:, used], controls[chosen], rng, n_threads)


def _is_measured(rows: np.ndarray) -> bool:
    """Not answers on a short scale, amounts with a heap at zero, or a tail that no normal fits."""
    values = _some_known(rows)
    commonest = np.unique(values, return_counts=True)[1].max()
    return bool(commonest < 0.1 * len(values) and abs(stats.skew(values)) < 2)


def _levels_agree(rows: np.ndarray, missing: np.ndarray) -> bool:
    """Whether columns differ in level more than they vary, and lower ones are missing more."""
    levels, shares = np.nanmean(rows, axis=0), missing.mean(axis=0)
    if len(levels) < _MANY_COLUMNS:
        return False
    n_within = max(np.count_nonzero(~missing) - len(levels), 1)
    if levels.var() <= np.nansum((rows - levels) ** 2) / n_within:
        return False
    trend = _trend(levels, shares)
    # Two kinds of column, each with its own level and rate, also make a trend. A curve goes on
    # rising among the half of the incomplete columns that are farthest down it.
    incomplete = np.flatnonzero(shares)
    farthest = incomplete[np.argsort(np.sign(trend) * levels[incomplete])[len(incomplete) // 2 :]]
    rise = np.sign(trend) * _trend(levels[farthest], shares[farthest])
    return bool(abs(trend) > _DECISIVE and rise > _AGREES)


def _trend(levels: np.ndarray, shares: np.ndarray) -> float:
    """The t-ratio of Spearman's correlation, with a cap on the count so that faint ones fail."""
    if not levels.std() or not shares.std():
        return 0.0
    correlation = stats.spearmanr(levels, shares).statistic
    count = min(len(levels), _MOST_FEATURES) - 2
    return float(correlation * np.sqrt(count / max(1 - correlation**2, 1e-12)))


def _dropout_share(missing: np.ndarray) -> float:
    """The share of missing cells whose row also lacks every column that is missing more often.

    It is 1 under monotone dropout. Rows with nothing known are left out.
    """
    missing = missing[~missing.all(axis=1)]
    last_first = missing[:, np.argsort(missing.sum(axis=0), kind="stable")[::-1]]
    return np.logical_and.accumulate(last_first, axis=1).sum() / max(missing.sum(), 1)


def _occur_together(missing: np.ndarray) -> bool:
    """Under a curve, a row's missing cells do not avoid each other, as they do in a design."""
    return bool(missing.sum(axis=1).var() > 0.9 * missing.var(axis=0).sum())


def _columns_agree(
    rows: np.ndarray, controls: np.ndarray, rng: np.random.Generator, n_threads: int
) -> bool:
    """Whether three columns in four are missing where their own predicted value is low, or high.

    The complete columns are controlled for. A column does not count if some other incomplete one
    explains its missing cells better than its prediction does, by more than chance allows.
    """
    missing = np.isnan(rows)
    asked = missing.any(axis=0)
    rows = (rows - np.nanmean(rows, axis=0)) / np.maximum(np.nanstd(rows, axis=0), 1e-12)
    predictions = _left_out_predictions(rows, rng, n_threads)
    design = np.column_stack([np.ones(len(rows)), controls])
    solver = np.linalg.pinv(design, 1e-8)

    def residuals(columns: np.ndarray) -> np.ndarray:
        rest = columns[:, asked] - design @ (solver @ columns[:, asked])
        lengths = np.linalg.norm(rest, axis=0)
        return rest / np.where(lengths > 1e-6, lengths, np.inf)

    absent, own = residuals(1.0 * missing), residuals(predictions)
    rivals = residuals(np.where(missing, predictions, rows))
    root_df = np.sqrt(len(rows) - len(solver))
    z = root_df * np.einsum("nd,nd->d", absent, own)
    # Two correlations with one variable differ by about sqrt(2 (1 - r) / n), for r between them.
    leads = root_df * np.abs(absent.T @ rivals) - np.abs(z)[:, None]
    leads /= np.sqrt(2 * np.maximum(1 - np.abs(own.T @ rivals), 1e-6))
    np.fill_diagonal(leads, 0)
    z *= np.sign(np.median(z)) * (leads.max(axis=1) < np.sqrt(2 * np.log(len(z))))
    return bool(
        np.quantile(z, 0.25, method="lower") > _AGREES and z.sum() > _DECISIVE * np.sqrt(len(z))
    )


def _left_out_predictions(rows: np.ndarray, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    """Each cell's mean given the other known cells of its row, under a few factors."""
    width = rows.shape[1]
    chunk = Chunk(rows[pattern_order(rows)])
    problem = FactorEM(chunk.statistics, FactorPrior(1.0, np.full(width, 1e-4)), n_threads)
    start = start_from(rows, 1, min(_N_FACTORS, width // 2), rng)
    *_, (_, fitted) = islice(problem.steps(start, accelerate=True), _N_PASSES)
    loadings, noise = fitted.loadings[0], np.exp(fitted.log_noise[0])
    n_factors = loadings.shape[1]
    products = (loadings[:, :, None] * loadings[:, None]).reshape(width, -1)
    precisions, centred = ~np.isnan(rows) / noise, np.nan_to_num(rows - fitted.means[0])
    covariances = np.linalg.inv(
        np.eye(n_factors) + (precisions @ products).reshape(-1, n_factors, n_factors)
    )
    means = np.einsum("nij,nj->ni", covariances, (precisions * centred) @ loadings) @ loadings.T
    leverages = precisions * (covariances.reshape(len(rows), -1) @ products.T)
    return fitted.means[0] + (means - leverages * centred) / (1 - leverages)
