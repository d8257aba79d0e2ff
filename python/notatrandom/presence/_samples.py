"""A user's table of sites, with its labels and weights, as checked arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.checks import check_memory
from .._base.errors import InputError
from .._base.estimator import Model
from .._base.warnings import DataWarning, warn
from .._data import (
    CATEGORY,
    EMPTY,
    NUMBER,
    TEXT,
    Columns,
    as_column,
    as_frame,
    as_labels,
    as_table,
    column_mask,
    describe_sentinels,
    has_names,
    mask_sentinels,
    refuse_copies,
    suspected_sentinels,
)
from ._coverage import Coverage
from ._features import MOST_CUTS
from ._forest import Forest
from ._raster import NO_DATA


class SiteModel(Model):
    """A model of sites, whose columns are environmental layers."""

    categorical: Any
    missing_in: Any
    clamp: bool
    verbose: bool
    _columns: Columns
    _coverage: Coverage
    _forest: Forest | None
    _quantiles: list[np.ndarray] | None

    @property
    def categorical_(self) -> list[Any]:
        check_is_fitted(self)
        return self._columns.labels_of(CATEGORY)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _learn_columns(
        self, X: Any, labels: np.ndarray, *, finds_classes: bool = True
    ) -> np.ndarray:
        """Fix the layers' kinds from a training table, and encode it."""
        n_sites, n_layers = as_table(X).shape
        check_memory(
            n_sites * (36.0 * n_layers + 64),  # the table, its parts and bins; a few distributions
            f"A fit to {n_sites:,} sites and {n_layers:,} layers",
            "Use a sample of the background: tens of thousands of sites are usually enough.",
        )
        X = mask_sentinels(X, self.missing_in)
        self._columns = _without_no_data(Columns.of(X, self.categorical))
        values = self._encode(X)
        if finds_classes and self.categorical is None and not len(self._columns.where(CATEGORY)):
            kinds, levels = list(self._columns.kinds), list(self._columns.levels)
            for d in self._columns.where(NUMBER):
                if len(codes := _class_codes(values[:, d], labels)):
                    kinds[d], levels[d] = CATEGORY, codes.tolist()
                    known = ~np.isnan(values[:, d])
                    values[known, d] = np.searchsorted(codes, values[known, d])
            self._columns = replace(self._columns, kinds=kinds, levels=levels)
        # A code among classes is one more class. A word among numbers makes text, and is suspect.
        settled = column_mask("categorical", self.categorical, self._columns.labels)
        settled |= [bool(v) and not isinstance(v[-1], str) for v in self._columns.levels]
        found = suspected_sentinels(X, self.missing_in, settled)
        suspects = {name: [c for c in codes if c != NO_DATA] for name, codes in found.items()}
        if suspects := {name: codes for name, codes in suspects.items() if codes}:
            raise InputError(*describe_sentinels(suspects))
        self._columns.report_to(self)
        return values

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "_columns")
        values = self._columns.encode(
            mask_sentinels(X, self.missing_in, self._columns.labels), self
        )
        values[values == NO_DATA] = np.nan
        return values

    def _unseen_levels(self, X: Any, values: np.ndarray) -> np.ndarray:
        """The cells that hold a level which training lacked. `values` is the table's encoding."""
        unseen = np.zeros(values.shape, dtype=bool)
        if len(categories := self._columns.where(CATEGORY)):
            frame = as_frame(mask_sentinels(X, self.missing_in, self._columns.labels))
            cells = frame.iloc[:, self._columns.positions_in(frame, has_names(X))[categories]]
            given = cells.notna() & ~cells.isin([NO_DATA, str(NO_DATA)])
            unseen[:, categories] = given.to_numpy() & np.isnan(values[:, categories])
        return unseen

    def _learn_coverage(
        self, values: np.ndarray, present: np.ndarray, *, is_corrected: bool = False
    ) -> np.ndarray:
        """Warn of data that will teach the fit nothing, or the wrong thing. Return rows to keep."""
        columns = self._columns
        columns.warn_of_empty(values)
        unknown = np.isnan(values[present]).all(axis=0)
        unknown[columns.where(EMPTY, TEXT)] = False  # these have had their warnings
        if names := [columns.labels[d] for d in np.flatnonzero(unknown)]:
            warn(f"The layers {names} are unknown at every presence, so are not used.", DataWarning)
        if present.all():
            warn(
                "Every row is a presence, so the fit is flat. Add background rows with y = 0.",
                DataWarning,
            )
        else:
            refuse_copies(columns, values, present)
        self._coverage = Coverage.of(columns, values, present, is_corrected=is_corrected)
        return present | ~np.isnan(values[:, self._coverage.required]).any(axis=1)


def _without_no_data(columns: Columns) -> Columns:
    kept = [[v for v in levels if v not in (NO_DATA, str(NO_DATA))] for levels in columns.levels]
    for label, levels in zip(columns.labels, kept, strict=True):
        if len(levels) > MOST_CUTS:
            raise InputError(
                f"The category {label!r} has {len(levels):,} levels. The most is {MOST_CUTS:,}.",
                "Merge its rare levels, or treat it as numbers.",
            )
    return replace(columns, levels=kept)


def _class_codes(layer: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A layer's values if they are plainly codes of classes, and else none.

    They are whole numbers that each fill 50 sites on average, in an order that means nothing: the
    histogram is jagged, or some species' has a valley or a cliff. A smooth response is fitted well
    as a number.
    """
    if (layer[:100] % 1 > 0).any():
        return layer[:0]
    known = ~np.isnan(layer)
    codes, counts = np.unique(layer[known], return_counts=True)
    is_few = 3 <= len(codes) <= min(counts.sum() / 50, 64)
    if not is_few or (codes % 1).any() or np.ptp(codes) > 1e6:
        return layer[:0]
    steps = (codes - codes[0]).astype(int)
    histogram = np.bincount(steps // np.gcd.reduce(steps), counts / counts.sum())
    # The total height of the peaks other than the highest.
    jaggedness = abs(np.diff(histogram, prepend=0, append=0)).sum() / 2 - histogram.max()
    if jaggedness > 0.15:
        return codes
    if len(codes) > 12:
        return layer[:0]
    table = pd.crosstab(layer[known], labels[known])
    rims = np.minimum(table.cummax(), table[::-1].cummax()[::-1])
    is_valley = rims - table > 4 * np.sqrt(rims + table)
    is_cliff = (table == 0) & (table.rolling(3, 1, center=True).max() > 16)
    return codes if (is_valley | is_cliff).any(axis=None) else layer[:0]


def species_codes(species: Any, n_rows: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the sorted species, or -1 for background, and those species."""
    if species is None or isinstance(species, str):
        raise InputError(
            f"species must hold a label for each row, not {species!r}.",
            "If they are a column of X, pass X.pop(name).",
        )
    labels = as_column(species)
    if isinstance(labels, list | tuple):
        labels = np.array(labels, dtype=object)  # or NumPy would turn a NaN beside a word into text
    if (shape := np.shape(labels)) not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"X has {n_rows} rows and species has the shape {shape}.", "Give one label per row."
        )
    if len(shape) == 2 or np.ma.isMaskedArray(labels):
        labels = as_frame(labels if len(shape) == 2 else labels[:, None]).iloc[:, 0]
    codes, names = pd.factorize(labels, sort=True)
    if not len(names):
        raise InputError("There are no records: species is missing in every row.")
    if (codes >= 0).all():
        raise InputError(
            "There is no background: every row has a species.",
            "Add background rows whose species is missing (None or NaN). If they have a label, "
            "blank it, as with species.mask(species == 'background').",
        )
    return codes, pd.Index(names.tolist(), name="species", tupleize_cols=False)


def presence_mask(y: Any, n_rows: int) -> np.ndarray:
    """Which rows are presences. There must be one."""
    meaning = "1 for a presence and 0 for background"
    labels = pd.Series(as_labels(y, n_rows).ravel())
    present = labels == 1
    if not (valid := present | (labels == 0)).all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"y must be {meaning}, but row {row} holds {labels.tolist()[row]!r}. Pass a "
            "comparison, such as counts > 0 or species == 'fern'."
        )
    if not present.any():
        raise ValueError(f"There are no presences: y must be {meaning}, and it is 0 in every row.")
    return present.to_numpy()


def prior_of(background_weight: Any, present: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The share of the sampling effort that went to each of the `kept` rows."""
    if background_weight is None:
        return np.full(kept.sum(), 1 / kept.sum())
    given = np.asarray(background_weight, dtype=float)
    n_background = int((~present).sum())
    if given.shape not in ((len(present),), (n_background,)):
        raise InputError(
            f"`background_weight` needs one number for each of {len(present)} rows, or for each of "
            f"{n_background} background rows, not the shape {given.shape}."
        )
    if not (np.isfinite(given).all() and (given >= 0).all() and given.any()):
        raise InputError("`background_weight` must be finite, never negative, and not all 0.")
    weights = given / given.max()
    if len(weights) < len(present):
        weights = np.full(len(present), weights.mean())
        weights[~present] = given / given.max()
    if not weights[present].all():
        raise InputError(
            "`background_weight` is 0 at a presence, which says that nobody looked there.",
            "Give that row a positive weight, or drop it.",
        )
    return weights[kept] / weights[kept].sum()
