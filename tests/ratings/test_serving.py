"""Lists by each criterion, similar items, explanations, propensities, features and updates."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import notatrandom as nar
from tests.every_model.fixtures import FOLDER
from tests.ratings.cases import CASES, FAMILIES, fitted, standard_data

pytestmark = [
    pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning"),
    pytest.mark.filterwarnings("ignore::notatrandom.ConvergenceWarning"),
]

ITEMS = np.arange(40)


@pytest.fixture(params=FAMILIES, ids=lambda case: case.name)
def model(request):
    return fitted(request.param)


def case_named(name):
    return next(case for case in CASES if case.name == name)


def ratings_of(user, items, values):
    return pd.DataFrame({"user": user, "item": items, "rating": values})


def scores_by(model, by, user, items, **options):
    if by == "rating":
        return model.predict(user, items, **options)
    items = np.atleast_1d(items)
    lists = model.recommend(user, len(items), by="response", items=items, **options)
    chances = lists.set_index("item")["score"][items].to_numpy()
    liking = model.predict_proba(user, items, given="rated", **options)[:, 3:].sum(axis=1)
    return chances * liking if by == "liked" else chances


@cache
def genres():
    """Even users like and choose even items. Ids are spaced, to leave room for new ones."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(np.arange(160 * 60), 60)
    own = user % 2 == item % 2
    rating = (np.where(own, 4.2, 1.8) + rng.normal(0, 0.7, len(own))).round().clip(1, 5)
    table = ratings_of(10 * user, 10 * item, rating)
    seen = rng.random(len(own)) < np.where(own, 0.35, 0.2)
    return table[seen], table[~seen]


def factors():
    return nar.OrdinalFactors(3, tilt="off", n_sweeps=80, burn_in=30, random_state=0)


@cache
def genres_model():
    return factors().fit(genres()[0])


def mse(model, test):
    return np.mean((model.predict(test["user"], test["item"]) - test["rating"]) ** 2)


@pytest.mark.parametrize("by", ["rating", "liked", "response"])
@pytest.mark.parametrize("history", [None, ratings_of(3, [0, 5], [5, 1])], ids=["known", "folded"])
def test_a_list_has_the_best_scores_that_the_predictions_give(model, by, history):
    left = model.recommend(3, 40, history=history)["item"]
    scores = scores_by(model, by, 3, left, history=history)
    top = model.recommend([8, 3], 3, by=by, history=history).query("user == 3")
    assert_allclose(top["score"], np.sort(scores)[::-1][:3], atol=1e-5)
    assert_allclose(top["score"], scores_by(model, by, 3, top["item"], history=history), atol=1e-5)


def test_a_list_by_liking_looks_past_the_likeliest_items():
    """Everyone rates and hates 150 items, so the few liked ones are the least often rated."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((200, 160)) < np.where(np.arange(160) < 150, 0.5, 0.25))
    chosen = nar.Ratings(ratings_of(user, item, np.where(item < 150, 1, 5)), scale=range(1, 6))
    random = ratings_of(np.arange(200), rng.integers(150, size=200), 1)
    blend = nar.ConditionalRBM(2, max_iter=20, random_state=0).fit(chosen, random_ratings=random)
    assert (blend.recommend(range(20), 2, by="liked")["item"] >= 150).all()


def test_liking_has_a_threshold(model):
    everything = model.recommend(3, by="liked", like_threshold=1)
    assert_allclose(everything["score"], model.recommend(3, by="response")["score"], atol=1e-5)
    default = model.recommend(3, by="liked")
    assert default.equals(model.recommend(3, by="liked", like_threshold=3.5))
    assert model.recommend(3, by="liked", like_threshold=5)["score"][0] < default["score"][0]


def test_wrong_requests_name_their_cure():
    model = genres_model()
    for options, message in [
        ({"by": "score"}, "by must be one of"),
        ({"by": "liked", "like_threshold": 6}, "above every rating"),
        ({"by": "rating", "like_threshold": 4}, "no effect with by='rating'"),
        ({"by": "liked", "like_threshold": "good"}, "a word of the scale"),
        ({"history": ratings_of(0, [0], 5), "history_adds": "no"}, "True or False"),
        ({"min_ratings": -1}, "min_ratings must be an integer"),
        ({"user_features": pd.DataFrame({"age": [1]})}, "Fit it again with user_features="),
    ]:
        with pytest.raises(ValueError, match=message):
            model.recommend(0, **options)
    with pytest.warns(nar.UnknownIdWarning, match="pairs matched no user. Type mismatch"):
        model.recommend(0, items=pd.DataFrame({"user": ["0"], "item": [0]}))
    with pytest.raises(ValueError, match="holds no users"):
        model._without_users().recommend()
    mixture = fitted(case_named("mixture"))
    with pytest.raises(ValueError, match="ignores selection"):
        mixture.predict_response(0, 0)
    with pytest.raises(TypeError, match="takes no side features"):
        mixture.predict(0, 0, item_features=pd.DataFrame({"age": [1]}))
    assert not hasattr(mixture, "item_vectors_")


@pytest.mark.parametrize("by", ["rating", "liked"])
def test_each_user_can_have_candidates_of_their_own(model, by):
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"user": np.repeat([9, 2, 5], 12), "item": rng.integers(40, size=36)})
    options = {"n": 3, "by": by, "exclude": pairs.iloc[::5]}
    lists = model.recommend([9, 7, 2], items=pairs, **options)
    each = [model.recommend(n, items=pairs["item"][pairs["user"] == n], **options) for n in (9, 2)]
    pd.testing.assert_frame_equal(lists, pd.concat(each, ignore_index=True), atol=1e-5)
    assert set(model.recommend(items=pairs)["user"]) == {2, 5, 9}


def test_rare_items_can_be_left_out(model):
    counts = standard_data()[0].to_frame()["item"].value_counts()
    least = int(counts.median())
    lists = model.recommend(range(30), 40, min_ratings=least)
    assert set(lists["item"]) == set(counts.index[counts >= least])
    assert model.recommend(0, min_ratings=10**6).empty


def test_with_no_users_named_everyone_gets_a_list_and_progress_can_be_shown(capsys):
    model = genres_model()
    assert_array_equal(model.recommend(n=1, verbose=True)["user"], model.users_)
    assert "160/160" in capsys.readouterr().err
    assert set(model.recommend(history=ratings_of(-1, [0], 5))["user"]) == {-1}


@pytest.mark.parametrize("by", ["rating", "liked", "response"])
def test_strangers_and_short_catalogues_get_sensible_lists(by):
    model = genres_model()
    with pytest.warns(nar.UnknownIdWarning):
        assert len(model.recommend(-1, 100, by=by)) == 60
    nothing = ratings_of([], [], [])
    assert model.recommend(0, by=by, history=nothing).equals(model.recommend(0, by=by))


def test_a_history_can_add_to_what_is_known(model):
    before = model.recommend(4, 40)
    news = ratings_of([4, 4, -1], [*before["item"][:2], 0], [1, 1, 5])
    after = model.recommend([4, -1], 40, history=news, history_adds=True)
    assert set(after.query("user == 4")["item"]) == set(before["item"][2:])
    assert_array_equal(
        after.query("user == -1")["score"], model.recommend(-1, 40, history=news)["score"]
    )
    known = standard_data()[0].to_frame().query("user == 4")
    merged = model.predict(4, ITEMS, history=pd.concat([known, news]), history_complete=True)
    added = model.predict(4, ITEMS, history=news, history_adds=True)
    assert (
        np.abs(added - merged).mean()
        < 0.4 * np.abs(added - model.predict(4, ITEMS, history=news)).mean()
    )


def test_a_history_that_adds_nothing_changes_no_prediction():
    model, known = genres_model(), genres()[0].query("user == 0")
    again = model.predict(0, model.items_, history=known, history_adds=True)
    assert_array_equal(again, model.predict(0, model.items_))


def test_a_propensity_follows_bayes_rule(model):
    chances, either = model.predict_response(3, ITEMS), model.predict_proba(3, ITEMS, given="any")
    by_value = np.column_stack([model.predict_response(3, ITEMS, ratings=v) for v in range(1, 6)])
    tolerance = (
        0.05 if isinstance(model, nar.RatingEnsemble) else 1e-6
    )  # members mix for themselves
    assert_allclose((either * by_value).sum(axis=1), chances, atol=tolerance)
    assert (by_value[:, 4] > by_value[:, 0]).all()
    mixed = model.predict_response(3, ITEMS, ratings=1 + ITEMS % 5)
    assert_array_equal(mixed, by_value[ITEMS, ITEMS % 5])
    for ratings, message in [
        ([1, 2], "40 pairs and 2"),
        (9, "not on the scale"),
        (np.nan, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict_response(3, ITEMS, ratings=ratings)


def test_a_mixture_s_propensities_are_its_response_probabilities():
    model = fitted(case_named("mixture-cpt-v+"))
    propensities = model.predict_response(3, range(5), ratings=range(1, 6))
    assert_allclose(propensities, model.response_probabilities_, rtol=1e-5)


def test_who_rates_what_is_personal():
    even, odd = (genres_model().predict_response(user, 10 * np.arange(60)) for user in (0, 10))
    assert (even - odd)[::2].mean() > 0 > (even - odd)[1::2].mean()


def test_products_of_vectors_order_items_as_predictions_do():
    model = genres_model()
    users, items = model.user_vectors_, model.item_vectors_
    assert (len(users), len(items), users.dtype) == (160, 60, np.float32)
    for row in (0, 1):
        predicted = model.predict(model.users_[row], model.items_)
        assert np.corrcoef(items @ users[row], predicted)[0, 1] > 0.99


@pytest.mark.parametrize("make", [factors, lambda: nar.MultinomialMixture(2, random_state=0)])
def test_similar_items_are_of_the_same_genre(make):
    model = make().fit(genres()[0])
    with pytest.warns(nar.UnknownIdWarning, match="no similar items"):
        lists = model.similar_items([30, 7, 0], 100)
    assert list(lists.columns) == ["item", "rank", "similar_item", "score"]
    assert lists["item"].tolist() == [30] * 59 + [0] * 59
    assert_array_equal((lists["item"] - lists["similar_item"]) % 20 == 0, lists["rank"] < 30)
    assert_array_equal(lists["score"] > 0, lists["rank"] < 30)
    assert model.similar_items([]).empty
    assert model.similar_items(0, min_ratings=10**6).empty


@pytest.mark.parametrize("by", ["rating", "liked"])
def test_an_effect_is_what_the_score_loses_without_that_rating(model, by):
    history = ratings_of("new", [1, 6, 9, 20], [5, 1, 4, 2])
    reasons = model.explain("new", [30, 3], 9, by=by, history=history)
    assert reasons["item"].tolist() == [30] * 4 + [3] * 4
    assert reasons.groupby("item")["effect"].is_monotonic_decreasing.all()
    for reason in reasons.iloc[[0, 7]].itertuples():
        is_named = history["item"] == reason.rated_item
        assert history["rating"][is_named].item() == reason.rating
        full, less = (
            scores_by(model, by, "new", reason.item, history=h)
            for h in (history, history[~is_named])
        )
        assert reason.effect == pytest.approx((full - less).item(), abs=1e-6)


def test_a_recommendation_is_explained_by_ratings_that_agree_with_it():
    model = genres_model()
    lists = model.recommend([10, 0], 2)
    reasons = model.explain(lists["user"], lists["item"], 1)
    assert reasons[["user", "item"]].equals(lists[["user", "item"]])
    assert_array_equal((reasons["item"] - reasons["rated_item"]) % 20 == 0, reasons["rating"] > 3)
    with pytest.warns(nar.UnknownIdWarning):
        assert model.explain(-1, 0).empty


def test_a_long_history_is_explained_by_the_ratings_that_stand_out():
    items = 10 * np.arange(2, 60)
    history = ratings_of("new", items, np.where(items == 100, 5, 3))
    reasons = genres_model().explain("new", 0, 1, by="rating", history=history)
    assert reasons[["rated_item", "rating"]].to_numpy().tolist() == [[100, 5]]
    assert reasons["effect"][0] > 0.01


def kinds_of(ids, axis):
    return pd.DataFrame({axis: ids, "kind": np.where(np.array(ids) % 20, "odd", "even")})


@pytest.mark.parametrize("blend", [False, True])
def test_ids_that_the_fit_never_saw_are_predicted_from_their_features(blend, tmp_path):
    members = {"ordinal": factors(), "rbm": nar.ConditionalRBM(2, max_iter=3)}
    model = nar.RatingEnsemble(members, n_folds=2, random_state=0) if blend else factors()
    users, items = kinds_of(range(0, 1620, 10), "user"), kinds_of(range(0, 620, 10), "item")
    model.fit(genres()[0], user_features=users, item_features=items).save(tmp_path / "model")
    model = nar.load(tmp_path / "model")
    listed = model.predict([0, 0, 1600, 1610, 1600], [600, 610, 0, 0, 600])
    assert_array_equal(listed > 3, [True, False, True, False, True])
    later = {
        "user_features": kinds_of([-10, -20], "user"),
        "item_features": kinds_of([-10, -20], "item").set_index("item"),
    }
    assert_array_equal(model.predict([0, 0, -20, -10, -20], [-20, -10, 0, 0, -20], **later), listed)
    assert_allclose(model.predict_proba(0, [-20, 610], **later) @ model.scale_, listed[:2])
    assert (model.recommend(-10, user_features=later["user_features"])["item"] % 20 == 10).all()
    with pytest.warns(nar.UnknownIdWarning, match=r"1 unknown item\(s\) \(7\)"):
        assert abs(model.predict(0, [-20, 7], **later)[1] - 3) < 0.7
    with pytest.raises(ValueError, match="does not say whose its rows are"):
        model.predict(0, 7, item_features=np.ones((1, 1)))

    model.update(ratings_of(5, [10], 3), item_features=kinds_of([-20], "item"))
    assert model.predict(0, -20) > 3.5
    model.save(tmp_path / "model", keep_users=False)
    with pytest.warns(nar.UnknownIdWarning):
        nar.load(tmp_path / "model").predict(1600, 0)


def test_a_new_item_that_a_user_chose_is_like_the_others_that_they_chose():
    """Half of the users choose only good items, and the others only poor ones."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((100, 40)) < 0.3)
    item = 2 * item + user % 2
    rating = np.round(4.2 - 2.4 * (item % 2) + rng.normal(0, 0.6, len(item))).clip(1, 5)
    bridge = ratings_of(np.arange(100).repeat(2), [80, 81] * 100, [4, 2] * 100)
    train = nar.Ratings(pd.concat([ratings_of(user, item, rating), bridge]), items=range(83))
    model = factors().fit(train)
    with pytest.warns(nar.UnknownIdWarning):
        chosen = model.predict([0, 1, 0, 1], [82, 82, 99, 99], given="rated")
    assert_allclose(chosen, [4, 2, 4, 2], atol=0.5)
    assert_array_equal(chosen[:2], chosen[2:])
    assert np.subtract(*model.predict([0, 1], 82)) < chosen[0] - chosen[1] - 0.3
    score = model.recommend(0, items=[82], by="liked")["score"]
    assert_allclose(score, scores_by(model, "liked", 0, 82), rtol=1e-4)


def test_an_update_comes_close_to_a_refit_and_leaves_the_rest_alone():
    train, test = genres()
    rng = np.random.default_rng(0)
    is_new = (train["user"] % 130 == 10) | (train["item"] % 110 == 20)
    is_late = is_new | ((rng.random(len(train)) < 0.2) & (train["user"] < 400))
    old = factors().fit(train[~is_late])
    before = old.recommend(n=3)
    new = copy.copy(old).update(train[is_late])
    assert old.recommend(n=3).equals(before)
    assert_array_equal(new.users_, genres_model().users_)
    assert_array_equal(new.items_, genres_model().items_)
    for part in (test, test.query("user % 130 == 10"), test.query("item % 110 == 20")):
        assert mse(new, part) < mse(genres_model(), part) + 0.03
    for by in ("rating", "liked"):
        assert new.recommend(n=60, by=by).merge(train).empty
    assert_array_equal(new.update(train).user_vectors_, new.update(train[:0]).user_vectors_)


def test_a_new_rating_of_a_pair_overrules_the_old():
    model, own = copy.copy(genres_model()), genres()[0].query("user == 0")
    model.update(own.assign(rating=6 - own["rating"]))
    assert (
        np.subtract(*model.predict(0, [0, 10]))
        < np.subtract(*genres_model().predict(0, [0, 10])) - 1.5
    )


def test_every_model_takes_in_new_users_and_items(model):
    grown = copy.copy(model).update(ratings_of([-1] * 3 + [*range(30)], [0, 1, 2] + [-5] * 30, 1))
    assert (grown.users_[0], grown.items_[0], len(model.items_)) == (-1, -5, 40)
    assert grown.predict(range(30, 60), -5, given="rated").mean() < 2.5
    assert len(grown.recommend(-1, 50, by="liked")) == 38


def test_a_failed_update_changes_nothing(tmp_path):
    model = copy.copy(genres_model())
    with pytest.raises(ValueError, match="not on the scale"):
        model.update(ratings_of(0, [5], 9))
    with pytest.raises(ValueError, match="Convert them to one type"):
        model.update(ratings_of("0", [5], 1))
    assert model.recommend(0).equals(genres_model().recommend(0))
    model.save(tmp_path / "model", keep_users=False)
    with pytest.raises(ValueError, match="holds no user's ratings"):
        nar.load(tmp_path / "model").update(ratings_of(0, [5], 1))


@pytest.mark.parametrize("name", ["ordinal", "ordinal-features", "ensemble"])
def test_a_file_of_format_1_gets_the_new_methods(name, tmp_path):
    model = nar.load(FOLDER / "format-1" / f"{name}.nar")
    pairs = np.repeat(model.users_, 8), np.tile(model.items_, len(model.users_))
    before = model.predict(*pairs)
    small = model.compact()
    assert np.abs(small.predict(*pairs) - before).mean() < 0.1
    assert_array_equal(model.predict(*pairs), before)
    assert len(model.similar_items(0, 3)) == 3
    assert len(model.explain("u1", 0, 1, by="liked")) == 1
    model.update(ratings_of("new", [0, 99], 5)).save(tmp_path / "model")
    assert len(nar.load(tmp_path / "model").recommend("new", by="liked")) == 7
