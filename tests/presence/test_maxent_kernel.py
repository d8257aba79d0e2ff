import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from notatrandom import Maxent
from notatrandom.presence._effort import Curves
from notatrandom.presence._features import KINDS, LEVEL, LINEAR, FeatureSet
from tests.reference import maxent as twin

EVERY_CLASS = ["linear", "quadratic", "product", "hinge", "threshold"]


def small_problem(seed, n=30, hidden=0.25):
    """Two layers of numbers and one of three codes, and which rows are presences."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=n), rng.random(n), rng.permutation(n) % 3])
    present = np.argsort(np.argsort(values[:, 0] + rng.normal(size=n))) >= 0.6 * n
    missing = rng.random(values.shape) < hidden
    missing[missing.all(axis=1)] = False
    return np.where(missing, np.nan, values), present


def written_out(values, n_knots):
    features = FeatureSet.of(values, np.array([0, 0, 3]), EVERY_CLASS, n_knots)
    return features, twin.expand(values, features.scalings, features.codes, features.knots)


@pytest.mark.parametrize("n", [30, 1301])
def test_passes_equal_the_written_out_matrix(core, n):
    values, _ = small_problem(0, n)
    features, matrix = written_out(values, 4)
    assert set(features.kinds) == set(range(len(KINDS)))
    rng = np.random.default_rng(1)
    slopes, offsets = rng.normal(size=(2, matrix.shape[1]))
    log_prior = rng.normal(size=n)
    terms = np.nan_to_num(matrix * slopes + offsets)
    chosen = np.arange(matrix.shape[1])
    domain = features.over(values, 2)

    log_z, p = domain.distribution(chosen, slopes, offsets, log_prior)
    assert log_z == pytest.approx(logsumexp(terms.sum(axis=1) + log_prior), abs=1e-12)
    assert_allclose(np.log(p), terms.sum(axis=1) + log_prior - log_z, atol=1e-12)
    known, sums = domain.moments(p)
    assert_allclose(known, p @ ~np.isnan(matrix), atol=1e-13)
    assert_allclose(sums, p @ np.nan_to_num(matrix), atol=1e-13)
    assert_allclose(domain.squared_deviations(p, sums), p @ np.nan_to_num(matrix - sums) ** 2)
    covariance = domain.covariance(chosen, slopes, offsets, p @ terms, p, np.inf)
    assert_allclose(covariance, np.cov(terms.T, aweights=p, bias=True), atol=1e-12)


def test_sampled_covariance_is_close(core):
    values, _ = small_problem(0, 40_000)
    features, matrix = written_out(values, 2)
    terms = np.nan_to_num(matrix)
    p = np.exp(5 * terms[:, 0]) / np.exp(5 * terms[:, 0]).sum()
    ones = np.ones(terms.shape[1])
    sampled = features.over(values, 1).covariance(
        np.arange(len(ones)), ones, 0 * ones, p @ terms, p, 5000
    )
    exact = np.cov(terms.T, aweights=p, bias=True)
    assert 0 < np.linalg.norm(sampled - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("seed", range(5))
def test_newton_subproblem_equals_nonnegative_least_squares(core, seed):
    rng = np.random.default_rng(seed)
    design, response = rng.normal(size=(40, 25)), rng.normal(size=40)
    start = np.maximum(rng.normal(size=25), 0)
    gradient = design.T @ (design @ start - response)
    found = core.maxent.minimise_nonnegative(design.T @ design, gradient, start)
    expected = twin.minimise_nonnegative(design.T @ design, gradient, start)
    assert_allclose(found, expected, atol=1e-10)
    assert ((found == 0) == (expected == 0)).all()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("regularization", [0.0, 0.3, 1.0])
def test_linear_fit_equals_the_primal(core, seed, regularization):
    values, present = small_problem(seed)
    model = Maxent(["linear"], regularization=regularization).fit(values, present)
    expected = twin.solve_primal(values, *twin.constraints(values, present, regularization))
    assert_allclose(model.predict(values, output="raw"), expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_every_class_of_feature_with_effort_equals_the_primal(core, seed):
    values, present = small_problem(seed)
    effort = np.random.default_rng(seed).uniform(0.5, 2, len(values))
    model = Maxent(EVERY_CLASS, regularization=0.5, categorical=[2], n_knots=3)
    model.fit(values, present, background_weight=effort)
    features, matrix = written_out(values, 3)
    curves = ~np.isin(features.kinds, [LINEAR, LEVEL])
    limits = twin.constraints(matrix, present, 0.5, effort, curves)
    biased = effort * model.predict(values, output="raw")
    assert_allclose(biased / biased.sum(), twin.solve_primal(matrix, *limits, effort), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_complete_data_give_ordinary_maxent_with_its_zeros(seed):
    values, present = small_problem(seed, hidden=0)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    p, weights = twin.ordinary_maxent(values, *twin.constraints(values, present, 1.0))
    model = Maxent(["linear"]).fit(values, present)
    assert_allclose(model.predict(values, output="raw"), p, atol=1e-8)
    assert model.weights_["layer"].tolist() == np.flatnonzero(weights).tolist()
    assert_allclose(model.weights_["weight"], weights[weights != 0], atol=1e-6)


@pytest.mark.parametrize("tol", [1.0, 1e-1, 1e-3])
def test_the_gap_bounds_the_distance_to_the_optimum(sites, tol):
    best = Maxent(tol=1e-11).fit(*sites)
    early = Maxent(tol=tol).fit(*sites)
    assert 0 < best.objective_trace_[-1] - early.objective_trace_[-1] <= early.gap_ <= tol
    assert np.diff(best.objective_trace_).min() > -1e-11


def test_a_groups_fit_equals_its_twin(core):
    values, present = small_problem(0, 200)
    curves = Curves.of(values, values[present], np.array([0, 0, 3]), 1)
    features = curves.features
    matrix = twin.expand(values, features.scalings, features.codes, features.knots)
    table = np.nan_to_num(matrix) @ curves.coefficients.T
    table[np.isnan(values[:, curves.layers])] = np.nan
    rng, n = np.random.default_rng(0), len(curves)
    targets = np.array([np.nanmean(table[rows], axis=0) for rows in (present, ~present)])
    targets[1, curves.layers == 1] = np.nan
    root = rng.normal(size=(n, 2 * n))
    counts, log_effort, mean = [80.0, 7.0], rng.normal(size=200), rng.normal(0, 0.2, n)
    problem = {
        "curves": curves.coefficients,
        "targets": targets,
        "n_records": counts,
        "log_effort": log_effort,
        "prior_mean": mean,
        "prior_precision": root @ root.T,
        "start": np.zeros((2, n)),
        "max_steps": 30,
        "tol": 1e-14,
        "budget": np.inf,
    }
    domain = features.over(values, 2)
    weights, information, _, expected = domain.fit_species(**problem)
    twins = [
        twin.fit_species(table, *own, log_effort, mean, root @ root.T)
        for own in zip(targets, counts, strict=True)
    ]
    assert_allclose(weights, [fit[0] for fit in twins], atol=1e-6)
    assert_allclose(information, [fit[1] for fit in twins], atol=1e-4)
    assert_allclose(expected, np.dot(counts, [fit[2] for fit in twins]), atol=1e-5)
    for name in ("curves", "targets", "log_effort", "prior_precision", "start"):
        with pytest.raises(ValueError, match="shape"):
            domain.fit_species(**problem | {name: problem[name][1:]})


def test_bindings_refuse_what_would_read_out_of_bounds(core):
    values, scalings, one = np.zeros((3, 2)), np.zeros((2, 4)), np.ones(1)
    for codes in ([[0, 2, 0]], [[2, 0, -1]], [[7, 0, 0]], [[0, 0]], [[0, 0, 0]] * 2):
        with pytest.raises(ValueError, match=r"layer|kind|shape"):
            core.maxent.score(values, scalings, codes, one, one, one, 1)
    with pytest.raises(ValueError, match="shape"):
        core.maxent.score(values, scalings[:1], [[0, 0, 0]], one, one, one, 1)
    domain = core.maxent.Domain(values, scalings, [[0, 0, 0]], one, 1)
    with pytest.raises(ValueError, match="no such feature"):
        domain.distribution([1], one, one, np.zeros(3))
    with pytest.raises(ValueError, match="shape"):
        domain.moments(one)
