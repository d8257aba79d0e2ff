import multiprocessing
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal
from sklearn.utils.estimator_checks import check_estimator

import notatrandom as nar
from notatrandom._stats.factors.parameters import FactorParameters
from notatrandom.tables.impute.encoding import contrasts


def people(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=n_rows)

    def noisy():
        return trait + 0.3 * rng.normal(size=n_rows)

    return pd.DataFrame(
        {
            "height": (170 + 10 * noisy()).astype(np.float32),
            "income": np.exp(noisy()),
            "visits": pd.array(np.rint(10 + 2 * noisy()), dtype="Int64"),
            "member": pd.array(noisy() > 0, dtype="boolean"),
            "plan": pd.cut(noisy(), [-9, -0.5, 0.5, 9], labels=["small", "medium", "large"]),
            "pet": np.where(noisy() > 0, "cat", "None"),
            "joined": (pd.Timestamp("2020") + pd.to_timedelta(noisy() * 99, unit="D")).round("D"),
        },
        index=np.arange(n_rows)[::-1] * 3,
    )


def hide(table, share=0.2):
    gaps = np.random.default_rng(1).random(table.shape) < share
    gaps[gaps.all(axis=1)] = False
    return table.mask(gaps) if isinstance(table, pd.DataFrame) else np.where(gaps, np.nan, table)


def correlated(n_rows=200, n_columns=4):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 1)) + 0.3 * rng.normal(size=(n_rows, n_columns))


def impute(table, **settings):
    return nar.Imputer(random_state=0, **settings).fit_transform(table)


def rmse(filled, table, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(table)] ** 2))


@pytest.fixture(scope="module")
def fitted():
    table = hide(people())
    return nar.Imputer(random_state=0).fit(table), table


def test_fills_keep_types_bounds_and_known_cells(fitted):
    imputer, table = fitted
    for filled in [imputer.transform(table), *imputer.sample_imputations(table, 3)]:
        assert not filled.isna().any(axis=None)
        assert_frame_equal(filled.mask(table.isna()), table)
        assert filled.dtypes.equals(table.dtypes)
        assert filled["income"].between(table["income"].min(), table["income"].max()).all()
        assert filled["joined"].dt.normalize().equals(filled["joined"])
        assert set(filled["pet"]) == {"cat", "None"}


def test_numbers_and_categories_predict_each_other(fitted):
    imputer, _ = fitted
    truth = people(seed=5)
    numbers, categories = ["height", "income", "visits", "joined"], ["member", "plan", "pet"]
    filled = imputer.transform(truth.assign(**dict.fromkeys(categories)))
    assert (filled[categories].to_numpy() == truth[categories].to_numpy()).mean() > 0.8
    filled = imputer.transform(truth.assign(**dict.fromkeys(numbers)))
    assert np.corrcoef(filled["height"].astype(float), truth["height"])[0, 1] > 0.8
    assert 0.55 < imputer.score(truth) < 0.85


def test_level_probabilities_are_those_of_discriminant_analysis(core):
    rng = np.random.default_rng(0)
    shares, centres = np.array([0.2, 0.5, 0.3]), rng.normal(size=(3, 2))
    codes = contrasts(shares)
    assert_allclose(codes.T * shares @ codes, np.eye(2), atol=1e-12)
    points = np.hstack([codes, centres])
    covariance = np.cov(points.T, aweights=shares, bias=True) + np.diag([0, 0, 1, 1])
    loadings = np.linalg.cholesky(covariance - 0.01 * np.eye(4))
    mixture = FactorParameters(
        np.zeros(1), (shares @ points)[None], loadings[None], np.full((1, 4), np.log(0.01))
    )
    rows = np.hstack([np.full((5, 2), np.nan), rng.normal(size=(5, 2))])
    found = core.factors.level_probabilities(
        mixture.native(), rows, 0, codes, np.log(shares)[None], 1
    )
    joint = np.log(shares) + np.transpose(
        [multivariate_normal.logpdf(rows[:, 2:], c) for c in centres]
    )
    assert_allclose(found, softmax(joint, axis=1), atol=1e-10)


def test_a_category_of_many_levels_informs_and_is_recovered():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=600)
    numbers = rng.normal(size=(60, 2))[shop] + 0.1 * rng.normal(size=(600, 2))
    table = pd.DataFrame(numbers, columns=["a", "b"]).assign(shop=shop.astype(float))
    table.loc[:49, "a"], table.loc[550:, "shop"] = np.nan, np.nan
    filled = impute(table, categorical=["shop"])
    assert np.std(filled["a"][:50] - numbers[:50, 0]) < 0.2
    assert (filled["shop"][550:] == shop[550:]).mean() > 0.6


def test_a_curve_needs_and_gets_a_mixture():
    x = np.random.default_rng(0).uniform(-3, 3, 500)
    truth = np.column_stack([x, np.cos(x)])
    table = truth.copy()
    table[:100, 1] = np.nan
    imputer = nar.Imputer(random_state=0).fit(table)
    assert rmse(imputer.transform(table), table, truth) < 0.05
    assert rmse(imputer.sample_imputations(table, 1)[0], table, truth) < 0.25


def test_gross_outliers_are_kept_but_are_no_evidence():
    truth = correlated()
    table = hide(truth)
    clean = rmse(impute(table), table, truth)
    table[:4, 0], table[5, 1] = [-5021, -4877, -6130, -3904], 1.234e12
    filled = impute(table)
    assert rmse(filled, table, truth) < 1.1 * clean
    assert filled[5, 1] == 1.234e12


@pytest.mark.parametrize("told_by", ["numbers", "category"])
def test_a_rare_group_is_not_taken_for_outliers(told_by):
    truth = correlated()
    truth[:9, : 4 if told_by == "numbers" else 1] += 100
    table = pd.DataFrame(truth.copy())
    table.iloc[0, 0] = np.nan
    if told_by == "category":
        table["kind"] = np.where(table.index < 9, "rare", "common")
    assert impute(table).iloc[0, 0] == pytest.approx(truth[0, 0], abs=5)


def test_constant_and_distant_columns():
    table = hide(correlated())
    assert_allclose(impute(table + 1e9) - 1e9, impute(table), atol=0.02)
    table[:, 0] = table[:, 0] * 0 + 0.1
    assert (impute(table)[:, 0] == 0.1).all()


@pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (3, 1), (3, 30), (50, 1)])
def test_tiny_tables(shape):
    table = np.vstack([correlated(*shape), np.full(shape[1], np.nan)])
    imputer = nar.Imputer(random_state=0).fit(table)
    assert np.isfinite([imputer.transform(table), *imputer.sample_imputations(table, 2)]).all()
    assert np.isfinite(imputer.score(table))


def test_empty_columns_and_rows():
    table = pd.DataFrame(hide(correlated(40)), columns=list("abcd")).assign(b=np.nan)
    table.iloc[0] = np.nan
    with pytest.warns(nar.DataWarning, match="Nothing is known"):
        kept, dropped = impute(table), impute(table, empty_columns="drop")
    assert kept["b"].isna().all()
    assert_frame_equal(kept.drop(columns="b"), dropped)
    assert abs(dropped.iloc[0] - dropped.mean()).max() < 0.2
    with pytest.raises(ValueError, match=r"columns \['b'\]"):
        impute(table, empty_columns="error")


def test_unique_text_passes_through():
    table = hide(people(40)[["height", "visits"]].assign(name=[f"p{i}" for i in range(40)]), 0.1)
    with pytest.warns(nar.DataWarning, match="nearly unique"):
        assert impute(table)["name"].equals(table["name"])


def test_new_rows_by_name_alone_and_with_unseen_levels(fitted):
    imputer, table = fitted
    whole = imputer.transform(table)
    assert_frame_equal(imputer.transform(table.iloc[[7, 3], ::-1]), whole.iloc[[7, 3]])
    drawn = imputer.sample_imputations(table, 2)[1]
    assert_frame_equal(imputer.sample_imputations(table[5:9], 3)[1], drawn[5:9])
    unseen, unknown = (imputer.transform(table.assign(pet=pet)) for pet in ("dog", None))
    assert (unseen["pet"] == "dog").all()
    assert_frame_equal(unseen.drop(columns="pet"), unknown.drop(columns="pet"))


def test_polars_masked_arrays_and_set_output():
    table = hide(correlated(40))
    filled = impute(table)
    assert_array_equal(impute(pl.DataFrame(table, orient="row").fill_nan(None)).to_numpy(), filled)
    assert_array_equal(impute(np.ma.masked_invalid(table)), filled)
    framed = nar.Imputer(random_state=0).set_output(transform="pandas").fit_transform(table)
    assert list(framed.columns) == ["x0", "x1", "x2", "x3"]


def test_pooled_results_match_the_likelihood_under_missing_at_random():
    """With y missing by x, the mean of y has a known estimate and standard error."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = np.column_stack([x, x + rng.normal(size=1000), rng.random(1000) < expit(x)])
    gaps = rng.random(1000) < expit(0.8 + x)
    share, table[gaps, 1:] = table[:, 2].mean(), np.nan
    draws = np.array(nar.Imputer(random_state=0).fit(table).sample_imputations(table, 200))
    pooled = nar.pool(draws.mean(axis=1), draws.var(axis=1) / 1000)
    line, covariance = np.polyfit(x[~gaps] - x.mean(), table[~gaps, 1], 1, cov=True)
    assert pooled["estimate"][1] == pytest.approx(line[1], abs=0.03)
    expected = np.sqrt(covariance[1, 1] + line[0] ** 2 * x.var() / 1000)
    assert pooled["std_error"][1] == pytest.approx(expected, rel=0.15)
    assert pooled["estimate"][2] == pytest.approx(share, abs=0.05)


def test_equal_rows_get_independent_draws(fitted):
    imputer, table = fitted
    (drawn,) = imputer.sample_imputations(table.iloc[[0] * 20].assign(height=np.nan), 1)
    assert drawn["height"].nunique() > 10


def test_shifts(fitted):
    imputer, table = fitted
    shift = {"height": 5, "income": -2, "member": 50, "plan": {"small": 50}}
    (plain,), (shifted,) = (imputer.sample_imputations(table, 1, shift=s) for s in (None, shift))
    (taller,) = imputer.sample_imputations(table, 1, shift=pd.Series({"height": 5}))
    assert_allclose(taller["height"] - plain["height"], 5 * table["height"].isna(), atol=1e-4)
    (poorer,) = imputer.sample_imputations(table, 1, shift={"income": -2})
    assert_allclose(poorer["income"] - plain["income"], -2 * table["income"].isna())
    assert shifted["member"][table["member"].isna()].all()
    assert (shifted["plan"][table["plan"].isna()] == "small").all()
    assert_frame_equal(shifted.mask(table.isna()), table)
    for bad in ({"weight": 1}, {"plan": 1}, {"plan": {"huge": 1}}, {"height": np.nan}):
        with pytest.raises(ValueError, match="shift"):
            imputer.sample_imputations(table, shift=bad)


def test_a_saved_imputer_holds_no_rows_and_takes_its_donors_from_the_call(fitted, tmp_path):
    imputer, table = fitted
    imputer.save(tmp_path / "slim")
    imputer.save(tmp_path / "whole", keep_rows=True)
    slim, whole = nar.load(tmp_path / "slim"), nar.load(tmp_path / "whole")
    for copy in (slim, whole, pickle.loads(pickle.dumps(imputer))):
        assert_frame_equal(*(model.sample_imputations(table, 1)[0] for model in (copy, imputer)))
        assert_frame_equal(copy.transform(table), imputer.transform(table))
    with np.load(tmp_path / "slim") as arrays:
        assert all(len(table) not in np.shape(array) for array in arrays.values())

    new = hide(people(5, seed=3), 0.4)
    assert_frame_equal(*(model.sample_imputations(new, 1)[0] for model in (whole, imputer)))
    with pytest.warns(nar.DataWarning, match="too few donors"):
        draws = slim.sample_imputations(new, 1)
    assert draws[0].notna().all(axis=None)
    assert set(draws.methods) == {"model"}


def test_new_rows_are_drawn_apart_from_each_other(fitted):
    imputer, table = fitted
    new = hide(people(30, seed=3), 0.3)
    together = imputer.sample_imputations(pd.concat([new, table]), 2)[1]
    assert_frame_equal(imputer.sample_imputations(new[4:7], 2)[1], together[4:7])
    assert_frame_equal(imputer.sample_imputations(table, 2)[1], together[30:])


def test_same_bits_at_any_thread_count():
    table = hide(correlated(1500, 3))
    table[:, 2] = np.sign(table[:, 2]).clip(0)
    models = [nar.Imputer(random_state=0, n_jobs=n_jobs).fit(table) for n_jobs in (1, 2, 5)]
    one, *others = ([m.transform(table), *m.sample_imputations(table, 3)] for m in models)
    assert_array_equal(others, [one, one])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_in_a_forked_child():
    table = hide(correlated(1500, 2))
    filled = impute(table, n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert_array_equal(
            workers.apply_async(nar.Imputer(random_state=0, n_jobs=2).fit_transform, [table]).get(
                60
            ),
            filled,
        )


@pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")
def test_scikit_learn_checks():
    check_estimator(nar.Imputer(), on_skip=None)


def test_the_plot_shows_shares_of_both_groups(fitted):
    imputer, table = fitted
    axes = nar.plots.imputed_values(table, imputer.sample_imputations(table, 2))
    axes[0].figure.canvas.draw()
    assert len(axes) == 7
    (ax,) = nar.plots.imputed_values(table, imputer.transform(table), columns=["pet"])
    heights = [bar.get_height() for bar in ax.patches]
    assert_allclose(heights[:2], table["pet"].value_counts(normalize=True).sort_index())
    assert sum(heights[2:]) == pytest.approx(1)
    with pytest.raises(ValueError, match="observed and imputed cells"):
        nar.plots.imputed_values(table, table)


@pytest.mark.parametrize(
    "container",
    [
        lambda rows: rows,
        lambda rows: pd.DataFrame(rows, dtype=object),
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pl.DataFrame(rows, orient="row"),
    ],
)
def test_whole_numbers_in_a_batch_do_not_round_the_fills_of_other_rows(container):
    rng = np.random.default_rng(0)
    imputer = nar.Imputer(random_state=0).fit(rng.normal(size=(40, 2)) + rng.normal(size=(40, 1)))
    alone = imputer.transform(np.array([[np.nan, 0.5]]))[0, 0]
    filled = imputer.transform(container([[1, 0.5], [None, 0.5]]))
    assert alone % 1
    assert_array_equal(np.asarray(filled, float), [[1, 0.5], [alone, 0.5]])


def test_fills_no_better_than_the_means_score_about_zero_on_rows_that_vary_more():
    rng = np.random.default_rng(0)
    imputer = nar.Imputer(random_state=0).fit(rng.normal(size=(300, 3)))
    assert abs(imputer.score(1.5 * rng.normal(size=(500, 3)))) < 0.05
