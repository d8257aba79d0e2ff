from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

import notatrandom as nar
from notatrandom._base.loop import run_steps
from notatrandom.predict._discriminant_training import Discriminant, GenerativeEM
from tests.predict.samples import as_sample, gaussian_classes
from tests.reference.classify import class_log_proba, joint_log_densities, numeric_gradient


def random_model(n_factors):
    rng = np.random.default_rng(0)
    return Discriminant(*(rng.normal(size=shape) for shape in (3, (3, 5), (5, n_factors), 5)))


def dense(model):
    return model.log_weights, model.means, model.loadings, np.exp(model.log_noise)


@pytest.mark.parametrize("missing", [0.0, 0.4])
@pytest.mark.parametrize("n_factors", [0, 1, 3])
def test_likelihood_and_gradient_match_dense_gaussians(core, n_factors, missing):
    X, y = gaussian_classes(45, 5, 3, missing, apart=0.5)
    X[40] = np.nan
    model = random_model(n_factors)
    expected = class_log_proba(X, *dense(model))
    np.testing.assert_allclose(model.scores(X), expected, atol=1e-10)

    def likelihood(flat):
        return core.discriminant.conditional_likelihood(model.unflattened(flat).native(), X, y, 1)

    value, gradient = likelihood(model.flattened())
    assert value == pytest.approx(expected[np.arange(len(y)), y].sum())
    slopes = numeric_gradient(lambda flat: likelihood(flat)[0], model.flattened())
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_gradient_has_the_same_bits_on_any_threads(core):
    X, y = gaussian_classes(1500, 5, 3)
    model = random_model(2).native()
    one, *others = (core.discriminant.conditional_likelihood(model, X, y, n) for n in (1, 2, 5))
    assert all(value == one[0] and np.array_equal(slopes, one[1]) for value, slopes in others)


def test_core_refuses_wrong_shapes_and_labels(core):
    X, y = gaussian_classes(10, 5, 3)
    model = random_model(2)
    for name, array in vars(model).items():
        with pytest.raises(ValueError, match="shape"):
            replace(model, **{name: array[:-1]}).scores(X)
    with pytest.raises(ValueError, match="more factors"):
        replace(model, loadings=np.zeros((5, 10**5))).scores(X)
    with pytest.raises(ValueError, match="label"):
        core.discriminant.conditional_likelihood(model.native(), X, y + 1, 1)


def test_em_reaches_a_stationary_point_of_the_dense_objective():
    X, y = gaussian_classes(24, 3, apart=0.5)
    problem = GenerativeEM(as_sample(X, y, 2))
    model = run_steps(problem.steps(problem.start(1, np.random.default_rng(0))), max_iter=150).state

    def objective(flat):
        log_weights, means, loadings, noise = dense(model.unflattened(flat))
        joint = joint_log_densities(X, log_weights, means, loadings, noise)
        made_up = np.log(noise) + (1 + means**2 + (loadings**2).sum(axis=1)) / noise
        return joint[np.arange(len(y)), y].sum() - made_up.sum() / 2

    np.testing.assert_allclose(numeric_gradient(objective, model.flattened())[2:], 0, atol=1e-4)


@pytest.mark.parametrize("training", ["generative", "discriminative"])
def test_public_parameters_give_the_predictions(training):
    X, y = gaussian_classes(90, 4, 3, apart=1)
    X = X * [1, 100, 0.01, 5] + [0, -50, 3, 1e4]
    model = nar.FactorDiscriminant(training, n_factors=2, random_state=0).fit(X, y)
    parameters = np.log(model.weights_), model.means_, model.loadings_, model.noise_variance_
    np.testing.assert_allclose(
        model.predict_log_proba(X), class_log_proba(X, *parameters), atol=1e-6
    )
    assert np.all(np.diff(model.objective_trace_) >= -1e-9)
    assert model.converged_


def test_em_corrects_means_when_missingness_depends_on_known_cells():
    X, y = gaussian_classes(4000, 3, missing=0, apart=0.3)
    truth = np.array([X[y == c].mean(axis=0) for c in (0, 1)])
    X[X[:, 0] > 0, 1] = np.nan
    model = nar.FactorDiscriminant("generative", n_factors=1, random_state=0).fit(X, y)
    assert abs(np.nanmean(X[y == 0, 1]) - truth[0, 1]) > 0.4
    np.testing.assert_allclose(model.means_, truth, atol=0.12)


def test_discriminative_training_wins_when_classes_are_not_gaussian():
    X, y = gaussian_classes(1600, missing=0.1, apart=3)
    X = np.exp(X / 2)
    generative, discriminative = (
        log_loss(y[800:], model.fit(X[:800], y[:800]).predict_proba(X[800:]))
        for model in map(nar.FactorDiscriminant, ("generative", "discriminative"))
    )
    assert discriminative < 0.9 * generative


def test_warm_start_goes_on_from_the_last_fit():
    X, y = gaussian_classes()
    model = nar.FactorDiscriminant("generative", max_iter=2, warm_start=True, random_state=0)
    with pytest.warns(nar.ConvergenceWarning):
        first, second = (model.fit(X, y).objective_trace_ for _ in range(2))
    assert second[0] > first[-1]
    with pytest.raises(ValueError, match="warm_start=False"):
        model.fit(np.hstack([X, X]), y)


@pytest.mark.parametrize("training", ["generative", "discriminative"])
def test_a_callback_follows_the_last_stage_and_can_end_it(training):
    seen = []
    model = nar.FactorDiscriminant(
        training, regularization=0.1, callback=lambda i, value: seen.append(value) or i == 3
    ).fit(*gaussian_classes(apart=0.5))
    np.testing.assert_array_equal(seen, model.objective_trace_)
    assert (model.n_iter_, model.converged_) == (3, False)
