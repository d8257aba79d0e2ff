"""A group's model, scored on land that it did not see."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._base.checks import bad_setting
from .._base.loop import progress_bar
from .._base.warnings import holding_warnings
from .._data import as_frame
from ._blocks import SpatialBlocks
from ._group import MultiSpeciesMaxent
from ._judging import auc, boyce_index
from ._samples import species_codes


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
    splits = list(cv.split(frame, (codes >= 0).astype(int)))
    with progress_bar(len(splits), "Folds", model.verbose) as bar:
        for train, test in splits:
            labels = np.where(codes[train] >= 0, codes[train], np.nan)
            with holding_warnings():  # they would repeat those of the whole fit, once a fold
                fit = clone(model).set_params(verbose=False).fit(frame.iloc[train], labels)
            rows = test[codes[test] >= 0] if corrected else test
            for code, suitability in fit.predict(frame.iloc[rows]).items() if len(rows) else ():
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
