"""What is particular to `DirichletProcessMixture`."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import notatrandom as nar
from notatrandom._base.cells import RANDOM, WITHHELD
from notatrandom._stats.multinomial.margins import Margins
from notatrandom.ratings._dirichlet import _sampling
from tests.ratings.cases import standard_data
from tests.reference import dirichlet as exact
from tests.reference.dirichlet import UNRATED

pytestmark = [
    pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning"),
    pytest.mark.filterwarnings("ignore::notatrandom.ConvergenceWarning"),
]

MU = np.array([0.04, 0.06, 0.12, 0.25, 0.5])


def model(selection="ignore", **settings):
    brief = {"n_sweeps": 20, "random_state": 0}
    return nar.DirichletProcessMixture(selection=selection, **brief | settings)


@cache
def eight_groups():
    """5,000 users and 500 items, with each user's group."""
    rng = np.random.default_rng(0)
    groups, tastes = rng.integers(8, size=5000), rng.uniform(0.5, 5.5, (8, 500))
    values = np.rint(rng.normal(tastes[groups], 0.8)).clip(1, 5)
    rated = rng.random(values.shape) < MU[values.astype(int) - 1]
    return nar.Ratings.from_matrix(np.where(rated, values, np.nan)), groups


@pytest.mark.parametrize("n_initial_clusters", [1, 50])
@pytest.mark.parametrize("selection", ["ignore", "cpt-v"])
def test_eight_groups_are_found_from_any_start(selection, n_initial_clusters):
    ratings, groups = eight_groups()
    fit = model(selection, n_initial_clusters=n_initial_clusters, n_sweeps=60, n_chains=1)
    fit.fit(ratings)
    assert fit.n_clusters_ == 8
    assert adjusted_rand_score(groups, fit.labels_) == 1
    assert_allclose(fit.weights_, np.sort(np.bincount(groups))[::-1] / 5000)
    assert_allclose(fit.weights_, np.bincount(fit.labels_) / 5000)


def test_the_chance_of_being_rated_is_recovered_without_an_anchor():
    chosen, _ = nar.simulate_ratings(1500, 60, response_probabilities=MU, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = model("cpt-v", n_sweeps=300).fit(chosen)
    assert_allclose(fit.response_probabilities_, MU, rtol=0.25)
    assert fit.traces_["response_probabilities"].shape == (2, 300, 5)
    assert list(fit.diagnostics_.index[-2:]) == ["P(rated | 4)", "P(rated | 5)"]


def test_an_anchor_holds_the_chance_of_being_rated():
    chosen, anchor, _ = standard_data()
    fit = model("cpt-v").fit(chosen, random_ratings=anchor)
    assert (fit.selection_, fit.anchored_) == ("cpt-v", True)
    mixture = nar.MultinomialMixture(1, selection="cpt-v").fit(chosen, random_ratings=anchor)
    assert_allclose(fit.response_probabilities_, mixture.response_probabilities_)


def test_selection_warnings():
    chosen, _ = nar.simulate_ratings(500, 40, popularity_spread=1.5, random_state=0)
    with pytest.warns(nar.SelectionWarning, match="contradict"):
        model("cpt-v").fit(chosen)
    assert not hasattr(model("ignore").fit(chosen), "response_probabilities_")


def test_chains_that_still_drift_are_warned_of():
    with pytest.warns(nar.ConvergenceWarning, match="R-hat is"):
        fit = model("cpt-v", burn_in=0).fit(standard_data()[0])
    assert list(fit.diagnostics_.columns) == ["mean", "std", "r_hat", "ess"]
    assert fit.diagnostics_["r_hat"].max() > 1.2


def test_few_states_are_warned_of_and_predict_almost_as_well_as_many():
    rng = np.random.default_rng(0)
    values = np.rint(rng.normal(3 + rng.normal(0, 0.7, (1500, 1)), 0.7, (1500, 40))).clip(1, 5)
    ratings = nar.Ratings.from_matrix(np.where(rng.random(values.shape) < 0.1, values, np.nan))
    train, test = ratings.split(0.2, random_state=0)
    with pytest.warns(nar.ConvergenceWarning, match=r"Only 2 .* Pass max_megabytes=1 "):
        few = model(n_sweeps=100, max_megabytes=0.01).fit(train)
    many = model(n_sweeps=100, max_megabytes=10).fit(train)
    rows = test.to_frame()

    def error(fit):
        return np.mean((fit.predict(rows["user"], rows["item"]) - rows["rating"]) ** 2)

    assert error(few) < 1.03 * error(many)
    best = few.recommend([0], n=1, by="rating")
    assert best["score"].item() == pytest.approx(few.predict(0, best["item"]).item())


@pytest.mark.parametrize("members_mix", [False, True])
@pytest.mark.parametrize("selection", ["ignore", "cpt-v"])
def test_a_training_pair_gets_the_exact_predictive_without_its_own_cell(
    selection, members_mix, monkeypatch
):
    def exact_masses(state, n_leans):  # among four users, a cluster of one is not like a new one
        return np.append(np.bincount(state.labels), [state.concentration / n_leans] * n_leans)

    monkeypatch.setattr(_sampling.ChainState, "masses", exact_masses)
    table = np.array([[0, 0], [0, UNRATED], [1, WITHHELD], [RANDOM + 1, 1]])
    users, items = np.indices(table.shape).reshape(2, -1)
    cells = pd.DataFrame({"user": users, "item": items, "rating": table.ravel() % RANDOM})
    codes = table.ravel()
    fit = model(selection, concentration=1.0, prior_count=0.5, n_leans=2, n_chains=1)
    fit.set_params(n_sweeps=6000, burn_in=0, max_samples=6000).fit(
        cells[(codes >= 0) & (codes < WITHHELD)],
        random_ratings=cells[codes >= RANDOM],
        withheld=cells[codes == WITHHELD],
    )
    fit._atoms = replace(fit._atoms, members_mix=members_mix)
    phi = fit._prior(Margins.of(fit._cells)).reshape(2, 2, 2)
    mu = getattr(fit, "response_probabilities_", None)
    for user, item, given in [(0, 0, "any"), (3, 0, "rated"), (1, 1, "unrated"), (2, 1, "rated")]:
        expected = exact.predictive(table, user, item, phi, mu, 1.0, given)
        # A hidden cell uses the cluster's mean profile: off by up to 1 / (its prior and its users).
        tolerance = 0.04 if mu is not None and item == 1 else 0.01
        predicted = fit.predict_proba(user, [item], given=given)[0]
        assert_allclose(predicted, expected, atol=tolerance)


@pytest.mark.parametrize("complete", [False, True])
def test_a_newcomer_mixes_the_clusters_of_each_sweep(core, complete):
    fit = model("cpt-v", max_samples=6).fit(standard_data()[0])
    atoms, rated, values = fit._atoms, np.arange(35), np.arange(35) % 5
    beta = atoms.counts.astype(float).reshape(40, 5, -1)
    beta /= beta.sum(axis=1, keepdims=True)
    unrated = beta * (1 - atoms.response)
    weights = atoms.masses * beta[rated, values].prod(axis=0)
    if complete:
        weights *= unrated[35:].sum(axis=1).prod(axis=0)
    weights /= np.add.reduceat(weights, atoms.offsets[:-1]).repeat(np.diff(atoms.offsets))
    expected = unrated[39] / (unrated[39].sum(axis=0) if complete else 1) @ weights
    history = pd.DataFrame({"user": -1, "item": rated, "rating": values + 1})
    predicted = fit.predict_proba(-1, [39], history=history, history_complete=complete)
    assert_allclose(predicted[0], expected / expected.sum(), rtol=1e-4)


def test_kept_samples_stay_within_both_budgets():
    chosen = standard_data()[0]
    assert model(n_sweeps=100, max_samples=10).fit(chosen).n_samples_ == 10
    for n_sweeps in (40, 200):
        fit = model(n_sweeps=n_sweeps, max_megabytes=0.2).fit(chosen)
        assert 0.07e6 < fit._atoms.counts.nbytes + fit._user_states.nbytes <= 0.2e6
    assert model(max_megabytes=1e-6).fit(chosen).n_samples_ == 2


def test_a_callback_can_end_the_run_during_the_burn_in():
    fit = model(n_sweeps=1000, callback=lambda sweep, _: sweep == 12).fit(standard_data()[0])
    assert (fit.n_sweeps_, fit.burn_in_, fit.n_samples_) == (12, 6, 2)
    assert len(fit.labels_) == 500
    assert fit.profiles_.shape == (fit.n_clusters_, 40, 5)


def test_the_default_length_follows_a_given_burn_in():
    tiny = pd.DataFrame({"user": [0, 0, 1], "item": [0, 1, 0], "rating": [1, 2, 2]})
    assert model(n_sweeps=None).fit(tiny).n_sweeps_ == 400
    assert model(n_sweeps=None, burn_in=500).fit(tiny).n_sweeps_ == 700


def test_threads_within_one_chain_do_not_change_a_bit(core):
    """These ratings span several panels, and the concentration opens clusters inside them."""
    settings = {"n_sweeps": 2, "n_chains": 1, "concentration": 1e3, "n_initial_clusters": 1}
    chosen, _ = nar.simulate_ratings(12_000, 20, random_state=0)
    one, five = (model("cpt-v", n_jobs=n, **settings).fit(chosen) for n in (1, 5))
    assert one.n_clusters_ > 100
    assert_array_equal(one.labels_, five.labels_)
    assert_array_equal(one.traces_["log_probability"], five.traces_["log_probability"])


def test_a_file_without_users_holds_only_what_newcomers_need(tmp_path):
    history = standard_data()[0]
    fit = model("cpt-v", concentration=1e3, n_sweeps=40).fit(history)
    fit.save(tmp_path / "model.nar", keep_users=False)
    loaded = nar.load(tmp_path / "model.nar")
    lone = fit.weights_ == 1 / 500
    assert lone.sum() > 1
    assert np.ptp(loaded.profiles_[lone], axis=0).max() == 0
    assert_array_equal(loaded.profiles_[~lone], fit.profiles_[~lone])
    assert len(loaded.labels_) == 0
    assert loaded._atoms.counts.size < fit._atoms.counts.size
    pd.testing.assert_frame_equal(*(x.recommend(range(5), history=history) for x in (fit, loaded)))
    means = fit.predict(0, range(40))
    top = fit.recommend(0, n=40, by="rating")
    assert_allclose(top["score"], means[top["item"]])
    assert fit.recommend(0, n=3, by="rating")["item"].tolist() == top["item"][:3].tolist()


def test_clusters_that_outgrow_memory_are_refused(monkeypatch):
    monkeypatch.setattr(_sampling, "memory_limit", lambda: 1e6)
    with pytest.raises(MemoryError, match="lower concentration"):
        model(concentration=1e9).fit(standard_data()[0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("selection", "logit-vd"),
        ("concentration", 0),
        ("prior_count", 0),
        ("n_leans", 0),
        ("n_sweeps", 0),
        ("burn_in", 20),
        ("n_chains", 1.5),
        ("n_initial_clusters", 0),
        ("n_split_merge", -1),
        ("max_samples", 0),
        ("max_megabytes", 0),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        model().set_params(**{name: value}).fit(standard_data()[0])


@pytest.mark.parametrize("name", ["offsets", "masses", "counts", "response", "members"])
def test_altered_arrays_are_refused(name):
    fit = model("cpt-v", n_sweeps=4).fit(standard_data()[0])
    if name == "members":
        fit._user_states += 10_000
    else:
        vars(fit._atoms)[name] = getattr(fit._atoms, name)[:-1]
    with pytest.raises(ValueError, match=r"shape|range|levels|clusters"):
        fit.predict([0], [0])


def test_splits_find_every_group_of_sparse_ratings_under_selection():
    chosen, _ = nar.simulate_ratings(1000, 60, random_state=0)
    fit = model("cpt-v", n_sweeps=300, n_initial_clusters=1, n_chains=3).fit(chosen)
    assert (fit.traces_["n_clusters"][:, -1] >= 5).all()
