import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import notatrandom as nar
from notatrandom import Maxent
from notatrandom._base import checks


def test_outputs_follow_from_p(sites):
    X, y = sites
    model = Maxent().fit(X, y)
    p = model.predict(X, output="raw")
    assert p.sum() == pytest.approx(1)
    assert model.entropy_ == pytest.approx(-p @ np.log(p))
    rate = p * np.exp(model.entropy_)
    assert_allclose(model.predict(X), 1 - np.exp(-rate))
    assert_allclose(model.predict(X, output="logistic"), rate / (1 + rate))
    assert model.score(X, y) == pytest.approx(np.log(p[y == 1]).mean())
    assert model.score(X[y == 1]) == model.score(X, y)
    assert model.converged_


@pytest.mark.parametrize(("n", "classes"), [(1, 1), (9, 1), (10, 2), (15, 3)])
def test_automatic_features_grow_with_the_presences(n, classes):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = Maxent().fit(X, np.arange(60) < n)
    assert model.features_ == ["linear", "quadratic", "hinge"][:classes]


def test_products_and_thresholds_are_found_in_the_users_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(100, 200, (4000, 3)), columns=list("abc"))
    chance = 0.3 * ((X["a"] - 150) * (X["b"] - 150) > 0) * (X["c"] > 175)
    model = Maxent(["product", "threshold"], n_knots=19).fit(X, rng.random(4000) < chance)
    first, second = (row for _, row in model.weights_.nlargest(2, "weight").iterrows())
    assert (first["kind"], first["layer"]) == ("threshold", "c")
    assert first["knot"] == pytest.approx(175, abs=2)
    assert (second["kind"], second["layer"], second["other"]) == ("product", "a", "b")


def test_clamping(sites):
    X, y = sites
    edge = X.dropna().iloc[[0, 0]].assign(rain=[X["rain"].max(), 1e4])
    clamped = Maxent(["linear"]).fit(X, y).score_samples(edge)
    free = Maxent(["linear"], clamp=False).fit(X, y).score_samples(edge)
    assert clamped[0] == clamped[1] == free[0] < free[1]


def test_background_weights_take_out_sampling_bias():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    effort = np.exp(X[:, 1])
    y = rng.random(len(X)) < 0.01 * np.exp(X[:, 0]) * effort

    def slopes(**weights):
        model = Maxent(["linear"]).fit(X, y, **weights)
        return model.score_samples(np.eye(2)) - model.score_samples([[0, 0]])

    assert_allclose(slopes(), [1, 1], atol=0.2)
    assert_allclose(slopes(background_weight=effort), [1, 0], atol=0.2)
    assert_allclose(slopes(background_weight=effort[~y]), [1, 0], atol=0.2)
    effort[~y & (np.arange(len(y)) < 2000)] = 0
    assert_allclose(slopes(background_weight=effort), [1, 0], atol=0.2)


def test_the_warm_path_equals_separate_fits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    presences = np.argsort(X[:, 0] + rng.normal(size=80))[-8:]
    X[:40:3, 1] = np.nan
    y = np.isin(np.arange(80), presences)
    model = Maxent(["linear"], regularization=[0.2, 5, 1], n_folds=100).fit(X, y)
    for _, row in model.cv_results_.iterrows():
        alone = Maxent(["linear"], regularization=row["regularization"])
        left_out = [alone.fit(X, y & (np.arange(80) != i)).score(X[[i]]) for i in presences]
        assert row["score"] == pytest.approx(np.mean(left_out), abs=1e-6)
    best = model.cv_results_.set_index("regularization")["score"].idxmax()
    assert model.regularization_ == best
    assert_array_equal(model.predict(X), alone.set_params(regularization=best).fit(X, y).predict(X))


def test_cross_validation_shrinks_noise_more_than_signal(sites):
    X, y = sites
    model = Maxent(regularization="auto", n_folds=3, random_state=0)
    on_signal = model.fit(X, y).regularization_
    assert on_signal < model.fit(X, np.random.default_rng(0).permutation(y)).regularization_


def test_same_bits_at_any_thread_count_and_in_any_batch(core, sites):
    X, y = pd.concat([sites[0]] * 14), np.tile(sites[1], 14)
    fits = [Maxent(["hinge", "product"], n_knots=4, n_jobs=n).fit(X, y) for n in (1, 2, 5)]
    expected = fits[0].score_samples(X)
    for model in fits[1:]:
        assert_array_equal(model.score_samples(X), expected)
    assert_array_equal(fits[0].score_samples(X[77:80]), expected[77:80])


def test_order_of_rows_and_columns_does_not_matter(sites):
    X, y = sites
    expected = Maxent().fit(X, y).score_samples(X)
    assert_allclose(
        Maxent().fit(X[::-1], y[::-1]).score_samples(X.iloc[:, ::-1]), expected, atol=1e-6
    )


@pytest.mark.parametrize("regularization", [[1, 2], 1e3])
def test_saving_and_pickling_change_nothing(sites, tmp_path, regularization):
    X, y = sites
    model = Maxent(regularization=regularization, random_state=0).fit(X, y)
    model.save(tmp_path / "model.nar")
    for copy in nar.load(tmp_path / "model.nar"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), model.predict(X))
        pd.testing.assert_frame_equal(copy.weights_, model.weights_)
        pd.testing.assert_frame_equal(copy.response_curves(), model.response_curves())


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e300), (0, 1e-300)])
def test_units_do_not_matter(sites, shift, scale):
    X, y = sites
    moved = X.assign(heat=X["heat"] * scale + shift)
    assert_allclose(Maxent().fit(moved, y).predict(moved), Maxent().fit(X, y).predict(X), atol=1e-5)


def test_idle_layers_change_nothing(sites):
    X, y = sites
    expected = Maxent().fit(X, y).predict(X)
    constant = X.assign(flat=7.0, word="same")
    assert_allclose(Maxent().fit(constant, y).predict(constant.assign(flat=8.0)), expected)
    for layer, message in [
        (np.where(y, np.nan, X["rain"]), "every presence"),
        (np.nan, "Nothing"),
        (-9999, "every presence"),
    ]:
        with pytest.warns(nar.DataWarning, match=f"'idle'.*{message}|{message}.*'idle'"):
            model = Maxent().fit(X.assign(idle=layer), y)
        assert_allclose(model.predict(X.assign(idle=5.0)), expected)


def test_a_duplicated_layer_changes_nothing(sites):
    X, y = sites
    twice = X.assign(again=X["rain"])
    assert_allclose(Maxent().fit(twice, y).predict(twice), Maxent().fit(X, y).predict(X), atol=1e-6)


def test_an_unseen_level_is_unknown(sites):
    X, y = sites
    model = Maxent().fit(X, y)
    unseen = model.predict(X.assign(soil="chalk"))
    assert_array_equal(unseen, model.predict(X.assign(soil=None)))
    assert (unseen != model.predict(X.assign(soil="clay"))).all()


def test_every_mark_of_a_hole_gives_the_same_fit(sites):
    X, y = sites
    X = X.assign(soil=X["soil"].map({"clay": 1, "peat": 2, "sand": 3}))
    model = Maxent(categorical=[3])
    expected = model.fit(X, y).predict(X)
    masked = np.ma.array(X.fillna(0).to_numpy(), mask=X.isna())
    for table in (
        X.fillna(-9999),
        X.convert_dtypes(),
        X.astype(object).where(X.notna(), None),
        masked,
        polars.DataFrame(X.to_dict("list")).fill_nan(None),
    ):
        assert_array_equal(model.fit(table, y).predict(table), expected)


def test_flat_fits(sites):
    X, y = sites
    with pytest.warns(nar.DataWarning, match="Every row is a presence"):
        assert_allclose(Maxent().fit(X, y * 0 + 1).predict(X, output="raw"), 1 / len(X))
    with pytest.warns(nar.DataWarning, match="1 row"):
        model = Maxent().fit([[1.0], [1.0], [np.nan]], [1, 0, 0])
    assert_allclose(model.predict([[5.0], [np.nan]], output="raw"), 1 / 3)


def test_an_unfinished_fit_warns(sites):
    with pytest.warns(nar.ConvergenceWarning, match="optimality gap"):
        assert not Maxent(max_iter=2).fit(*sites).converged_


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"y": [0, 0, 0]}, "no presences"),
        ({}, {"y": [1, 2, 0]}, "row 1 holds 2"),
        ({}, {"y": [1, None, 0]}, "missing value in 1 row.*first in row 1"),
        ({}, {"y": [1, 0]}, "one label per row"),
        ({}, {"y": np.ma.masked_equal([1, 0, 2], 2)}, "Drop those rows"),
        ({}, {"X": [[1], [np.inf], [2]]}, "infinity"),
        ({}, {"background_weight": [1]}, "2 background rows"),
        ({}, {"background_weight": [1, -1, 1]}, "never negative"),
        ({}, {"background_weight": [0, 1, 1]}, "0 at a presence"),
        ({"features": ["cubic"]}, {}, "'hinge'.*'cubic'"),
        ({"features": []}, {}, "one or more"),
        ({"regularization": -1}, {}, "at least 0"),
        ({"regularization": "high"}, {}, "'auto'"),
        ({"regularization": "auto"}, {}, "two presences"),
        ({"n_knots": 0}, {}, "n_knots"),
        ({"n_knots": 65_001}, {}, "at most 65,000"),
    ],
)
def test_mistakes_are_named_and_leave_the_model_unfitted(settings, arguments, message):
    model = Maxent(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": [[3], [1], [2]], "y": [1, 0, 0], **arguments})
    with pytest.raises(NotFittedError):
        model.predict([[1]])


def test_pipelines_and_model_selection(sites):
    X, y = sites
    order = np.argsort(-y, kind="stable")  # presences first, as files have them
    X, y = X.iloc[order, :2].dropna(how="all"), y[order][X.iloc[order, :2].notna().any(axis=1)]
    pipeline = make_pipeline(StandardScaler(), Maxent())
    assert cross_val_score(pipeline, X, y, cv=3, scoring="roc_auc").min() > 0.7
    search = GridSearchCV(Maxent(), {"regularization": [1, 100]}, cv=3).fit(X, y)
    assert clone(search.best_estimator_).regularization == 1


class AnyLabels(Maxent):
    """scikit-learn's checks bring labels other than 0 and 1."""

    def fit(self, X, y):
        return super().fit(X, None if y is None else np.asarray(y) == np.asarray(y).ravel()[:1])

    def score(self, X, y):
        return super().score(X)


@pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")
@pytest.mark.parametrize(
    ("model", "check"),
    [
        pytest.param(model, check, id=check.func.__name__)
        for model, check in estimator_checks_generator(AnyLabels())
        # `predict` gives a suitability and no label.
        if not check.func.__name__.startswith(("check_classifier", "check_supervised_y"))
    ],
)
def test_scikit_learn_checks(model, check):
    check(model)


def test_a_callback_follows_the_kept_fit_and_can_end_it(sites):
    seen = []
    model = Maxent(
        regularization=[1, 2], n_folds=2, callback=lambda i, gain: seen.append(gain) or i == 3
    ).fit(*sites)
    assert_array_equal(seen, model.objective_trace_)
    assert (model.n_iter_, model.converged_) == (3, False)


def test_labels_left_in_the_table_are_refused(sites):
    X, y = sites
    with pytest.raises(ValueError, match=r"\['occ'\] are the same as y"):
        Maxent().fit(X.assign(occ=y), y)


def test_more_layers_than_sites():
    X = np.random.default_rng(0).normal(size=(30, 100))
    assert Maxent().fit(X, np.arange(30) < 10).predict(X, output="raw").sum() == pytest.approx(1)


def test_sizes_beyond_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda: 2e9)
    with pytest.raises(ValueError, match="'plot' has 65,001 levels"):
        Maxent(categorical=["plot"]).fit({"plot": np.arange(65_001)}, np.arange(65_001) < 9)
    with pytest.raises(MemoryError, match="sample of the background"):
        Maxent().fit(np.broadcast_to(0.0, (10**6, 10**4)), np.arange(10**6) < 9)
    with pytest.raises(MemoryError, match="leave 'product' out"):
        Maxent(["product"], n_knots=1).fit(np.eye(2).repeat(2500, axis=1), [1, 0])
