"""Default draws keep the shape of the data without being told of it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import notatrandom as nar
from notatrandom.tables.impute.methods import donors
from tests.every_model.fixtures import FOLDER
from tests.every_model.specimens import MIXED, draw_table
from tests.tables.drawing import completions, drawn, fitted, hidden


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_spikes_few_values_and_skip_patterns(rng):
    x, job = rng.normal(size=600), rng.random(600) < 0.6
    truth = pd.DataFrame(
        {
            "x": x,
            "job": job.astype(float),
            "hours": job * rng.normal(36, 9, 600).clip(4).round(),
            "cost": (rng.random(600) < 0.4) * np.exp(5 + x / 2 + rng.normal(0, 0.7, 600)),
            "year": np.where(x + rng.normal(size=600) > 0, 2008.0, 1999.0),
        }
    )
    table = hidden(truth, 0.3)
    for filled in completions(table)[1:]:
        assert ((filled["hours"] > 0) == filled["job"]).mean() > 0.995
        assert (filled["cost"] == 0).mean() == pytest.approx((truth["cost"] == 0).mean(), abs=0.05)
        assert set(filled["year"]) == {1999, 2008}


@pytest.mark.parametrize("most_tree_rows", [10_000, 200])
def test_curves_and_interactions(rng, monkeypatch, most_tree_rows):
    monkeypatch.setattr(donors, "_SAMPLE_ROWS", (most_tree_rows, most_tree_rows))
    a, b, noise = rng.normal(size=(3, 600))
    table = pd.DataFrame({"a": a, "b": b, "y": a + a * b - b**2 / 2 + noise / 2})
    rows = drawn(table.assign(y=table["y"].mask(a + rng.logistic(size=600) > 0.5)), "y")
    terms = np.column_stack([rows["a"], rows["a"] * rows["b"], rows["b"] ** 2, np.ones(len(rows))])
    slopes, squares = np.linalg.lstsq(terms, rows["y"], rcond=None)[:2]
    assert_allclose(slopes, [1, 1, -0.5, 0], atol=0.15)
    assert np.sqrt(squares[0] / len(rows)) == pytest.approx(0.5, abs=0.15)


def test_ordered_levels_follow_their_scale_beyond_the_donors(rng):
    age = rng.uniform(0, 20, 400)
    stage = pd.cut(age + rng.normal(size=400), [-9, 10, 12, 14, 16, 30], labels=list("edcba"))
    table = pd.DataFrame({"age": age, "stage": pd.Series(stage).mask(age < 7)})
    assert (drawn(table, "stage")["stage"] > "d").mean() < 0.01


def test_near_copies_keep_their_difference(rng):
    start = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(0, 1000, 300), "D")
    stay = np.ceil(rng.exponential(5, 300))
    table = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(stay, "D")})
    table = hidden(table.assign(bill=stay + rng.normal(size=300)))
    for filled in completions(table)[1:]:
        days = (filled["end"] - filled["start"]).dt.days
        assert set(days) <= set(stay)
        assert days.std() == pytest.approx(stay.std(), rel=0.2)
        assert days.corr(filled["bill"]) > 0.9


def test_totals_and_subtotals_stay_exact(rng):
    items = pd.DataFrame((3 + rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))).round())
    items = items.clip(1, 5).set_axis(list("abcd"), axis=1)
    table = hidden(items.assign(total=items.sum(axis=1), part=items["a"] + items["b"]), 0.25)
    for filled in completions(table):
        assert_allclose(filled["total"], filled[list("abcd")].sum(axis=1))
        assert_allclose(filled["part"], filled["a"] + filled["b"])
        assert filled[list("abcd")].isin([1, 2, 3, 4, 5]).mean(axis=None) > 0.995


def test_shares_keep_their_sum_among_many_columns_with_no_complete_row(rng):
    shares = pd.DataFrame(100 * rng.dirichlet([2, 3, 4], 150), columns=list("abc"))
    table = hidden(shares.join(pd.DataFrame(rng.normal(size=(150, 25))).add_prefix("x")), 0.25)
    for filled in completions(table, 1):
        assert_allclose(filled[list("abc")].sum(axis=1), 100)
        assert filled[list("abc")].min(axis=None) >= 0


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_block_of_indicators_has_one_outcome(rng, drop_first):
    region = rng.integers(0, 4, 300)
    truth = pd.get_dummies(region, prefix="region", dtype=float, drop_first=drop_first)
    table = hidden(truth.assign(x=0.3 * region + rng.normal(size=300)), 0.25, truth.columns)
    table.iloc[:40, :-1] = np.nan
    tables = completions(table, 3)
    for filled in tables:
        assert set(filled[truth.columns].sum(axis=1)) == ({0, 1} if drop_first else {1})
    assert_allclose(pd.concat(tables[1:])[truth.columns].mean(), truth.mean(), atol=0.05)


def test_a_table_with_few_donors_for_its_width_keeps_its_correlations(rng):
    truth = pd.DataFrame(rng.normal(size=(60, 1)) + 0.5 * rng.normal(size=(60, 20)))
    table = hidden(truth, 0.3, [0, 1])
    rows = drawn(table, 0)
    assert rows[0].corr(rows.iloc[:, 2:].mean(axis=1)) == pytest.approx(0.89, abs=0.12)


def test_the_imputer_says_what_draws_each_column(rng):
    a, b = rng.normal(size=(2, 60))
    table = pd.DataFrame({"a": a, "b": b, "sum": a + b, "same": 1.0, "rare": np.nan, "id": 7})
    table.loc[:9, "rare"] = rng.normal(size=10)
    methods = fitted(hidden(table, 0.1, ["a"]), carry=["id"]).draws_
    assert methods.tolist() == ["donors", "donors", "identity", "constant", "model", "carried"]
    assert methods.index.equals(table.columns)
    assert fitted(table, draws="donors").draws_["rare"] == "donors"
    assert set(fitted(table, draws="model").draws_) == {"model", "constant"}
    with pytest.raises(ValueError, match="draws must be one of"):
        fitted(table, draws="trees")


def test_ids_and_clusters_are_pointed_out_and_scales_are_not(rng):
    site, age = rng.integers(25, size=300), rng.integers(20, 70, 300)
    y = rng.normal(size=25)[site] + (age - 45) ** 2 / 200 + rng.normal(size=300)
    table = pd.DataFrame({"stamp": rng.permutation(300) + 1000, "site": site, "age": age, "y": y})
    with pytest.warns(nar.DataWarning) as caught:
        fitted(table)
    ids, clusters = (str(warning.message) for warning in caught)
    assert "carry=['stamp']" in ids
    assert "clusters='site'" in clusters
    assert "age" not in clusters


def test_columns_that_fix_each_other_keep_their_share_when_both_are_missing(rng):
    x = rng.normal(size=600)
    is_ill = x + rng.normal(size=600) > 0
    amounts = {"visits": 1 + rng.poisson(9, 600), "cost": rng.normal(100, 20, 600)}
    table = pd.DataFrame(amounts).mul(is_ill, axis=0).astype(float).assign(x=x)
    table.loc[:249, ["visits", "cost"]] = np.nan
    rows = drawn(table, "cost")
    assert ((rows["cost"] == 0) == (rows["visits"] == 0)).all()
    assert (rows["cost"] > 0).mean() == pytest.approx(is_ill[250:].mean(), abs=0.06)
    assert rows["x"].corr(rows["cost"] > 0) == pytest.approx(0.56, abs=0.1)


def test_an_imputer_of_format_1_draws_from_its_model():
    loaded = nar.load(FOLDER / "format-1" / "imputer.nar")
    assert (loaded.draws, set(loaded.draws_)) == ("model", {"model"})
    table = draw_table(0)[MIXED]
    filled, draws = loaded.transform(table), loaded.sample_imputations(table, 40)
    misses = sum(draw["weight"] for draw in draws) / 40 - filled["weight"]
    assert abs(misses[table["weight"].isna()]).mean() < 0.2 * table["weight"].std()
