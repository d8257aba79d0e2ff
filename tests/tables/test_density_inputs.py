"""Codes for missing, and memory, in `FactorMixture`, `LatentClass` and `HeckmanRegression`."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import notatrandom as nar
from bench.speed.timing import peak_bytes
from notatrandom.tables import _factor_mixture, _heckman, _latent_class

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


@pytest.mark.parametrize("kind", [nar.FactorMixture, nar.LatentClass])
def test_a_code_for_missing_is_refused_until_it_is_named(kind):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.integers(1, 6, (80, 3)), columns=list("abc"), dtype=float)
    clean.loc[::8, "b"] = np.nan
    coded, settings = clean.fillna(-999), {"n_init": 1, "tol": 0, "max_iter": 5, "random_state": 0}
    with pytest.raises(ValueError, match=r"missing_in=\{'b': \[-999\]\}"):
        kind(2, **settings).fit(coded)
    named, plain = (
        kind(2, missing_in={"b": -999}, **settings).fit(coded),
        kind(2, **settings).fit(clean),
    )
    assert_array_equal(named.impute(coded), plain.impute(clean))
    assert_array_equal(named.sample_imputations(coded, 1), plain.sample_imputations(clean, 1))
    assert named.score(coded) == plain.score(clean)


def test_heckman_takes_a_code_in_its_outcome():
    x, z, e, u = np.random.default_rng(0).normal(size=(4, 300))
    X, y = pd.DataFrame({"x": x, "z": z}), pd.Series(x + e, name="pay").where(z + u > 0)
    with pytest.raises(ValueError, match="-999 in 'pay'"):
        nar.HeckmanRegression(["z"]).fit(X, y.fillna(-999))
    named = nar.HeckmanRegression(["z"], missing_in={"pay": [-999]}).fit(X, y.fillna(-999))
    assert named.score(X, y.fillna(-999)) == nar.HeckmanRegression(["z"]).fit(X, y).score(X, y)


@linux_only
@pytest.mark.parametrize(("n_rows", "shape"), [(60_000, (1, 20, 1)), (40, (6, 300, 40))])
def test_a_factor_mixture_takes_the_memory_that_it_checks_for(n_rows, shape):
    X = np.random.default_rng(0).normal(size=(n_rows, shape[1]))
    model = nar.FactorMixture(shape[0], shape[2], max_iter=3, tol=0, n_jobs=1)
    expected = _factor_mixture.memory_to_fit(n_rows, min(n_rows, 2000), shape, 1)
    assert 0.3 < peak_bytes(lambda: model.fit(X)) / expected < 1.2
    assert 0.3 < peak_bytes(lambda: model.impute(X)) / model._memory_to_predict(n_rows) < 1.2


def traced_bytes(work):
    """The peak of NumPy's arrays, which unlike resident memory owes nothing to earlier tests."""
    work()  # loads the modules
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_latent_classes_and_heckman_take_the_memory_that_they_check_for():
    rng = np.random.default_rng(0)
    answers, model = (
        rng.integers(4, size=(30_000, 20)),
        nar.LatentClass(max_iter=2, tol=0, n_init=1),
    )
    expected = _latent_class.memory_needed(30_000, 20, 3)
    assert 0.3 < traced_bytes(lambda: model.fit(answers)) / expected < 1.2
    X = rng.normal(size=(6000, 60))
    y, heckman = (
        np.where(X[:, 0] > rng.normal(size=6000), rng.normal(size=6000), np.nan),
        nar.HeckmanRegression([0]),
    )
    assert 0.3 < traced_bytes(lambda: heckman.fit(X, y)) / _heckman.memory_needed(6000, 60) < 1.2
