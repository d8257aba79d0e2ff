import numpy as np
import pandas as pd
import polars as pl
import pytest

from notatrandom._data import check_sentinels, find_sentinels, mask_sentinels, suspected_sentinels

RNG = np.random.default_rng(0)
STARS, AGES = RNG.integers(1, 6, 300), RNG.integers(18, 66, 300)
AMOUNTS = RNG.lognormal(size=300)


@pytest.mark.parametrize("times", [3, 30, 3000])
@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (STARS, [99]),
        (STARS, [9]),
        (STARS, [7, 9]),
        (STARS, [-1]),
        (STARS, [-9, 98, 99]),
        (STARS - 3, [-99]),
        (AGES, [99]),
        (AGES, [-2, -1, 999]),
        (AMOUNTS, [-999]),
        (AMOUNTS, [-1]),
        (AMOUNTS.astype(np.float32), [-99.9]),
        (np.repeat(range(6), [135, 108, 43, 11, 2, 1]), [-1]),
    ],
)
def test_a_code_is_found_however_common(real, codes, times):
    values = np.r_[real, np.repeat(codes, times).astype(real.dtype)]
    assert find_sentinels(values) == find_sentinels(*np.unique(values, return_counts=True)) == codes
    assert find_sentinels(np.r_[values, np.nan]) == codes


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
        np.repeat([0, 1, 2, 3, 4, 5, 8], [891, 319, 42, 20, 22, 6, 9]),
        np.repeat([3, 4, 5, 6, 8], [4, 200, 5, 84, 100]),
        np.r_[np.zeros(100), AMOUNTS],
        np.repeat([-1, 0, 1, 2, 3, 4], [7, 24, 38, 24, 6, 1]),
        np.repeat([-2, *range(25)], [3, 6, *[12] * 24]),
        [1, 2, 3, 9],
        [99, 99, 99],
        [np.nan],
        [],
    ],
)
def test_real_values_are_no_codes(values):
    assert find_sentinels(values) == []


def test_zeros_far_below_a_measurement_are_suspects_unless_it_has_nan():
    pressure = np.r_[np.zeros(20), RNG.normal(72, 12, 300).round()]
    assert find_sentinels(pressure) == [0]
    assert find_sentinels(np.r_[pressure, np.nan]) == []


def test_zeros_beside_intensities_are_suspects():
    intensities = np.where(RNG.random((300, 3)) < 0.3, 0, 2 ** RNG.normal(24, 1, (300, 3)))
    assert suspected_sentinels(intensities) == {0: [0], 1: [0], 2: [0]}


@pytest.mark.parametrize(
    ("counts", "codes"),
    [
        ([600, 5, 20, 90, 150, 80], [0]),
        ([54, 11, 12, 36, 165, 722], [0]),
        ([600, 300, 100, 50, 20, 5], []),
        ([50, 10, 15, 20, 25, 80, 70, 130, 200, 150, 250], []),
    ],
)
def test_a_heap_of_zeros_below_rare_low_ratings(counts, codes):
    assert find_sentinels(range(len(counts)), counts, kind="ratings") == codes


@pytest.mark.parametrize("day", ["1900-01-01", "9999-12-31"])
@pytest.mark.parametrize("dtype", ["M8[s]", "date32[pyarrow]", "timestamp[us, tz=UTC][pyarrow]"])
def test_the_end_of_a_calendar_is_a_code_for_never(day, dtype):
    days = np.array([day, "2020-03-01", "2024-05-06", "NaT"], "M8[s]")
    table = pd.DataFrame({"left": days}).astype(dtype)
    assert suspected_sentinels(table) == {"left": [day]}
    assert check_sentinels(table, {"left": [day, "0000-00-00"]})["left"].count() == 2
    born = pd.DataFrame({"born": pd.to_datetime(["1900-01-01", "1921-03-04", "1980-01-01"])})
    assert suspected_sentinels(born) == {}


def test_only_a_raster_has_255_for_a_code():
    cover = np.r_[np.arange(101), [255] * 50]
    assert (find_sentinels(cover), find_sentinels(cover, kind="raster")) == ([], [255])


TABLE = pd.DataFrame(
    {
        "stars": np.r_[STARS[:-9], [99] * 9],
        "kg": [*map(str, AMOUNTS[:-1]), "refused"],
        "trust": pd.Categorical(["low", "high", "Don't know"] * 100, ordered=True),
        "party": ["red", "blue", "Don't know"] * 100,
    }
)
CODES = {"stars": [99], "kg": ["refused"], "trust": ["Don't know"]}


def test_a_fit_stops_until_each_suspect_is_settled():
    with pytest.raises(ValueError, match="99 in 'stars'") as refusal:
        check_sentinels(TABLE, None)
    assert f"missing_in={CODES}" in str(refusal.value)
    masked = check_sentinels(TABLE, CODES)
    assert masked.isna().sum().tolist() == [9, 1, 100, 0]
    assert masked.dtypes.tolist()[:2] == ["Int64", float]
    assert check_sentinels(TABLE, {"stars": [], "kg": []}, categorical=["trust"]) is TABLE


def test_masking_keeps_the_container_and_follows_the_fitted_labels():
    masked = mask_sentinels(pl.DataFrame({"a": [1, 99], "b": ["?", "1.5"]}), {0: 99, "b": "?"})
    assert masked.to_dict(as_series=False) == {"a": [1, None], "b": [None, 1.5]}
    array = np.float32([[1, -99.9], [-99.9, 2]])
    np.testing.assert_equal(mask_sentinels(array, {"b": -99.9}, ["a", "b"])[:, 1], [np.nan, 2])
    assert not np.isnan(array).any()
    swapped = mask_sentinels(pd.DataFrame({"b": [9], "a": [9]}), {0: 9}, ["a", "b"])
    assert swapped.isna().iloc[0].tolist() == [False, True]
