from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import notatrandom as nar
from notatrandom.ratings._ordinal._cross_fitting import gather_evidence
from notatrandom.ratings._response import fit_responses
from notatrandom.ratings._tilt import TiltEstimate, anchored_tilt, tilt_basis, tilted
from notatrandom.ratings._tilt._moments import rise_and_bend
from tests.reference import tilt as twin


@cache
def world(rise, bend=0.0, uneven=0.8, generous=0.0, shape=(500, 40), n_levels=5, seed=0):
    """Chosen ratings under a known tilt, and a frame of all the others."""
    rng, (n_users, n_items) = np.random.default_rng(seed), shape
    biases = rng.normal(0, 0.5, (n_users, 1))
    tastes = rng.normal(0, 0.7, (n_users, 2)) @ rng.normal(0, 0.8, (2, n_items))
    liking = rng.normal(biases + rng.normal(0, 0.5, n_items) + tastes, 0.7).ravel()
    levels = np.digitize(liking, np.quantile(liking, np.arange(1, n_levels) / n_levels))
    activity = rng.normal(generous * biases, uneven) + rng.normal(0, uneven, n_items)
    log_odds = (tilt_basis(n_levels) @ [rise, bend])[levels] + activity.ravel() - 1.3
    rated = rng.random(len(levels)) < expit(log_odds)
    users, items = np.divmod(np.arange(len(levels)), n_items)
    table = pd.DataFrame({"user": users, "item": items, "rating": levels + 1})
    declared = {"users": range(n_users), "items": range(n_items), "scale": range(1, n_levels + 1)}
    return nar.Ratings(table[rated], **declared), table[~rated]


@cache
def fitted(rise, tilt="auto", **settings):
    model = nar.OrdinalFactors(4, tilt=tilt, n_sweeps=80, random_state=0)
    return model.fit(world(rise, **settings)[0])


def evidence_of(chosen):
    cells = chosen._cells
    return gather_evidence(lambda f: [f(cells, 1)], fit_responses(cells, 0, 1), 0, 1)[0]


def test_the_moment_conditions_match_the_twin(core):
    cells, rng = evidence_of(world(2.0)[0]), np.random.default_rng(0)
    sides = [
        (rng.normal(size=len(counts)), rng.normal(size=(len(counts), 6)))
        for counts in (cells.user_counts, cells.item_counts)
    ]
    tilt = rng.uniform(0.3, 3, 5), cells.basis, 0.7
    arrays = list(vars(cells).values())[:7]
    found = core.tilt.moments(*arrays, *(core.tilt.Terms(*side) for side in sides), *tilt, 2)
    for name, expected in twin.moments(cells, *sides, *tilt).items():
        assert_allclose(found[name], expected, rtol=1e-6, atol=1e-6)


def test_a_known_tilt_is_recovered_with_honest_standard_errors():
    errors = []
    for seed in range(8):
        cautious, full = rise_and_bend(evidence_of(world(2.5, 4.0, seed=seed)[0]), 1)
        assert 0 < cautious.effects[0] < full.effects[0]
        errors.append((full.effects - [2.5, 4.0]) / np.sqrt(np.diag(full.covariance)))
    assert np.mean(np.abs(errors) < 1.96) > 0.85
    assert 0.4 < np.sqrt(np.mean(np.square(errors))) < 1.5


@pytest.mark.parametrize("settings", [{}, {"generous": 2.0}, {"shape": (12, 8)}])
def test_with_no_evidence_of_a_tilt_predictions_stay_where_they_were(settings):
    assert abs(fitted(0.0, **settings).tilt_.loc["used", "shift"]) < 0.08


@pytest.mark.parametrize("seed", [2, 5, 7])
def test_a_search_that_drifts_on_a_few_hundred_ratings_leaves_no_tilt(seed):
    used = fitted(0.0, shape=(60, 20), seed=seed).tilt_.loc["used"]
    assert abs(used["shift"]) < min(0.2, used["shift_se"])


def test_the_range_is_open_for_a_lone_user_and_closed_when_every_pair_is_rated():
    frame = pd.DataFrame({"user": 0, "item": range(5), "rating": range(1, 6)})
    lone = nar.OrdinalFactors(n_sweeps=5).fit(nar.Ratings(frame, items=range(20)))
    assert lone.tilt_.loc["used", "shift_se"] > 1
    assert lone.random_ratings_needed(1e-200) == 15
    assert nar.OrdinalFactors(n_sweeps=5).fit(frame).random_ratings_needed(0.1) == 0


def test_with_no_burn_in_random_ratings_leave_the_predictions_of_chosen_ones_alone():
    chosen, random = nar.simulate_ratings(300, 30, random_state=0)
    frame = chosen.to_frame()
    means = [
        nar.OrdinalFactors(2, tilt="off", n_sweeps=40, burn_in=burn_in, random_state=0)
        .fit(chosen, random_ratings=random)
        .predict(frame["user"], frame["item"], given="rated")
        .mean()
        for burn_in in (0, 20)
    ]
    assert means[0] == pytest.approx(means[1], abs=0.08)


@pytest.mark.parametrize("rise", [3.0, -3.0])
def test_the_default_corrects_the_hidden_ratings_and_leaves_the_chosen_ones_alone(rise):
    hidden, models = world(rise)[1], [fitted(rise, tilt) for tilt in ("off", "cautious", "auto")]
    off, cautious, auto = (nar.evaluate(model, hidden)["mse"] for model in models)
    assert auto < cautious < off - 0.05
    assert_array_equal(*(model.predict(0, range(40), given="rated") for model in models[::2]))
    shifts = models[2].tilt_["shift"] * -np.sign(rise)
    assert 0 < shifts["cautious"] < shifts["used"] < shifts["full"]
    assert not models[0].tilt_.to_numpy().any()
    assert_array_equal(*(models[0].predict(0, range(40), given=x) for x in ("rated", "unrated")))


@pytest.mark.parametrize("n_levels", [2, 41])
def test_a_coarse_or_a_fine_scale_has_its_tilt_found(n_levels):
    full = fitted(2.0, n_levels=n_levels).tilt_.loc["full"]
    assert abs(full["rise"] - 2) < 3 * full["rise_se"] < 2


def test_random_ratings_recover_a_tilt_of_any_shape_and_overrule_a_wrong_guess():
    rng = np.random.default_rng(0)
    rated = softmax(rng.normal(0, 1.5, (20_000, 5)), axis=1)
    sigma = np.array([-1, -0.8, 0, 0.3, 1.5])
    levels = (tilted(rated, sigma).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    for guess in (None, TiltEstimate(-sigma, np.zeros((5, 5)))):
        found = anchored_tilt(rated, levels, np.arange(20_000), guess)
        assert_allclose(found.effects, sigma, atol=0.07)


def test_a_few_random_ratings_do_no_harm_and_the_number_asked_for_narrows_the_range():
    (chosen, hidden), alone = world(3.0), fitted(3.0)
    rated, values = (
        alone.predict_proba(hidden["user"], hidden["item"], given="rated"),
        hidden["rating"].to_numpy(),
    )
    errors = []
    for few in np.random.default_rng(0).integers(len(hidden), size=(30, 10)):
        tilt = alone._tilt.anchored(rated[few], values[few] - 1, np.arange(10)).used
        errors.append(np.mean((tilted(rated, tilt.effects) @ alone.scale_ - values) ** 2))
    assert np.mean(errors) < nar.evaluate(alone, hidden)["mse"] + 0.01
    assert alone.random_ratings_needed(5) == 0
    asked = hidden.sample(alone.random_ratings_needed(0.15), random_state=0)
    narrowed = nar.OrdinalFactors(4, n_sweeps=80, random_state=0).fit(chosen, random_ratings=asked)
    assert 0.1 < 3.92 * narrowed.tilt_.loc["used", "shift_se"] < 0.18
    with pytest.raises(ValueError, match="tilt="):
        fitted(3.0, "off").random_ratings_needed(0.1)


def test_one_random_rating_does_not_swing_a_tilt_that_nothing_else_shows():
    unknown = TiltEstimate(np.zeros(2), np.diag([9.0, 64])).mapped(tilt_basis(5))
    rated = np.full((1, 5), 0.2)
    tilt = anchored_tilt(rated, np.array([0]), np.array([0]), unknown)
    assert 0 < (rated - tilted(rated, tilt.effects))[0] @ np.arange(5) < 0.25


def test_scores_point_to_given_rated_when_the_test_looks_chosen():
    train, test = world(3.0)[0].split(0.2, random_state=0)
    model = nar.OrdinalFactors(4, n_sweeps=40, random_state=0).fit(train)
    for score in (model.score, lambda ratings, **given: nar.evaluate(model, ratings, **given)):
        with pytest.warns(nar.SelectionWarning, match="given=.rated"):
            score(test)
        score(test, given="unrated")
        score(world(3.0)[1])


def always_four(users, items):
    return np.full(len(users), 4.0)


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), (lambda a, b: abs(a - b), 1)])
def test_errors_over_all_pairs_are_estimated_from_chosen_ratings(loss, power):
    chosen, hidden = world(3.0, uneven=0.0)
    truth = np.mean(np.abs(pd.concat([chosen.to_frame(), hidden])["rating"] - 4) ** power)
    train, test = chosen.split(0.3, random_state=0)
    model = nar.OrdinalFactors(4, n_sweeps=60, random_state=0).fit(train)
    for table in (
        nar.estimate_error(always_four, test, loss=loss, model=model),
        nar.estimate_error(always_four, test, hidden[::20], loss=loss, model=model),
        *([nar.estimate_error(always_four, chosen)] if power == 2 else []),
    ):
        misses = (table["estimate"] - truth).abs()
        assert (misses.drop("naive") < misses["naive"] / 2.5).all()
        assert (misses < 2 * table["std_error"])[["direct", "doubly robust"]].all()


@pytest.mark.parametrize(
    ("predict", "settings", "message"),
    [
        (4.0, {}, "function of users and items"),
        (lambda users, items: [1, 2], {}, "2 finite numbers for"),
        (lambda users, items: np.full(len(users), np.nan), {}, "0 finite numbers"),
        (lambda users, items: ["good"] * len(users), {}, "predict returned something other"),
        (always_four, {"loss": "hinge"}, "loss"),
        (always_four, {"loss": lambda a, b: np.mean(abs(a - b))}, "not their mean"),
        (always_four, {"loss": lambda a, b: np.where(a > b, np.inf, 0)}, "finite numbers"),
    ],
)
def test_a_bad_predictor_or_loss_is_named(predict, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nar.estimate_error(predict, world(3.0)[0], model=fitted(3.0), **settings)


def test_too_few_ratings_for_an_error_or_for_a_standard_error_are_named():
    frame = pd.DataFrame({"user": 0, "item": range(2), "rating": [2, 5]})
    with pytest.raises(ValueError, match="too few"):
        nar.estimate_error(always_four, nar.Ratings(frame[:1], scale=range(1, 6)))
    with pytest.warns(nar.DataWarning, match="only 1 user"):
        nar.estimate_error(always_four, frame, model=fitted(3.0))
    with pytest.warns(nar.DataWarning, match="only 1 user"):
        nar.selection_effect(world(3.0)[0], world(3.0)[1][:2])


def test_an_ensemble_as_referee_has_the_doubt_of_its_tilt():
    chosen, factors = world(3.0)[0], nar.OrdinalFactors(2, n_sweeps=10, random_state=0)
    blend = nar.RatingEnsemble({"factors": factors}, n_folds=2).fit(chosen)
    tables = (
        nar.estimate_error(always_four, chosen, model=model)
        for model in (blend, blend.models_["factors"])
    )
    assert_allclose(*tables)


def test_reports_with_no_random_ratings_cover_the_truth():
    chosen, hidden = world(3.0)
    truth = pd.concat([chosen.to_frame(), hidden]).groupby("item")["rating"].mean()
    table = nar.item_averages(chosen)
    assert truth.between(table["lower"], table["upper"]).mean() > 0.85
    errors = table[["average", "observed"]].sub(truth, axis=0).abs().mean()
    assert errors["average"] < errors["observed"] / 2
    effect = nar.selection_effect(chosen).loc["mean"]
    difference = chosen.to_frame()["rating"].mean() - hidden["rating"].mean()
    assert 0 < effect["lower"] < difference < effect["upper"]


def test_the_ensemble_and_compare_correct_models_that_ignore_selection():
    chosen, hidden = world(3.0, uneven=0.0)
    models = {
        "factors": nar.OrdinalFactors(1, n_sweeps=20),
        "mixture": nar.MultinomialMixture(8, selection="ignore"),
    }
    blend = nar.RatingEnsemble(models, random_state=0).fit(chosen)
    assert blend.weights_["mixture"] > 0.1
    assert abs(np.mean(blend.predict(hidden["user"], hidden["item"]) - hidden["rating"])) < 0.2
    with pytest.warns(nar.SelectionWarning, match="corrected_mse"):
        table = nar.compare(chosen, models=models)
    assert table.loc["mixture", "corrected_mse"] > table.loc["mixture", "mse"] + 0.3
