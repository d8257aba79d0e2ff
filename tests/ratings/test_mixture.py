import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from bench.loaders import ratings as real
from tests.ratings.cases import standard_data

MU = [0.1, 0.15, 0.3, 0.5, 0.7]


def fit(selection, train=None, anchor=None, **settings):
    settings = {"n_components": 3, "random_state": 0, **settings}
    train = standard_data()[0] if train is None else train
    return nar.MultinomialMixture(selection=selection, **settings).fit(train, random_ratings=anchor)


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("selection", ["ignore", "cpt-v", "logit-vd"])
def test_the_objective_never_falls(core, selection, anchored, accelerate):
    chosen, anchor, _ = standard_data()
    train = chosen.split(0.2, random_state=0)[0]
    settings = {"n_components": 6, "tol": 0, "max_iter": 60, "accelerate": accelerate}
    model = fit(selection, train, anchor if anchored else None, **settings)
    trace = model.objective_trace_
    assert len(trace) == model.n_iter_ == 60
    assert trace[-1] > trace[0]
    assert (np.diff(trace) >= -1e-7 * np.abs(trace[1:])).all()


def test_acceleration_needs_fewer_passes():
    chosen, _ = nar.simulate_ratings(2000, 10, response_probabilities=MU, random_state=0)
    plain = fit("cpt-v", chosen, accelerate=False, n_components=5)
    fast = fit("cpt-v", chosen, tol=0, max_iter=plain.n_iter_ // 2, n_components=5)
    assert fast.objective_trace_[-1] >= plain.objective_trace_[-1]


def test_cpt_v_finds_the_selection_with_no_anchor():
    assert_allclose(fit("cpt-v").response_probabilities_, MU, atol=0.05)


def test_cpt_v_plus_holds_mu_where_the_random_ratings_put_it():
    chosen, anchor, _ = standard_data()
    given, asked = (np.bincount(x.to_frame()["rating"])[1:] + 1 for x in (chosen, anchor))
    rate = len(chosen) / (500 * 40)
    joint = rate * given / given.sum()
    expected = joint / (joint + (1 - rate) * asked / asked.sum())
    model = fit("cpt-v", anchor=anchor)
    assert (model.selection_, model.anchored_) == ("cpt-v", True)
    assert_allclose(model.response_probabilities_, expected)


def test_a_random_rating_of_a_chosen_pair_is_that_chosen_cell():
    chosen, anchor, _ = standard_data()
    repeats = chosen.to_frame().head(300).assign(rating=1)
    padded = fit("auto", anchor=pd.concat([anchor.to_frame(), repeats]))
    assert_array_equal(padded.profiles_, fit("auto", anchor=anchor).profiles_)
    with pytest.warns(nar.DataWarning, match="says nothing about selection"):
        assert not fit("cpt-v", anchor=repeats).anchored_


@pytest.mark.parametrize("anchored", [False, True])
def test_logit_vd_separates_popularity_from_value(anchored):
    chosen, random = nar.simulate_ratings(
        2000, 40, response_probabilities=MU, popularity_spread=0.7, n_components=3, random_state=0
    )
    model = fit("logit-vd", chosen, random if anchored else None)
    truth = np.log(np.divide(MU, np.subtract(1, MU)))
    assert_allclose(np.diff(model.value_effects_), np.diff(truth), atol=0.15 if anchored else 0.35)
    assert 0.5 < model.item_effects_.std() < 0.9
    assert model.response_probabilities_.shape == (40, 5)


def test_auto_is_the_tilt_and_says_how_likely_each_value_is_to_be_rated():
    model = fit("auto")
    assert model.selection_ == "tilt"
    assert_allclose(model.response_probabilities_, [0.1, 0.15, 0.3, 0.5, 0.7], atol=0.08)
    assert not hasattr(fit("ignore"), "response_probabilities_")


def test_ignoring_selection_treats_random_ratings_as_ordinary():
    chosen, anchor, _ = standard_data()
    pooled = fit(
        "ignore", nar.Ratings(pd.concat([chosen.to_frame(), anchor.to_frame()]), users=chosen.users)
    )
    assert_allclose(fit("ignore", anchor=anchor).profiles_, pooled.profiles_, rtol=1e-9)


def test_unexplained_popularity_contradicts_cpt_v():
    chosen, _ = nar.simulate_ratings(800, 40, popularity_spread=1.0, random_state=0)
    with pytest.warns(nar.SelectionWarning, match="contradict.*popularity"):
        fit("cpt-v", chosen, tol=1e-5)


def test_a_fixed_number_of_ratings_each_contradicts_logit_vd():
    quota = standard_data()[0].to_frame().sample(frac=1, random_state=0).groupby("user").head(6)
    with pytest.warns(nar.SelectionWarning, match="contradict.*numbers of ratings"):
        fit("logit-vd", quota, tol=1e-5)


@pytest.mark.parametrize("selection", ["cpt-v", "logit-vd"])
def test_items_that_are_all_alike_barely_identify_selection(selection):
    rng = np.random.default_rng(0)
    table = rng.integers(1, 6, (1000, 20)).astype(float)
    table[rng.random(table.shape) > table / 6] = np.nan
    with pytest.warns(nar.SelectionWarning, match="barely identify"):
        fit(selection, nar.Ratings.from_matrix(table), tol=1e-5)


def test_restarts_keep_the_best_run():
    objectives = [fit("ignore", n_components=8, n_init=n).objective_trace_[-1] for n in (1, 6)]
    assert objectives[1] > objectives[0]


def test_a_warm_start_goes_on_from_the_last_fit():
    settings = {"tol": 0, "accelerate": False, "n_components": 6}
    model = fit("cpt-v", max_iter=10, warm_start=True, **settings).fit(standard_data()[0])
    assert_array_equal(model.profiles_, fit("cpt-v", max_iter=20, **settings).profiles_)
    with pytest.raises(ValueError, match="warm_start needs"):
        model.set_params(n_components=2).fit(standard_data()[0])


def test_running_out_of_iterations_warns():
    with pytest.warns(nar.ConvergenceWarning, match="Raise max_iter"):
        assert not fit("ignore", max_iter=2).converged_


def test_a_callback_sees_each_pass_and_can_stop_the_run(capsys):
    seen = []
    model = fit("ignore", verbose=True, callback=lambda *step: seen.append(step) or len(seen) == 4)
    assert seen == list(enumerate(model.objective_trace_, start=1))
    assert model.n_iter_ == 4
    assert "MultinomialMixture" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"prior_count": 0},
        {"tol": -1},
        {"max_iter": 1.5},
        {"random_state": "a"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fit("ignore", **setting)


def test_a_size_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"would need about [\d,.]+ GB"):
        fit("ignore", n_components=10**9)


def test_on_jester_cpt_v_recovers_the_hidden_ratings(data_folder):
    kept, hidden = real.jester(data_folder, 0.2)
    model = fit("cpt-v", nar.Ratings(kept, users=range(real.JESTER_USERS)), n_components=10)
    assert nar.evaluate(model, hidden)["mae"] <= 0.85
    assert_allclose(model.response_probabilities_, real.jester_response(0.2), atol=0.08)
