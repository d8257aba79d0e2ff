import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from notatrandom._persist.migrations.ordinal import _low_rank
from notatrandom._persist.state import build
from notatrandom.ratings._ensemble import stacking_weights
from notatrandom.ratings._ordinal._gibbs import Gibbs
from notatrandom.ratings._ordinal._posterior import Posterior, RowMoments
from notatrandom.ratings._selection import tilted
from tests.ratings.cases import standard_data


def model(**settings):
    return nar.OrdinalFactors(2, **{"n_sweeps": 100, "random_state": 0, **settings})


def two_camps(rng, rate_own, rate_other):
    """Two camps of users and of items, where users like their own. The seen and unseen cells."""
    users, items = np.divmod(np.arange(400 * 40), 40)
    own = users % 2 == items % 2
    liking = np.where(own, 3.8, 2.2) + rng.normal(0, 1, len(own))
    table = pd.DataFrame({"user": users, "item": items, "rating": liking.round().clip(1, 5)})
    seen = rng.random(len(own)) < np.where(own, rate_own, rate_other)
    return nar.Ratings(table[seen], users=range(400)), table[~seen]


def test_the_pattern_says_what_users_like():
    train, rest = two_camps(np.random.default_rng(0), 0.3, 0.02)
    errors = [nar.evaluate(model(selection=s).fit(train), rest)["mse"] for s in ("auto", "ignore")]
    assert errors[0] < errors[1] - 0.1


def test_side_features_help_and_are_matched_by_id():
    train, rest = two_camps(np.random.default_rng(0), 0.04, 0.04)
    camps = pd.DataFrame({"camp": ["even", "odd"] * 200, "noise": [np.nan, 1, 2, 3] * 100})
    sides = np.arange(40.0)[:, None] % 2
    informed = model().fit(train, user_features=camps, item_features=sides)
    assert nar.evaluate(informed, rest)["mse"] < nar.evaluate(model().fit(train), rest)["mse"] - 0.3
    shuffled = camps.rename_axis("user").reset_index().iloc[::-1].reset_index(drop=True)
    again = model().fit(train, user_features=shuffled, item_features=sides)
    assert_array_equal(again.predict(0, range(40)), informed.predict(0, range(40)))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones((3, 2)), "3 rows for 500 users"),
        (pd.DataFrame({"age": [1, 2]}, ["0", "1"]), "none of the users.*Type mismatch"),
        (pd.DataFrame({"age": [1, 2]}, [4, 4]), "user 4 twice"),
    ],
)
def test_features_that_do_not_match_the_users_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        model().fit(standard_data()[0], user_features=features)


def test_unrated_predictions_are_the_rated_ones_tilted():
    chosen, anchor, _ = standard_data()
    fitted = model().fit(chosen, random_ratings=anchor)
    rated, unrated = (fitted.predict_proba(0, range(40), given=g) for g in ("rated", "unrated"))
    assert_allclose(unrated, tilted(rated, fitted.value_effects_))
    assert (np.diff(fitted.value_effects_) > 0).all()


def test_the_states_that_are_averaged_and_their_memory_can_be_bounded():
    train = standard_data()[0]
    whole = model(n_chains=2).fit(train)
    assert (whole.n_samples_, whole.traces_["log_likelihood"].shape) == (160, (2, 100))
    assert model(n_chains=2, max_samples=30).fit(train).n_samples_ == 30
    sizes = [
        nar.OrdinalFactors(8, n_sweeps=60, max_megabytes=most, random_state=0).fit(train)
        for most in (0.001, 256)
    ]
    assert sizes[0].user_vectors_.shape[1] == 8 + 2 < sizes[1].user_vectors_.shape[1]


def test_by_default_the_chains_stop_once_predictions_have_settled():
    train, rest = two_camps(np.random.default_rng(0), 0.9, 0.9)
    settled, long = (model(n_sweeps=n).fit(train) for n in (None, 700))
    assert settled.burn_in_ < settled.n_sweeps_ < 400
    assert long.n_sweeps_ == 700
    pairs = rest["user"], rest["item"]
    assert np.mean((settled.predict(*pairs) - long.predict(*pairs)) ** 2) < 0.002


def test_a_run_that_a_callback_ends_still_predicts():
    chosen, anchor, _ = standard_data()
    fitted = model(callback=lambda sweep, _: sweep == 3).fit(chosen, random_ratings=anchor)
    assert fitted.n_samples_ == 1
    assert_allclose(fitted.predict_proba(0, range(40)).sum(axis=1), 1)


def test_stacking_finds_the_mixture_that_made_the_data():
    rng = np.random.default_rng(0)
    experts = rng.dirichlet(np.full(5, 0.5), (3, 20_000))
    truth = 0.7 * experts[0] + 0.3 * experts[1]
    levels = (truth.cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    weights = stacking_weights(experts[:, np.arange(20_000), levels])
    assert_allclose(weights, [0.7, 0.3, 0], atol=0.02)
    assert weights[2] == 0


@pytest.mark.parametrize("max_ratings", [10**6, 3000])
def test_the_ensemble_weights_the_model_that_corrects_for_selection(max_ratings):
    chosen, anchor, test = standard_data()
    models = {name: nar.MultinomialMixture(3, selection=name) for name in ("ignore", "cpt-v")}
    blend = nar.RatingEnsemble(models, max_ratings=max_ratings, random_state=0)
    blend.fit(chosen, random_ratings=anchor)
    assert blend.weights_["cpt-v"] > 0.75
    assert blend.weights_.sum() == pytest.approx(1)
    assert blend.score(test) > blend.log_scores_["cpt-v"] - 0.05 > blend.log_scores_["ignore"]
    assert blend.set_params(n_jobs=3).models_["cpt-v"].n_jobs == 3
    assert not hasattr(models["cpt-v"], "weights_")


def test_the_ensembles_tilt_reaches_its_models():
    chosen, _ = nar.simulate_ratings(60, 20, random_state=0)
    untilted = nar.RatingEnsemble({"factors": model()}, tilt="off", random_state=0).fit(chosen)
    assert not untilted.value_effects_.any()
    blend = nar.RatingEnsemble(random_state=0).fit(chosen)
    assert list(blend.weights_.index) == ["ordinal factors", "RBM", "mixture"]


def test_a_compact_model_is_smaller_and_answers_nearly_the_same(tmp_path):
    train, rest = two_camps(np.random.default_rng(0), 0.5, 0.5)
    whole = nar.OrdinalFactors(16, n_sweeps=200, random_state=0).fit(train)
    small, pairs = whole.compact(), (rest["user"], rest["item"])
    assert small.user_vectors_.shape[1] < 0.7 * whole.user_vectors_.shape[1]
    assert np.std(small.predict(*pairs) - whole.predict(*pairs)) < 0.03
    assert_array_equal(small.compact().user_vectors_, small.user_vectors_)
    for name, one in (("whole", whole), ("small", small)):
        one.save(tmp_path / name)
    saved = (tmp_path / "whole").stat().st_size - (tmp_path / "small").stat().st_size
    assert saved > 0.6 * whole._user_states.means.nbytes
    assert_array_equal(nar.load(tmp_path / "small").predict(*pairs), small.predict(*pairs))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_estimate_of_memory_is_close_to_the_peak():
    """In a process of its own, since the core's memory shows only in the resident set."""
    script = """
import notatrandom as nar
from bench.loaders.ratings import synthetic
from bench.speed.timing import peak_bytes
from notatrandom.ratings._ordinal import _model

_model.check_memory = lambda n_bytes, *_: estimates.append(n_bytes)
for shape in (100, 50, 10), (50_000, 200, 2), (1000, 20_000, 40), (6000, 1000, 300):
    ratings, estimates = nar.Ratings(synthetic(*shape)), []
    model = nar.OrdinalFactors(n_sweeps=2, tilt="off", n_jobs=1)
    print(peak_bytes(lambda: model.fit(ratings)) / estimates[0])
"""
    root = Path(__file__).parents[2]
    ratios = subprocess.check_output([sys.executable, "-c", script], cwd=root).split()
    assert_allclose(np.array(ratios[1:], float), 0.9, atol=0.4)


def test_samples_of_format_1_become_a_posterior_that_folds_users_in(monkeypatch):
    train, rest = two_camps(np.random.default_rng(0), 0.3, 0.3)
    states, sweep = [], Gibbs.sweep

    def recording(gibbs, chain, *arguments):
        log_likelihood, whole = sweep(gibbs, chain, *arguments), gibbs.users.whole(chain)
        users = np.column_stack([whole.users.vectors, np.sqrt(whole.tau)])
        parts = whole.items.vectors, whole.cuts, whole.users.coefficients, whole.users.precisions
        states.append([np.float32(x).copy() for x in (users, *parts, whole.noise_prior)])
        return log_likelihood

    monkeypatch.setattr(Gibbs, "sweep", recording)
    fitted = model(selection="ignore", n_sweeps=200).fit(train)
    users, *others = (np.stack(x, axis=-1) for x in zip(*states[40::3], strict=True))
    names = "items", "cuts", "user_coefficients", "user_precisions", "noise_prior"
    samples, pairs = dict(zip(names, others, strict=True)), (rest["user"], rest["item"])
    expected = fitted.predict(*pairs), fitted.predict(*pairs, history=train)
    fitted = copy.copy(fitted)  # without its caches
    fitted._posterior = build(_low_rank(samples, users[:0], np.ones(41))[0], Posterior)
    fitted._user_states = build(_low_rank(samples, users, np.ones(41))[1], RowMoments)
    found = fitted.predict(*pairs), fitted.predict(*pairs, history=train)
    assert np.sqrt(np.mean(np.subtract(found, expected) ** 2, axis=1)).max() < 0.08
