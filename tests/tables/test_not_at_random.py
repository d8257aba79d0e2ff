"""The imputer where values hide themselves: a detection curve, tilted donors and known means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import notatrandom as nar
from bench.accuracy import not_at_random as bench
from notatrandom.tables.impute.ensemble import Ensemble


def fitted(table, **settings):
    return nar.Imputer(random_state=0, **settings).fit(table)


@pytest.fixture(scope="module")
def runs():
    """600 features in two groups of four runs, and the same before low values were lost."""
    rng = np.random.default_rng(0)
    whole = rng.normal(22, 2, (600, 1)) + rng.normal(0, 0.6, (600, 8))
    whole += rng.normal(0, 0.7, (600, 1)) * (np.arange(8) >= 4)
    hidden = whole + 0.5 * rng.normal(size=whole.shape) < 20.5
    kept = ~hidden.all(axis=1)
    return np.where(hidden, np.nan, whole)[kept], whole[kept]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("turn", [False, True])
def test_undetected_values_are_filled_low_in_any_form(runs, raw, turn):
    table, whole = (x.T if turn else x for x in runs)
    given, undo, missing = 2**table if raw else table, np.log2 if raw else np.array, np.isnan(table)
    imputer = fitted(given)
    curve, filled = imputer.detection_, imputer.transform(given)
    assert undo(curve["midpoint"].median()) == pytest.approx(20.5, abs=0.3)
    assert curve["slope"].iloc[0] == pytest.approx(2, rel=0.25)
    assert set(imputer.draws_[missing.any(axis=0)]) == {"detection curve"}
    assert np.mean((undo(filled) - whole)[missing]) == pytest.approx(0, abs=0.12)
    assert_array_equal(filled[~missing], given[~missing])
    assert_allclose(imputer.transform(given[2:5]), filled[2:5])

    draws = imputer.sample_imputations(given, 9)
    cells = undo(draws)[:, missing]
    is_within = (cells.min(axis=0) < whole[missing]) & (whole[missing] < cells.max(axis=0))
    assert is_within.mean() == pytest.approx(0.8, abs=0.06)
    assert "probit curve" in draws.describe()


def test_without_the_curve_they_are_filled_high(runs):
    table, whole = runs
    imputer = fitted(table, detection=False)
    assert imputer.detection_ is None
    assert np.mean((imputer.transform(table) - whole)[np.isnan(table)]) > 0.5


@pytest.mark.parametrize("turn", [False, True])
def test_a_saved_imputer_fills_and_draws_new_rows(runs, turn, tmp_path):
    table, whole = (x.T if turn else x for x in runs)
    is_new = np.arange(len(table)) % 8 == 1
    has = ~np.isnan(table[~is_new]).all(axis=0)
    table, whole = table[:, has], whole[:, has]
    imputer = fitted(table[~is_new])
    imputer.save(tmp_path / "imputer.nar")
    loaded, new = nar.load(tmp_path / "imputer.nar"), table[is_new]
    assert_array_equal(loaded.transform(new), imputer.transform(new))
    for filled in (
        loaded.transform(new),
        *loaded.sample_imputations(new, 1),
        *imputer.sample_imputations(new, 1),
    ):
        assert np.mean((filled - whole[is_new])[np.isnan(new)]) == pytest.approx(0, abs=0.3)


def test_other_columns_stay_off_the_curve_and_keep_their_relations(runs):
    table, whole = runs
    rng = np.random.default_rng(1)
    outcome = 50 + 10 * (whole[:, 0] - whole[:, 1:4].mean(axis=1)) + rng.normal(0, 3, len(table))
    frame = pd.DataFrame(table).add_prefix("run").assign(kind=rng.choice(["a", "b"], len(table)))
    frame["outcome"] = np.where(rng.random(len(table)) < 0.1, np.nan, outcome)
    imputer = fitted(frame)
    assert list(imputer.detection_.index) == list(frame.columns[:8])
    assert imputer.draws_["outcome"] == "donors"
    one, two = (imputer.set_params(n_jobs=n).sample_imputations(frame, 2)[1] for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)
    rows = frame["run0"].isna()
    assert (
        stats.pearsonr((one["run0"] - one.iloc[:, 1:4].mean(axis=1))[rows], one["outcome"][rows])[0]
        > 0.6
    )


def test_the_columns_of_the_curve_can_be_named(runs):
    frame = pd.DataFrame(runs[0]).assign(kind="a")
    assert list(fitted(frame, detection=[0, 1, 2]).detection_.index) == [0, 1, 2]
    assert len(fitted(frame[[0, 1, 2]].dropna(how="all"), detection=True).detection_) == 3
    for setting, message in [
        ("yes", "list of columns"),
        (["kind"], "numbers"),
        ([0], "at least two"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(frame, detection=setting)


@pytest.mark.parametrize("rule", bench.AT_RANDOM)
def test_the_curve_stays_off_where_values_are_missing_at_random(rule):
    for kind, shape in [("one factor", (1000, 8)), ("visits", (2000, 8)), ("features", (20, 300))]:
        rng = np.random.default_rng(0)
        whole = bench.simulated(kind, *shape, rng)
        assert not bench.uses_curve(np.where(bench.hidden_cells(whole, rule, rng), np.nan, whole))


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 5)), columns=list("abcde"))
    return table, 0.35 * table.sum(axis=1) + rng.normal(0, 0.62, 2500), rng.random(2500)


@pytest.mark.parametrize("form", ["number", "skewed", "binary", "ordered"])
def test_a_column_that_hides_itself_is_corrected_and_keeps_its_shape(survey, form):
    table, y, lots = survey
    cuts = {"binary": [0.3], "ordered": [-1, -0.3, 0.3, 1]}.get(form)
    truth = pd.Series(np.digitize(y, cuts) if cuts else np.exp(y / 2) if form == "skewed" else y)
    hidden = lots < special.expit((stats.zscore(truth) if cuts else y) - 1)
    answers = pd.Categorical(truth.map("level {}".format), ordered=True) if cuts else truth
    given = table.assign(y=answers)
    given.loc[hidden, "y"] = np.nan
    given.loc[::10, "a"] = np.nan
    imputer = fitted(given, not_at_random=["y"])
    assert imputer.draws_["y"] == "tilted donors"
    assert imputer.self_masking_.loc["y", "strength"] == pytest.approx(1, abs=0.35)

    def missing(filled):
        return (filled["y"].cat.codes if cuts else filled["y"])[hidden]

    draws = pd.concat(map(missing, imputer.sample_imputations(given, 6)))
    for cells, tolerance in ((draws, 0.13), (missing(imputer.transform(given)), 0.3)):
        assert cells.mean() == pytest.approx(truth[hidden].mean(), abs=tolerance * truth.std())
    assert stats.skew(draws) == pytest.approx(stats.skew(truth[hidden]), abs=0.5)


def test_tables_differ_widely_where_the_data_cannot_tell(survey, tmp_path):
    table, y, lots = survey
    given = pd.DataFrame({"noise": table["a"][::-1].to_numpy(), "y": y.mask(lots < 0.3)})
    masked = fitted(given, not_at_random=["y"])
    spreads = [
        np.std([draw["y"].mean() for draw in imputer.sample_imputations(given, 10)])
        for imputer in (fitted(given), masked)
    ]
    assert spreads[1] > 5 * spreads[0]
    masked.save(tmp_path / "imputer.nar")
    with pytest.raises(ValueError, match="keep_rows=True"), pytest.warns(nar.DataWarning):
        nar.load(tmp_path / "imputer.nar").sample_imputations(
            given[:8].assign(y=np.nan, noise=[np.nan, *range(7)]), 1
        )


def test_known_means_and_totals_set_the_shift():
    rng = np.random.default_rng(0)
    pay = np.where(rng.random(400) < 0.2, 0, rng.lognormal(6, 0.8, 400))
    table = pd.DataFrame(
        {"pay": pay, "height": rng.normal(170, 9, 400), "w": rng.uniform(5, 15, 400)}
    )
    table = table.assign(
        home=rng.choice(["owns", "rents", "other"], 400), car=rng.random(400) < 0.5
    )
    table = table.mask((rng.random(table.shape) < 0.3) & (table.columns != "w"))
    imputer, w = fitted(table, weights="w"), table["w"]
    means = {"height": 168, "home": {"owns": 0.28, "rents": 0.42}, "car": 0.55}
    draws = imputer.sample_imputations(table, 1, mean=means, total={"pay": 2.2e6})
    for draw in draws:
        assert np.average(draw["height"], weights=w) == pytest.approx(168)
        assert w @ draw["pay"] == pytest.approx(2.2e6)
        assert (draw["pay"][table["pay"].isna()] == 0).mean() > 0.1
        levels = [draw["home"] == "owns", draw["home"] == "rents", draw["car"].astype(bool)]
        assert_allclose(np.average(levels, axis=1, weights=w), [0.28, 0.42, 0.55], atol=0.008)
    assert "a mean of 168 for height" in draws.describe()
    for settings, message in [
        ({"mean": {"car": 0.99}}, "No shift"),
        ({"mean": {"home": 0.3}}, "some of its levels"),
        ({"mean": {"pay": 1}, "shift": {"pay": 1}}, "more than one"),
    ]:
        with pytest.raises(ValueError, match=message):
            imputer.sample_imputations(table, 1, **settings)


def test_many_censored_columns_share_their_predictors_fills(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    whole = rng.normal(size=(200, 1)) + rng.normal(0, 0.5, (200, 12))
    table = np.where(whole < -1, np.nan, whole)[(whole >= -1).any(axis=1)]
    imputer, fill = fitted(table, bounds=dict.fromkeys(range(12), (None, -1))), Ensemble.fill
    monkeypatch.setattr(Ensemble, "fill", lambda *given: calls.append(1) or fill(*given))
    assert imputer.transform(table)[np.isnan(table)].mean() == pytest.approx(-1.45, abs=0.15)
    assert len(calls) == 5


def test_real_peptides_follow_a_curve_at_any_size(data_folder):
    runs, is_spiked = bench.read_peptides(data_folder, 5000)
    for n_rows, n_runs in [(200, 4), (1500, 6), (1500, 20), (5000, 10)]:
        table = runs.iloc[:, :n_runs].assign(spiked=is_spiked)[:n_rows]
        assert bench.uses_curve(table)
