"""What is refused, or warned of, before a classifier starts to learn."""

import numpy as np
from sklearn.utils.validation import assert_all_finite

from .._base.checks import check_memory
from .._base.errors import InputError
from .._base.warnings import DataWarning, warn
from .._data import Columns

_CODES_FOR_MISSING = (-9999, -999)


def coded_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's place among them."""
    assert_all_finite(labels, input_name="y")
    if labels.dtype.kind == "f" and (fractions := labels[labels % 1 != 0]).size:
        raise InputError(
            f"Unknown label type: continuous. y holds {fractions[0]:g}, and a classifier needs "
            "classes.",
            "Cut y into groups, or make it text if these numbers name the classes.",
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


def warn_of_codes(columns: Columns, values: np.ndarray) -> None:
    """Warn of numbers that stand for a gap, and lie far below the rest of their column."""
    lowest = np.fmin.reduce(values, axis=0)
    for code in _CODES_FOR_MISSING:
        suspects = [
            columns.labels[d]
            for d in np.flatnonzero(lowest == code)
            if not ((values[:, d] > code) & (values[:, d] < code / 2)).any()
        ]
        if suspects:
            warn(
                f"The columns {suspects} hold {code}, which is taken as a number. If it means "
                "missing, replace it with NaN.",
                DataWarning,
            )


def check_fit_memory(
    n_rows: int,
    n_features: int,
    n_classes: int,
    learner_bytes: float = 0.0,
    hint: str = "Use a sample of the rows, or fewer columns or classes.",
) -> None:
    """Refuse a fit that cannot hold its copies of the table and of the rows' probabilities.

    A final fit has about five of each. The folds of a search have more, but of only some rows.
    """
    cells = (5 * n_rows + 10 * min(n_rows, 24_000)) * (n_features + n_classes / 2)
    check_memory(
        8 * cells + learner_bytes,
        f"A fit to {n_rows:,} rows, {n_features:,} features and {n_classes:,} classes",
        hint,
    )
