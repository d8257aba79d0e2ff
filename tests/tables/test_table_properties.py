"""What holds of filling and hiding cells in any frame of mixed columns."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import notatrandom as nar

pytestmark = pytest.mark.filterwarnings("ignore::notatrandom.NotAtRandomWarning")
quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)

DAYS = st.dates(datetime.date(1500, 1, 1), datetime.date(2500, 1, 1))
WORDS = st.sampled_from(["a", "b", "None", "", "Zoë"])
NUMBERS = [
    ("float64", st.floats(-1e12, 1e12)),
    ("float64", st.floats(0, 100)),
    ("float32", st.floats(-100, 100, width=32)),
    ("Float64", st.floats(1e9, 1e9 + 1)),
    ("Int64", st.integers(-(2**63), 2**63 - 1)),
    ("Int8", st.integers(0, 3)),
    ("UInt8", st.integers(0, 255)),
    ("boolean", st.booleans()),
    ("datetime64[s]", DAYS.map(pd.Timestamp)),
    ("datetime64[us, UTC]", DAYS.map(lambda day: pd.Timestamp(day, tz="UTC"))),
    ("timedelta64[s]", st.integers(0, 10**6).map(lambda n: pd.Timedelta(seconds=n))),
]
CATEGORIES = [("object", WORDS), ("string", WORDS), ("category", WORDS)]
MODELS = {
    "Imputer": (nar.Imputer(), NUMBERS + CATEGORIES),
    "FactorMixture": (nar.FactorMixture(2, 1, max_iter=10), NUMBERS),
    "LatentClass": (nar.LatentClass(2, n_init=1, max_iter=10), NUMBERS + CATEGORIES),
}


@st.composite
def frames(draw, kinds):
    """The first row is complete, so that no column is empty. The index has repeats."""
    n_rows, columns = draw(st.integers(1, 12)), {}
    for name in range(draw(st.integers(1, 4))):
        dtype, cell = draw(st.sampled_from(kinds))
        rest = draw(st.lists(st.none() | cell, min_size=n_rows - 1, max_size=n_rows - 1))
        columns[f"c{name}"] = pd.Series([draw(cell), *rest], dtype=dtype)
    return pd.DataFrame(columns).set_axis(np.arange(n_rows)[::-1] // 2)


def completions(model, table):
    fill = model.transform if isinstance(model, nar.Imputer) else model.impute
    return [fill(table), *model.sample_imputations(table, 1)]


def assert_same_known_cells(fuller, table):
    assert fuller.index.equals(table.index)
    assert fuller.columns.equals(table.columns)
    for name, known in table.notna().items():
        assert fuller[name][known.to_numpy()].tolist() == table[name].dropna().tolist()


@pytest.mark.parametrize("name", MODELS)
@quick
@given(data=st.data())
def test_fills_are_valid_and_nothing_else_changes(name, data):
    model, kinds = MODELS[name]
    table = data.draw(frames(kinds))
    before = table.copy()
    model.set_params(random_state=0).fit(table)
    results = zip(completions(model, table), completions(model, table.iloc[:, ::-1]), strict=True)
    for filled, backwards in results:
        assert_frame_equal(backwards[table.columns], filled, check_exact=True)
        assert_same_known_cells(filled, table)
        assert filled.dtypes.equals(table.dtypes)
        for label, column in table.items():
            known = column.dropna()
            is_ticked = known.nunique() == 1 and (column.dtype.kind in "bOU" or known.iloc[0] == 1)
            is_left = column.isna() & bool(name == "Imputer" and is_ticked)
            assert filled[label].isna().tolist() == is_left.tolist()
            if name == "LatentClass" or column.dtype.kind in "bOU":
                assert set(filled[label].dropna()) == set(known)
            elif column.dtype.kind in "iufm" and (known.to_numpy().astype(float) >= 0).all():
                assert (filled[label].dropna().to_numpy().astype(float) >= 0).all()
    assert_frame_equal(table, before)


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "nmar"])
@quick
@given(table=frames(NUMBERS + CATEGORIES), share=st.floats(0, 0.3))
def test_ampute_only_removes(mechanism, table, share):
    table = table.iloc[[0, *range(len(table))]].assign(cause=lambda frame: range(len(frame)))
    columns = table.columns[:-1]
    result = nar.ampute(table, mechanism=mechanism, share=share, columns=columns, random_state=0)
    assert_same_known_cells(table, result)
    assert result.dtypes.equals(table.dtypes)
    n_known = table[columns].count().sum()
    assert table.count().sum() - result.count().sum() == round(share * n_known)
