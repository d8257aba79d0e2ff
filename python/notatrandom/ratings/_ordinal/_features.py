"""What the priors of users and items depend on: the response pattern, and side features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from ..._base.cells import RANDOM, Cells
from ..._base.process import serial_blas
from ..._saving import savable
from .._data._side_features import moments, standardised

N_DIRECTIONS = 10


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
        with serial_blas():
            _, strengths, directions = randomized_svd(
                responses,
                min(N_DIRECTIONS + 1, *responses.shape),
                n_iter=8,
                random_state=seed % 2**32,
            )
        # The first vector only repeats the degrees.
        directions = directions[1:][strengths[1:] > 1e-6 * strengths[0]].T
        items = _columns(counts, directions)
        # An unknown item is likely an obscure one, but nobody has had the chance to pass it over.
        stranger = np.r_[np.quantile(items[:, 0], 0.25), np.zeros(directions.shape[1])]
        items = standardised(np.vstack([items, stranger]), *moments(items))
        projection = np.ascontiguousarray(directions * item_weights[:, None])
        return cls(projection, *moments(_project(cells, projection))), items

    def of_users(self, cells: Cells, complete: bool) -> np.ndarray:
        features = standardised(_project(cells, self.projection), self.centre, self.spread)
        if not complete:
            features[:, 0] = 0  # a partial history does not show how much its user rates
            features[np.diff(cells.offsets) == 0] = 0
        return features


def user_features(
    pattern: ResponsePattern | None,
    cells: Cells,
    complete: bool,
    side: np.ndarray | None,
    width: int,
) -> np.ndarray:
    """The `width` features of users' priors. With no side features they are average in those."""
    own = np.empty((cells.n_users, 0)) if pattern is None else pattern.of_users(cells, complete)
    if side is None:
        side = np.zeros((cells.n_users, width - 1 - own.shape[1]))
    return Features.of(own, side).values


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
    return _columns(counts, responses @ projection)


def _columns(counts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A singular vector grows with the root of the count. Taking that out leaves a position,
    which is shrunk toward the centre where it rests on few ratings.
    """
    return np.column_stack([np.log1p(counts), vectors / np.sqrt(counts + 5)[:, None]])
