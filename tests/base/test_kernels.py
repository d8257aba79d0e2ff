"""Small kernels that several models share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from notatrandom._stats.factors import FactorParameters, FactorPrior
from tests.reference import factors, squarem


def test_extrapolation_matches_its_twin(core):
    path = np.random.default_rng(0).normal(size=(3, 20_000, 3))
    assert_allclose(core.common.squared_motion(*path, 2), squarem.squared_motion(*path))
    assert_allclose(core.common.extrapolate(*path, 2.5, 2), squarem.extrapolate(*path, 2.5))


def test_the_factors_prior_matches_its_twin(core):
    rng = np.random.default_rng(0)
    shapes = (2,), (2, 4), (2, 4, 3), (2, 4)
    mixture = FactorParameters(*(rng.normal(size=shape) for shape in shapes))
    prior = FactorPrior(0.7, np.zeros(4), spreads=[1.0, 0.5, 2.0, 0.1])
    expected = factors.log_prior(mixture, prior.count, np.array(prior.spreads))
    assert prior.log_density(mixture) == pytest.approx(expected)


def test_rows_share_a_key_only_if_they_are_equal(core):
    rows = np.random.default_rng(0).choice([0.0, 1.0, 2.0, np.nan], (2000, 4))
    _, kinds = np.unique(np.nan_to_num(rows, nan=9), axis=0, return_inverse=True)
    keys = core.factors.row_keys(rows)
    assert len(set(keys)) == len(set(zip(keys, kinds.ravel(), strict=True))) == kinds.max() + 1


def test_levels_are_drawn_by_their_chances(core):
    chances = np.tile([2.0, 0.0, 5.0, 3.0], (40_000, 1))
    levels = core.factors.draw_levels(chances, np.arange(len(chances)), seed=1)
    assert_allclose(np.bincount(levels) / len(levels), [0.2, 0, 0.5, 0.3], rtol=0.04)
