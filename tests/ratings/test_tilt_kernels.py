import numpy as np
import pytest
from numpy.testing import assert_allclose

from notatrandom._base.cells import RANDOM, Cells
from notatrandom.ratings._selection import conditions
from tests.reference import tilt as twin

OUTCOMES = conditions.outcomes_of(np.array([5, 3, 8, 9]))


def table(exposed=1.0):
    rng = np.random.default_rng(0)
    liking = rng.normal(rng.normal(size=(40, 1)) + rng.normal(size=12))
    levels = np.digitize(liking, [-1, 0, 1])
    levels[rng.random(levels.shape) > rng.random((40, 1)) * np.linspace(0.05, 1, 12)] = -1
    levels[rng.random(levels.shape) > exposed] = -2
    return levels


def cells_of(levels, only_stored=False):
    stored = levels >= (-1 if only_stored else 0)
    codes = np.where(levels < 0, RANDOM, levels)[stored].astype(np.uint8)
    offsets = np.r_[0, stored.sum(axis=1).cumsum()]
    return Cells(offsets, np.nonzero(stored)[1].astype(np.int32), codes, levels.shape[1], 4)


def counts_of(levels):
    return (levels[..., None] == np.arange(4)).sum(axis=0).astype(float)


def test_adjusted_outcomes_match_the_twin(core):
    levels = table()
    counts = counts_of(levels)
    found = core.selection.adjusted_outcomes(
        cells_of(levels).native(), OUTCOMES, counts.sum(axis=1), counts @ OUTCOMES
    )
    for ours, expected in zip(found, twin.adjusted_outcomes(levels, OUTCOMES), strict=True):
        assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.parametrize("only_stored", [False, True])
def test_tastes_match_the_twin(core, only_stored):
    levels, rng = table(0.7 if only_stored else 1), np.random.default_rng(1)
    cells, folds = cells_of(levels, only_stored), rng.integers(2, size=(2, 40))
    start = rng.normal(0, 0.1, (2, 12, 8))
    found = core.selection.tastes(
        cells.native(), OUTCOMES, only_stored, folds, 2, start.reshape(24, 8), 3, [0], [-1], 2
    )
    for repeat, fold in np.ndindex(2, 2):
        held_out = folds[repeat] == fold
        own = found["usable"][repeat].astype(bool) & held_out[cells.users()]
        expected = twin.tastes(levels, OUTCOMES, held_out, start[repeat], 3)
        for name, values in zip(("users", "contrasts"), expected, strict=True):
            assert_allclose(found[name].reshape(2, len(own), -1)[repeat, own], values, atol=2e-5)


@pytest.mark.parametrize("exposed", [1, 0.7])
def test_the_items_condition_matches_a_sum_over_all_cells(exposed, monkeypatch):
    levels, shrinkage = table(exposed), (np.array([0.1, -0.2]), np.array([2.0, 7.0]))
    monkeypatch.setattr(conditions, "_shrinkage", lambda *_: shrinkage)
    counts, cells = counts_of(levels), cells_of(levels)
    items = conditions.ItemCondition.of(lambda f: [f(cells, 1)], counts, (levels == -1).sum(axis=0))
    weights = np.random.default_rng(0).uniform(0.1, 1, (3, 4))
    outcomes = conditions.outcomes_of(counts.sum(axis=0))
    expected = [twin.item_chi_square(levels, outcomes, w, *shrinkage) for w in weights]
    assert_allclose(items.chi_square(weights), expected, rtol=1e-3)
