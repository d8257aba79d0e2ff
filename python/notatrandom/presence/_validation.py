"""Spatial cross-validation: folds of whole blocks of land, and a group's scores on them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator

from .._base.checks import Seed, bad_setting, check_integer, check_number, draw_seed
from .._base.errors import InputError
from .._base.loop import progress_bar
from .._base.warnings import holding_warnings
from .._data import as_frame
from ._group import MultiSpeciesMaxent
from ._metrics import auc, boyce_index
from ._samples import species_codes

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
                "Lower `n_splits`.",
                "Lower `block_size`.",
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
                "If they are columns of X, name them in `coordinates=`.",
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


def cross_validate_species(
    model: MultiSpeciesMaxent, X: Any, species: Any, *, cv: Any = None
) -> pd.DataFrame:
    """Score each species of a group on held-out blocks of land.

    Held-out records are as biased as the rest, so against even background a map that follows the
    effort would score best. A species' records are therefore compared with the held-out records
    of the others, which share the bias. If the model leaves the effort in, they are compared with
    the held-out background.

    Parameters
    ----------
    model : MultiSpeciesMaxent
        Its settings are used. It need not be fitted, and is not changed.
    X, species
        As for `MultiSpeciesMaxent.fit`.
    cv : splitter, optional
        By default `SpatialBlocks()`, for which `X` must be indexed by its coordinates.

    Returns
    -------
    DataFrame
        For each species, its `records`, how many of them were `tested`, and the `auc` and `boyce`
        index of its held-out predictions. A record is not tested if its fold holds all the
        species' records, or nothing to compare it with.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> places = pd.MultiIndex.from_arrays(rng.random((2, 900)), names=["x", "y"])
    >>> X = pd.DataFrame({"rain": rng.random(900)}, places)
    >>> species = np.where(X["rain"] > 0.5, "fern", "gum").astype(object)
    >>> species[200:] = None
    >>> scores = nar.cross_validate_species(nar.MultiSpeciesMaxent(), X, species)
    >>> bool(scores["auc"].min() > 0.9)
    True
    """
    if not isinstance(model, MultiSpeciesMaxent):
        raise bad_setting("model", "a MultiSpeciesMaxent", model)
    cv = SpatialBlocks() if cv is None else cv
    if isinstance(cv, str) or not hasattr(cv, "split"):
        raise bad_setting("cv", "a splitter such as SpatialBlocks()", cv)
    frame = as_frame(X)
    codes, names = species_codes(species, len(frame))
    corrected = model.effort == "shared" and len(names) > 1
    held_out: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in names]
    # The layers are read once, so that no fold takes one for another kind or finds a new suspect.
    model = clone(model)
    with holding_warnings():
        values = pd.DataFrame(model._learn_columns(X, codes))
    categorical = model._columns.n_levels > 0
    model.set_params(categorical=categorical, missing_in={d: [] for d in values})
    splits = list(cv.split(frame, (codes >= 0).astype(int)))
    with progress_bar(len(splits), "Folds", model.verbose) as bar:
        for train, test in splits:
            labels = np.where(codes[train] >= 0, codes[train], np.nan)
            with holding_warnings():  # they would repeat those of the whole fit, once a fold
                fit = clone(model).set_params(verbose=False).fit(values.iloc[train], labels)
            rows = test[codes[test] >= 0] if corrected else test
            for code, suitability in fit.predict(values.iloc[rows]).items() if len(rows) else ():
                own = codes[rows] == code
                compared = own | corrected | (codes[rows] < 0)
                if own.any() and not own[compared].all():
                    held_out[int(code)].append((own[compared], suitability.to_numpy()[compared]))
            bar.update()
    scores = pd.DataFrame(map(_scores, held_out), names, ["tested", "auc", "boyce"])
    scores.insert(0, "records", np.bincount(codes[codes >= 0]))
    return scores


def _scores(folds: list[tuple[np.ndarray, np.ndarray]]) -> tuple[int, float, float]:
    """AUC is taken within each fold, since the folds' models differ in their scales."""
    if not folds:
        return 0, np.nan, np.nan
    counts = [int(own.sum()) for own, _ in folds]
    mean = np.average([auc(suitability, own) for own, suitability in folds], weights=counts)
    return sum(counts), float(mean), boyce_index(*map(np.concatenate, zip(*folds, strict=True)))
