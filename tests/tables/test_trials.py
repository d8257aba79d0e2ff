"""Tables in long form: visits, reference-based draws, carried shifts and tipping grids."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import notatrandom as nar
from notatrandom.tables.impute.methods.visits import VisitModel
from tests.tables.drawing import fitted, long_trial, without_mixtures  # noqa: F401

PLACEBO = {"arm": "placebo"}


@pytest.fixture(scope="module")
def trial():
    table = long_trial(600)
    return fitted(table, subject="id", visit="week"), table


def by_visit(table):
    return table["y"].to_numpy().reshape(-1, 4)


def regression_fills(table, arm):
    """The likelihood's answer: each visit by least squares on those before, under these arms."""
    y, own, base = by_visit(table).copy(), table["arm"][::4] == "drug", table["base"][::4]
    for j in range(1, 4):
        seen = ~np.isnan(by_visit(table)[:, j])
        fit, wanted = (np.c_[np.ones(len(y)), a, base, y[:, :j]] for a in (own, arm(own)))
        y[~seen, j] = wanted[~seen] @ np.linalg.lstsq(fit[seen], y[seen, j])[0]
    return y


@pytest.mark.parametrize(
    ("strategy", "arm"), [("at_random", lambda own: own), ("copy_reference", lambda own: 0 * own)]
)
def test_draws_centre_on_the_likelihoods_answer(trial, strategy, arm):
    imputer, table = trial
    draws = imputer.sample_imputations(
        table, 40, after_dropout=strategy, reference=PLACEBO, n_cycles=1
    )
    misses = np.mean([by_visit(draw) for draw in draws], axis=0) - regression_fills(table, arm)
    assert_allclose([misses[0::2].mean(axis=0), misses[1::2].mean(axis=0)], 0, atol=0.07)


@pytest.mark.parametrize("strategy", ["jump_to_reference", "copy_reference", "copy_increments"])
def test_offsets_are_those_of_the_conditional_normal(strategy):
    rng, is_known = np.random.default_rng(0), np.array([[True, False, True, False, False]])
    lags, slopes = np.tril(rng.normal(size=(5, 5)), -1), rng.normal(size=(5, 1))
    model = VisitModel(np.zeros((1, 5), int), np.zeros(5, int), np.ones(5), is_known, slopes, lags)
    root = np.linalg.inv(np.eye(5) - lags)
    covariance, change = root @ root.T, root @ slopes[:, 0]  # the reference's mean less the own
    mean = {
        "jump_to_reference": np.r_[0, 0, 0, change[3:]],
        "copy_reference": change,
        "copy_increments": np.r_[0, 0, 0, change[3:] - change[2]],
    }[strategy]
    expected = mean[3:] - covariance[3:, :3] @ np.linalg.solve(covariance[:3, :3], mean[:3])
    assert_allclose(model.offsets(strategy, np.ones((1, 1)))[0], np.r_[0, 0, 0, expected])


def test_a_jump_moves_only_the_other_arms_dropouts(trial):
    imputer, table = trial
    (plain,), (jumped,) = (
        imputer.sample_imputations(table, 1, after_dropout=strategy, reference=PLACEBO)
        for strategy in ("at_random", "jump_to_reference")
    )
    change, moves = jumped["y"] - plain["y"], table["y"].isna() & (table["arm"] == "drug")
    assert (change[~moves] == 0).all()
    assert change[moves & (table["week"] == 12)].mean() == pytest.approx(4, abs=1)


def test_a_shift_carries_to_later_visits_only_if_asked(trial):
    imputer, table = trial
    plain, alone, carried = (
        by_visit(imputer.sample_imputations(table, 1, shift=shift, carry_shift=carry)[0])
        for shift, carry in [(None, False), *(({"y": "5 * (week == 4)"}, c) for c in (False, True))]
    )
    left = np.isnan(by_visit(table)[:, 1])
    assert_allclose((alone - plain)[left] - [0, 5, 0, 0], 0, atol=1e-9)
    assert_allclose((carried - plain)[left].mean(axis=0), [0, 5, 4, 3.2], atol=0.8)
    assert_allclose((carried - plain)[~left], 0, atol=1e-9)


def test_long_form_is_seen_in_any_order_and_with_any_names(trial):
    _, table = trial
    other = table.assign(id=table["id"].map("P{}".format), week=table["week"].map("day {}".format))
    other = other.set_axis([*"abcd", "y"], axis=1).sample(frac=1, random_state=0)
    imputer = fitted(other, draws="donors")
    assert imputer.draws_[["a", "y"]].tolist() == ["carried", "visits"]
    draws = imputer.sample_imputations(
        other, 10, after_dropout="copy_reference", reference={"b": "placebo"}
    )
    last = np.mean([by_visit(draw.sort_index())[1::2, 3] for draw in draws])
    assert last == pytest.approx(
        regression_fills(table, lambda own: 0 * own)[1::2, 3].mean(), abs=0.2
    )


def test_a_calendar_is_not_in_long_form():
    table = pd.DataFrame({"month": np.arange(150) // 30, "day": np.arange(150) % 30})
    table["ozone"] = (table["month"] + np.random.default_rng(0).normal(size=150))[
        table.index % 7 > 0
    ]
    assert fitted(table).draws_["ozone"] == "donors"


def test_a_visit_that_was_missed_is_drawn_from_both_sides(trial):
    imputer, table = trial
    truth = table.dropna().groupby("id").filter(lambda rows: len(rows) == 4)
    missed = truth.index[(truth["week"] == 4) & (truth["id"] % 3 == 0)]
    draws = imputer.sample_imputations(table.assign(y=table["y"].drop(missed)), 8)
    cells = np.array([draw["y"][missed] for draw in draws])
    deviation = 4 * np.sqrt((1 - 0.8**2) / (1 + 0.8**2))
    assert cells.std(axis=0, ddof=1).mean() == pytest.approx(deviation, rel=0.15)
    assert np.std(cells.mean(axis=0) - truth["y"][missed]) == pytest.approx(deviation, rel=0.2)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_absent_visits_get_rows(trial, container):
    imputer, table = trial
    present = table.dropna()
    (draw,) = imputer.sample_imputations(container(present), 1)
    draw = draw if isinstance(draw, pd.DataFrame) else draw.to_pandas()
    assert_frame_equal(draw[: len(present)].reset_index(drop=True), present.reset_index(drop=True))
    assert draw.index.is_unique
    draw = draw.sort_values(["id", "week"], ignore_index=True)
    assert_frame_equal(draw.drop(columns="y"), table.drop(columns="y"))
    assert draw["y"][3::4].mean() == pytest.approx(
        regression_fills(table, abs)[:, 3].mean(), abs=0.4
    )
    assert len(imputer.transform(present)) == len(present)


def test_a_category_follows_the_subjects_earlier_visits():
    rng, table = np.random.default_rng(1), long_trial(300)
    states = np.cumsum(rng.random((300, 4)) < [0.5, 0.1, 0.1, 0.1], axis=1) % 2
    table["state"] = pd.Series(np.array(["ill", "well"])[states.ravel()]).mask(table["y"].isna())
    imputer = fitted(table)
    assert imputer.draws_["state"] == "donors by visit"
    (draw,) = imputer.sample_imputations(table, 1)
    changes = (draw["state"] != draw["state"].shift())[table["state"].isna()]
    assert changes.mean() == pytest.approx(0.1, abs=0.06)
    with pytest.warns(nar.DataWarning, match=r"\['state'\] stay at random"):
        imputer.sample_imputations(table, 1, after_dropout="copy_reference", reference=PLACEBO)


def test_sites_keep_their_effects():
    table = long_trial(240)
    table["site"] = table["id"] // 20
    table["y"] += (table["week"] == 12) * 8 * (table["site"] % 2)
    (draw,) = fitted(table, clusters="site").sample_imputations(table, 1)
    last = draw[table["y"].isna() & (table["week"] == 12)]
    assert last.groupby(last["site"] % 2)["y"].mean().diff()[1] == pytest.approx(8, abs=2.5)


def test_a_tipping_grid_over_two_arms(trial):
    imputer, table = trial

    def analyse(table):
        arms = table[table["week"] == 12].groupby("arm")["y"]
        return arms.mean().diff().iloc[1], (arms.sem() ** 2).sum()

    grid = {"drug": [0, 20], "placebo": [0, -4]}
    results = nar.tipping_point(imputer, table, analyse, "y", grid, by="arm", n=2)
    shares = table["y"].isna()[3::4].groupby(table["arm"]).mean()
    moved = shares["placebo"] * results["other_shift"] - shares["drug"] * results["shift"]
    assert_allclose(results["estimate"] - results["estimate"][0], moved, atol=1e-9)
    assert 0 < results["tipping_point"][2] < results["tipping_point"][0] < 20
    assert nar.plots.tipping_point(results).get_ylabel().endswith("placebo")
    with pytest.raises(ValueError, match="by="):
        nar.tipping_point(imputer, table, analyse, "y", grid)


def test_faults_are_named(trial):
    imputer, table = trial
    for arguments, message in [
        ({"after_dropout": "jump"}, "must be one of"),
        ({"after_dropout": "copy_reference"}, "needs the reference arm"),
        ({"reference": PLACEBO}, "needs after_dropout"),
        ({"after_dropout": "copy_reference", "reference": {"arm": "sham"}}, "'sham'"),
        ({"after_dropout": "copy_reference", "reference": {"week": 2}}, "not within them"),
    ]:
        with pytest.raises(ValueError, match=message):
            imputer.sample_imputations(table, 1, **arguments)
    small = table[:80]
    for rows, settings, message in [
        (small, {"subject": "id"}, "go together"),
        (pd.concat([small, small[:1]]), {"subject": "id", "visit": "week"}, "two rows"),
        (
            small.assign(week=np.arange(80) + 0.5),
            {"subject": "id", "visit": "week"},
            "planned visit",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(rows, **settings)
    named = small.assign(week=np.tile(["start", "early", "late", "end"], 20))
    with pytest.raises(ValueError, match="visits' order"):
        fitted(named, subject="id", visit="week").sample_imputations(named, carry_shift=True)


def test_single_fills_follow_the_visits_and_need_no_training_rows(trial, tmp_path):
    imputer, table = trial
    filled = imputer.transform(table)
    assert_allclose(by_visit(filled), regression_fills(table, abs), atol=0.1)
    imputer.save(tmp_path / "imputer.nar")
    subject = table[table["id"] == table["id"][table["y"].isna()].iloc[0]]
    for rows in (subject, subject[subject["y"].notna() | (subject["week"] == 12)]):
        alone = nar.load(tmp_path / "imputer.nar").transform(rows)
        assert_allclose(alone["y"], filled["y"][rows.index])


def test_a_level_that_only_dropouts_have_gives_no_wild_draws():
    table = long_trial(100)
    has_left = table["y"].isna().groupby(table["id"]).transform("any")
    table["note"] = np.where(has_left, "moved", np.where(table["id"] % 3, "none", "late"))
    draws = fitted(table).sample_imputations(table, 5)
    assert max(draw["y"].abs().max() for draw in draws) < 1.5 * table["y"].abs().max()


def test_a_skewed_outcome_is_drawn_alike_under_every_named_strategy():
    table = long_trial(100)
    table["y"] = np.exp(table["y"] / 5)
    imputer = fitted(table)
    assert imputer.draws_["y"] == "donors by visit"
    (plain,), (jumped,) = (
        imputer.sample_imputations(table, 1, after_dropout=strategy, reference=PLACEBO)
        for strategy in ("at_random", "jump_to_reference")
    )
    assert_frame_equal(*(draw[table["arm"] == "placebo"] for draw in (plain, jumped)))


def test_absent_visits_are_not_passed_over_in_silence():
    table = long_trial(200)
    present = table.dropna()
    n_absent = len(table) - len(present)
    assert f"no row for {n_absent} visit" in nar.diagnose(present).notes[0]
    assert "monotone dropout" in nar.diagnose(present).notes[0]
    imputer = fitted(present)
    with pytest.warns(nar.DataWarning, match=f"no row for {n_absent} visit"):
        assert len(imputer.sample_imputations(present, 1)[0]) == len(present)
    jump = {"after_dropout": "jump_to_reference", "reference": PLACEBO}
    assert len(imputer.sample_imputations(present, 1, **jump)[0]) == len(table)


def test_arms_that_are_coded_as_numbers_each_keep_their_own_effect():
    rng, arm = np.random.default_rng(0), np.arange(240) % 4 + 1
    y = rng.normal(size=(240, 1)) + rng.normal(size=(240, 3))
    y[:, 2] += np.array([0, 6, 0, 1])[arm - 1]
    y[120:, 2] = np.nan
    table = pd.DataFrame({"id": range(240), "arm": arm}).merge(
        pd.DataFrame({"week": [1, 2, 3]}), how="cross"
    )
    table["y"] = y.ravel()
    imputer = nar.Imputer(subject="id", visit="week", random_state=0).fit(table)
    draws = pd.concat(imputer.sample_imputations(table, 5, after_dropout="at_random"))
    means = draws.query("week == 3 and id >= 120").groupby("arm")["y"].mean()
    assert means.tolist() == pytest.approx([0, 6, 0, 1], abs=0.8)
    with pytest.raises(ValueError, match=r"names 2\.5"):
        imputer.sample_imputations(table, after_dropout="copy_reference", reference={"arm": 2.5})
