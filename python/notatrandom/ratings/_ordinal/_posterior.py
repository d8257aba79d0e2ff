"""A low-rank approximation of the posterior: a normal latent value for each pair.

Its mean has a low rank, and its variance is the user's plus the item's.
See cpp/ordinal/low_rank.hpp.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base.cells import Cells
from ..._base.native import core

if TYPE_CHECKING:
    from ..._core import low_rank

_RATINGS_PER_CALL = 2**17  # for each thread: bounds the wait for Ctrl-C
_LEAST_VARIANCE = 2e-4  # of the noise's, for a factor of a compact model
_GRID_SCORES, _GRID_VARIANCES = 512, 128
_GRID_MARGIN = 5.0  # standard deviations of a typical pair, beyond the outer cut points
_GRID_RATIO = 50.0  # of the largest variance to that pair's, and of that to the smallest


@dataclass(frozen=True, eq=False)
class RowMoments:
    """Users or items, in single precision."""

    means: np.ndarray  # the bias, and then the factors
    variances: np.ndarray  # of the row's scores, from what is not known about it
    noise: np.ndarray  # the variance of a user's ratings about their scores; 0 for an item

    @classmethod
    def of(cls, means: np.ndarray, variances: Any, noise: Any = 0.0) -> "RowMoments":
        each = (np.full(len(means), values, np.float32) for values in (variances, noise))
        return cls(np.ascontiguousarray(means, np.float32), *each)

    @classmethod
    def joined(cls, parts: list["RowMoments"]) -> "RowMoments":
        return cls(*map(np.concatenate, zip(*(part._arrays for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.means)

    def take(self, rows: np.ndarray) -> "RowMoments":
        return RowMoments(*(array[rows] for array in self._arrays))

    def spread(self, places: np.ndarray, size: int) -> "RowMoments":
        """A copy among `size` rows, at the ascending `places`. The others are zero."""
        if size == len(self):
            return RowMoments(*(array.copy() for array in self._arrays))
        rows = RowMoments(*(np.zeros((size, *x.shape[1:]), x.dtype) for x in self._arrays))
        rows.put(places, self)
        return rows

    def compact(self, columns: np.ndarray) -> "RowMoments":
        return replace(self, means=in_half_precision(self.means.take(columns, axis=1)))

    def put(self, rows: np.ndarray, values: "RowMoments") -> None:
        for array, given in zip(self._arrays, values._arrays, strict=True):
            array[rows] = given

    def native(self) -> "low_rank.Rows":
        return core().low_rank.Rows(means=self.means, variances=self.variances, noise=self.noise)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.means, self.variances, self.noise


@dataclass(frozen=True, eq=False)
class RowPrior:
    """Of a row with no ratings. A user's factors are these times the root of their noise."""

    coefficients: np.ndarray  # from features to the bias and the factors
    covariance: np.ndarray
    moments: np.ndarray  # the mean of x x' over the other side's x = (1, factors)
    noise: float = 0.0  # its geometric mean
    noise_count: float = 0.0  # the ratings that this is worth

    def rows(self, features: np.ndarray) -> RowMoments:
        reach = np.full(len(self.covariance), np.sqrt(self.noise) if self.noise else 1.0)
        reach[0] = 1
        # Not a BLAS product, whose rounding depends on a row's place in the batch.
        means = np.einsum("np,pk->nk", features, self.coefficients * reach)
        return RowMoments.of(means, reach @ (self.covariance * self.moments) @ reach, self.noise)

    def of_columns(self, columns: np.ndarray) -> "RowPrior":
        square = np.ix_(columns, columns)
        return replace(
            self,
            coefficients=self.coefficients.take(columns, axis=1),
            covariance=self.covariance[square],
            moments=self.moments[square],
        )


@dataclass(frozen=True, eq=False)
class Posterior:
    """Everything but the users, whose `RowMoments` are given to each method."""

    items: RowMoments  # the last is any unknown item
    cuts: np.ndarray
    shift: float  # of the score of a rating that was asked for
    user_prior: RowPrior
    item_prior: RowPrior  # of those that have ratings, of which only the covariance is kept
    new_item_prior: RowPrior  # from a constant and the side features
    is_new: np.ndarray  # for each item, whether it is still as that prior has it

    def probabilities(
        self, users: RowMoments, rows: np.ndarray, items: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """P(level | rated). The item -1 is the last."""
        return core().low_rank.level_probabilities(
            users.native(), self.items.native(), self.cuts, rows, self._places(items), n_threads
        )

    def mean_ratings(
        self,
        users: RowMoments,
        rows: np.ndarray,
        items: np.ndarray,
        tilted: "TiltedScale",
        n_threads: int,
    ) -> np.ndarray:
        sides = users.native(), self.items.native()
        return core().low_rank.mean_ratings(
            *sides, self.cuts, *tilted, rows, self._places(items), n_threads
        )

    def fold_in(self, cells: Cells, features: np.ndarray, n_threads: int) -> RowMoments:
        """Users with these cells and the features of their prior."""
        start = self.user_prior.rows(features)
        none = Cells.none(cells.n_users, cells.n_items, cells.n_levels)
        return self.inferred(self.user_prior, start, self.items, none, cells, n_threads)

    def inferred(
        self,
        prior: RowPrior,
        start: RowMoments,
        partners: RowMoments,
        settled: Cells,
        fresh: Cells,
        n_threads: int,
    ) -> RowMoments:
        """The rows `start`, which hold their `settled` cells, given the `fresh` ones too."""
        costs = fresh.offsets + settled.offsets + np.arange(len(start) + 1)
        calls = costs[:-1] // (_RATINGS_PER_CALL * n_threads)
        parts = []
        for rows in np.split(np.arange(len(start)), 1 + np.flatnonzero(np.diff(calls))):
            evidence = partners, settled.take_users(rows), fresh.take_users(rows)
            parts.append(
                RowMoments(*self._inference(prior, start.take(rows), *evidence).rows(n_threads))
            )
        return RowMoments.joined(parts)

    def without_each(self, cells: Cells, features: np.ndarray) -> RowMoments:
        """One user without each cell, and last with all. Their prior and noise are held."""
        none = Cells.none(1, cells.n_items, cells.n_levels)
        start = self.user_prior.rows(features)
        inference = self._inference(self.user_prior, start, self.items, none, cells)
        (means, variances, noise), others = inference.leaving_out_each()
        return RowMoments.of(np.vstack([others, means]), variances, noise)

    def new_items(self, side_features: np.ndarray) -> RowMoments:
        """Items that nobody has had the chance to rate. Side features that are not given are 0."""
        features = np.zeros((len(side_features), len(self.new_item_prior.coefficients)))
        features[:, 0], features[:, 1 : 1 + side_features.shape[1]] = 1, side_features
        return self.new_item_prior.rows(features)

    def with_described(
        self, items: np.ndarray, side_features: np.ndarray | None
    ) -> tuple["Posterior", np.ndarray]:
        """A posterior that covers `items`, where -2 - k has row k of the features; their places."""
        if side_features is None or not (items < -1).any():
            return self, items
        distinct, places = np.unique(items, return_inverse=True)
        parts = (
            self.new_items(side_features[-2 - distinct[distinct < -1]]),
            self.items.take(distinct[distinct >= -1]),
        )
        return replace(self, items=RowMoments.joined(list(parts))), places.astype(np.int32)

    def compact(self, users: RowMoments) -> tuple["Posterior", RowMoments]:
        """Without the factors that hardly move a score, and in half precision."""
        variances = np.diag(self.user_prior.moments) * np.diag(self.item_prior.moments)
        is_kept = variances > _LEAST_VARIANCE * self.user_prior.noise
        is_kept[:2] = True
        columns = np.flatnonzero(is_kept)
        small = replace(
            self,
            items=self.items.compact(columns),
            user_prior=self.user_prior.of_columns(columns),
            item_prior=self.item_prior.of_columns(columns),
            new_item_prior=self.new_item_prior.of_columns(columns),
        )
        return small, users.compact(columns)

    def mean_grid(self, tilted: "TiltedScale") -> "MeanGrid":
        typical = self.user_prior.noise + float(self.items.variances[-1])
        margin = _GRID_MARGIN * np.sqrt(typical)
        scores, score_step = np.linspace(
            self.cuts[0] - margin, self.cuts[-1] + margin, _GRID_SCORES - 2, retstep=True
        )
        logs, log_step = np.linspace(
            np.log(typical / _GRID_RATIO),
            np.log(typical * _GRID_RATIO),
            _GRID_VARIANCES,
            retstep=True,
        )
        grid = replace(self, items=RowMoments.of(np.zeros((len(logs), 1)), np.exp(logs)))
        rows, columns = np.indices((len(scores), len(logs)), np.int32).reshape(2, -1)
        inner = grid.mean_ratings(
            RowMoments.of(scores[:, None], 0), rows, columns, tilted, n_threads=1
        )
        ends = [(tilted.values[0], tilted.values[-1]), (0, 0)]
        means = np.pad(inner.reshape(len(scores), -1), [(1, 1), (0, 0)], constant_values=ends)
        return MeanGrid(means.astype(np.float32), scores[0], score_step, logs[0], log_step)

    def _inference(
        self, prior: RowPrior, start: RowMoments, partners: RowMoments, settled: Cells, fresh: Cells
    ) -> "low_rank.Inference":
        return core().low_rank.Inference(
            start=start.native(),
            partners=partners.native(),
            cuts=self.cuts,
            shift=self.shift,
            settled=settled.native(),
            fresh=fresh.native(),
            covariance=prior.covariance,
            moments=prior.moments,
            noise_count=prior.noise_count,
        )

    def _places(self, items: np.ndarray) -> np.ndarray:
        return np.where(items < 0, len(self.items) - 1, items)


@dataclass(frozen=True, eq=False)
class PosteriorDraw:
    """One exact state: rows with no variance. Predictions average over a list of these."""

    users: RowMoments
    items: RowMoments
    cuts: np.ndarray

    def probabilities(self, rows: np.ndarray, items: np.ndarray, n_threads: int) -> np.ndarray:
        places = np.where(items < 0, len(self.items) - 1, items)
        return core().low_rank.level_probabilities(
            self.users.native(), self.items.native(), self.cuts, rows, places, n_threads
        )


class TiltedScale(NamedTuple):
    """A mean rating is sum(p weights values) / sum(p weights)."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, scale: np.ndarray, value_effects: np.ndarray) -> "TiltedScale":
        """On a scale that is shifted to start at 0, where single precision keeps its steps."""
        return cls((scale - scale[0]).astype(float), np.exp(value_effects.min() - value_effects))


class MeanGrid(NamedTuple):
    """Bounds on the mean rating, which rule items out of a list. See cpp/ordinal/low_rank.hpp."""

    grid_means: np.ndarray
    first_score: float
    score_step: float
    first_log_variance: float
    log_variance_step: float


def in_half_precision(values: np.ndarray) -> np.ndarray:
    """Rounded to three digits, which a file holds in two bytes. The kernels still read four."""
    limit = np.finfo(np.float16).max
    return values.clip(-limit, limit).astype(np.float16).astype(np.float32)
