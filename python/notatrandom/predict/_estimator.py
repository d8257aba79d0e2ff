"""What the supervised estimators share: reading a table and its target, and giving scores."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kruskal
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from .._base.checks import Seed, check_memory, draw_seed
from .._base.errors import InputError
from .._base.estimator import Model
from .._base.warnings import DataWarning, warn
from .._data import (
    Columns,
    as_column,
    as_frame,
    as_labels,
    as_table,
    check_sentinels,
    column_mask,
    content_order,
    id_columns,
    listed,
    mask_sentinels,
    refuse_copies,
)
from .._data.ids import is_named_as_id
from .._stats.factors import row_keys
from ._blend import Blend
from ._features import MAX_INDICATORS, FeatureMap, learn_features
from ._paths import Sample

# With this many blank training rows, being blank is evidence like any other pattern.
_BLANK_ROWS_TO_LEARN_FROM = 10
_CELLS_PER_BATCH = 2**22
_FEWEST_COPIED_ROWS, _MOST_EXPANDED_ROWS = 8, 20_000


class Supervised(Model):
    """A subclass's `fit` calls `_read`, and sets `_blend`."""

    categorical: Any
    missing_in: Any
    ids: Any
    random_state: Seed
    _columns: Columns
    _features: FeatureMap
    _blend: Blend

    def _code_target(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
        """The target as a `Sample` has it, and the number of classes."""
        raise NotImplementedError

    def _learner_bytes(self, n_rows: int, n_features: int, n_outputs: int) -> tuple[float, str]:
        """The memory that learning needs beyond copies of the table, and how to need less."""
        raise NotImplementedError

    def _sentinels(self, labels: list[Any]) -> Any:
        """What `missing_in` says of the columns of X."""
        return self.missing_in

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, merge: bool = False
    ) -> Sample:
        """The training rows, in an order set by their contents. For `merge`, see `_recounted`."""
        table = as_table(X)
        n_rows, names = len(table), list(getattr(table, "columns", []))
        X = check_sentinels(X, self._sentinels(names), self.categorical)
        labels = column_or_1d(as_labels(y, n_rows), warn=True)
        weights, group = _read_weights(sample_weight, n_rows), _read_groups(groups, n_rows)
        self._columns = columns = Columns.of(X, self.categorical)
        values = columns.encode(X, self)
        copies = _copies_of(groups, X) if is_auto(self.ids) and group.any() else []
        if not (counted := weights > 0).all():
            values, labels, weights, group = (a[counted] for a in (values, labels, weights, group))
        target, n_classes = self._code_target(labels, weights)
        ids = self._ids(values, target, copies)
        values[:, ids] = np.nan
        used = [d for d in range(len(columns)) if d not in ids]
        self._check_memory(len(values), columns.n_levels[used], max(n_classes, 1))
        refuse_copies(columns, values, labels)

        rows, weights = (
            _recounted(values, target, weights, group) if merge else (slice(None), weights)
        )
        values, target, group = values[rows], target[rows], group[rows]
        order = content_order(np.column_stack([values, target, group, weights]))
        values, target, weights, group = (a[order] for a in (values, target, weights, group))
        group = np.arange(len(group)) if groups is None else pd.factorize(group)[0]
        seed, weights = draw_seed(self.random_state), weights / weights.mean()
        coded = Sample(values, target, n_classes, weights, group, seed, self._threads)
        self._features, features = learn_features(columns, used, coded)
        columns.report_to(self)
        self._knows_blank_rows = bool(_blank(features).sum() >= _BLANK_ROWS_TO_LEARN_FROM)
        columns.warn_of_empty(values[:0] if self._knows_blank_rows else values)
        return coded.with_features(features)

    def _ids(self, values: np.ndarray, target: np.ndarray, copies: list[int]) -> list[int]:
        """The columns that are left out. One that is declared a category, or is alone, is not."""
        columns = self._columns
        if not is_auto(self.ids):
            return np.flatnonzero(column_mask("ids", self.ids, columns.labels)).tolist()
        declared = column_mask("categorical", self.categorical, columns.labels)
        found = sorted(d for d in {*id_columns(columns, values), *copies} if not declared[d])
        if not found or np.isnan(np.delete(values, found, axis=1)).all():
            return []
        for d, label in ((d, columns.labels[d]) for d in found if d not in copies):
            if not is_named_as_id(label) and _goes_with(values[:, d], target):
                raise InputError(
                    f"Column {label!r} holds serial numbers that predict y. It may be an id, which "
                    "says nothing of new rows, or a feature such as a year.",
                    f"Pass `ids={[label]!r}` to leave it out, or `ids=None` to use it.",
                )
        warn(
            f"The columns {listed([columns.labels[d] for d in found])} are ids, so they "
            "are not used.",
            DataWarning,
            "Name the ids in `ids=`, or pass `ids=None` to use every column.",
        )
        return found

    def _check_memory(self, n_rows: int, n_levels: np.ndarray, n_outputs: int) -> None:
        """A fit holds up to eight copies of the features and of the rows' scores."""
        widths = np.where(n_levels > MAX_INDICATORS, n_outputs, np.maximum(n_levels, 1))
        n_features = int(widths.sum())
        learner_bytes, hint = self._learner_bytes(n_rows, n_features, n_outputs)
        table_bytes = 8 * 8.0 * n_rows * (n_features + n_outputs)
        classes = f" and {n_outputs:,} classes" if n_outputs > 1 else ""
        check_memory(
            table_bytes + learner_bytes,
            f"A fit to {n_rows:,} rows of {n_features:,} features{classes}",
            hint if learner_bytes > table_bytes else "",
            "Use a sample of the rows, or fewer columns or classes.",
        )

    def _vanished(self, values: np.ndarray) -> np.ndarray | None:
        """The argument of `Blend.scores`, for a whole call's rows."""
        return None

    def _scores(self, X: Any, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blend's scores, and the encoded table."""
        labels = self._columns.labels
        values = self._columns.encode(mask_sentinels(X, self._sentinels(labels), labels), self)
        vanished = self._vanished(values)
        scores = np.empty((len(values), len(prior)))
        batch = _CELLS_PER_BATCH // max(len(self._features.design), len(prior), 512) + 1
        for first in range(0, len(values), batch):
            part = scores[first : first + batch]
            features = self._features(values[first : first + batch])
            part[:] = self._blend.scores(features, vanished)
            if not self._knows_blank_rows:
                part[_blank(features)] = prior
        return scores, values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class Classifier(ClassifierMixin, Supervised):
    def _code_target(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
        self.classes_, codes = _coded_classes(labels)
        self.class_prior_ = np.bincount(codes, weights) / weights.sum()
        return codes, len(self.classes_)

    def _log_proba(self, X: Any) -> np.ndarray:
        return self._scores(X, np.log(self.class_prior_))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Any cell may be missing, also in a column that was complete in training. Named columns
            are matched by name, and a level that was not seen in training counts as missing.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        proba = np.exp(self.predict_log_proba(X))
        return proba / proba.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        return self._log_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        if predicted.dtype.kind in "OS" and not isinstance(predicted[0], str):
            # scikit-learn knows no labels such as dates, or the intervals of pandas.cut.
            return float(np.average(labels.ravel() == predicted, weights=sample_weight))
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))


def is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _blank(features: np.ndarray) -> np.ndarray:
    return np.isnan(features).all(axis=1)


def _copies_of(groups: Any, X: Any) -> list[int]:
    """A column that only rises with the groups' labels, such as their dose, is no copy."""
    labels = np.asarray(as_column(groups)).tolist()
    columns = enumerate(column for _, column in as_frame(X).items())
    return [d for d, column in columns if not column.hasnans and column.tolist() == labels]


def _goes_with(column: np.ndarray, target: np.ndarray) -> bool:
    """Whether the target differs between the column's eighths, by Kruskal and Wallis's test."""
    eighths = np.array_split(target[np.argsort(column)], 8)
    return bool(np.ptp(target) and kruskal(*eighths).pvalue < 1e-3)


def _coded_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's place among them."""
    assert_all_finite(labels, input_name="y")
    if labels.dtype.kind == "f" and (fractions := labels[labels % 1 != 0]).size:
        raise InputError(
            f"Unknown label type: continuous. y holds {fractions[0]:g}, and a classifier needs "
            "classes.",
            "Use MissingDataRegressor, or make y text if these numbers name the classes.",
        )
    if labels.dtype.kind == "O" and len({isinstance(v, str) for v in labels}) > 1:
        raise InputError("Unknown label type: y mixes text and numbers.", "Make it all text.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(
            f"Unknown label type: the labels in y cannot be sorted ({error}).", "Make them text."
        ) from None
    if len(classes) < 2:
        raise InputError("y holds only one class.", "A classifier needs rows of at least two.")
    if len(classes) > max(20, 0.9 * len(labels)):
        raise InputError(
            f"y has {len(classes):,} different labels in {len(labels):,} rows, such as "
            f"{classes[:3].tolist()}.",
            "It looks like an id or a measurement: give each row's class.",
        )
    return classes, codes


def _per_row(name: str, given: Any, n_rows: int) -> np.ndarray:
    cells = np.asarray(as_column(given))
    if cells.shape != (n_rows,):
        raise InputError(
            f"X has {n_rows} rows and `{name}` has the shape {cells.shape}.",
            "Give one value per row.",
        )
    if (is_missing := pd.isna(cells)).any():
        raise InputError(f"`{name}` is missing in row {is_missing.argmax()}.", "Drop such rows.")
    return cells


def _read_weights(given: Any, n_rows: int) -> np.ndarray:
    if given is None:
        return np.ones(n_rows)
    weights = pd.to_numeric(_per_row("sample_weight", given, n_rows), errors="coerce").astype(float)
    if (is_bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(
            f"`sample_weight` must hold finite numbers of at least 0, and row {is_bad.argmax()} "
            "does not."
        )
    if not weights.any():
        raise InputError("Every `sample_weight` is zero.", "Give some rows a positive weight.")
    return weights


def _read_groups(given: Any, n_rows: int) -> np.ndarray:
    if given is None:
        return np.zeros(n_rows, dtype=np.intp)
    return pd.factorize(_per_row("groups", given, n_rows), sort=True)[0]


def _recounted(
    values: np.ndarray, target: np.ndarray, weights: np.ndarray, group: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Rows and their weights, such that the folds part observations and nothing else.

    Copies of a row become its weight, or a fold would be tested on rows that it was trained on.
    Rows are copies if they agree in the target too, and could not have agreed by chance. The other
    way round, a contingency table's counts become rows.
    """
    _, first, cell = np.unique(row_keys(values), return_index=True, return_inverse=True)
    if len(first) == len(values):
        return slice(None), weights
    if (target == target[first][cell]).all() and (group == group[first][cell]).all():
        counts = (np.unique(column, return_counts=True)[1] for column in values[first].T)
        chance_pairs = len(first) ** 2 * np.prod([(n @ n) / len(first) ** 2 for n in counts])
        if chance_pairs < 1.01 and len(first) >= _FEWEST_COPIED_ROWS:
            return first, np.bincount(cell, weights)
    is_counted = target.dtype.kind == "i" and not (weights % 1).any()
    is_crossed = 3 * len(first) <= 2 * len(cell)  # most cells have a row for several classes
    if is_counted and is_crossed and pd.MultiIndex.from_arrays([cell, target, group]).is_unique:
        copies = np.ceil(weights * min(1, _MOST_EXPANDED_ROWS / weights.sum())).astype(int)
        return np.repeat(np.arange(len(cell)), copies), np.repeat(weights / copies, copies)
    return slice(None), weights
