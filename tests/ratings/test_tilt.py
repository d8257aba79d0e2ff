import tracemalloc
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import notatrandom as nar
from notatrandom.ratings._selection import Evidence, tilt_basis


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


def squared_error(model, hidden):
    return nar.evaluate(model, hidden, given="unrated")["mse"]


def quick(**settings):
    return nar.MultinomialMixture(4, tol=1e-4, random_state=0, **settings)


def test_a_known_tilt_lies_within_its_posterior():
    tables = [quick().fit(world(2.5, 4.0, seed=seed)[0]).tilt_.loc["used"] for seed in range(5)]
    found = pd.DataFrame(tables)
    assert_allclose(found[["rise", "bend"]].mean(), [2.5, 4.0], rtol=0.25)
    assert (abs(found["rise"] - 2.5) < 2 * found["rise_se"]).all()
    assert (found["rise_se"] < 0.7).all()


@pytest.mark.parametrize("settings", [{}, {"generous": 2.0}])
def test_with_no_selection_on_the_value_predictions_stay_where_they_were(settings):
    assert abs(fitted(0.0, **settings).tilt_.loc["used", "shift"]) < 0.1


def test_a_reversed_scale_mirrors_the_answers():
    frame = world(2.0, 3.0)[0].to_frame()
    up, down = (quick().fit(x) for x in (frame, frame.assign(rating=6 - frame["rating"])))
    assert_allclose(up.value_effects_, down.value_effects_[::-1], atol=1e-3)
    assert_allclose(up.unrated_mean_, 6 - down.unrated_mean_.iloc[[0, 2, 1]], atol=0.05)


@pytest.mark.parametrize(
    "make", [quick, partial(nar.DirichletProcessMixture, n_sweeps=30), nar.ConditionalRBM]
)
def test_every_model_has_the_same_tilt_and_beats_a_constant(make):
    chosen, hidden = world(3.0)
    model = make().set_params(random_state=0).fit(chosen)
    assert_allclose(model.value_effects_, quick().fit(chosen).value_effects_)
    assert squared_error(model, hidden) < 0.8 * hidden["rating"].var()
    assert model.unrated_mean_["lower"] < hidden["rating"].mean() < model.unrated_mean_["upper"]
    best = model.recommend(0, 5, by="rating")
    assert_allclose(best["score"], model.predict(0, best["item"]))
    others = np.setdiff1d(hidden.query("user == 0")["item"], best["item"])
    assert model.predict(0, others).max() <= best["score"].min() + 1e-6


def one_review_each():
    rng = np.random.default_rng(0)
    stars = rng.choice(5, 1500, p=[0.15, 0.04, 0.06, 0.15, 0.6]) + 1
    return pd.DataFrame({"user": range(1500), "item": rng.integers(20, size=1500), "rating": stars})


def test_weak_evidence_leaves_a_wide_interval_and_says_what_would_settle_it():
    with pytest.warns(nar.SelectionWarning, match=r"largely on the prior.*About \d\d ratings"):
        model = quick().fit(one_review_each())
    assert np.ptp(model.unrated_mean_) > 1.5
    with pytest.warns(nar.SelectionWarning, match="exposures"):
        assert (nar.item_averages(one_review_each())["prior_share"] > 0.7).all()
    with warnings.catch_warnings(action="error"):
        quick().fit(world(3.0)[0])


def test_the_range_is_open_for_a_lone_user_and_closed_when_every_pair_is_rated():
    frame = pd.DataFrame({"user": 0, "item": range(5), "rating": range(1, 6)})
    lone = nar.OrdinalFactors(n_sweeps=5).fit(nar.Ratings(frame, items=range(20)))
    assert lone.tilt_.loc["used", "shift_se"] > 0.5
    assert lone.random_ratings_needed(1e-200) == 15
    whole = nar.OrdinalFactors(n_sweeps=5).fit(frame)
    assert whole.random_ratings_needed(0.1) == 0
    assert whole.unrated_mean_.isna().all()


def test_the_tilt_makes_no_array_of_users_by_items():
    rng = np.random.default_rng(0)
    users, items = rng.integers(100_000, size=(2, 40_000))
    frame = pd.DataFrame({"user": users, "item": items, "rating": users % 5}).drop_duplicates()
    cells = nar.Ratings(frame)._cells
    tracemalloc.start()
    Evidence.gather(lambda f: [f(cells, 1)], None, True, 0, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cells.n_users * cells.n_items / 8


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
    assert abs(full["rise"] - 2) < 2 * full["rise_se"] < 2


@pytest.mark.parametrize("tilt", ["auto", "off"])
def test_many_random_ratings_overrule_the_chosen_ones(tilt):
    chosen, hidden = world(3.0)
    # The hidden ratings are turned over, so the chosen ones point the wrong way.
    asked = hidden.assign(rating=6 - hidden["rating"]).sample(5000, random_state=0)
    estimate, lower, upper = quick(tilt=tilt).fit(chosen, random_ratings=asked).unrated_mean_
    assert estimate == pytest.approx(asked["rating"].mean(), abs=0.08)
    assert 0.02 < upper - lower < 0.2


def test_a_few_random_ratings_do_no_harm_and_the_number_asked_for_narrows_the_range():
    chosen, hidden = world(3.0)
    alone = quick().fit(chosen)
    few = (quick().fit(chosen, random_ratings=hidden.sample(10, random_state=i)) for i in range(4))
    assert np.mean([squared_error(x, hidden) for x in few]) < squared_error(alone, hidden) + 0.02
    assert alone.random_ratings_needed(5) == 0
    asked = hidden.sample(alone.random_ratings_needed(0.15), random_state=0)
    narrowed = quick().fit(chosen, random_ratings=asked)
    assert 0.1 < np.ptp(narrowed.unrated_mean_) < 0.2
    assert_array_equal(*(x.predict(0, range(40), given="rated") for x in (alone, narrowed)))
    with pytest.raises(ValueError, match="tilt="):
        fitted(3.0, "off").random_ratings_needed(0.1)


def test_a_withheld_pair_is_predicted_as_chosen():
    train, test = world(3.0)[0].split(0.2, random_state=0)
    model, frame = quick().fit(train), test.to_frame()
    pairs = frame["user"], frame["item"]
    assert_array_equal(model.predict(*pairs), model.predict(*pairs, given="rated"))
    assert model.score(test) == model.score(test, given="rated")
    unrated = partial(model.predict, given="unrated")
    assert (unrated(*pairs) < model.predict(*pairs)).all()
    # Over all pairs a predictor must not be told which were rated.
    tables = (nar.estimate_error(f, test, model=model) for f in (model.predict, unrated))
    assert_array_equal(*tables)


def test_a_split_made_elsewhere_is_noticed():
    frame, hidden = world(3.0)[0].to_frame(), world(3.0)[1]
    test = frame.sample(frac=0.1, random_state=0)
    train = nar.Ratings(frame.drop(test.index), users=range(500))
    model = nar.OrdinalFactors(4, n_sweeps=40, random_state=0).fit(train)

    def predict(pairs, **given):
        return model.predict(pairs["user"], pairs["item"], **given)

    for call in (predict, model.score, partial(nar.evaluate, model)):
        with pytest.warns(nar.SelectionWarning, match="given=.rated"):
            call(test)
        call(test, given="unrated")
        call(hidden.sample(500, random_state=0))


def test_an_update_keeps_the_tilt():
    model = quick().fit(world(3.0)[0])
    before = model.tilt_
    assert model.update({"user": [0], "item": [40], "rating": [5]}).tilt_.equals(before)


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


def test_an_ensemble_as_the_model_has_the_doubt_of_its_tilt():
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
    assert table["corrected_excess"].min() == table["corrected_excess_se"].min() == 0
    assert table.loc["best constant", "corrected_excess"] > 0
