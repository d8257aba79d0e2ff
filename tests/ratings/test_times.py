"""Ratings with times, and clicks that are taken for ratings."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import notatrandom as nar

DAYS = pd.to_datetime(["2024-03-09", "2024-03-01", "2024-03-05", "2024-03-03"])
TIMES = {
    "integers": [9, 1, 5, 3],
    "nanoseconds": 1_700_000_000_000_000_000 + np.array([9, 1, 5, 3]),
    "Unix times as text": [str(1_700_000_000 + day) for day in (9, 1, 5, 3)],
    "durations": DAYS - DAYS[1],
    "one missing": [9.5, None, 5, 3],
    "nullable": pd.array([9, None, 5, 3], "Int64"),
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "date objects": DAYS.date,
    "text": ["2024-03-09", "2024-03-01 10:30", "2024-03-05", "2024-03-03T08:00:00+02:00"],
}


def re_rated(times):
    return pd.DataFrame({"user": [1, 1, 1, 2], "item": 7, "rating": [5, 2, 3, 4], "when": times})


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_re_ratings_go_by_time(kind, library):
    frame = library(re_rated(TIMES[kind]))
    for policy, kept in {None: 5, "last": 5, "first": 2}.items():
        ratings = nar.Ratings(frame, time="when", duplicates=policy)
        assert ratings.to_frame().to_numpy().tolist() == [[1, 7, kept], [2, 7, 4]]
    with pytest.raises(ValueError, match="twice"):
        nar.Ratings(frame, time="when", duplicates="error")


def test_each_pair_keeps_the_row_that_pandas_would():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 9, (300, 4)), columns=["user", "item", "rating", "time"])
    frame["rating"] = frame.rating.where(frame.index % 7 > 0)
    for policy in ("first", "last"):
        with pytest.warns(nar.DataWarning, match="missing"):
            ratings = nar.Ratings(frame, time="time", duplicates=policy)
        expected = frame.dropna().sort_values(["user", "item", "time"], kind="stable")
        expected = expected.drop_duplicates(["user", "item"], keep=policy)
        assert (ratings.to_frame(time=True).to_numpy() == expected.to_numpy()).all()


@pytest.mark.parametrize("name", ["time", "Timestamp", "date"])
def test_a_column_of_times_is_found_by_its_name(name):
    frame = re_rated(DAYS).rename(columns={"when": name})
    assert nar.Ratings(frame).to_frame().rating[0] == 5
    assert nar.Ratings(frame, time=False, duplicates="last").to_frame().rating[0] == 3
    assert nar.ResponseModel().fit(frame)._log.dated


def test_dates_that_were_not_asked_for_and_cannot_be_read_are_pointed_out():
    with pytest.warns(nar.DataWarning, match="'date' is not used.*to_datetime"):
        assert len(nar.Ratings(re_rated(DAYS)[2:].assign(date="03/04/2024"))) == 2


def test_an_empty_frame_can_have_times():
    assert nar.Ratings(re_rated(DAYS)[:0], time="when").to_frame(time=True).shape == (0, 4)


def test_an_ambiguous_date_is_refused():
    with pytest.raises(ValueError, match=r"03/04/2024.*to_datetime"):
        nar.Ratings(re_rated(["2024-01-01", "03/04/2024", None, None]), time="when")


@pytest.fixture
def diary():
    frame = pd.DataFrame(
        {"user": list("aabbbc"), "item": [1, 2, 1, 3, 0, 2], "time": [1, 4, 3, 2, 6, 5]}
    )
    return nar.Ratings(frame.assign(rating=frame.time), time="time", users=list("abcd"))


def test_a_split_by_time_knows_nothing_of_the_future(diary):
    past, future = diary.split(0.5, by="time")
    assert past.to_frame(time=True).to_numpy().tolist() == [
        ["a", 1, 1, 1],
        ["b", 1, 3, 3],
        ["b", 3, 2, 2],
    ]
    assert sorted(future.to_frame(time=True).time) == [4, 5, 6]
    assert (past.n_withheld, past.users.tolist(), past.items.tolist()) == (0, list("abd"), [1, 3])
    assert diary.split(0.5, by="time", withhold=True)[0].n_withheld == 3


def test_each_users_newest_can_be_held_out(diary):
    assert diary.split(per_user=1, by="time")[1].to_frame().rating.tolist() == [4, 6]


def test_times_survive_a_random_split(diary):
    for part in diary.split(0.5, random_state=0) + diary.split(0.5, withhold=False):
        frame = part.to_frame(time=True)
        assert len(frame) == 3
        assert (frame.time == frame.rating).all()


def test_a_split_by_time_needs_times(diary):
    with pytest.raises(ValueError, match=r"no times.*time="):
        nar.Ratings(diary.to_frame()).split(by="time")


def test_a_code_for_not_rated_is_refused():
    frame = pd.DataFrame({"user": range(60), "item": 1, "rating": [1, 2, 3, 4, 5, 99] * 10})
    with pytest.raises(ValueError, match=r"99.*unrated"):
        nar.Ratings(frame)


def test_clicks_are_sent_to_their_own_model():
    rng = np.random.default_rng(0)
    clicked = rng.random((40, 30)) < 0.1
    clicks = pd.DataFrame(np.argwhere(clicked), columns=["user", "item"])
    plays = np.r_[30, rng.geometric(0.5, len(clicks) - 1)]
    model = nar.MultinomialMixture(1, selection="ignore")
    for refused in (clicks, clicks.assign(rating=1), clicks.assign(rating=plays**3)):
        with pytest.raises(ValueError, match="ResponseModel"):
            model.fit(refused)
    for doubtful in (
        nar.Ratings(clicks.assign(rating=1), scale=[0, 1]),
        nar.Ratings.from_matrix(clicked.astype(int)),
        clicks.assign(rating=plays),
    ):
        with pytest.warns(nar.DataWarning, match="ResponseModel"):
            model.fit(doubtful)


def test_a_split_at_a_date_leaves_a_repeat_in_the_past_too():
    ratings = nar.Ratings(re_rated(DAYS), time="when")
    past, future = ratings.split(at="2024-03-05")
    assert past.to_frame().to_numpy().tolist() == [[1, 7, 2], [2, 7, 4]]
    assert future.to_frame().to_numpy().tolist() == [[1, 7, 5]]
    assert future.split(at=DAYS[0])[0].to_frame().rating.tolist() == [3]
    assert ratings.split(per_user=1, by="time")[0].to_frame().rating.tolist() == [3, 4]
    stray = DAYS.as_unit("s").asi8 * [1, 0, 1, 1]
    for times in (DAYS.as_unit("s").asi8, DAYS.as_unit("ms").asi8, stray, DAYS.to_period("D")):
        others = nar.Ratings(re_rated(times), time="when")
        assert others.split(at="2024-03-05")[0].to_frame().equals(past.to_frame())
    with pytest.raises(ValueError, match="is a date, but the times run from 1 to 9"):
        nar.Ratings(re_rated(TIMES["integers"]), time="when").split(at="2024-03-05")
    for options, message in [
        ({"at": 5}, "is a number, but the times run from 2024-03-01"),
        ({"at": "03/05/2024"}, "at must be a number, or a date"),
        ({"at": "2025-01-01"}, "one part empty"),
        ({"at": DAYS[0], "per_user": 1}, "only one"),
    ]:
        with pytest.raises(ValueError, match=message):
            ratings.split(**options)


def test_tied_times_are_split_at_random_and_a_doubled_row_stays_on_one_side():
    user, item = np.divmod(np.arange(2000), 10)
    rows = pd.DataFrame({"user": user, "item": item, "rating": item % 2, "day": user})
    ratings = nar.Ratings(pd.concat([rows, rows]), time="day")
    past, future = (x.to_frame() for x in ratings.split(per_user=1, by="time", random_state=0))
    assert future.item.mean() == pytest.approx(4.5, abs=0.6)
    assert (len(past), len(future)) == (1800, 200)


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
def test_a_rating_with_no_time_is_the_newest_beside_dated_ones_too():
    old = nar.simulate_ratings(60, 10, random_state=0)[0].to_frame()
    old["time"] = np.arange(len(old), dtype=float)
    model = nar.OrdinalFactors(2, n_sweeps=10, random_state=0).fit(old)
    news = old[old["rating"] > 1].head(2).assign(rating=1, time=[np.nan, 1e6])
    reasons = model.update(news).explain(news["user"], [0, 0], n=10)
    rated = reasons.merge(news, left_on=["user", "rated_item"], right_on=["user", "item"])
    assert set(rated["rating_x"]) == {1}


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
def test_clicks_that_add_to_a_history_erase_no_rating():
    ratings = nar.simulate_ratings(60, 10, random_state=0)[0].to_frame()
    model = nar.MultinomialMixture(3, random_state=0).fit(ratings)
    user = ratings["user"].mode()[0]
    clicks = ratings.loc[ratings["user"] == user, ["user", "item"]]
    before = model.predict(user, range(10), given="unrated")
    after = model.predict(user, range(10), given="unrated", history=clicks, history_adds=True)
    assert after == pytest.approx(before, abs=1e-4)
