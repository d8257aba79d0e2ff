import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.metrics import roc_auc_score

from notatrandom import Maxent, plots
from notatrandom.presence._metrics import auc


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_response_curves_are_predictions_at_a_typical_presence(sites):
    X, y = sites
    model = Maxent().fit(X, y)
    curves = model.response_curves().set_index(["layer", "value"])["response"]
    assert curves["heat"].idxmax() == pytest.approx(15, abs=2)
    assert curves["soil"].idxmax() == "peat"
    typical = X[y == 1].mean(numeric_only=True).to_frame().T.assign(soil="peat")
    wettest = model.predict(typical.assign(rain=X["rain"].max()))
    assert curves["rain"].iloc[-1] == pytest.approx(wettest[0])
    with pytest.raises(ValueError, match=r"no layers \['snow'\]"):
        model.response_curves("snow")


def test_importance_singles_out_the_idle_layer(sites):
    X, y = sites
    before = X.copy()
    importance = Maxent().fit(X, y).permutation_importance(X, y, random_state=0)
    assert importance.index[-1] == "noise"
    assert importance.loc["noise", "percent"] < 3 < importance.loc["soil", "percent"]
    assert importance["percent"].sum() == pytest.approx(100)
    assert X.equals(before)


def test_auc_counts_ties_as_half():
    scores, labels = np.random.default_rng(0).integers(0, [[5], [2]], (2, 200))
    assert auc(scores, labels == 1) == pytest.approx(roc_auc_score(labels, scores))


def test_plots_show_the_models_numbers(sites):
    X, y = sites
    model = Maxent(regularization=[1, 4], random_state=0).fit(X, y)
    rain, soil = plots.response_curves(model, layers=["rain", "soil"])
    assert rain.lines[0].get_ydata().tolist() == model.response_curves("rain")["response"].tolist()
    assert [label.get_text() for label in soil.get_xticklabels()] == ["clay", "peat", "sand"]
    importance = model.permutation_importance(X, y, n_repeats=2, random_state=0)
    bars = plots.permutation_importance(importance).patches
    assert [bar.get_width() for bar in bars] == importance["importance"].tolist()[::-1]
    path = plots.regularization_path(model).lines[0]
    assert path.get_ydata().tolist() == model.cv_results_["score"].tolist()


def test_plots_say_when_there_is_nothing_to_draw(sites):
    flat = Maxent(regularization=1e3).fit(*sites)
    with pytest.raises(ValueError, match="flat"):
        plots.response_curves(flat)
    with pytest.raises(ValueError, match="regularization='auto'"):
        plots.regularization_path(flat)
