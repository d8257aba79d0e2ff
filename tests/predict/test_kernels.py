import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import notatrandom as nar
from tests.predict.samples import gaussian_classes, rings
from tests.reference.classify import kernel_matrix


@pytest.mark.parametrize("gamma", [0.0, 0.7])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "gaussian"])
def test_kernels_match_their_definitions(kernel, gamma):
    X, Y = gaussian_classes(9, missing=0.4)[0], gaussian_classes(7, missing=0.4, seed=1)[0]
    X[0], X[1:, 0], Y[:, 1], Y[:, 2] = np.nan, 1.5, np.nan, 0.5
    settings = {"kernel": kernel, "gamma": gamma, "sigma": 2.5, "degree": 3, "kappa": 0.5}
    for other in (Y, None):
        expected = kernel_matrix(X, X if other is None else other, **settings)
        np.testing.assert_allclose(nar.missing_kernel(X, other, **settings), expected, atol=1e-10)


def test_gaussian_kernel_keeps_its_precision_far_from_zero():
    X = gaussian_classes(20)[0]
    np.testing.assert_allclose(nar.missing_kernel(X + 1e9), nar.missing_kernel(X), atol=1e-6)


def test_kernel_matches_columns_by_name_and_codes_categories():
    frame = pd.DataFrame({"a": [1.0, 2.0, None], "b": ["x", "y", "z"]})
    matrix = nar.missing_kernel(frame[["b", "a"]], frame, kernel="linear")
    np.testing.assert_allclose(matrix, [[2, 2, 0], [2, 5, 0], [0, 0, 1]])


@pytest.mark.parametrize(("repair", "change"), [("clip", lambda v: v.clip(0)), ("flip", np.abs)])
def test_repair_mends_the_spectrum_and_maps_new_rows_alike(repair, change):
    X = gaussian_classes(40, missing=0.4)[0]
    raw = np.linalg.eigvalsh(nar.missing_kernel(X, sigma=3))
    repaired = nar.missing_kernel(X, sigma=3, repair=repair)
    assert raw.min() < -0.1
    np.testing.assert_allclose(np.linalg.eigvalsh(repaired), np.sort(change(raw)), atol=1e-9)
    again = nar.missing_kernel(X[:5], X, sigma=3, repair=repair)
    np.testing.assert_allclose(again, repaired[:5], atol=1e-9)


@pytest.mark.parametrize("repair", ["clip", "flip"])
def test_fit_minimises_the_stated_objective_on_the_repaired_kernel(repair):
    X, y = gaussian_classes(30, n_classes=3, missing=0.3, apart=1)
    new = gaussian_classes(10, n_classes=3, missing=0.3, apart=1, seed=1)[0]
    settings = {"sigma": 3.0, "gamma": 0.2, "repair": repair}
    K = nar.missing_kernel(X, **settings)

    def objective(point):
        alpha, intercepts = point[:-3].reshape(-1, 3), point[-3:]
        log_proba = log_softmax(K @ alpha + intercepts, axis=1)
        errors = np.exp(log_proba) - np.eye(3)[y]
        value = 0.1 * np.sum(alpha * (K @ alpha)) - log_proba[np.arange(30), y].sum()
        return value, np.append(K @ (errors + 0.2 * alpha), errors.sum(axis=0))

    best = minimize(objective, np.zeros(93), jac=True, method="BFGS", tol=1e-7).x
    scores = nar.missing_kernel(new, X, **settings) @ best[:-3].reshape(-1, 3) + best[-3:]
    model = nar.KernelLogisticRegression(regularization=0.1, standardize=False, **settings).fit(
        X, y
    )
    np.testing.assert_allclose(model.predict_proba(new), softmax(scores, axis=1), atol=1e-3)


def test_linear_kernel_is_logistic_regression():
    X, y = gaussian_classes(n_classes=3, missing=0, apart=1)
    model = nar.KernelLogisticRegression("linear", regularization=0.5, standardize=False).fit(X, y)
    expected = LogisticRegression(tol=1e-8).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_few_landmarks_do_nearly_as_well_as_all(kernel):
    train, (X, y) = rings(150, missing=0.15), rings(500, missing=0.15, seed=1)
    few, every = (
        nar.KernelLogisticRegression(kernel, n_landmarks=n, random_state=0).fit(*train)
        for n in (40, 999)
    )
    assert (few.n_landmarks_, every.n_landmarks_) == (40, 150)
    assert log_loss(y, few.predict_proba(X)) < log_loss(y, every.predict_proba(X)) + 0.05 < 0.45


def test_a_kernel_too_large_for_memory_is_refused_at_once():
    X, y = rings(300_000)
    with pytest.raises(MemoryError, match="KernelLogisticRegression"):
        nar.missing_kernel(X)
    with pytest.raises(MemoryError, match="Lower n_landmarks"):
        nar.KernelLogisticRegression(n_landmarks=10**6).fit(X, y)
