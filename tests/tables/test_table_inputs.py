"""Tables that users bring, for every model that fills gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import notatrandom as nar
from notatrandom._base import checks

MODELS = {
    "Imputer": lambda: nar.Imputer(random_state=0),
    "FactorMixture": lambda: nar.FactorMixture(1, 1, random_state=0),
    "LatentClass": lambda: nar.LatentClass(2, n_init=1, random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def counts():
    """Three columns that rise together, are often 0, and have no gap."""
    rng = np.random.default_rng(0)
    cells = np.rint(3 * rng.normal(size=(60, 1)) + 0.7 * rng.normal(size=(60, 3))).clip(0)
    return pd.DataFrame(cells, columns=list("abc"))


def gappy():
    return counts().mask(np.arange(60)[:, None] % 6 == np.arange(3))


def fill(model, table):
    return model.transform(table) if isinstance(model, nar.Imputer) else model.impute(table)


def completions(model, table):
    return [fill(model, table), *model.sample_imputations(table, 2)]


def test_every_kind_of_gap_is_a_gap(model):
    table = gappy()
    expected = fill(model.fit(table), table)
    for same in (
        *(table.astype(object).mask(table.isna(), gap) for gap in (None, pd.NA, pd.NaT)),
        np.ma.array(table.fillna(-1).to_numpy(), mask=table.isna().to_numpy()),
        pl.DataFrame(table.to_dict("list")).fill_nan(None),
        table.to_dict("records"),
    ):
        assert_array_equal(np.asarray(fill(model, same), float), expected)
    assert_frame_equal(fill(model, table.iloc[0].to_dict()), expected[:1])


def test_an_empty_column_stays_empty_and_an_empty_row_is_filled(model):
    table = gappy().assign(empty=np.nan)
    table.loc[0] = np.nan
    with pytest.warns(nar.DataWarning, match="Nothing is known") as caught:
        model.fit(table)
    assert len(caught) == 2
    for filled in completions(model, table):
        assert filled.isna().sum().tolist() == [0, 0, 0, 60]
    assert (fill(model, table.assign(empty=7.0))["empty"] == 7).all()


def test_a_column_that_is_never_negative_stays_so(model):
    table = gappy().assign(c=lambda frame: -frame["c"])
    for filled in completions(model.fit(table), table.assign(a=np.nan, b=np.nan, c=3.0)):
        assert filled[["a", "b"]].min(axis=None) >= 0


def test_constant_and_distant_columns_lose_nothing(model):
    table = gappy().assign(constant=lambda frame: 0 * frame["a"] - 0.1)
    near = fill(model.fit(table), table)
    distant = table + np.array([1e9, 1e9, 1e9, 0])
    far, *draws = completions(model.fit(distant), distant)
    assert_allclose((far - 1e9).clip(lower=0).iloc[:, :3], near.iloc[:, :3], atol=1e-3)
    assert all((filled["constant"] == -0.1).all() for filled in (far, *draws))


def test_a_column_first_missing_at_prediction_is_inferred(model):
    table = counts()
    filled = fill(model.fit(table), table.assign(a=np.nan))
    assert np.corrcoef(filled["a"], table["a"])[0, 1] > 0.5


def test_more_columns_than_rows(model):
    table = pd.concat([gappy()[:5]] * 8, axis=1, ignore_index=True)
    for filled in completions(model.fit(table), table):
        assert filled.notna().all(axis=None)


def test_other_columns_and_infinities_are_refused(model):
    table = gappy().set_axis(range(3), axis=1)
    model.fit(table)
    with pytest.raises(ValueError, match=r"Add the columns \[2\].*Drop the columns \[7\]"):
        fill(model, table.rename(columns={2: 7}))
    for call in (model.fit, lambda rows: fill(model, rows)):
        with pytest.raises(ValueError, match="infinity"):
            call(table.replace(0, np.inf))


def test_numbers_that_were_read_as_text_are_pointed_out():
    table = gappy().assign(age=[*map(str, range(20, 39)), "?"] * 3)
    for model in (nar.Imputer(), nar.FactorMixture()):
        with pytest.raises(ValueError, match=r"'\?' in 'age'"):
            model.fit(table)
    assert "'?' in 'age'" in str(nar.diagnose(table[["age"]]))


def test_what_cannot_fit_in_memory_is_refused(model, monkeypatch):
    table = gappy()
    monkeypatch.setattr(checks, "memory_limit", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"GB.*Lower n\."):
        model.fit(table).sample_imputations(table, 10**6)
    with pytest.raises(MemoryError, match=r"2,000,000 rows and 3 columns would need"):
        fill(model, np.broadcast_to(np.float32(1), (2_000_000, 3)))
