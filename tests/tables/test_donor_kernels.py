import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tests.reference import donors as twin

ROWS, OTHERS = np.arange(300), np.arange(300, 340)


def regression_problem():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(8, 340)).astype(np.float32)
    features[1], features[6] = np.sign(features[1]), 1
    signal = features[0] + 0.5 * features[1] + features[3] * features[4]
    return features, signal[ROWS] + rng.normal(size=(2, 300))


@pytest.mark.parametrize("n_products", [0, 4, 99])
def test_terms_are_those_of_the_twin(core, n_products):
    features, targets = regression_problem()
    given = {"candidates": np.array([5, 0, 1, 3, 4, 6, 7]), "is_main": np.arange(8) != 7}
    given |= {"n_forced": 1, "n_linear": 6, "n_products": n_products}
    ranked, pairs = core.donors.select_terms(features, ROWS, targets, **given)
    expected = twin.select_terms(features, ROWS, targets, **given)
    assert (ranked.tolist(), list(map(tuple, pairs.tolist()))) == expected
    assert {3, 4} in map(set, pairs.tolist())


@pytest.mark.parametrize("groups", [ROWS[:0], ROWS // 7])
def test_predictions_are_those_of_the_twin(core, groups):
    features, targets = regression_problem()
    given = {"linear": [4, 0, 3, 1], "pairs": [(3, 4), (0, 0)], "groups": groups}
    given["weights"] = np.random.default_rng(1).exponential(size=300)
    regression = core.donors.Regression(features, ROWS, targets, **given)
    found = regression.predict(features, np.arange(340))
    expected, leverages = twin.predict(features, ROWS, targets, **given)
    assert_allclose(found, expected, atol=1e-4)
    assert_allclose(regression.leverages(features, OTHERS), leverages[OTHERS], rtol=1e-4)
    assert_array_equal(regression.predict(features, OTHERS[3:6]), found[:, 303:306])


def donor_problem(kind):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 340)).astype(np.float32)
    features[0] = np.round(features[0])
    features[2, -8:] = [-9, -8, -7, -6, 6, 7, 8, 9]
    mean = features[0] + features[2]
    y = (mean + 0.5 * rng.normal(size=340))[ROWS].round(1)
    predictions = np.array([mean, -features[1]], float)
    if kind == "levels":
        y = np.where(features[1, ROWS] > 0.5, 0, np.digitize(y, [-1, 1]))
    elif kind == "two parts":
        y[features[1, ROWS] + rng.normal(size=300) > 0.5] = 0
    scores, cells = np.unique(y, return_inverse=True)
    pool = {"cells": cells, "scores": scores, "has_scale": kind != "levels"}
    if kind == "levels":
        pool |= {"is_mass": scores >= 0, "outcomes": np.arange(3), "codes": rng.normal(size=(3, 2))}
    elif kind == "two parts":
        pool |= {"is_mass": scores == 0, "outcomes": 1 * (scores != 0), "codes": np.c_[[0, 2.0]]}
    else:
        pool |= {
            "is_mass": scores > 99,
            "outcomes": 0 * cells[: len(scores)],
            "codes": np.empty((1, 0)),
        }
        predictions = predictions[:1]
    pool |= {"splitters": [0, 1], "sample": ROWS[1::2], "weights": rng.exponential(size=300)}
    return features, predictions, pool


@pytest.mark.parametrize("kind", ["levels", "scale", "two parts"])
def test_draws_are_those_of_the_twin(core, kind):
    features, predictions, pool = donor_problem(kind)
    uniforms = np.random.default_rng(1).random((2, 40))
    donors = core.donors.Donors(features, ROWS, predictions[:, ROWS], **pool)
    found = donors.draw(features, OTHERS, predictions[:, OTHERS], heights=[0], uniforms=uniforms)
    sides = ((features[:, rows], predictions[:, rows]) for rows in (ROWS, OTHERS))
    cells, beyond = twin.draw(*sides, uniforms, **pool)
    assert_array_equal(found[0][0], cells)
    assert_allclose(found[1][0], beyond)
    assert np.isfinite(beyond).any() == (kind != "levels")


def test_the_root_donates_by_weight_alone(core):
    features, predictions, pool = donor_problem("levels")
    donors = core.donors.Donors(features, ROWS, predictions[:, ROWS], **pool)
    rows, uniforms = np.zeros(2000, int), np.tile((np.arange(2000) + 0.5) / 2000, (2, 1))
    cells, _ = donors.draw(features, rows, predictions[:, rows], heights=[99], uniforms=uniforms)
    expected = np.bincount(pool["cells"], pool["weights"]) / pool["weights"].sum()
    assert_allclose(np.bincount(cells[0]) / 2000, expected, atol=0.005)


def test_uniforms_are_even_and_follow_their_keys(core):
    keys = np.arange(5000, dtype=np.uint64)
    (first, second), (other,) = (core.donors.keyed_uniforms(keys, s, 2 - s) for s in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.01
    assert abs(np.corrcoef([first, second, other]) - np.eye(3)).max() < 0.05
    assert_array_equal(core.donors.keyed_uniforms(keys[::-7], 0, 1)[0], first[::-7])


def test_broken_input_is_refused(core):
    features, predictions, pool = donor_problem("two parts")
    for change in (
        {"cells": pool["cells"] - 1},
        {"scores": pool["scores"] * np.nan},
        {"outcomes": pool["outcomes"] + 1},
        {"splitters": [3]},
        {"sample": [300]},
        {"has_scale": False},
    ):
        with pytest.raises(ValueError, match=r"range|finite|lacking"):
            core.donors.Donors(features, ROWS, predictions[:, ROWS], **pool | change)
    with pytest.raises(ValueError, match="finite"):
        core.donors.Donors(features * np.nan, ROWS, predictions[:, ROWS], **pool)
    given = {"linear": [0], "pairs": [], "weights": np.ones(300), "groups": []}
    for change in ({"linear": [3]}, {"pairs": [0, 1]}, {"groups": -ROWS}):
        with pytest.raises(ValueError, match=r"range|linear"):
            core.donors.Regression(features, ROWS, predictions[:, ROWS], **given | change)
