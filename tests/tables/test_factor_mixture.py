import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import notatrandom as nar
from notatrandom._data.moments import ColumnMoments
from notatrandom._stats.factors import parameters
from notatrandom._stats.factors.em import Chunk, pattern_order
from notatrandom._stats.factors.start import start_from
from tests.reference import factors as twin

EXACT = {"prior_count": 0, "noise_floor": 0, "tol": 1e-13, "random_state": 0}


def clustered(n_rows=300, n_columns=7, n_components=3, hidden=0.25, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_components, size=n_rows)
    loadings = rng.normal(size=(n_components, n_columns, 2))[labels]
    X = rng.normal(0, 5, (n_components, n_columns))[labels]
    X += np.einsum("ndq,nq->nd", loadings, rng.normal(size=(n_rows, 2)))
    X += rng.normal(size=X.shape) * rng.uniform(0.4, 0.8, n_columns)
    gaps = rng.random(X.shape) < hidden
    gaps[gaps.all(axis=1)] = False
    return np.where(gaps, np.nan, X), labels


def fitted(X, n_components=3, n_factors=2, **settings):
    settings = {"random_state": 0, "max_iter": 15, "tol": 0} | settings
    return nar.FactorMixture(n_components, n_factors, **settings).fit(X)


@pytest.mark.parametrize(("n_columns", "n_factors"), [(3, 0), (8, 3), (17, 14)])
def test_statistics_match_the_twin_and_add_up(core, n_columns, n_factors):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100, n_columns))
    rows[:40][rng.random((40, n_columns)) < 0.4] = np.nan
    rows[40:, 1] = np.nan  # tiles with one pattern
    rows, weights = rows[pattern_order(rows)], rng.random(100)
    mixture = start_from(rows, 2, n_factors, rng)
    expected, log_likelihood = twin.moments(mixture, rows, weights)
    first, second = (
        Chunk(rows[part], weights[part]).statistics(mixture, 1) for part in np.s_[:3, 3:]
    )
    total = first + second
    assert_allclose(total.moments[:, :, : n_columns + 1], expected, atol=1e-10)
    assert_allclose(total.log_likelihood, log_likelihood)


def test_column_moments_add_up():
    X = clustered()[0] + 1e9
    X[:100, 0] = np.nan
    centres, scales = (ColumnMoments.of(X[:100]) + ColumnMoments.of(X[100:])).standardisation()
    assert_allclose(centres - 1e9, np.nanmean(X - 1e9, axis=0), atol=1e-6)
    assert_allclose(scales, np.nanstd(X - 1e9, axis=0), rtol=1e-6)


@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_predictions_match_dense_gaussians(core, noise):
    X = clustered(hidden=0.5)[0]
    model = fitted(X, noise=noise)
    rows = np.vstack([X[:40], np.full(7, np.nan)])
    densities, chances, means, covariances = zip(
        *(twin.conditional(model, row) for row in rows), strict=True
    )
    filled, variances = model.impute(rows, return_variance=True)
    assert_allclose(model.score_samples(rows), densities, atol=1e-9)
    assert_allclose(model.predict_proba(rows), chances, atol=1e-9)
    assert_allclose(filled, means, atol=1e-8)
    assert_allclose(variances, np.diagonal(covariances, axis1=1, axis2=2), atol=1e-7)


def test_draws_have_the_conditional_moments(core):
    model = fitted(clustered()[0])
    row = np.array([0.5, *[np.nan] * 6])
    _, _, mean, covariance = twin.conditional(model, row)
    rows = np.tile(row, (20_000, 1))
    rows[:, 0] += 1e-12 * np.arange(len(rows))
    (draws,) = model.sample_imputations(rows, 1)
    white = np.linalg.solve(np.linalg.cholesky(covariance[1:, 1:]), (draws - mean)[:, 1:].T)
    assert_allclose(white.mean(axis=1), 0, atol=0.03)
    assert_allclose(np.cov(white), np.eye(6), atol=0.06)


def test_complete_data_match_factor_analysis():
    X = clustered(n_components=1, hidden=0)[0]
    peer = FactorAnalysis(2, tol=1e-10, svd_method="lapack", max_iter=10_000).fit(X)
    model = nar.FactorMixture(1, 2, **EXACT).fit(X)
    assert model.score(X) == pytest.approx(peer.score(X), abs=1e-8)
    assert model.objective_trace_[-1] == pytest.approx(len(X) * model.score(X))
    assert_allclose(abs(model.transform(X)), abs(peer.transform(X)), atol=1e-3)


def test_complete_data_match_closed_form_ppca():
    X = clustered(n_components=1, hidden=0)[0] * np.arange(1, 8)
    variances, axes = np.linalg.eigh(np.cov(X.T, bias=True))
    variances[:-2] = variances[:-2].mean()
    model = nar.FactorMixture(1, 2, noise="isotropic", **EXACT).fit(X)
    assert_allclose(twin.covariances(model)[0], axes * variances @ axes.T, atol=1e-5)


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("prior_count", [0, 0.1, 30])
@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
def test_the_objective_never_falls(noise, prior_count, accelerate):
    settings = {"noise": noise, "prior_count": prior_count, "accelerate": accelerate}
    trace = fitted(clustered()[0], 4, 3, max_iter=80, **settings).objective_trace_
    assert len(trace) == 80
    assert np.diff(trace).min() > -1e-8


def test_clusters_are_recovered_and_bic_finds_their_number():
    X, labels = clustered(600, 10)
    models = [nar.FactorMixture(k, 2, n_init=2, tol=1e-5, random_state=0).fit(X) for k in (2, 3, 4)]
    assert np.argmin([model.bic(X) for model in models]) == 1
    assert adjusted_rand_score(labels, models[1].predict(X)) > 0.98


def test_same_bits_at_any_thread_count_and_in_any_batch(core):
    X = clustered(2500)[0]
    X[:1200] = np.nan_to_num(X[:1200])
    X[:1200, 2] = np.nan
    one, *others = (fitted(X, 5, 4, n_jobs=n_jobs) for n_jobs in (1, 2, 5))
    for model in others:
        assert_array_equal(model.loadings_, one.loadings_)
        assert_array_equal(model.impute(X), one.impute(X))
    rows = [2000, 5, 1300]
    assert_array_equal(one.score_samples(X[rows]), one.score_samples(X)[rows])
    assert_array_equal(one.sample_imputations(X[rows], 2)[1], one.sample_imputations(X, 3)[1][rows])


def test_cutting_a_pass_into_runs_changes_only_rounding(monkeypatch):
    X = clustered()[0]
    model = fitted(X)
    whole = model.impute(X), model.transform(X), *model.sample_imputations(X, 2)
    monkeypatch.setattr(parameters, "_RUN_WORK", 0)
    monkeypatch.setattr(parameters, "_FEWEST_RUN_ROWS", 70)
    cut = model.impute(X), model.transform(X), *model.sample_imputations(X, 2)
    assert_array_equal(np.hstack(cut), np.hstack(whole))
    assert_allclose(fitted(X).objective_trace_, model.objective_trace_)


def test_saving_pickling_and_warm_start(tmp_path):
    X = clustered()[0]
    model = fitted(X, accelerate=False, warm_start=True)
    model.save(tmp_path / "model")
    for copy in (nar.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.sample_imputations(X, 2), model.sample_imputations(X, 2))
    reached = model.objective_trace_[-1]
    assert model.fit(X).objective_trace_[0] >= reached
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(n_factors=1).fit(X)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(clustered()[0], columns=list("abcdefg"), index=np.arange(300) * 2)
    frame["flag"] = (frame["a"] > 0).astype("boolean").mask(frame["b"].isna())
    model = fitted(frame)
    filled, variances = model.impute(frame.iloc[:, ::-1], return_variance=True)
    pd.testing.assert_frame_equal(filled[frame.columns], model.impute(frame))
    assert filled["flag"].dtype == "boolean"
    assert_array_equal(variances > 0, frame.iloc[:, ::-1].isna())
    with pytest.raises(ValueError, match=r"columns \['word'\] hold categories"):
        model.fit(frame.assign(word="a"))


@pytest.mark.parametrize("settings", [{}, {"prior_count": 0, "noise_floor": 0}])
def test_awkward_columns(settings):
    X = clustered()[0]
    shifted = fitted(X + 1e9, **settings).impute(X + 1e9) - 1e9
    assert_allclose(shifted, fitted(X, **settings).impute(X), atol=1e-3)
    X[:, 0], X[:, 1], X[:, 2], X[0] = 0.1, np.nan, X[:, 3], np.nan
    with pytest.warns(nar.DataWarning, match="Nothing is known"):
        model = fitted(X, **settings)
    assert np.isfinite(np.delete(model.impute(X), 1, axis=1)).all()
    assert model.impute(X)[0, 0] == 0.1
    assert_allclose(model.predict_proba(X)[0], model.weights_)
    assert_allclose(model.predict_proba(X * 1e200).sum(axis=1), 1)


def test_more_columns_than_rows():
    X = clustered(4, 50)[0]
    X[0] = 1
    assert np.isfinite(fitted(X, 9, 60).impute(X)).all()


def test_altered_arrays_are_refused():
    X = clustered()[0]
    model = fitted(X)
    model.means_ = model.means_[:, :3]
    with pytest.raises(ValueError, match="wrong shape"):
        model.impute(X)
    model.loadings_ = np.zeros((3, 7, 8))
    with pytest.raises(ValueError, match="more factors than columns"):
        model.impute(X)


@pytest.mark.filterwarnings("ignore::notatrandom.NotAtRandomWarning")
def test_scikit_learn_checks():
    check_estimator(nar.FactorMixture(max_iter=20), on_skip=None)


def test_only_columns_with_an_integer_dtype_are_rounded():
    x = np.random.default_rng(0).normal(size=30)
    table = pd.DataFrame({"x": x, "n": pd.array(np.rint(5 * x), "Int64")})
    model = nar.FactorMixture(n_factors=1, random_state=0).fit(table)
    table.loc[0, "n"] = table.loc[1, "x"] = None
    table = table[["n", "x"]]
    filled, exact = model.impute(table), model.impute(table.astype(float))
    assert filled.dtypes.equals(table.dtypes)
    assert filled.loc[0, "n"] == round(exact.loc[0, "n"]) != exact.loc[0, "n"]
    assert filled.loc[1, "x"] == exact.loc[1, "x"]
    assert model.impute([[1, 5], [None, 2]])[1, 0] == model.impute([[None, 2]])[0, 0]


def test_clip_changes_only_impossible_fills():
    X = clustered(n_components=1)[0]
    X[:, 0] = np.maximum(X[:, 0] - np.nanmean(X[:, 0]), 0)
    model = fitted(X, 1)
    exact = np.array([twin.conditional(model, row)[2] for row in X])
    assert exact[:, 0].min() < 0
    assert_allclose(model.impute(X, clip=False), exact, atol=1e-8)
    assert model.sample_imputations(X, 1, clip=False)[0][:, 0].min() < 0
    exact[:, 0] = exact[:, 0].clip(0)
    assert_allclose(model.impute(X), exact, atol=1e-8)


def test_an_empty_column_has_no_variance_and_no_parameters():
    X = clustered()[0]
    wider = np.column_stack([X, np.full(len(X), np.nan)])
    with pytest.warns(nar.DataWarning, match="Nothing is known"):
        model = fitted(wider)
    assert model.n_parameters_ == 3 * (7 + 13 + 7) + 2
    assert model.aic(wider) == pytest.approx(2 * 83 - 600 * model.score(wider))
    wider[0, 7] = 1
    assert_array_equal(model.impute(wider[:2], return_variance=True)[1][:, 7], [0, np.nan])


def test_a_callback_sees_the_trace_and_can_end_the_fit():
    seen = []
    model = fitted(clustered()[0], callback=lambda step, value: seen.append(value) or step == 3)
    assert model.n_iter_ == 3
    assert_array_equal(seen, model.objective_trace_)


@pytest.mark.parametrize("size", [(10**6, 1), (1, 10**6)])
def test_an_absurd_size_is_refused(size):
    X = np.zeros((10**6, 1) if size[0] > 1 else (2, 10**4))
    with pytest.raises(MemoryError, match=r"GB.*Lower n_components"):
        nar.FactorMixture(*size).fit(X)


def test_factors_follow_set_output():
    frame = pd.DataFrame(clustered()[0], index=np.arange(300) * 2)
    model = fitted(frame)
    factors = model.transform(frame)
    expected = pd.DataFrame(factors, frame.index, ["factormixture0", "factormixture1"])
    assert isinstance(factors, np.ndarray)
    pd.testing.assert_frame_equal(model.set_output(transform="pandas").transform(frame), expected)


def test_the_start_on_a_long_table_does_not_depend_on_the_order_of_its_rows():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((5000, 4)) < 0.2, np.nan, rng.normal(size=(5000, 4)))
    X = X[~np.isnan(X).all(axis=1)]
    fits = [
        nar.FactorMixture(4, 1, max_iter=2, tol=0, random_state=0).fit(rows)
        for rows in (X, rng.permutation(X))
    ]
    assert_allclose(fits[0].means_, fits[1].means_, atol=1e-9)
