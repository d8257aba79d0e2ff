"""The model behind the lists: its kernels, and what it learns of niches, order and repeats."""

import copy
import pickle
import threading
import tracemalloc
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import notatrandom as nar
from notatrandom.ratings._choices._model import ChoiceModel, fit_bytes
from notatrandom.ratings._data._training import as_clicks
from tests.reference import choices as twin


def fit(clicks, **settings):
    return nar.ResponseModel(random_state=0, **settings).fit(clicks)


def frame_of(times):
    user, item = np.nonzero(~np.isnan(times))
    return pd.DataFrame({"user": user, "item": item, "time": times[user, item]})


def random_times(share):
    rng = np.random.default_rng(0)
    times = np.where(rng.random((61, 45)) < share, rng.integers(25, size=(61, 45)), np.nan)
    times[:, 0] = 3
    return times


def test_the_counts_match_their_twins(core):
    times = random_times(0.2)
    log = as_clicks(frame_of(times))._log()
    gram = core.choices.cooccurrences(log.offsets, log.items, 45, 2)
    assert_array_equal(gram, twin.cooccurrences(~np.isnan(times)))
    expected = twin.transitions(times)
    partners, after, before, totals = core.choices.transitions(
        log.offsets, log.items, log.times, 45, 7, 0, 2
    )
    assert_allclose(after, np.take_along_axis(expected, partners, 1), rtol=1e-5)
    assert_allclose(before, np.take_along_axis(expected.T, partners, 1), rtol=1e-5)
    assert_allclose(np.sort(after + before), np.sort(expected + expected.T)[:, -7:], rtol=1e-5)
    assert_allclose(totals.T, [expected.sum(axis=1), expected.sum(axis=0)], rtol=1e-5)


@pytest.mark.parametrize("timed", [False, True])
def test_the_scores_match_their_twins(core, timed):
    times = random_times(0.75) * timed
    model = fit(frame_of(times).iloc[:, : 2 + timed])
    log, catalogue = model._trained.choices, model._choice_model.catalogue
    weights = twin.dense(catalogue.relations.weights)[0]
    assert_allclose(weights, twin.ease(~np.isnan(times), 100), rtol=2e-3, atol=1e-5)
    rows, items = np.divmod(np.arange(times.size), 45)
    expected = twin.inputs(times, catalogue).reshape(-1, times.size)
    assert_allclose(catalogue.inputs(log, rows, items, 2), expected, rtol=1e-4, atol=1e-6)
    network = model._choice_model.network
    table = catalogue.table(network, log, np.arange(61), 2)
    assert_allclose(table, twin.probabilities(times, catalogue, network), rtol=1e-3)
    assert_allclose(table.ravel(), network.probabilities(expected), rtol=1e-3)
    assert_array_equal(catalogue.table(network, log, np.array([7]), 1)[0], table[7])


def test_the_kernels_check_their_rows():
    model = fit(frame_of(random_times(0.2)))
    log, catalogue = model._log, model._choice_model.catalogue
    for wrong in (
        {"items": log.items + 1},
        {"offsets": -log.offsets},
        {"times": log.times * np.nan},
    ):
        with pytest.raises(ValueError, match=r"out of range|NaN"):
            catalogue.inputs(type(log)(**vars(log) | wrong), np.arange(61), np.zeros(61), 1)


@cache
def niches():
    """Choices and their probabilities, with far more niches than the low rank can hold."""
    rng = np.random.default_rng(0)
    belongs = (rng.random((1500, 150)) < 0.02)[:, np.arange(600) // 4]
    truth = expit(-6 + rng.normal(0, 0.7, 600) + 6.5 * belongs)
    return rng.random(truth.shape) < truth, truth


def test_niches_are_found_as_well_as_by_full_ease_and_the_probabilities_are_calibrated():
    chosen, truth = niches()
    model = fit(sparse.csr_array(chosen))
    lists = model.recommend(n=3)
    rival = np.argsort(np.where(chosen, np.inf, -(chosen @ twin.ease(chosen, 50))))[:, :3]
    assert truth[lists.user, lists.item].mean() > 0.99 * np.take_along_axis(truth, rival, 1).mean()
    # Among the pairs that are left, the odds add up to the number of choices.
    users, items = np.nonzero(~chosen[:400])
    predicted = model.predict_response(users, items)
    assert (predicted / (1 - predicted)).sum() == pytest.approx(chosen[:400].sum(), rel=0.25)
    visitor = model.recommend(-1, 2, history={"user": [-1, -1], "item": [40, 41]})
    assert set(visitor.item) == {42, 43}


@cache
def series():
    """Each user watches six episodes in a row, of 60 that form a ring. 60 to 62 came out lately."""
    rng = np.random.default_rng(0)
    user, step = np.divmod(np.arange(300 * 6), 6)
    log = pd.DataFrame({"user": user, "item": (rng.integers(60, size=300)[user] + step) % 60})
    fresh = pd.DataFrame({"user": np.arange(300, 345), "item": 60 + np.arange(45) % 3})
    return pd.concat([log.assign(time=user + step), fresh.assign(time=300 + np.arange(45) / 4)])


@cache
def series_model():
    return fit(series())


def test_a_list_continues_the_order_and_not_its_reverse():
    lists = series_model().recommend(range(300), 1)
    last = series().groupby("user").item.last()[:300]
    assert (lists.item == (last + 1) % 60).mean() > 0.95
    visitor = pd.DataFrame({"user": -1, "item": [30, 10], "time": [400, 401]})
    assert series_model().recommend(n=1, history=visitor).item[0] == 11
    assert series_model().recommend(n=1, history=visitor.assign(time=[402, 401])).item[0] == 31
    assert series_model().explain(-1, 11, 1, history=visitor).rated_item[0] == 10


def test_a_cold_start_user_gets_what_is_popular_lately():
    assert series().item.value_counts()[[60, 61, 62]].max() < series().item.value_counts().median()
    with pytest.warns(nar.UnknownIdWarning):
        assert set(series_model().recommend(-1, 3).item) == {60, 61, 62}


def test_dates_and_threads_change_no_list():
    dated = series().assign(time=pd.to_datetime(series().time, unit="s"))
    model = fit(dated.sample(frac=1, random_state=0), n_jobs=3)
    pd.testing.assert_frame_equal(model.recommend(), series_model().recommend(), check_exact=True)
    with pytest.raises(ValueError, match="times are dates, and the new ones are numbers"):
        model.update(series()[:1])


def test_an_update_moves_a_list_on_and_brings_in_new_items(tmp_path):
    following = series_model().recommend(0, 1)[["user", "item"]]
    model = copy.copy(series_model()).update(following)
    assert model.recommend(0, 1).item[0] == following.item[0] + 1
    sequel = pd.DataFrame({"user": np.arange(400, 440).repeat(2), "item": [20, -7] * 40})
    model.update(sequel.assign(time=400 + np.arange(80))).save(tmp_path / "m", keep_users=False)
    visitor = {"user": [-1], "item": [20]}
    assert -7 in set(model.recommend(n=2, history=visitor).item)
    assert (
        nar.load(tmp_path / "m").recommend(history=visitor).equals(model.recommend(history=visitor))
    )


@pytest.mark.parametrize("form", ["times", "rows", "matrix"])
def test_repeats_rank_what_people_buy_most(form):
    rng = np.random.default_rng(0)
    user = np.arange(100).repeat(40)
    item = np.where(rng.random(4000) < 0.3, user % 50, rng.integers(50, size=4000))
    log = pd.DataFrame({"user": user, "item": item, "time": rng.integers(20, size=4000)})
    forms = {
        "times": log,
        "rows": log[["user", "item"]],
        "matrix": sparse.coo_array((np.ones(4000), (user, item))),
    }
    model = fit(forms[form])
    best = model.recommend(n=1, repeats=True)
    assert (best.item == best.user % 50).mean() > 0.95
    assert_allclose(model.recommend(items=best, repeats=True).score, best.score, rtol=1e-4)
    assert model.recommend(n=50).merge(log).empty
    with pytest.warns(nar.DataWarning, match="repeats=True"):
        assert model.recommend(items=best).empty


@pytest.mark.parametrize(
    "chosen",
    [np.ones((1, 1)), np.ones((1, 5)), np.ones((40, 7)), np.eye(90), np.tri(4)],
    ids=["one cell", "one user", "all chosen", "nothing shared", "tiny"],
)
@pytest.mark.parametrize("time", [None, 0, [np.nan, 1]], ids=["no times", "tied", "missing"])
def test_degenerate_logs_get_probabilities(chosen, time):
    log = pd.DataFrame(np.argwhere(chosen), columns=["user", "item"])
    log = pd.concat([log, log[:1]])
    model = fit(log if time is None else log.assign(time=np.resize(time, len(log))))
    for history in (None, {"user": [-1], "item": [0]}):
        lists = model.recommend(n=99, repeats=True, history=history)
        assert len(lists) == lists.user.nunique() * chosen.shape[1]
        assert lists.score.between(0, 1).all()


def test_a_fit_stays_within_its_bound_on_memory():
    rng = np.random.default_rng(0)
    clicks = {"user": rng.integers(300, size=9000), "item": rng.integers(20_000, size=9000)}
    log = as_clicks(clicks | {"time": np.arange(9000)})._log()
    tracemalloc.start()
    ChoiceModel.fit(log, 0, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < fit_bytes(log) < min(4 * peak, 4 * log.n_items**2)


def rated_series():
    return series().assign(rating=3 + series().item % 3 - series().user % 2)


MAKERS = {
    "clicks": lambda: nar.ResponseModel(random_state=0),
    "ordinal": lambda: nar.OrdinalFactors(2, n_sweeps=10, tilt="off", random_state=0),
    "mixture": lambda: nar.MultinomialMixture(1, selection="ignore", random_state=0),
}


@pytest.mark.parametrize("name", ["ordinal", "mixture"])
def test_a_rating_model_learns_its_lists_late_and_to_the_same_effect(name):
    unused = MAKERS[name]().fit(rated_series())
    used = pickle.loads(pickle.dumps(unused))
    assert used.recommend(by="response").equals(series_model().recommend())
    assert unused._choices.model is None
    news = {"user": [0, 1], "item": [-1, -1], "rating": [4, 4]}
    assert used.update(news).recommend().equals(unused.update(news).recommend())


@pytest.mark.parametrize("name", ["ordinal", "mixture"])
def test_an_older_rating_never_overrules_a_newer_one(name):
    model, row = MAKERS[name]().fit(rated_series()), rated_series()[:1]

    def held():
        reasons = model.explain(0, 60, 9, by="rating")
        return reasons.rating[reasons.rated_item == row.item[0]].item()

    for news, kept in [
        (row.assign(rating=2, time=50), 2),
        (row.assign(rating=5, time=49), 2),
        (row.assign(rating=3).drop(columns="time"), 3),
        (row.assign(rating=5, time=60), 3),
        (row.assign(rating=4, time=999), 4),
    ]:
        model.update(news)
        assert held() == kept


@pytest.mark.parametrize("name", MAKERS)
def test_a_forgotten_user_leaves_no_trace_in_lists_or_files(name, tmp_path):
    rows = rated_series().assign(user=lambda rows: "user-" + rows.user.astype(str) + ";")
    model = MAKERS[name]().fit(rows).forget(["user-7;", "user-8;"])
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert (b"user-7;" in content, b"user-9;" in content) == (False, True)
    never = MAKERS[name]().fit(rows[~rows.user.isin(["user-7;", "user-8;"])])
    assert nar.load(tmp_path / "m").recommend(by="response").equals(never.recommend(by="response"))
    with pytest.warns(nar.UnknownIdWarning, match="user-7;"):
        model.forget("user-7;")
    with pytest.raises(ValueError, match="Nobody was forgotten"):
        model.forget(9)
    assert len(model.forget(model.users_).users_) == 0


@pytest.mark.filterwarnings("ignore::notatrandom.SelectionWarning")
@pytest.mark.parametrize("name", ["ordinal", "mixture"])
def test_lists_learn_from_exposures_and_leave_them_out(name, tmp_path):
    orders = rated_series()
    reviews = orders[::4].assign(time=lambda rows: rows.time + 1000)
    model = MAKERS[name]().fit(reviews, exposures=orders.assign(rating=orders.rating % 2))
    assert model.recommend(by="response").equals(series_model().recommend())
    model.update(orders[1:2].assign(time=2000)).save(tmp_path / "m")  # a review is no new choice
    model = nar.load(tmp_path / "m")
    assert model.recommend(n=99).merge(orders).empty
    assert model.recommend(0, 99, history={"user": [0], "item": [62]}).merge(orders).empty
    best = model.recommend(0, 1, by="response")[["user", "item"]]
    model.update(exposures=pd.concat([best, pd.DataFrame({"user": [-1], "item": [30]})]))
    assert model.recommend([0, -1], 1, by="response").item.tolist() == [best.item[0] + 1, 31]
    model.update(orders[:1].assign(user=-2), exposures={"user": [-1], "item": [-1]})
    lists = model.forget([-2, -1, 0]).recommend(n=99)
    assert set(lists.user) == set(orders.user) - {0}
    assert lists.merge(orders).empty
    assert len(model._exposures) == (orders.user > 0).sum()
    model.save(tmp_path / "m", keep_users=False)
    assert nar.load(tmp_path / "m")._exposures is None


@pytest.mark.parametrize("name", ["clicks", "ordinal"])
def test_threads_lose_no_update_and_see_no_half_of_one(name):
    model, faults = MAKERS[name]().fit(rated_series()), []

    def work(first):
        try:
            for user in range(first, first + 4):
                model.update({"user": [user] * 2, "item": [0, -user], "rating": [3, 4]})
                assert len(model.recommend([0, user], 2)) == 4
                model.predict_response([0, user], 3)
        except Exception as error:
            faults.append(error)

    threads = [threading.Thread(target=work, args=[first]) for first in (1000, 2000, 3000)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert not faults
    assert np.count_nonzero(model.users_ >= 1000) == np.count_nonzero(model.items_ < 0) == 12
