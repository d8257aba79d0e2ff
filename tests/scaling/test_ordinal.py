import time

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("distributed")

import dask.dataframe as dd

import notatrandom as nar
from tests.ratings.test_tilt import world
from tests.scaling.cases import through_parquet
from tests.scaling.test_cluster import killer

CHOSEN, HIDDEN = world(3.0, uneven=0.0)
FRAME = CHOSEN.to_frame()


def model(**settings):
    return nar.OrdinalFactors(3, **{"n_sweeps": 40, "burn_in": 20, "random_state": 0} | settings)


def error(fitted):
    return nar.evaluate(fitted, HIDDEN, history=CHOSEN, history_complete=True)["mse"]


def test_shards_give_the_error_and_the_tilt_of_a_fit_in_memory(shards):
    remote = model().fit(nar.DaskRatings(dd.from_pandas(FRAME, 3), n_users=500))
    local = model().fit(CHOSEN)
    assert error(remote) == pytest.approx(error(local), abs=0.03)
    assert remote.tilt_.loc["used", "rise"] == pytest.approx(3, abs=0.4)
    assert not len(remote.users_)


def test_random_ratings_and_features_reach_the_shards(shards, tmp_path):
    generosity = HIDDEN.groupby("user")["rating"].mean().to_frame("generosity")
    quality = HIDDEN.groupby("item")["rating"].mean().to_frame("quality")
    fitted = model(tilt="off").fit(
        dd.from_pandas(FRAME, 3),
        random_ratings=HIDDEN[::10],
        user_features=generosity,
        item_features=quality,
    )
    assert fitted.anchored_
    assert fitted.tilt_.loc["used", "rise"] == pytest.approx(2.7, abs=0.6)
    fitted.save(tmp_path / "model.nar")
    newcomers = pd.DataFrame({"generosity": [1.5, 3.5]}, [900, 901])
    low, high = nar.load(tmp_path / "model.nar").predict([900, 901], 0, user_features=newcomers)
    assert high > low + 0.5


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_shards_may_hold_no_user(shards):
    few = FRAME[FRAME["user"] < 2]
    fitted = model().fit(dd.from_pandas(few, 3))
    assert np.isfinite(fitted.predict(few["user"], few["item"], history=few)).all()


def test_a_busy_worker_keeps_its_shard(client):
    ratings, jobs = nar.DaskRatings(dd.from_pandas(FRAME, 3)), []

    def keep_one_busy(sweep, _):
        if sweep == 2:
            worker = min(client.nthreads())
            jobs.extend(client.map(time.sleep, [0.6] * 3, pure=False, workers=[worker], priority=9))

    settings = {"n_sweeps": 5, "burn_in": 2, "tilt": "off", "selection": "ignore"}
    quiet, busy = (model(**settings, callback=x).fit(ratings) for x in (None, keep_one_busy))
    assert error(quiet) == error(busy)


def test_after_a_killed_worker_the_average_is_still_whole(client, tmp_path):
    callback, victims = killer(client, iteration=24)
    settings = {"n_sweeps": 28, "burn_in": 16, "tilt": "off"}
    fitted = model(callback=callback, **settings).fit(through_parquet(FRAME, tmp_path))
    assert victims
    assert (fitted.burn_in_, fitted.n_sweeps_, fitted.n_samples_) == (24, 36, 12)
    assert np.ptp(fitted.traces_["log_likelihood"][0, 20:]) < 0.06 * len(FRAME)
    assert error(fitted) == pytest.approx(error(model(tilt="off").fit(FRAME)), abs=0.05)
