import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import notatrandom as nar


@pytest.mark.parametrize(
    ("mechanism", "slopes"), [("mcar", [0, 0]), ("mar", [2, 0]), ("nmar", [0, 2]), ("MNAR", [0, 2])]
)
def test_the_log_odds_depend_on_what_the_mechanism_allows(normal_table, mechanism, slopes):
    table = normal_table(8000)
    gaps = nar.ampute(table, mechanism=mechanism, share=0.3, random_state=0).isna()
    assert gaps.to_numpy().mean() == pytest.approx(0.3)
    fit = LogisticRegression().fit(table[["a", "b"]], gaps["b"])
    np.testing.assert_allclose(fit.coef_[0], slopes, atol=0.15)


def test_the_causes_of_mar_stay_whole(normal_table):
    options = {"columns": ["a", "b"], "depends_on": "d", "strength": -3, "random_state": 0}
    table = nar.ampute(normal_table(), mechanism="mar", **options)
    assert table.isna().any().tolist() == [True, True, False, False]
    assert table.loc[table["a"].isna(), "d"].mean() < table["d"].mean() - 0.5


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "nmar"])
def test_a_frame_keeps_its_labels_and_known_cells(mechanism):
    table = pd.DataFrame(
        {
            "x": [0.5, np.nan, 2.5, 3.5] * 5,
            "big": 2**53 + np.arange(20),
            "flag": [True, False] * 10,
            "size": pd.Categorical(["s", "l"] * 10, ["s", "l"], ordered=True),
            "word": ["None", 7] * 10,
            "day": pd.date_range("2024-01-01", periods=20),
        },
        index=["same"] * 20,
    )
    before = table.copy()
    result = nar.ampute(table, mechanism=mechanism, share=0.4, random_state=0)
    kept = result.notna().to_numpy()
    assert kept.sum() == 115 - 46
    assert (result.to_numpy(object)[kept] == table.to_numpy(object)[kept]).all()
    assert result.index.equals(table.index)
    assert result["size"].dtype == table["size"].dtype
    assert table.equals(before)
    assert result.equals(nar.ampute(table, mechanism=mechanism, share=0.4, random_state=0))


def test_arrays_and_polars_frames_come_back_as_such():
    assert np.isnan(nar.ampute(np.arange(20).reshape(10, 2), share=0.5)).sum() == 10
    assert nar.ampute(np.ones((5, 2), np.float32)).dtype == np.float32
    table = pl.DataFrame({"a": range(10), "b": list("abcdefghij")})
    result = nar.ampute(table, share=0.5, random_state=0)
    assert (result.schema, sum(result.null_count().row(0))) == (table.schema, 10)
    assert table.null_count().row(0) == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": 20}, "at most 1"),
        ({"mechanism": "random"}, "'mcar', 'mar', 'nmar'"),
        ({"mechanism": "mar", "share": 0.9}, "stay whole"),
        ({"columns": ["z"]}, "'z'"),
        ({"depends_on": ["a"]}, "mechanism='mar'"),
    ],
)
def test_a_wrong_setting_is_named(normal_table, options, message):
    with pytest.raises(ValueError, match=message):
        nar.ampute(normal_table(), **options)
