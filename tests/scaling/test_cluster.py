"""Fits on two worker processes."""

import gc
import os
import signal
import time

import pandas as pd
import pytest

pytest.importorskip("distributed")

import distributed

import notatrandom as nar
from tests.scaling.cases import (
    assert_same_factors,
    assert_same_mixture,
    factors,
    mixture,
    numeric_table,
    rating_frames,
    through_parquet,
)

FRAME, RANDOM, WITHHELD = rating_frames()
EXTRAS = {"random_ratings": RANDOM, "withheld": WITHHELD}


def holders(client, handles):
    places = client.who_has(handles)
    return [tuple(places[handle.key]) for handle in handles]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def killer(client, iteration):
    """A callback that kills one of the client's workers, and the list of its victims."""
    client.wait_for_workers(2)
    victims = []

    def callback(reached, objective):
        if reached == iteration:
            victims.append(min(client.run(os.getpid).values()))
            os.kill(victims[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    return callback, victims


def test_one_shuffle_serves_every_selection_model(client, tmp_path):
    ratings = nar.DaskRatings(through_parquet(FRAME, tmp_path), n_users=320)
    before = holders(client, ratings._shards)
    assert len(set(before)) == 2
    for file in tmp_path.iterdir():
        file.unlink()
    local = nar.Ratings(FRAME, users=range(320))
    for selection in ("ignore", "cpt-v", "logit-vd"):
        fits = [mixture(selection).fit(train, **EXTRAS) for train in (ratings, local)]
        assert_same_mixture(*fits)
    assert holders(client, ratings._shards) == before
    del ratings
    gc.collect()
    wait_until(lambda: not any(client.has_what().values()))


def test_strings_reach_the_same_shard_from_every_process(client, tmp_path):
    frame, random = (f.assign(user="u" + f.user.astype(str)) for f in (FRAME, RANDOM))
    trains = through_parquet(frame, tmp_path), frame
    assert_same_mixture(*(mixture("cpt-v").fit(x, random_ratings=random) for x in trains))


def test_the_factor_mixture_on_a_frame_and_an_array(client, tmp_path):
    table = numeric_table()
    frame = through_parquet(table, tmp_path)
    for data in (frame, frame.to_dask_array()):
        assert_same_factors(factors().fit(data), factors().fit(table))


def test_an_error_on_a_worker_reaches_the_caller(client, tmp_path):
    conflicting = pd.concat([FRAME, FRAME[:1].assign(rating=FRAME.rating[:1] % 5 + 1)])
    model = mixture().fit(FRAME)
    with pytest.raises(ValueError, match="twice"):
        model.fit(through_parquet(conflicting, tmp_path))
    assert_same_mixture(model, mixture().fit(FRAME))


def test_ratings_do_not_outlive_their_client(cluster, tmp_path):
    with distributed.Client(cluster):
        ratings = nar.DaskRatings(through_parquet(FRAME, tmp_path))
    with pytest.raises(RuntimeError, match="is closed"):
        mixture().fit(ratings)


def test_a_model_that_is_lost_on_its_way_is_sent_again(client, tmp_path, monkeypatch):
    scatter, calls = client.scatter, []

    def losing_one(*arguments, **options):
        sent = scatter(*arguments, **options)
        calls.append(None)
        if len(calls) == 5:
            client.cancel(sent)
        return sent

    monkeypatch.setattr(client, "scatter", losing_one)
    assert_same_mixture(mixture().fit(through_parquet(FRAME, tmp_path)), mixture().fit(FRAME))
    assert len(calls) == 14  # two each for the tilt and lists, the start, eight passes, a repeat


def test_the_rating_mixture_survives_a_killed_worker(client, tmp_path):
    callback, victims = killer(client, iteration=3)
    fitted = mixture("cpt-v", callback=callback).fit(through_parquet(FRAME, tmp_path), **EXTRAS)
    assert victims
    assert_same_mixture(fitted, mixture("cpt-v").fit(FRAME, **EXTRAS))


def test_the_factor_mixture_survives_a_killed_worker(client, tmp_path):
    table = numeric_table()
    callback, victims = killer(client, iteration=3)
    fitted = factors().set_params(callback=callback).fit(through_parquet(table, tmp_path))
    assert victims
    assert_same_factors(fitted, factors().fit(table))
