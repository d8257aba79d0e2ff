"""What every rating model must do. A new model joins through `cases.CASES`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import notatrandom as nar
from tests.ratings.cases import CASES, fitted, standard_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning"),
    pytest.mark.filterwarnings("ignore::notatrandom.ConvergenceWarning"),
]

USERS, ITEMS = np.repeat(np.arange(30), 40), np.tile(np.arange(40), 30)


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture
def model(case):
    return fitted(case)


def ratings_of(user, items, values):
    return pd.DataFrame({"user": user, "item": items, "rating": values})


def assert_distributions(probabilities):
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-9)


@pytest.mark.parametrize("given", ["unrated", "rated", "any"])
def test_statistics_summarise_a_distribution(model, given):
    probabilities = model.predict_proba(USERS, ITEMS, given=given)
    assert probabilities.shape == (len(USERS), 5)
    assert_distributions(probabilities)
    expected = {
        "mean": probabilities @ model.scale_,
        "median": 1 + (probabilities.cumsum(axis=1) < 0.5).sum(axis=1),
        "mode": 1 + probabilities.argmax(axis=1),
    }
    for statistic, values in expected.items():
        assert_allclose(model.predict(USERS, ITEMS, statistic=statistic, given=given), values)


def test_beats_the_constant_on_held_out_chosen_ratings(case):
    chosen, anchor, _ = standard_data()
    train, test = chosen.split(0.2, random_state=0)
    scores = nar.evaluate(case.fit(train, anchor), test, given="rated")
    assert scores["mse"] < 0.75 * test.to_frame()["rating"].var()


def test_a_model_of_selection_removes_the_bias(case, model):
    test = standard_data()[2].to_frame()
    unrated, either, rated = (
        model.predict(test["user"], test["item"], given=given).mean()
        for given in ("unrated", "any", "rated")
    )
    if case.corrects:
        assert unrated < either < rated
        assert abs(unrated - test["rating"].mean()) < 0.15
    else:
        assert unrated == pytest.approx(rated) == pytest.approx(either)


def test_response_is_predicted_where_it_is_modelled(case, model):
    if not case.models_response:
        with pytest.raises(ValueError, match="does not model which pairs get rated"):
            model.predict_response(USERS, ITEMS)
        return
    rate = len(standard_data()[0]) / (500 * 40)
    responses = model.predict_response(USERS, ITEMS)
    assert ((responses > 0) & (responses < 1)).all()
    assert responses.mean() == pytest.approx(rate, abs=0.05)
    chosen = standard_data()[0].to_frame()
    popularity = chosen["item"].value_counts().sort_index()
    assert np.corrcoef(responses.reshape(30, 40).mean(axis=0), popularity)[0, 1] > 0.9


def test_a_prediction_does_not_depend_on_its_batch(model):
    together = model.predict_proba(USERS, ITEMS)
    assert_array_equal(model.predict_proba(USERS[::-7], ITEMS[::-7]), together[::-7])
    assert_array_equal(model.predict_proba(3, range(40)), together[120:160])
    assert model.predict_proba([], []).shape == (0, 5)
    history = standard_data()[0]
    assert_array_equal(
        model.predict_proba(3, range(40), history=history),
        model.predict_proba(USERS, ITEMS, history=history)[120:160],
    )


@pytest.mark.parametrize("n_jobs", [2, 5])
def test_threads_do_not_change_a_bit(case, n_jobs):
    expected = case.fit(n_jobs=1).predict_proba(USERS, ITEMS)
    assert_array_equal(case.fit(n_jobs=n_jobs).predict_proba(USERS, ITEMS), expected)


def test_row_order_does_not_matter(case, model):
    chosen, anchor = (
        part.to_frame().sample(frac=1, random_state=0) for part in standard_data()[:2]
    )
    shuffled = case.fit(nar.Ratings(chosen, users=range(499, -1, -1)), anchor)
    assert_array_equal(shuffled.predict_proba(USERS, ITEMS), model.predict_proba(USERS, ITEMS))


def test_a_visitor_with_three_ratings_gets_predictions_that_follow_them(model):
    """Visitors copy the three most telling ratings of a user, and should inherit the rest."""
    tastes = model.predict(USERS, ITEMS, given="any").reshape(30, 40)
    distances = np.abs(tastes[:, None] - tastes).sum(axis=2)
    pair = np.unravel_index(distances.argmax(), distances.shape)
    gap = tastes[pair[0]] - tastes[pair[1]]
    telling, rest = np.split(np.argsort(-np.abs(gap)), [3])
    predicted = [
        model.predict(
            "new", rest, history=ratings_of("new", telling, tastes[user, telling].round())
        )
        for user in pair
    ]
    assert np.corrcoef(predicted[0] - predicted[1], gap[rest])[0, 1] > 0.7


def test_history_replaces_what_the_model_holds_and_changes_nothing(model):
    before = model.predict_proba(USERS, ITEMS)
    history = ratings_of(0, [0, 1, 2, 3], [1, 5, 1, 5])
    during = model.predict_proba(USERS, ITEMS, history=history)
    assert_allclose(
        during[:40], model.predict_proba(-1, range(40), history=history.assign(user=-1))
    )
    assert not np.allclose(during[:40], before[:40])
    assert_array_equal(during[40:], before[40:])
    assert_array_equal(model.predict_proba(USERS, ITEMS), before)


def test_a_complete_history_is_about_as_good_as_training_on_the_user(model):
    chosen, _, test = standard_data()
    folded = nar.evaluate(model, test, history=chosen, history_complete=True)
    assert folded["mse"] < nar.evaluate(model, test)["mse"] + 0.06


def test_unknown_ids_fall_back_on_the_known_side_with_one_warning(model):
    with pytest.warns(nar.UnknownIdWarning, match="2 unknown item.*1 unknown user") as caught:
        probabilities = model.predict_proba([*range(30), *[777] * 41], [99] * 30 + [*range(40), 98])
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert_distributions(probabilities)
    assert np.ptp(probabilities[:30] @ model.scale_) > 0.01
    assert np.ptp(probabilities[30:70] @ model.scale_) > 0.3


def test_an_id_of_the_wrong_type_is_pointed_out(model):
    with pytest.warns(nar.UnknownIdWarning, match="Type mismatch: the user '7' is a string"):
        assert_distributions(model.predict_proba(["7"], [1]))


@pytest.mark.parametrize("folded", [False, True])
def test_recommendations_are_the_best_unrated_items(model, folded):
    chosen = standard_data()[0].to_frame().query("user < 8")
    history = chosen if folded else None
    top = model.recommend([7, 2, 5], n=4, by="rating", history=history)
    assert list(top.columns) == ["user", "rank", "item", "score"]
    assert top["user"].tolist() == [7] * 4 + [2] * 4 + [5] * 4
    assert top["rank"].tolist() == [1, 2, 3, 4] * 3
    for user, rows in top.groupby("user"):
        left = model.recommend(user, n=100, history=history)["item"].to_numpy()
        assert not np.isin(left, chosen.loc[chosen["user"] == user, "item"]).any()
        assert len(left) >= 40 - (chosen["user"] == user).sum() - 10  # less the random ratings
        means = model.predict(user, left, history=history)
        assert_allclose(rows["score"], np.sort(means)[::-1][:4], atol=1e-6)
        assert_allclose(rows["score"], model.predict(user, rows["item"], history=history))


def test_recommendations_honour_candidates_and_exclusions(model):
    order = model.recommend(4, n=40)["item"].tolist()
    assert model.recommend(4, items=order[3:6])["item"].tolist() == order[3:6]
    assert model.recommend(4, n=2, exclude=order[:2])["item"].tolist() == order[2:4]
    pairs = pd.DataFrame({"user": [4, 5], "item": order[:2]})
    assert model.recommend(4, n=2, exclude=pairs)["item"].tolist() == order[1:3]
    assert model.recommend(4, items=[]).empty
    assert model.recommend([]).empty


def test_withheld_cells_can_be_given_either_way(case):
    chosen, anchor, _ = standard_data()
    train, test = chosen.split(0.2, random_state=0)
    bare = nar.Ratings(train.to_frame(), users=chosen.users)
    explicit = case.model().fit(
        bare,
        random_ratings=anchor if case.anchored else None,
        withheld=test.to_frame()[["user", "item"]],
    )
    assert_array_equal(
        explicit.predict(USERS, ITEMS), case.fit(train, anchor).predict(USERS, ITEMS)
    )


def test_saving_and_pickling_change_nothing(model, tmp_path):
    model.save(tmp_path / "model.nar")
    history = ratings_of("new", [0, 1], [5, 1])
    for copy in (nar.load(tmp_path / "model.nar"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_array_equal(copy.predict_proba(USERS, ITEMS), model.predict_proba(USERS, ITEMS))
        for call in ({"users": range(5)}, {"users": "new", "history": history}):
            pd.testing.assert_frame_equal(copy.recommend(**call), model.recommend(**call))


def test_a_file_without_users_holds_nothing_of_theirs(case, tmp_path):
    chosen, anchor = (
        part.to_frame().assign(user=lambda frame: "secret" + frame["user"].astype(str))
        for part in standard_data()[:2]
    )
    model = case.fit(chosen, anchor)
    model.save(tmp_path / "model.nar", keep_users=False)
    assert b"secret" not in (tmp_path / "model.nar").read_bytes()
    with np.load(tmp_path / "model.nar") as arrays:
        shapes = {size for name in arrays if name.isdigit() for size in arrays[name].shape}
    assert not shapes & {len(model.users_), len(model.users_) + 1, len(chosen)}
    loaded = nar.load(tmp_path / "model.nar")
    assert len(loaded.users_) == 0 < len(model.users_)
    assert_array_equal(
        loaded.predict("secret1", range(40), history=chosen),
        model.predict("secret1", range(40), history=chosen),
    )


@pytest.mark.parametrize(
    "scale", [[0, 1, 2], [-2, -1, 0, 1, 2], list(np.arange(1, 11) / 2), [False, True]], ids=str
)
def test_predictions_are_on_the_users_scale_gaps_included(case, scale):
    rng = np.random.default_rng(0)
    used = [level for level in scale if len(scale) < 4 or level != scale[1]]
    frame = pd.DataFrame({"user": USERS, "item": ITEMS, "rating": rng.choice(used, len(USERS))})
    model = case.fit(frame.iloc[::3], frame.iloc[1::9])
    assert_array_equal(model.scale_, scale)
    assert_distributions(model.predict_proba(USERS, ITEMS))


def test_a_tiny_table_fits(case):
    model = case.fit(
        ratings_of(["a", "a", "b"], ["x", "y", "x"], [1, 2, 2]), ratings_of("b", ["y"], 1)
    )
    assert_distributions(model.predict_proba(["a", "b"], ["x", "y"]))


def test_one_user_with_very_many_ratings(case):
    rng = np.random.default_rng(0)
    heavy = ratings_of(0, np.arange(50_000), rng.integers(1, 6, 50_000))
    light = ratings_of(np.arange(1, 41), rng.integers(0, 20, 40), rng.integers(1, 6, 40))
    brief = {name: 2 for name in ("max_iter", "n_sweeps") if name in case.model().get_params()}
    if "n_sweeps" in brief:
        brief["burn_in"] = 1
    model = case.fit(pd.concat([heavy, light]), light.assign(item=30), **brief)
    assert_distributions(model.predict_proba([0, 0, 1], [5, 49_999, 5]))
    assert_distributions(model.predict_proba(0, [5, 6], history=heavy))


def test_concurrent_calls_agree(model):
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fresh.predict_proba(USERS, ITEMS), range(4)))
    for result in results:
        assert_array_equal(result, model.predict_proba(USERS, ITEMS))


def test_manners(case, model, tmp_path):
    unfitted = clone(model)
    assert repr(unfitted) == repr(case.model())
    for call in (lambda: unfitted.predict([1], [1]), lambda: unfitted.save(tmp_path / "x.nar")):
        with pytest.raises(NotFittedError):
            call()
    chosen, anchor, test = standard_data()
    with pytest.raises(TypeError, match="random_ratings="):
        unfitted.fit(chosen, anchor)
    with pytest.raises(ValueError, match="given must be one of"):
        model.predict([1], [1], given="chosen")
    with pytest.raises(ValueError, match="2 users and 3 items"):
        model.predict([1, 2], [1, 2, 3])
    with pytest.raises(TypeError, match="A set has no order"):
        model.predict({1, 2}, 1)
    for options in ({}, {"history": chosen, "history_complete": True}):
        assert model.score(test, **options) == nar.evaluate(model, test, **options)["log_score"] < 0


def test_a_failed_fit_leaves_the_model_as_it_was(model):
    copy = pickle.loads(pickle.dumps(model)).set_params(n_jobs=0)
    with pytest.raises(ValueError, match="n_jobs"):
        copy.fit(ratings_of([1, 1, 2], [1, 2, 1], [1, 2, 3]), random_ratings=ratings_of(2, [2], 1))
    assert_array_equal(copy.set_params(n_jobs=1).predict(USERS, ITEMS), model.predict(USERS, ITEMS))


def test_a_callback_is_left_out_of_the_file(tmp_path):
    chosen = standard_data()[0]
    member = CASES[0].model(callback=lambda step, objective: step > 3)
    for model in (member, nar.RatingEnsemble({"mine": member}, n_folds=2)):
        model.fit(chosen).save(tmp_path / "model")
        loaded = nar.load(tmp_path / "model")
        assert_array_equal(loaded.predict(USERS, ITEMS), model.predict(USERS, ITEMS))
    assert member.callback is not None
    assert loaded.models_["mine"].callback is None


def test_an_ensemble_does_not_save_the_users_of_the_models_it_was_given(tmp_path):
    ratings = standard_data()[0].to_frame()
    ratings["user"] = "private-" + ratings["user"].astype(str)
    member = CASES[0].fit(ratings)
    ensemble = nar.RatingEnsemble({"mine": member}, n_folds=2).fit(ratings)
    ensemble.save(tmp_path / "model", keep_users=False)
    assert b"private-" not in (tmp_path / "model").read_bytes()
    assert ensemble.models["mine"] is member


def test_a_history_with_ids_of_the_wrong_type_is_pointed_out():
    history = pd.DataFrame({"user": "7", "item": [0, 1], "rating": 5})
    with pytest.warns(nar.UnknownIdWarning, match="history was not used. Type mismatch.*'7'"):
        fitted(CASES[0]).predict(7, 3, history=history)
