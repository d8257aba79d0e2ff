import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from tests.predict.samples import gaussian_classes

pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_decision_regions_show_the_plane_and_the_missing_values():
    X = pd.DataFrame({"a": [0, 1, 2, None, 7, 8, 9, 8], "b": [0, 2, 1, 1, 8, 9, 7, None]})
    y = np.repeat(["low", "high"], 4)
    model = nar.FactorDiscriminant("generative", n_factors=0).fit(X, y)
    ax = nar.plots.decision_regions(model, X, y)
    colours = ax.images[0].get_array()[..., :3]
    low, high = colours[20, 20], colours[-1, -1]
    assert not np.array_equal(low, high)
    np.testing.assert_array_equal(colours[[0, 20, 0, -1], [20, 0, -1, 0]], [low, low, high, high])
    assert sum(len(points.get_offsets()) for points in ax.collections) == 8
    assert (ax.get_xlabel(), ax.get_xticklabels()[0].get_text()) == ("a", "?")
    with pytest.raises(ValueError, match="two numeric columns"):
        nar.plots.decision_regions(model, X.assign(c=1.0))


def test_kernel_repair_shows_both_matrices_and_spectra():
    X, y = gaussian_classes(30, missing=0.4)
    raw, repaired, spectra = nar.plots.kernel_repair(X, y, sigma=3.0)
    order = np.argsort(y, kind="stable")
    np.testing.assert_allclose(raw.images[0].get_array(), nar.missing_kernel(X[order], sigma=3.0))
    assert np.linalg.eigvalsh(repaired.images[0].get_array()).min() > -1e-9
    assert spectra.lines[0].get_ydata().min() < -0.1
