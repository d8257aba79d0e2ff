"""What `ConditionalRBM` does beyond the behavioural suite."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import notatrandom as nar
from tests.ratings.cases import standard_data


def fit(n_hidden=4, **settings):
    chosen, anchor, _ = standard_data()
    model = nar.ConditionalRBM(n_hidden, random_state=0, **{"selection": "e-v", **settings})
    return model.fit(chosen, random_ratings=anchor)


def test_e_v_needs_random_ratings():
    chosen = standard_data()[0]
    with pytest.raises(ValueError, match="'e-v' needs random_ratings"):
        nar.ConditionalRBM(selection="e-v").fit(chosen)
    model = nar.ConditionalRBM(2, random_state=0).fit(chosen)
    assert (model.selection_, model.anchored_) == ("tilt", False)


def test_the_tilt_is_the_log_odds_against_being_rated():
    model = fit()
    assert (model.selection_, model.anchored_) == ("e-v", True)
    response = np.array([0.1, 0.15, 0.3, 0.5, 0.7])
    assert np.ptp(model.value_effects_ + np.log((1 - response) / response)) < 0.7  # of a range of 3


def test_ignoring_selection_takes_random_ratings_as_ordinary_values():
    chosen, anchor, _ = standard_data()
    pooled = nar.Ratings(pd.concat([chosen.to_frame(), anchor.to_frame()]), users=chosen.users)
    model = fit(selection="ignore")
    expected = nar.ConditionalRBM(4, selection="ignore", random_state=0).fit(pooled)
    assert_array_equal(model.components_, expected.components_)
    assert not model.value_effects_.any()


@pytest.mark.parametrize("n_hidden", [4, 40])
def test_the_attributes_give_the_predictions_by_free_energy(core, n_hidden):
    model = fit(n_hidden, max_iter=8, early_stopping=False)
    history = pd.DataFrame({"user": -1, "item": [0, 5, 9], "rating": [1, 5, 4]})
    inputs = model.intercept_hidden_ + model.components_[:, [0, 5, 9], [0, 4, 3]].sum(axis=1)
    logits = np.logaddexp(0, inputs[:, None, None] + model.components_).sum(axis=0)
    for given, tilt in (("rated", 0), ("unrated", -model.value_effects_)):
        assert_allclose(
            model.predict_proba(-1, range(40), given=given, history=history),
            softmax(logits + model.intercept_visible_ + tilt, axis=1),
            atol=1e-5,
        )


def test_any_mixes_the_two_predictions_by_the_response_rate():
    model, chosen = fit(), standard_data()[0].to_frame()
    users, items = np.repeat(np.arange(500), 40), np.tile(np.arange(40), 500)
    unrated, either, rated = (
        model.predict(users, items, given=given).reshape(500, 40)
        for given in ("unrated", "any", "rated")
    )
    rates = (either - unrated) / (rated - unrated)
    assert rates.mean() == pytest.approx(len(chosen) / rates.size, abs=0.01)
    for axis, name in ((1, "user"), (0, "item")):
        assert np.corrcoef(rates.mean(axis=axis), np.bincount(chosen[name]))[0, 1] > 0.9


def test_it_stops_when_held_out_ratings_stop_improving():
    model = fit(n_iter_no_change=6)
    trace = model.objective_trace_
    assert model.converged_
    assert len(trace) == model.n_iter_ < model.max_iter
    assert trace[0] + 0.1 < trace[-7]
    assert trace[-6:].max() < trace[-7] + 1e-3


def test_running_out_of_epochs_warns_only_with_early_stopping():
    with pytest.warns(nar.ConvergenceWarning, match=r"Raise max_iter\."):
        assert not fit(max_iter=3).converged_
    assert fit(max_iter=70, early_stopping=False).n_iter_ == 70
    assert fit(callback=lambda epoch, _: epoch == 4).n_iter_ == 4


def test_early_stopping_does_not_waste_the_held_out_ratings():
    """Each of these items has one rating, which is held out half of the time."""
    rare = pd.DataFrame({"user": np.arange(30), "item": 100 + np.arange(30), "rating": 1})
    train = pd.concat([standard_data()[0].to_frame(), rare])
    model = nar.ConditionalRBM(2, selection="ignore", validation_fraction=0.5, random_state=0)
    model.fit(nar.Ratings(train, items=[*range(40), *range(100, 131)]))
    means = model.predict(0, range(100, 131))
    assert (means[:-1] < means[-1]).all()


@pytest.mark.parametrize(
    "setting",
    [
        {"n_hidden": 0},
        {"selection": "cpt-v"},
        {"cd_steps": 0},
        {"learning_rate": 0},
        {"momentum": 1},
        {"weight_decay": -1},
        {"batch_size": "large"},
        {"max_iter": 0},
        {"validation_fraction": 1},
        {"n_iter_no_change": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fit(**setting)


def test_a_size_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="Lower n_hidden"):
        fit(10**12)
