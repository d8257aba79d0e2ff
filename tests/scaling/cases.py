import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import notatrandom as nar


def rating_frames():
    """Chosen ratings in no order, random ratings, and withheld pairs."""
    chosen, random = nar.simulate_ratings(300, 20, random_per_user=2, random_state=0)
    frame = chosen.to_frame().sample(frac=1, random_state=0).reset_index(drop=True)
    return frame[50:], random.to_frame(), frame[:50][["user", "item"]]


def numeric_table(n_rows=2500):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, 5)) + rng.normal(size=(n_rows, 5))
    values += 6 * rng.integers(2, size=(n_rows, 1))
    values[:, 1:][rng.random((n_rows, 4)) < 0.3] = np.nan
    return pd.DataFrame(values, columns=list("abcde"))


def through_parquet(frame, folder, n_files=4):
    """The frame, read from files of which the second is empty."""
    bounds = np.linspace(0, len(frame), n_files).astype(int)
    bounds = np.insert(bounds, 1, bounds[1])
    for i in range(n_files):
        frame.iloc[bounds[i] : bounds[i + 1]].to_parquet(folder / f"part.{i}.parquet", index=False)
    return dd.read_parquet(folder)


def of_partitions(*frames):
    """Partitions exactly as they are given, even if their types differ."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, frames)), frames[0][:0], verify_meta=False)


def mixture(selection="ignore", **settings):
    settings = {"max_iter": 8, "tol": 0, "random_state": 1} | settings
    return nar.MultinomialMixture(3, selection=selection, **settings)


def factors(**settings):
    return nar.FactorMixture(2, 2, **{"max_iter": 8, "tol": 0, "random_state": 1} | settings)


def assert_same_mixture(fitted, expected):
    """The E-step sums in single precision, in runs that depend on the shards."""
    np.testing.assert_array_equal(fitted.items_, expected.items_)
    np.testing.assert_array_equal(fitted.scale_labels_, expected.scale_labels_)
    assert fitted.items_.dtype == expected.items_.dtype
    np.testing.assert_allclose(fitted.objective_trace_, expected.objective_trace_, rtol=1e-6)
    np.testing.assert_allclose(fitted.weights_, expected.weights_, atol=1e-4)
    np.testing.assert_allclose(fitted.profiles_, expected.profiles_, atol=1e-4)
    if expected.selection_ != "ignore":
        mu = expected.response_probabilities_
        np.testing.assert_allclose(fitted.response_probabilities_, mu, atol=1e-4)


def assert_same_factors(fitted, expected):
    for name in ("objective_trace_", "weights_", "means_", "loadings_", "noise_variance_"):
        np.testing.assert_allclose(getattr(fitted, name), getattr(expected, name), 1e-7, 1e-9)
