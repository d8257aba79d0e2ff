"""Which columns go with each column's being missing: one test for each pair."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from .._base.loop import progress_bar
from .._data import CATEGORY, EMPTY, TEXT, Columns

_MOST_LEVELS = 10
SIGNIFICANCE = 0.05
VALUE, GAP = "value", "gap"


class _Tests(NamedTuple):
    """One predictor against every column's being missing."""

    statistics: np.ndarray
    df: int
    conditions: np.ndarray  # when a column is missing most, in words


def find_predictors(
    columns: Columns, coded: np.ndarray, missing: np.ndarray, verbose: bool
) -> pd.DataFrame:
    """The pairs that stay significant after Bonferroni's correction, strongest first."""
    targets = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    flags = missing[:, targets].astype(np.float32 if len(missing) < 2**24 else float)
    results = []
    kinds = columns.kinds if len(targets) else []
    with progress_bar(len(kinds), "Predictors", verbose) as bar:
        for d, kind in enumerate(kinds):
            known = ~missing[:, d]
            if kind == CATEGORY:
                names = [repr(level) for level in columns.levels[d]]
                results.append((d, VALUE, known.sum(), _by_level(coded[:, d], names, flags)))
            elif kind not in (EMPTY, TEXT):
                results.append((d, VALUE, known.sum(), _by_rank(coded[:, d], flags)))
            if d in targets:
                tests = _by_level(1.0 * known, ["missing", "known"], flags)
                results.append((d, GAP, len(known), tests))
            bar.update()

    labels = columns.labels
    n_tests = sum(np.count_nonzero(targets != d) for d, _, _, tests in results if tests.df)
    found: list[tuple[Any, ...]] = []
    for d, through, n_rows, (statistics, df, conditions) in results:
        pvalues = n_tests * stats.chi2.sf(statistics, max(df, 1))
        strengths = np.sqrt(np.minimum(statistics / n_rows, 1))
        found += [
            (labels[targets[j]], labels[d], through, str(conditions[j]), strengths[j], pvalues[j])
            for j in np.flatnonzero((pvalues < SIGNIFICANCE) & (targets != d))
        ]
    fields = ["column", "predictor", "through", "when", "strength", "pvalue"]
    frame = pd.DataFrame(found, columns=fields).astype({"strength": float, "pvalue": float})
    return frame.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def _by_rank(values: np.ndarray, flags: np.ndarray) -> _Tests:
    """A score test of a trend and a bend in the ranks, so that skew and outliers do not matter."""
    known = ~np.isnan(values)
    ranks = stats.rankdata(values[known]) / known.sum()
    df = min(len(np.unique(ranks)) - 1, 2)
    basis, triangle = np.linalg.qr(np.vander(ranks, df + 1, increasing=True))
    scores = np.zeros((3, len(values)), flags.dtype)
    scores[: df + 1, known] = (basis * np.sign(np.diag(triangle))).T
    trend, bend = (scores[1:] @ flags).astype(float)
    share = (known.astype(flags.dtype) @ flags).astype(float) / known.sum()
    variance = share * (1 - share)
    statistics = np.divide(trend**2 + bend**2, variance, np.zeros_like(share), where=variance > 0)
    conditions = np.where(
        2 * np.abs(trend) >= np.abs(bend),
        np.where(trend > 0, "high", "low"),
        np.where(bend > 0, "extreme", "middling"),
    )
    return _Tests(statistics * (1 - 1 / known.sum()), df, conditions)


def _by_level(codes: np.ndarray, names: list[str], flags: np.ndarray) -> _Tests:
    """The G-test with Williams's correction. Pearson's would be misled by one rare coincidence."""
    known = ~np.isnan(codes)
    common = np.argsort(-np.bincount(codes[known].astype(np.intp)), kind="stable")[:_MOST_LEVELS]
    members = codes == common[:, None]
    members = np.vstack([members, known & ~members.any(axis=0)])
    used = members.any(axis=1)
    labels = np.array([*(names[level] for level in common), "a rare level"])[used]
    sizes = members[used].sum(axis=1)[:, None]
    n_rows, df = sizes.sum(), len(sizes) - 1

    absent = (members[used].astype(flags.dtype) @ flags).astype(float)
    counts = np.stack([absent, sizes - absent])
    totals = counts.sum(axis=1, keepdims=True)
    expected = totals * sizes / n_rows
    statistics = 2 * special.rel_entr(counts, expected).sum(axis=(0, 1))
    by_outcome = n_rows * (1 / np.maximum(totals, 1)).sum(axis=(0, 1)) - 1
    correction = 1 + by_outcome * (n_rows * (1 / sizes).sum() - 1) / (6 * n_rows * max(df, 1))
    excess = (absent - expected[0]) / np.sqrt(sizes)
    return _Tests(np.maximum(statistics, 0) / correction, df, labels[excess.argmax(axis=0)])
