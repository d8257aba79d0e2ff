"""Frames and columns of every library go through one door, and lose no gap."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from notatrandom._data import as_column, as_frame, as_labels, centres_and_spreads

BIG = 2**62 + 1
WORDS = ["b", None, "a", "b"]
COLUMNS = {
    "arrow dictionary": (pa.array(WORDS).dictionary_encode(), WORDS),
    "arrow chunks": (pa.chunked_array([WORDS[:1], WORDS[1:]]).dictionary_encode(), WORDS),
    "arrow text": (pa.array(WORDS), WORDS),
    "arrow integers": (pa.array([BIG, None, 3, 4]), [BIG, None, 3, 4]),
    "arrow booleans": (pa.array([True, None, False, True]), [True, None, False, True]),
    "arrow NaN": (pa.array([1.0, np.nan, 2.0, 3.0]), [1.0, None, 2.0, 3.0]),
    "pandas on arrow": (
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1.0, np.nan, 2.0, 3.0]))),
        [1.0, None, 2.0, 3.0],
    ),
    "pandas on an arrow dictionary": (
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(WORDS).dictionary_encode())),
        WORDS,
    ),
    "polars enum": (pl.Series(WORDS, dtype=pl.Enum(["b", "a"])), WORDS),
    "polars categorical": (pl.Series(WORDS, dtype=pl.Categorical), WORDS),
    "polars integers": (pl.Series([BIG, None, 3, 4]), [BIG, None, 3, 4]),
}
each_column = pytest.mark.parametrize(("column", "cells"), COLUMNS.values(), ids=COLUMNS)


def cells_of(series):
    pairs = zip(series.astype(object), series.isna(), strict=True)
    return [None if is_gap else cell for cell, is_gap in pairs]


@each_column
def test_a_column_keeps_its_values_and_its_gap(column, cells):
    assert cells_of(as_column(column)) == cells
    assert cells_of(as_frame({"x": column})["x"]) == cells


@each_column
def test_a_gap_is_no_label_and_no_user(column, cells):
    with pytest.raises(ValueError, match="first in row 1"):
        as_labels(column, 4)
    with pytest.raises(ValueError, match=r"row 1|is True"):
        nar.Ratings({"user": column, "item": [1, 2, 3, 4], "rating": [1, 2, 1, 2]})


@pytest.mark.parametrize("make", [pa.table, pa.RecordBatch.from_pydict])
def test_a_null_in_arrow_is_no_rating(make):
    words = pa.array(WORDS).dictionary_encode()
    with pytest.warns(nar.DataWarning):
        ratings = nar.Ratings(
            make({"user": [1, 2, 3, 4], "item": [1, 1, 2, 2], "rating": words}), scale=["a", "b"]
        )
    assert ratings.to_frame()["user"].tolist() == [1, 3, 4]
    matrix = nar.Ratings.from_matrix(make({"x": words, "y": words}), scale=["a", "b"])
    assert matrix.to_frame()["user"].tolist() == [0, 0, 2, 2, 3, 3]


def test_nan_in_a_column_backed_by_arrow_is_filled_and_the_input_is_left_alone():
    y = pa.array([np.nan, None, *np.arange(2.0, 20)])
    table = pd.DataFrame({"x": np.arange(20.0), "y": pd.arrays.ArrowExtensionArray(y)})
    filled = nar.FactorMixture(n_factors=1, tol=1e-3).fit(table).impute(table, clip=False)
    assert filled["y"].dtype == table["y"].dtype
    assert_allclose(filled["y"].to_numpy(float), table["x"], atol=0.5)
    assert table["y"].isna().sum() == 1


def test_a_lazy_frame_and_a_lone_column_get_their_cures():
    with pytest.raises(TypeError, match="collect"):
        as_frame(pl.LazyFrame({"x": [1]}))
    with pytest.raises(ValueError, match="Reshape"):
        as_frame(pa.array([1.0]))


def test_columns_of_any_magnitude_are_standardised():
    rows = np.array([[1.0], [3.0], [np.nan]]) * [1e-300, 1, 5e307, 0, np.nan]
    centres, spreads = centres_and_spreads(rows)
    assert_array_equal(
        ((rows - centres) / spreads)[:2, :4].round(12), [[-1] * 3 + [0], [1] * 3 + [0]]
    )
    assert (centres[4], spreads[4]) == (0, np.inf)
