"""`ResponseModel` and `evaluate_lists`, as a user meets them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import ndcg_score

import notatrandom as nar


@pytest.fixture(scope="module")
def clicks():
    """Each of 300 users mostly clicks the items that share their remainder by 3."""
    same = np.arange(300)[:, None] % 3 == np.arange(90) % 3
    chosen = np.random.default_rng(0).random(same.shape) < np.where(same, 0.4, 0.01)
    return pd.DataFrame(np.argwhere(chosen), columns=["user", "item"])


@pytest.fixture(scope="module")
def model(clicks):
    return fit(clicks)


def fit(clicks):
    return nar.ResponseModel(random_state=0).fit(clicks)


def test_lists_are_personal_new_and_scored_by_the_chance(model, clicks):
    lists = model.recommend(n=5)
    assert len(lists) == 1500
    assert (lists.user % 3 == lists.item % 3).mean() > 0.99
    assert lists.merge(clicks).empty
    assert_allclose(lists.score, model.predict_response(lists.user, lists.item), rtol=1e-3)
    assert lists.score.mean() == pytest.approx(0.4, abs=0.1)


def test_a_visitor_is_served_from_a_file_without_users(model, tmp_path):
    model.save(tmp_path / "m.nar", keep_users=False)
    served, visitor = nar.load(tmp_path / "m.nar"), {"user": ["new"] * 3, "item": [1, 4, 7]}
    assert len(served.users_) == 0
    lists = served.recommend(history=visitor)
    assert set(lists.item % 3) == {1}
    assert not set(lists.item) & {1, 4, 7}
    pd.testing.assert_frame_equal(lists, model.recommend("new", history=visitor))
    with pytest.raises(ValueError, match="holds no user"):
        served.update(visitor)


def test_a_history_can_add_to_what_is_known(model, clicks):
    best = model.recommend(0, 1)
    lists = model.recommend(0, 90, history=best, history_adds=True)
    assert set(lists.item) == set(range(90)) - set(clicks.item[clicks.user == 0]) - set(best.item)


def test_strangers_get_typical_chances(model, clicks):
    with pytest.warns(nar.UnknownIdWarning):
        chances = model.predict_response([0, 999, 999], [999, 0, 999])
    assert_allclose(chances, len(clicks) / 27_000, rtol=0.7)


def test_similar_items_vectors_and_reasons_follow_the_groups(model):
    similar = model.similar_items(range(90), 3)
    assert (similar.item % 3 == similar.similar_item % 3).all()
    assert ((model.user_vectors_ @ model.item_vectors_.T).argmax(1) % 3 == model.users_ % 3).all()
    best = model.recommend(range(9), 1)
    reasons = model.explain(best.user, best.item, 2)
    assert (reasons.rated_item % 3 == reasons.user % 3).all()
    assert (reasons.effect > 0).all()


def test_an_update_takes_in_new_users_and_items(clicks):
    is_new = (clicks.user >= 290) | (clicks.item == 4)
    model = fit(clicks[~is_new]).update(clicks[is_new])
    assert set(model.recommend(298, 5).item % 3) == {1}
    assert set(model.similar_items(4, 5).similar_item % 3) == {1}
    assert model.recommend(n=90).merge(clicks).empty


def test_every_form_of_the_clicks_gives_the_same_model(model, clicks):
    counts = sparse.coo_array((np.r_[np.full(len(clicks), 3), 0], np.c_[clicks.T, [0, 1]]))
    forms = (
        pd.concat([clicks, clicks[::3]]).sample(frac=1, random_state=0).assign(price=1.5),
        pl.from_pandas(clicks),
        pa.table(clicks),
        nar.Ratings(clicks.assign(rating=clicks.item % 5)),
        counts,
        sparse.csr_matrix(counts),
    )
    assert clicks.query("user == 0 and item == 1").empty
    for form in forms:
        pd.testing.assert_frame_equal(fit(form).recommend(range(5)), model.recommend(range(5)))


def test_mistakes_name_their_cure(clicks):
    with pytest.raises(NotFittedError):
        nar.ResponseModel().recommend(0)
    with pytest.raises(ValueError, match="no clicks"):
        fit(clicks[:0])
    with pytest.raises(ValueError, match=r"'item'.*Rename its columns\.$"):
        fit(clicks.rename(columns={"item": "sku"}))
    with pytest.raises(TypeError, match="csr_array"):
        fit(np.eye(5))
    with pytest.raises(TypeError, match="takes no y"):
        nar.ResponseModel().fit(clicks, clicks.item)
    with pytest.raises(ValueError, match="even where 'clicked' is 0"):
        fit(clicks.assign(clicked=clicks.item % 2))


def test_list_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores, wanted = rng.random((30, 20)), rng.random((30, 20)) < 0.3
    top = np.argsort(-scores)[:, :8]
    lists = pd.DataFrame(
        {"user": np.repeat(range(30), 8), "rank": np.tile(range(1, 9), 30), "item": top.ravel()}
    )
    test = pd.DataFrame(np.argwhere(wanted), columns=["user", "item"])
    hits = np.take_along_axis(wanted, top[:, :5], 1).sum(1)
    expected = {
        "ndcg": ndcg_score(wanted, scores, k=5),
        "recall": (hits / wanted.sum(1)).mean(),
        "precision": hits.mean() / 5,
        "hit_rate": (hits > 0).mean(),
        "coverage": len(np.unique(top[:, :5])) / 40,
    }
    for form in (lists.sample(frac=1, random_state=0), pa.table(lists.drop(columns="rank"))):
        found = nar.evaluate_lists(form, test, 5, items=range(40))
        assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_only_liked_pairs_may_count():
    lists = {"user": [1, 1], "item": ["a", "b"]}
    test = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "rating": [2, 4, 3]})
    assert nar.evaluate_lists(lists, test, like_threshold=4)["ndcg"] == 1 / np.log2(3)
    with pytest.warns(nar.DataWarning, match="1 of the 2 test users have no list"):
        assert nar.evaluate_lists(lists, test)["recall"] == 0.5
    with pytest.raises(ValueError, match="no test pairs with a rating of 5"):
        nar.evaluate_lists(lists, test, like_threshold=5)


def test_lists_that_cannot_be_scored_fairly_are_pointed_out(clicks):
    test = {"user": [1], "item": [7]}
    with pytest.raises(ValueError, match="same item twice"):
        nar.evaluate_lists({"user": [1, 1], "item": [7, 7]}, test)
    with pytest.raises(ValueError, match="one type"):
        nar.evaluate_lists({"user": [1], "item": ["7"]}, test)
    with pytest.warns(nar.DataWarning, match="no list"):
        assert nar.evaluate_lists(clicks[:0], test)["ndcg"] == 0
    train, test = nar.Ratings(clicks.assign(rating=clicks.item % 5)).split(random_state=0)
    assert nar.evaluate_lists(fit(train).recommend(), test)["recall"] > 0.3
    lists = nar.MultinomialMixture(1, selection="ignore").fit(train).recommend()
    with pytest.warns(nar.DataWarning, match="withhold=False"):
        nar.evaluate_lists(lists, test)


def test_lists_go_by_their_scores_and_are_judged_for_popularity():
    lists = {"user": [1, 1, 1], "item": list("abc"), "score": [0.1, 0.9, 0.5]}
    train = {"user": [1, 2, 3, 3], "item": list("cccb")}
    scores = nar.evaluate_lists(lists, {"user": [1], "item": ["b"]}, 2, train=train)
    assert scores["ndcg"] == 1
    assert scores["novelty"] == pytest.approx(-np.log2([1.5 / 4, 3.5 / 4]).mean())
    assert scores["popularity_bias"] == pytest.approx(2.5 / 1.5)


def test_returns_and_sliced_matrices_are_refused(model, clicks):
    with pytest.raises(ValueError, match="even where 'quantity' is -2"):
        fit(clicks.assign(quantity=clicks.item % 7 - 2))
    matrix = sparse.csr_array((np.ones(len(clicks)), (clicks.user, clicks.item)))
    for users in ([5], [1, 2, 3], [1, 0]):
        with pytest.raises(ValueError, match="Row u of a matrix in history"):
            model.recommend(users, history=matrix[users])
    assert model.recommend([5], history=matrix, history_complete=True).equals(model.recommend(5))


def test_a_history_does_not_bring_back_what_a_known_user_has(model, clicks):
    assert model.recommend(0, 90, history={"user": [0], "item": [3]}).merge(clicks).empty


@pytest.mark.parametrize(
    "marks", [{"quantity": [0, 1, 2]}, {"clicks": [0, 1, 1]}, {"bought": [False, True, None]}]
)
def test_a_count_of_nothing_is_no_click(marks):
    with pytest.raises(ValueError, match="would count as a click"):
        nar.ResponseModel().fit(pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1]} | marks))
