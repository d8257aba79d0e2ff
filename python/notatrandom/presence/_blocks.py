"""Folds of whole blocks of land."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from .._base.checks import Seed, check_integer, check_number, draw_seed
from .._base.errors import InputError
from .._data import as_frame

_BLOCKS_PER_FOLD = 4


class SpatialBlocks(BaseCrossValidator):
    """A scikit-learn splitter that keeps each square block of land in one fold.

    Records near each other are alike, so random folds flatter a model and favour too little
    regularisation. The blocks are dealt so that the folds hold nearly equal numbers of presences.

    The sites' coordinates are the two levels of the index of `X`, as `RasterStack` and `read_swd`
    leave them, unless `coordinates` names columns or `groups` is an array of (x, y) rows.

    Parameters
    ----------
    n_splits : int, default 5
    block_size : float, optional
        A block's side, in the units of the coordinates. By default it is as large as leaves about
        four blocks with presences for each fold.
    coordinates : pair of names, optional
        The columns of `X` that hold x and y.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the dealing.

    See Also
    --------
    Maxent : Takes a splitter as `cv`, to choose its regularisation.

    References
    ----------
    Roberts et al. (2017). Cross-validation strategies for data with temporal, spatial,
    hierarchical, or phylogenetic structure. Ecography 40.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> places = [[0, 0], [1, 0], [10, 0], [11, 0]]
    >>> folds = nar.SpatialBlocks(2, block_size=5).split(np.zeros((4, 1)), groups=places)
    >>> sorted(test.tolist() for _, test in folds)
    [[0, 1], [2, 3]]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012  (scikit-learn's own form)

    def __init__(
        self,
        n_splits: int = 5,
        *,
        block_size: float | None = None,
        coordinates: Sequence[Hashable] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_splits = n_splits
        self.block_size = block_size
        self.coordinates = coordinates
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return check_integer("n_splits", self.n_splits, minimum=2)

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training rows and of the test rows of each fold.

        Parameters
        ----------
        X : table of shape (sites, layers)
        y : array of shape (sites,), optional
            1 for a presence and 0 for background, or species that are missing for background.
        groups : array of shape (sites, 2), optional
            The coordinates.
        """
        n_splits = self.get_n_splits()
        places = self._places(X, groups)
        present = _recorded(y, len(places))
        _require_overlap(places[present], places[~present])
        blocks = _blocks(places, places[present].min(axis=0), self._size(places[present]))
        counts = np.bincount(blocks, present)
        if (n_held := np.count_nonzero(counts)) < n_splits:
            raise InputError(
                f"The presences lie in {n_held} block(s), too few for {n_splits} folds.",
                ("Lower `n_splits`."),
                ("Lower `block_size`."),
            )
        rng = np.random.default_rng(draw_seed(self.random_state))
        folds = _deal(counts, n_splits, rng)[blocks]
        for fold in range(n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _places(self, X: Any, groups: Any) -> np.ndarray:
        frame = as_frame(X)
        if groups is None and self.coordinates is not None:
            groups = frame.reindex(columns=list(self.coordinates))
        elif groups is None and frame.index.nlevels == 2:
            groups = frame.index.to_frame()
        try:
            places = np.asarray(groups, dtype=float)
        except (TypeError, ValueError):
            places = np.empty(0)
        if places.shape != (len(frame), 2) or not np.isfinite(places).all():
            raise InputError(
                "Spatial blocks need two coordinates for every row.",
                "Index X by x and y, or pass an array of (x, y) rows as groups.",
                ("If they are columns of X, name them in `coordinates=`."),
            )
        return places

    def _size(self, places: np.ndarray) -> float:
        if self.block_size is not None:
            return check_number("block_size", self.block_size, strict=True)
        places = np.unique(places, axis=0)
        wanted = min(_BLOCKS_PER_FOLD * self.n_splits, max(self.n_splits, len(places) // 2))
        sizes = (np.ptp(places, axis=0).max() or 1.0) * 0.8 ** np.arange(1, 100)
        for size in sizes:
            if _blocks(places, places.min(axis=0), size).max() + 1 >= min(wanted, len(places)):
                break
        return float(size)


def _recorded(y: Any, n_rows: int) -> np.ndarray:
    """The rows to spread evenly over the folds."""
    labels = pd.Series(np.ones(n_rows) if y is None else np.asarray(y, dtype=object).ravel())
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows} rows and y has {len(labels)}.", "Give one label per row.")
    present = (labels.notna() if labels.isna().any() else labels != 0).to_numpy()
    return present if present.any() else ~present


def _require_overlap(found: np.ndarray, around: np.ndarray) -> None:
    if (
        len(around) > 100
        and ((found.min(0) > around.max(0)) | (found.max(0) < around.min(0))).any()
    ):
        raise InputError(
            "The presences and the background lie in different regions, as when their "
            "coordinates are in different systems.",
            "RasterStack.project takes the presences to the layers' system.",
        )


def _blocks(places: np.ndarray, origin: np.ndarray, size: float) -> np.ndarray:
    """Each site's block, numbered from 0."""
    column, row = np.floor((places - origin) / size).T
    return np.unique(column + 1j * row, return_inverse=True)[1]


def _deal(counts: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each block's fold. The fullest go first, each to the fold that has fewest presences."""
    folds = rng.permutation(len(counts)) % n_folds
    order = np.argsort(-counts * rng.uniform(1, 2, len(counts)))
    held = np.zeros(n_folds)
    for block in order[: np.count_nonzero(counts)]:
        folds[block] = held.argmin()
        held[folds[block]] += counts[block]
    return folds
