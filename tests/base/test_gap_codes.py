import numpy as np
import pytest

from notatrandom._data.gap_codes import gap_codes

RNG = np.random.default_rng(0)
STARS, AGES = RNG.integers(1, 6, 300), RNG.integers(18, 66, 300)
AMOUNTS = RNG.lognormal(size=300)


@pytest.mark.parametrize("times", [3, 30, 3000])
@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (STARS, [99]),
        (STARS, [9]),
        (STARS, [-1]),
        (STARS, [-9, 98, 99]),
        (STARS - 3, [-99]),
        (AGES, [99]),
        (AGES, [-2, -1, 999]),
        (AMOUNTS, [-999]),
        (AMOUNTS, [-1]),
        (AMOUNTS.astype(np.float32), [-99.9]),
        (RNG.poisson(0.8, 300), [-1]),
    ],
)
def test_a_code_is_found_however_common(real, codes, times):
    values = np.r_[real, np.repeat(codes, times).astype(real.dtype)]
    assert gap_codes(values) == gap_codes(*np.unique(values, return_counts=True)) == codes
    assert gap_codes(np.r_[values, np.nan]) == codes


@pytest.mark.parametrize(
    "values",
    [
        np.arange(100),
        np.tile(np.arange(1, 10), 20),
        STARS - 3,
        np.tile([-2, 0, 1, 2], 50),
        np.tile([-1, 1], 50),
        np.r_[RNG.integers(18, 99, 900), 99, 99, 99],
        np.repeat([-4, -3, -2, -1, 0, 1, 2, 30], [1, 3, 24, 410, 822, 697, 694, 100]),
        np.repeat([-1, 2, 3, 4, 6, 10, 11], [4, 5, 8, 1, 6, 3, 30]),
        [1, 2, 3, 9],
        [99, 99, 99],
        [np.nan],
        [],
    ],
)
def test_real_values_are_no_codes(values):
    assert gap_codes(values) == []
