"""`notatrandom fit`, and the commands that use its model."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import notatrandom as nar

pytestmark = pytest.mark.filterwarnings("always::notatrandom.NotAtRandomWarning")
FIT = "fit ratings.csv -o m.nar --n-sweeps 12 --n-factors 2"


def printed(outcome, **options):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), **options)


def test_the_commands_answer_as_the_saved_model_does(command):
    summary = command(FIT).out
    assert "OrdinalFactors of 24 ratings, 6 users and 9 items" in summary
    assert summary.rstrip().endswith(" kB")
    model = nar.load("m.nar")
    assert (model.n_factors, model.n_sweeps) == (2, 12)
    assert_allclose(printed(command("recommend m.nar -n 2")), model.recommend(n=2, by="liked"))
    lists = printed(command("recommend m.nar --users 4,0 --by rating --min-ratings 3"))
    assert_allclose(lists, model.recommend([4, 0], by="rating", min_ratings=3))

    Path("pairs.csv").write_text("item,user\n8,1\n0,5\n8,1\n")
    assert command("predict m.nar pairs.csv --probabilities --given rated -o p.parquet").status == 0
    table, pairs = pd.read_parquet("p.parquet"), ([1, 5, 1], [8, 0, 8])
    assert_allclose(table["prediction"], model.predict(*pairs, given="rated"), rtol=1e-5)
    assert_allclose(table.loc[:, "p_1":"p_5"], model.predict_proba(*pairs, given="rated"))


def test_candidates_exclusions_and_histories(command):
    command(FIT)
    Path("offer.csv").write_text("user,item\n0,0\n0,5\n0,6\n1,8\n")
    Path("seen.csv").write_text("user,item\n0,6\n")
    lists = printed(command("recommend m.nar --candidates offer.csv --exclude seen.csv"))
    assert lists[["user", "item"]].to_numpy().tolist() == [[0, 5], [1, 8]]
    Path("new.csv").write_text("user,item,rating\n0,8,5\n")
    assert set(printed(command("recommend m.nar --history new.csv")).item) == {4, 5, 6, 7}
    lists = printed(command("recommend m.nar --history new.csv --history-adds --items 1,4,8"))
    assert lists.item.tolist() == [4]


def test_ids_and_levels_keep_their_spelling(command):
    ratings = pd.read_csv("ratings.csv")
    ratings["userId"] = np.array(["007", "7", "8", "9", "NA", "=1"])[ratings["userId"]]
    ratings["rating"] = np.where(ratings["rating"] > 2, "good", "bad")
    ratings.to_csv("ratings.csv", index=False)
    assert command(f"{FIT} --scale bad,good").status == 0
    Path("pairs.csv").write_text("user,item\n7,1\n8,2\n")
    outcome = command("predict m.nar pairs.csv --statistic mode")
    assert not outcome.err
    assert set(printed(outcome)["prediction"]) <= {"bad", "good"}
    outcome = command("recommend m.nar --users 007,7,=1 -n 1 --like-threshold good")
    assert printed(outcome, dtype=str)["user"].tolist() == ["007", "7", "'=1"]


def test_one_stray_word_does_not_hide_the_other_ids(command):
    command(FIT)
    Path("pairs.csv").write_text("user,item\n1,8\nbob,8\n")
    outcome = command("predict m.nar pairs.csv")
    assert "1 unknown user(s) ('bob')" in outcome.err
    assert printed(outcome)["prediction"][0] == pytest.approx(nar.load("m.nar").predict(1, 8)[0])
    assert "user 'bob'" in command("recommend m.nar --exclude pairs.csv").refusal()


def test_a_file_with_no_ratings_is_fitted_as_clicks(command):
    clicks = pd.read_csv("ratings.csv").drop(columns="rating")
    clicks.to_csv("clicks.csv", index=False)
    outcome = command("fit clicks.csv -o c.nar")
    assert "taken for a click" in outcome.err
    assert "ResponseModel of 24" in outcome.out
    model = nar.ResponseModel(random_state=0).fit(clicks.set_axis(["user", "item"], axis=1))
    assert_allclose(printed(command("recommend c.nar")), model.recommend())
    chances = printed(command("predict c.nar clicks.csv"))["prediction"]
    assert_allclose(chances, model.predict_response(clicks["userId"], clicks["movieId"]))
    assert "knows nothing of ratings" in command("recommend c.nar --by rating").refusal()
    clicks.assign(rating=1).to_csv("ones.csv", index=False)
    assert "use --clicks" in command("fit ones.csv -o c.nar").refusal()
    assert command("fit ones.csv -o c.nar --clicks --no-keep-users").status == 0
    assert "--history" in command("recommend c.nar").refusal()
    assert len(printed(command("recommend c.nar --history clicks.csv -n 1"))) == 6


def test_the_orders_of_guests_are_left_out_and_counted(command):
    pairs = pd.read_csv("ratings.csv").drop(columns="rating")
    pairs.assign(userId=pairs["userId"].mask(pairs["userId"] == 5)).to_csv("o.csv", index=False)
    outcome = command("fit o.csv -o c.nar --clicks")
    assert "4 of the 24 rows of o.csv have no user id" in outcome.err
    assert nar.load("c.nar").users_.tolist() == [0, 1, 2, 3, 4]
    assert "line 22, has no user id" in command("predict c.nar o.csv").refusal()


def test_side_features_are_matched_by_their_first_column(command):
    Path("films.csv").write_text("id,year\n" + "".join(f"{n},{1990 + n}\n" for n in range(10)))
    assert command(f"{FIT} --item-features films.csv").status == 0
    Path("pairs.csv").write_text("user,item\n1,9\n")
    assert not command("predict m.nar pairs.csv").err  # it has features, so is no stranger


def test_side_features_have_the_ids_and_the_encoding_of_the_ratings(command):
    rows = "".join(f"{n},{'жя'[n % 2]},{1 + n % 5}\n" for n in range(10))
    Path("ratings.csv").write_text(f"user,item,rating\n{rows}", "cp1251")
    Path("films.csv").write_text("id,year\nж,1990\nя,1995\nNA,2000\n", "cp1251")
    assert command(f"{FIT} --item-features films.csv --encoding cp1251").status == 0
    Path("pairs.csv").write_text("user,item\n1,NA\n")
    assert not command("predict m.nar pairs.csv").err


@pytest.mark.parametrize("user", ["@ana", "'@ana"])
def test_ids_like_formulas_are_known_in_the_ratings_and_in_what_was_written(command, user):
    rows = "".join(f"{(user, 'bob')[n % 2]},=a{n},{1 + n % 5}\n" for n in range(10))
    Path("ratings.csv").write_text(f"user,item,rating\n{rows}")
    command(FIT)
    assert not command("predict m.nar ratings.csv -o first.csv").err
    assert Path("first.csv").read_text().splitlines()[1].startswith(f"'{user},'=a0,")
    again = command("predict m.nar first.csv")
    assert (again.out, again.err) == (Path("first.csv").read_text(), "")
    command("recommend m.nar -n 5 -o lists.csv")
    assert printed(command("recommend m.nar --exclude lists.csv")).empty


def test_mistakes_name_their_remedy_and_lose_nothing(command):
    command(FIT)
    nar.Imputer().fit(pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 1, 4, 3]})).save("imputer.nar")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, hint in {
        "fit ratings.csv -o ratings.csv": "also the input",
        "fit ratings.csv -o table.csv": "writes a model",
        "fit ratings.csv -o m.nar --clicks --n-factors 2": "no use for --n-factors",
        "predict m.nar ratings.csv -o ratings.csv": "also the input",
        "predict ratings.csv m.nar": "not a notatrandom model",
        "recommend m.nar -o lists.doc": "End the name in",
        "recommend m.nar --user 3": "use --users",
        "recommend m.nar --history-adds": "need a --history",
        "recommend imputer.nar": "no recommender",
    }.items():
        assert hint in command(line).refusal()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_similar_update_and_evaluate_answer_as_python_does(command):
    command(FIT)
    model = nar.load("m.nar")
    similar = printed(command("similar m.nar --items 1,4 -n 2 --candidates 0,2,5"))
    assert_allclose(similar, model.similar_items([1, 4], 2, candidates=[0, 2, 5]), atol=1e-6)
    news = pd.DataFrame({"user": [0, 0, 1], "item": [5, 6, 8], "rating": [5, 1, 4]})
    news.to_csv("news.csv", index=False)
    scores = printed(command("evaluate m.nar news.csv -n 3")).set_index("metric")["value"]
    expected = nar.evaluate_lists(model.recommend([0, 1], 3), news, like_threshold=4)
    assert scores["ndcg"] == pytest.approx(expected["ndcg"])
    news[["user", "item"]].to_csv("bought.csv", index=False)
    scores = printed(command("evaluate m.nar bought.csv -n 3")).set_index("metric")["value"]
    expected = nar.evaluate_lists(model.recommend([0, 1], 3), news)
    assert scores["recall"] == pytest.approx(expected["recall"])
    errors = printed(command("evaluate m.nar news.csv --given rated"))["value"]
    assert_allclose(errors, list(nar.evaluate(model, news, given="rated").values()))
    assert "5 users" in command("update m.nar news.csv --forget 3").out
    assert nar.load("m.nar").recommend().equals(model.update(news).forget(3).recommend())
    assert "nothing to do" in command("update m.nar").refusal()


def test_a_history_may_be_clicks_and_an_exclusion_may_be_empty(command):
    command(FIT)
    Path("clicks.csv").write_text("user,item\n77,1\n77,2\n")
    Path("none.csv").write_text("user,item\n")
    lists = printed(command("recommend m.nar --history clicks.csv --exclude none.csv"))
    assert_allclose(lists, nar.load("m.nar").recommend(history=pd.read_csv("clicks.csv")))
    assert set(lists.item) == set(range(9)) - {1, 2}


def test_update_takes_new_orders(command):
    command(FIT)
    Path("orders.csv").write_text("user,item\n0,7\n0,8\n")
    assert command("update m.nar --exposures orders.csv").status == 0
    assert set(printed(command("recommend m.nar --users 0")).item) == {4, 5, 6}


def test_an_id_with_a_comma_stands_in_quotes(command):
    titles = pd.read_csv("ratings.csv").astype({"movieId": str}).replace("3", "Heat, The")
    titles.to_csv("ratings.csv", index=False)
    command(FIT)
    lists = printed(command("""similar m.nar --items '"Heat, The",4' -n 1"""))
    assert set(lists.item) == {"Heat, The", "4"}


def test_news_with_unclear_dates_do_not_overrule_dated_ratings(command):
    pd.read_csv("ratings.csv").assign(date="2024-06-30").to_csv("ratings.csv", index=False)
    command(FIT)
    Path("late.csv").write_text("userId,movieId,rating,date\n0,0,5,01/02/2024\n")
    assert "--day-first" in command("update m.nar late.csv").refusal()
    assert command("update m.nar late.csv --day-first").status == 0
