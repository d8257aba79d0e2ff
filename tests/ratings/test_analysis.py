from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import notatrandom as nar

MU = np.array([0.1, 0.17, 0.29, 0.45, 0.64])  # even in log odds, with an odds ratio of 16


@cache
def world(seed=0):
    """Chosen ratings, 400 random ones, and each item's true average."""
    chosen, others = nar.simulate_ratings(
        300, 30, response_probabilities=MU, random_per_user=30, random_state=seed
    )
    truth = pd.concat([chosen.to_frame(), others.to_frame()]).groupby("item")["rating"].mean()
    return chosen, others.to_frame().sample(400, random_state=seed), truth


def test_the_selection_effect_is_measured():
    chosen, random, _ = world()
    table = nar.selection_effect(chosen, random)
    expected = chosen.to_frame()["rating"].mean() - random["rating"].mean()
    assert table.loc["mean", "difference"] == pytest.approx(expected)
    assert 0 < table.loc["mean", "lower"] < expected < table.loc["mean", "upper"]
    assert_allclose(table["response_probability"].iloc[1:], MU, atol=0.08)
    assert len(nar.plots.selection_effect(table).patches) == 10
    pyplot.close()


def test_intervals_of_the_effect_respect_users_as_clusters():
    """Users differ a lot and in how much they rate, and nothing depends on the value."""
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(100 * 40), 40)
    covered = []
    for _ in range(200):
        ratings = rng.normal(rng.normal(3, 1.2, 100)[users], 0.3).round().clip(1, 5)
        table = pd.DataFrame({"user": users, "item": items, "rating": ratings})
        chosen = rng.random(len(users)) < rng.uniform(0, 0.8, 100)[users]
        effect = nar.selection_effect(table[chosen], table[~chosen], level=0.9).iloc[0]
        covered.append(effect["lower"] < 0 < effect["upper"])
    assert 0.83 < np.mean(covered) < 0.96


def test_item_averages_remove_the_bias_and_their_intervals_cover():
    covered = []
    for seed in range(3):
        chosen, random, truth = world(seed)
        table = nar.item_averages(chosen, random, level=0.9)
        errors = table[["average", "observed"]].sub(truth, axis=0).abs().mean()
        assert errors["average"] < errors["observed"] / 4
        covered += truth.between(table["lower"], table["upper"]).tolist()
    assert 0.8 < np.mean(covered) < 0.99
    assert len(nar.plots.item_averages(table, n=7).get_yticks()) == 7
    pyplot.close()


def test_sensitivity_passes_through_the_truth_and_starts_at_no_effect():
    chosen, _, truth = world()
    table = nar.selection_sensitivity(chosen, odds_ratios=[1, 16, 200])
    averages = table.pivot(index="item", columns="odds_ratio", values="average")
    assert (averages.diff(axis=1).iloc[:, 1:] < 0).all(axis=None)
    assert averages.sub(truth, axis=0).abs().mean().idxmin() == 16
    assert table.query("odds_ratio == 16 and rank == 1")["item"].item() == averages[16].idxmax()
    with pytest.warns(nar.SelectionWarning, match="assume"):
        assert_allclose(nar.item_averages(chosen, tilt="off")["average"], averages[1])
    assert len(nar.plots.selection_sensitivity(table, show="rank", n=4).lines) == 4
    pyplot.close()


def test_item_averages_lose_no_precision_on_a_scale_far_from_zero():
    parts = [part.to_frame() for part in nar.simulate_ratings(30, 8, random_state=0)]
    near = nar.item_averages(*parts)
    far = nar.item_averages(*(part.assign(rating=part["rating"] + 10**9) for part in parts))
    assert_allclose(far["average"] - 10**9, near["average"], atol=1e-4)
    assert_allclose(far["std_error"], near["std_error"], atol=1e-4)
