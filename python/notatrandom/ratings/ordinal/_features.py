"""What the priors of users and items depend on: the response pattern, and side features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from ..._base.cells import RANDOM, Cells
from ..._base.checks import require_memory
from ..._base.codec import savable
from ..._base.columns import CATEGORY, Columns
from ..._base.warnings import DataWarning, warn
from .._column import Column
from .._ids import Ids, checked_ids

N_DIRECTIONS = 10
_CLIP = 5.0  # standard deviations: a pair who only rated each other must not be a wild outlier


@dataclass(frozen=True)
class Features:
    """Standardised columns, in four groups: the constant, the count, the pattern, the side."""

    values: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, pattern: np.ndarray, side: np.ndarray) -> "Features":
        """`pattern` is the count and then the directions, or has no columns."""
        has_count = min(pattern.shape[1], 1)
        sizes = [1, has_count, pattern.shape[1] - has_count, side.shape[1]]
        # Later directions are noisier, so their prior weight falls with their rank.
        weights = 1 / np.maximum(np.arange(pattern.shape[1]), 1)
        values = np.hstack([np.ones((len(pattern), 1)), pattern * weights, side])
        return cls(values, np.repeat(np.arange(4, dtype=np.int32), sizes))


@savable("ResponsePattern")
@dataclass(frozen=True, eq=False)
class ResponsePattern:
    """Leading singular vectors of the 0/1 response matrix over the roots of its degrees.

    A user's features are their log count and their projection on the items' vectors.
    """

    projection: np.ndarray  # items x directions
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, cells: Cells, seed: int) -> tuple["ResponsePattern", np.ndarray]:
        """The pattern, and the items' features with one more row for an unknown item."""
        responses, _ = _responses(cells)
        counts = np.bincount(responses.indices, minlength=cells.n_items)
        item_weights = 1 / np.sqrt(np.maximum(counts, 1))
        responses.data *= item_weights[responses.indices]
        # One thread, so that the bits do not depend on the machine's BLAS settings.
        with threadpool_limits(1):
            _, strengths, directions = randomized_svd(
                responses,
                min(N_DIRECTIONS + 1, *responses.shape),
                n_iter=8,
                random_state=seed % 2**32,
            )
        # The first vector only repeats the degrees.
        directions = directions[1:][strengths[1:] > 1e-6 * strengths[0]].T
        items = np.column_stack([np.log1p(counts), directions])
        # An unknown item is likely an obscure one, but nobody has had the chance to pass it over.
        stranger = np.r_[np.quantile(items[:, 0], 0.25), np.zeros(directions.shape[1])]
        items = _standardised(np.vstack([items, stranger]), *_moments(items))
        projection = np.ascontiguousarray(directions * item_weights[:, None])
        return cls(projection, *_moments(_project(cells, projection))), items

    def of_users(self, cells: Cells, complete: bool) -> np.ndarray:
        features = _standardised(_project(cells, self.projection), self.centre, self.spread)
        if not complete:
            features[:, 0] = 0  # a partial history does not show how much its user rates
            features[np.diff(cells.offsets) == 0] = 0
        return features


def _responses(cells: Cells) -> tuple[sparse.csr_array, np.ndarray]:
    """The chosen cells, each worth 1 over the root of its user's count; and those counts."""
    if cells.code_counts[RANDOM:].any():
        cells = cells.where(cells.codes < RANDOM)
    counts = np.diff(cells.offsets)
    values = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
    offsets = cells.offsets.astype(np.int32) if len(values) < 2**31 else cells.offsets
    return sparse.csr_array((values, cells.items, offsets), (cells.n_users, cells.n_items)), counts


def _project(cells: Cells, projection: np.ndarray) -> np.ndarray:
    if len(projection) != cells.n_items:
        raise ValueError("The response pattern is for another set of items.")
    responses, counts = _responses(cells)
    return np.column_stack([np.log1p(counts), responses @ projection])


def _moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and spreads over the known cells. A constant column's spread is infinite."""
    known = ~np.isnan(columns)
    n_known = np.maximum(known.sum(axis=0), 1)
    centre = np.sum(columns, axis=0, where=known) / n_known
    spread = np.sqrt(np.sum((columns - centre) ** 2, axis=0, where=known) / n_known)
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)


def _standardised(columns: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.nan_to_num((columns - centre) / spread).clip(-_CLIP, _CLIP)


def side_features(table: Any, ids: Ids, *, n_extra: int = 0) -> np.ndarray:
    """A row of standardised numbers for each id, and `n_extra` more. What is unknown is 0."""
    if table is None:
        return np.empty((len(ids) + n_extra, 0))
    rows, table = _rows_of(table, ids)
    columns = Columns.of(table)
    coded = columns.encode(table)
    width = int(np.maximum(columns.n_levels, 1).sum())
    require_memory(32 * (len(ids) + width) * width, f"{width:,} {ids.axis} features", "Use fewer.")
    parts = []
    for values, kind, n_levels in zip(coded.T, columns.kinds, columns.n_levels, strict=True):
        indicators = np.where(
            np.isnan(values)[:, None], np.nan, values[:, None] == np.arange(n_levels)
        )
        parts.append(indicators if kind == CATEGORY else values[:, None])
    features = np.full((len(ids) + n_extra, width), np.nan)
    features[rows[rows >= 0]] = np.hstack(parts)[rows >= 0]
    centre, spread = _moments(features)
    # Indicators keep their own scale, so that a rare one is not blown up.
    spread[np.isfinite(spread) & np.isin(np.nan_to_num(features), (0, 1)).all(axis=0)] = 0.5
    return _standardised(features, centre, spread)


def _rows_of(table: Any, ids: Ids) -> tuple[np.ndarray, Any]:
    """The position in `ids` of each row of the table, or -1; and the table without its ids."""
    name = f"{ids.axis}_features"
    if ids.axis in list(getattr(table, "columns", ())):
        labels, table = table[ids.axis], table[[c for c in table.columns if c != ids.axis]]
    elif isinstance(table, pd.DataFrame):
        labels = table.index
    else:
        table = table.toarray() if sparse.issparse(table) else table
        if len(table) != len(ids):
            raise ValueError(
                f"{name} has {len(table):,} rows for {len(ids):,} {ids.axis}s. Give one for each, "
                f"in sorted order of id, or a frame that is indexed by {ids.axis}."
            )
        return np.arange(len(ids)), table
    column = Column.of(labels)
    distinct = checked_ids(column, ids.axis)
    if len(distinct) < len(column.numbers):
        row, repeated = column.first_marked(np.bincount(column.numbers) > 1)
        raise ValueError(
            f"{name} has the {ids.axis} {repeated!r} twice (first in {row}). Keep one."
        )
    rows = ids.find(distinct)[column.numbers]
    if not (found := np.count_nonzero(rows >= 0)):
        raise ValueError(
            f"{name} has none of the {ids.axis}s. Index it by their ids, or give it a column "
            f"named {ids.axis!r}.{ids.mismatch_hint(distinct)}"
        )
    if found < len(ids):
        warn(
            f"{name} has no row for {len(ids) - found:,} {ids.axis}s: they count as average.",
            DataWarning,
        )
    return rows, table
