import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import notatrandom as nar
from notatrandom._data.columns import Columns
from notatrandom._data.filling import fill_table
from notatrandom._persist.codec import decode, encode
from notatrandom._persist.state import Part, build

nan = np.nan


def mixed():
    return pd.DataFrame(
        {
            "size": np.array([1.5, nan, 3], dtype=np.float32),
            "count": pd.array([2**53 + 1, pd.NA, 1], dtype="Int64"),
            "flag": pd.array([True, None, False], dtype="boolean"),
            "word": ["None", None, "a"],
            "grade": pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-04"], utc=True),
            "wait": pd.to_timedelta([1, None, 3], unit="s"),
        }
    ).set_axis([7, 7, 9])


@pytest.mark.parametrize(
    "table",
    [
        np.array([[1, nan], [3, 4]]),
        np.ma.masked_equal([[1, 9], [3, 4]], 9),
        [[1, None], [3, 4]],
        [[1, pd.NA], [3, 4.0]],
        [[1, pd.NaT], [3, 4]],
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, 4], dtype="Int8")}),
        pl.DataFrame({"a": [1, 3], "b": [None, 4]}),
    ],
)
def test_every_kind_of_missing_value(table):
    columns = Columns.of(table)
    assert_array_equal(columns.encode(table), [[1, nan], [3, 4]])
    filled = fill_table(columns, table, np.full((2, 2), 2.0))
    assert_array_equal(np.asarray(filled, dtype=float), [[1, 2], [3, 4]])


def test_kinds_levels_and_codes_survive_saving():
    arrays = []
    columns = build(Part(decode(encode(vars(Columns.of(mixed())), arrays), arrays)), Columns)
    assert columns.levels[2:5] == [[False, True], ["None", "a"], ["low", "high"]]
    assert_array_equal(columns.encode(mixed())[2], [3, 1, 0, 1, 1, 3 * 86400, 3])
    assert np.isnan(columns.encode(mixed())[1]).all()


def test_filling_keeps_types_index_and_known_cells():
    table = mixed()
    values = np.tile([2.5, 5, 1, 0, 1, 2 * 86400, 2], (3, 1))
    filled = fill_table(Columns.of(table), table, values)
    pd.testing.assert_frame_equal(filled.iloc[[0, 2]], mixed().iloc[[0, 2]])
    pd.testing.assert_frame_equal(table, mixed())
    day, wait = pd.Timestamp("1970-01-03", tz="UTC"), pd.Timedelta(seconds=2)
    assert filled.iloc[1].tolist() == [2.5, 5, True, "None", "high", day, wait]


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timestamp[s][pyarrow]"])
def test_a_distant_date_is_filled_in_the_unit_of_its_column(dtype):
    if "pyarrow" in dtype:
        pytest.importorskip("pandas", "3", reason="older ones convert Arrow's times to nanoseconds")
    table = pd.DataFrame({"end": pd.Series([datetime.datetime(9999, 12, 31), None], dtype=dtype)})
    columns = Columns.of(table)
    filled = fill_table(columns, table, columns.encode(table)[[0, 0]] + 0.25)
    pd.testing.assert_frame_equal(filled, table.ffill())


def test_filling_a_polars_frame():
    day = datetime.date(1970, 1, 2)
    table = pl.DataFrame(
        {"n": [2**53 + 1, None], "w": ["a", None], "b": [True, None], "d": [day, None]}
    ).with_columns(c=pl.col("w").cast(pl.Categorical), t=pl.col("d").cast(pl.Datetime))
    filled = fill_table(Columns.of(table), table, np.tile([3.0, 0, 0, 86400, 0, 86400], (2, 1)))
    assert filled.schema == table.schema
    assert filled.rows() == [table.row(0), (3, *table.row(0)[1:])]


def test_decimals_and_arrow_integers_stay_exact():
    table = pytest.importorskip("pyarrow").table({"n": [2**53 + 1, None], "d": [Decimal(1), None]})
    filled = fill_table(Columns.of(table), table, np.full((2, 2), [2, 0.1]))
    assert filled.to_dict("list") == {"n": [2**53 + 1, 2], "d": [Decimal(1), Decimal("0.1")]}


def test_a_new_row_whose_types_cannot_hold_the_fills():
    columns = Columns.of(pd.DataFrame({"w": ["a", "b"], "x": [1.0, 2.0]}))
    filled = fill_table(columns, pd.DataFrame({"x": [None], "w": [nan]}), np.array([[1, 1.5]]))
    assert filled.iloc[0].tolist() == [1.5, "b"]


def test_matching_by_name_and_unseen_levels():
    columns = Columns.of(pd.DataFrame({"a": [1, 2], "b": [5, 7]}), categorical=["b"])
    assert_array_equal(
        columns.encode(pd.DataFrame({"b": [7.0, 6], "a": [0, 1]})), [[0, 1], [1, nan]]
    )
    with pytest.raises(ValueError, match=r"Add the columns \['b'\].*Drop the columns \['c'\]"):
        columns.encode(pd.DataFrame({"a": [1], "c": [1]}))
    with pytest.raises(ValueError, match="Column 'a' must hold a number"):
        columns.encode(pd.DataFrame({"a": ["x"], "b": [1]}))


def test_unique_text_is_set_aside_unless_declared():
    table = pd.DataFrame({"id": [f"p{i}" for i in range(30)]})
    with pytest.warns(nar.DataWarning, match="nearly unique"):
        assert np.isnan(Columns.of(table).encode(table)).all()
    assert Columns.of(table, "id").n_levels.tolist() == [30]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.array([[1, np.inf]]), "Row 0 of column 1 holds an infinity"),
        (sparse.eye(2), "Sparse"),
        ([1, 2], "Reshape"),
        (pd.Series([1, 2]), "to_frame"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ("table.csv", "read_table"),
        (None, "not NoneType"),
        (np.ones((2, 2)) * 1j, "Complex"),
        (np.ones((0, 2)), "0 sample"),
        ([[{}], [1]], "string or a number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicated"),
    ],
)
def test_refusals(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Columns.of(table).encode(table)


def test_a_column_named_nan_is_matched():
    table = pd.get_dummies(pd.Series([1.0, nan, 2.0, 2.0]), dummy_na=True, dtype=float)
    assert_array_equal(Columns.of(table).encode(table.iloc[:, ::-1]), table)


@pytest.mark.parametrize("repeats", [1, 20])
def test_a_level_matches_as_text_or_number_and_in_any_case(repeats):
    train = pd.DataFrame({"rooms": ["1", "2", "4+"] * 2, "code": [1, 2, 3] * 2})
    train["smokes"] = ["Yes", "yes ", "no", "No", "no", "Yes"]
    train["gene"] = ["AA", "Aa", "aa"] * 2
    columns = Columns.of(train, ["code"])
    assert columns.levels[2:] == [["Yes", "no"], ["AA", "Aa", "aa"]]
    later = pd.DataFrame({"rooms": [2.0], "code": ["3"], "smokes": ["YES"], "gene": ["aa"]})
    assert columns.encode(pd.concat([later] * repeats))[0].tolist() == [1, 2, 0, 2]
