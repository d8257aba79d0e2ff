"""What holds for all three classifiers."""

import enum
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import notatrandom as nar
from notatrandom._base import checks
from notatrandom.predict import _estimator, _search
from tests.predict.samples import gaussian_classes

MODELS = [
    nar.MissingDataClassifier(random_state=0),
    nar.KernelLogisticRegression(random_state=0),
    nar.FactorDiscriminant(random_state=0),
]


def awkward_table():
    """Every kind of column, a blank row, and classes with two members and with one."""
    X, y = gaussian_classes(64, missing=0.1, apart=4)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "large": X[:, 2] + 1e9,
            "count": pd.array(np.round(X[:, 3]), dtype="Int64"),
            "complete": y + rng.normal(size=64),
            "constant": 3.0,
            "empty": None,
            "flag": pd.array(rng.choice([True, False, None], 64), dtype="boolean"),
            "word": rng.choice(["None", "red", "green", None], 64),
            "code": rng.choice([10, 20, 30], 64),
        }
    )
    labels = np.array(["no", "yes"], dtype=object)[y]
    labels[[3, 9, 20]] = "pair", "pair", "single"
    return frame.reindex(range(65)), np.append(labels, "no")


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def fitted(request):
    model = clone(request.param).set_params(categorical=["code"], n_jobs=1)
    with pytest.warns(nar.DataWarning) as caught:
        model.fit(*awkward_table())
    assert ["empty" in str(w.message) for w in caught] == [True, False]
    return model


def test_awkward_table_is_learned(fitted):
    X, y = awkward_table()
    proba = fitted.predict_proba(X)
    assert list(fitted.classes_) == ["no", "pair", "single", "yes"]
    assert list(fitted.feature_names_in_) == list(X)
    assert (proba > 0).all()
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_allclose(proba[-1], pd.Series(y).value_counts(normalize=True).sort_index())
    assert fitted.score(X, y) > 0.85


def test_columns_are_matched_by_name(fitted):
    X, _ = awkward_table()
    assert np.array_equal(fitted.predict_proba(X.iloc[:, ::-1]), fitted.predict_proba(X))
    with pytest.raises(ValueError, match="word"):
        fitted.predict(X.drop(columns="word"))


@pytest.mark.filterwarnings("ignore:.*have no value in any")
def test_new_levels_and_newly_missing_are_unknown_not_zero(fitted):
    X, y = awkward_table()
    unseen, unknown = X.assign(word="blue", code=40), X.assign(word=None, code=None)
    assert np.array_equal(fitted.predict_proba(unseen), fitted.predict_proba(unknown))
    newly_missing = X.assign(complete=np.nan)
    assert fitted.score(newly_missing, y) > 0.8
    assert not np.allclose(
        fitted.predict_proba(newly_missing), fitted.predict_proba(X.assign(complete=0.0))
    )


def test_a_row_does_not_depend_on_its_batch(fitted):
    X = awkward_table()[0][:6].assign(complete=[0.5, np.nan] * 3)
    with ThreadPoolExecutor(2) as pool:
        singly = np.vstack(list(pool.map(lambda i: fitted.predict_proba(X[i : i + 1]), range(6))))
    np.testing.assert_allclose(singly, fitted.predict_proba(X), atol=1e-9)


def test_far_outliers_get_valid_probabilities(fitted):
    X = awkward_table()[0][:3].assign(complete=[1e30, -1e100, 1e300])
    np.testing.assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore:.*have no value in any")
def test_saving_and_pickling_change_nothing(fitted, tmp_path):
    X = awkward_table()[0].assign(code=None)
    fitted.save(tmp_path / "model")
    for copy in (nar.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.predict_proba(X), fitted.predict_proba(X))
        assert copy.get_params() == fitted.get_params()


@pytest.mark.filterwarnings("ignore::notatrandom.DataWarning")
@pytest.mark.parametrize("n_jobs", [2, 5])
def test_threads_do_not_change_the_bits(fitted, n_jobs, monkeypatch):
    monkeypatch.setattr(_search, "_CELLS_WORTH_THREADS", 0)
    X, y = awkward_table()
    again = clone(fitted).set_params(n_jobs=n_jobs).fit(X, y)
    assert np.array_equal(again.predict_proba(X), fitted.predict_proba(X))


def test_bad_input_is_refused_and_the_fit_is_kept(fitted):
    before = fitted.predict_proba(awkward_table()[0])
    X = pd.DataFrame({"a": [1.0, 2.0, 3.0], "code": [1, 1, 2]})
    for table, labels, message in [
        (X.assign(a=[1, np.inf, 3]), [0, 1, 1], "Row 1 of column 'a' holds an infinity"),
        (X, ["a", None, "b"], "Drop those rows"),
        (X, np.ma.masked_equal([0, 1, 2], 2), "Drop those rows"),
        (X, [0, 1], "one label per row"),
        (X, [1, 1, 1], "one class"),
        (X, ["a", np.nan, "b"], "first in row 1"),
        (X, "code", r"X.pop\('code'\)"),
        (X, [0.5, 1, 2], "Use MissingDataRegressor"),
        (X, list(enum.Enum("Grade", "a b c")), "cannot be sorted"),
        (X, [1, "a", 1], "mixes text and numbers"),
        (pd.concat([X] * 10), np.arange(30), "30 different labels in 30 rows"),
        (X * np.nan, [0, 1, 1], "Every column"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.fit(table, labels)
    assert np.array_equal(fitted.predict_proba(awkward_table()[0]), before)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("shape", [(2, 1), (5, 30)])
def test_tiny_and_wide_tables(model, shape):
    X, y = gaussian_classes(*shape)
    proba = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_category_with_many_levels_is_used_without_leaking_labels(n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(200, size=(4000, 2))
    y = np.where(rng.random(4000) < 0.8, X[:, 0] % n_classes, rng.integers(n_classes, size=4000))
    model = nar.MissingDataClassifier("logistic", "mean", categorical=[0], random_state=0)
    assert model.fit(X[:2000, :1], y[:2000]).score(X[2000:, :1], y[2000:]) > 0.8
    assert model.fit(X[:600, 1:], y[:600]).blend_.log_loss[0] > np.log(n_classes) - 0.02


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (pd.array([False, True], "boolean"), "b"),
        (pd.array([3, 9007199254740993], "Int64"), "i"),
        (np.array([3, 7], object), "i"),
        (pd.Categorical(["007", "7"], ["unused", "7", "007"]), "O"),
        (pd.cut([1, 9], 2), "O"),
        (pd.date_range("2020", periods=2).date, "O"),
    ],
)
def test_labels_come_back_as_they_were_given(labels, kind):
    X, y = gaussian_classes(40, missing=0, apart=9)
    model = nar.FactorDiscriminant("generative", n_factors=0).fit(X, pd.Series(labels[y]))
    assert model.predict(X).dtype.kind == kind
    assert model.predict(X).tolist() == list(labels[y])
    assert model.score(X, pd.Series(labels[y])) == 1
    with pytest.raises(ValueError, match="Drop those rows"):
        model.score(X, [None, *labels[y][1:]])


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_labels_may_be_numpy_text_of_any_length():
    X, y = gaussian_classes(40, missing=0, apart=9)
    labels = np.array(["no", "yes"], "T")[y]
    assert nar.FactorDiscriminant("generative").fit(X, labels).score(X, labels) == 1


def test_labels_left_in_the_table_and_sentinels_are_refused():
    X, y = gaussian_classes(40)
    frame, labels = pd.DataFrame(X, columns=list("abcd")), np.array(["no", "yes"])[y]
    model = nar.FactorDiscriminant("generative", n_factors=0)
    with pytest.raises(ValueError, match=r"\['outcome'\] are the same as y"):
        model.fit(frame.assign(outcome=labels), labels)
    coded = frame.fillna({"b": -9999})
    with pytest.raises(ValueError, match=r"-9999.*missing_in"):
        model.fit(coded, labels)
    expected = model.set_params(random_state=0).fit(frame, labels).predict_proba(frame)
    model.set_params(missing_in={"b": [-9999]}).fit(coded, labels)
    assert np.array_equal(model.predict_proba(coded), expected)


def test_every_mark_of_a_gap_gives_the_same_prediction(fitted):
    X = awkward_table()[0][:8]
    as_objects = X.astype(object).where(X.notna(), None)
    for table in (
        X.convert_dtypes(),
        as_objects,
        as_objects.where(X.notna(), pd.NaT),
        np.ma.array(as_objects.where(X.notna(), 0).to_numpy(), mask=X.isna()),
        polars.DataFrame(as_objects.to_dict("list"), strict=False),
    ):
        assert np.array_equal(fitted.predict_proba(table), fitted.predict_proba(X))


def test_the_word_none_is_a_level_and_features_are_named():
    y = np.arange(120) % 2
    X = pd.DataFrame(
        {
            "drug": np.where(y, "None", np.tile(["a", "a", "b", "b"], 30)),
            "sex": np.tile(["f", "m", "m"], 40),
            "town": [f"t{i // 3}" for i in range(120)],
            "age": np.arange(120) / 2,
        }
    )
    model = nar.FactorDiscriminant("generative", n_factors=0).fit(X, y)
    names = ["drug=None", "drug=a", "drug=b", "sex=m", "town: share of 1", "age"]
    assert model.encoded_features_ == names
    np.testing.assert_allclose(model.means_[:, 0], [0, 1], atol=0.02)


def test_a_column_near_a_billion_loses_no_precision(fitted):
    X, y = awkward_table()
    moved = X.assign(large=X["large"] - 1e9)
    with pytest.warns(nar.DataWarning):
        again = clone(fitted).fit(moved, y)
    np.testing.assert_allclose(again.predict_proba(moved), fitted.predict_proba(X), atol=0.02)


@pytest.mark.parametrize(
    ("model", "n_classes", "hint"),
    [
        (nar.MissingDataClassifier(), 500, "learner='logistic'"),
        (nar.MissingDataClassifier("logistic"), 9000, "fewer columns or classes"),
        (nar.KernelLogisticRegression(n_landmarks=10**6), 2, "Lower n_landmarks"),
        (nar.FactorDiscriminant(n_factors=199), 200, "Lower n_factors"),
    ],
)
def test_a_fit_that_cannot_fit_in_memory_is_refused(model, n_classes, hint, monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda: 2e9)
    X = np.random.default_rng(0).random((10_000, 200))
    with pytest.raises(MemoryError, match=f"{n_classes:,} classes would need.*{hint}"):
        model.fit(X, np.arange(len(X)) % n_classes)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nar.MissingDataRegressor(), (1500, 5)),
        (nar.MissingDataClassifier("logistic", "augmented"), (20_000, 20)),
        (nar.MissingDataClassifier("logistic", "conditional"), (20_000, 8)),
        (nar.FactorDiscriminant("generative", n_factors=1), (20_000, 20)),
    ],
    ids=["regressor", "augmented", "conditional", "discriminant"],
)
def test_the_memory_that_is_checked_is_about_what_a_fit_takes(model, shape, monkeypatch):
    X, y = gaussian_classes(*shape, apart=0.3)
    checked = []
    monkeypatch.setattr(_estimator, "check_memory", lambda n_bytes, *_: checked.append(n_bytes))
    tracemalloc.start()
    try:
        clone(model).set_params(n_jobs=1, random_state=0).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < checked[0] < 3 * peak


def test_many_blank_rows_are_learned_from():
    y = np.arange(60) % 2
    X = np.where(y, np.nan, np.arange(60.0))[:, None]
    assert nar.MissingDataClassifier("logistic", "augmented").fit(X, y).score(X, y) == 1


def test_own_learner_is_pickled_not_saved(tmp_path):
    X, y = gaussian_classes()
    model = nar.MissingDataClassifier(LogisticRegression(), "multiple").fit(X, y)
    with pytest.raises(TypeError, match=r"LogisticRegression.*pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nar.MissingDataClassifier, {"learner": "svm"}),
        (nar.MissingDataClassifier, {"learner": LogisticRegression}),
        (nar.MissingDataClassifier, {"learner": StandardScaler()}),
        (nar.MissingDataClassifier, {"strategy": "median"}),
        (nar.KernelLogisticRegression, {"kernel": "rbf"}),
        (nar.KernelLogisticRegression, {"sigma": 0}),
        (nar.KernelLogisticRegression, {"regularization": "high"}),
        (nar.KernelLogisticRegression, {"repair": None}),
        (nar.FactorDiscriminant, {"training": "both"}),
        (nar.FactorDiscriminant, {"n_factors": -1}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        kind(**settings).fit(*gaussian_classes())


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), nar.MissingDataClassifier(GaussianNB()))
    grid = {
        "missingdataclassifier__strategy": ["mean", "augmented"],
        "missingdataclassifier__learner__var_smoothing": [1e6, 1e-3],
    }
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(*gaussian_classes())
    assert search.best_params_["missingdataclassifier__learner__var_smoothing"] == 1e-3


def test_progress_bar_reaches_its_end(capsys):
    nar.MissingDataClassifier("logistic", "mean", verbose=True).fit(*gaussian_classes())
    shown = capsys.readouterr().err
    assert "tuning logistic, mean" in shown
    assert "100%" in shown


# The checks fit some eighty times each, so the settings here leave little to cross-validate.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        nar.MissingDataClassifier("logistic", "augmented"),
        nar.MissingDataRegressor("linear", "augmented"),
        nar.KernelLogisticRegression(sigma=2.0, gamma=0.1, regularization=0.1),
        nar.FactorDiscriminant(n_factors=1, regularization=1.0, tol=1e-4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_checks(model):
    check_estimator(model)
