from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar


def test_shares_and_patterns_are_counted():
    table = pd.DataFrame({"a": [1, None, None, 4], "b": ["None", pd.NA, pd.NA, None], "c": True})
    found = nar.diagnose(table)
    assert found.columns["missing"].tolist() == [2, 3, 0]
    assert found.patterns.index.tolist() == [2, 1, 1]
    assert found.patterns.iloc[0].tolist() == [True, True, False]
    assert (found.n_rows, found.n_complete_rows, found.share) == (4, 1, pytest.approx(5 / 12))
    assert "No test can rule out MNAR" in str(found)


@pytest.mark.parametrize(
    ("cause", "predictor", "when"),
    [
        ("x > 1", "x", "high"),
        ("x < -1", "x", "low"),
        ("abs(x) > 1.5", "x", "extreme"),
        ("site == 'south'", "site", "'south'"),
    ],
)
def test_the_cause_of_the_gaps_comes_first(cause, predictor, when):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["x", "y", "z"])
    table["site"] = rng.choice(["north", "south", "east"], 600)
    table["y"] = table["y"].mask(table.eval(cause) & (rng.random(600) < 0.7))
    found = nar.diagnose(table)
    assert found.predictors.iloc[0].tolist()[:4] == ["y", predictor, "value", when]
    assert "which is evidence against MCAR" in " ".join(str(found).split())


def test_chance_seldom_names_a_predictor(normal_table):
    named = 0
    for seed in range(40):
        levels = np.random.default_rng(seed).geometric(0.3, 150).astype(str)
        table = nar.ampute(normal_table(150, seed).assign(e=levels), share=0.05, random_state=seed)
        named += len(nar.diagnose(table).predictors) > 0
    assert named <= 5


def test_gaps_that_come_together_are_no_evidence_against_mcar(normal_table):
    whole = normal_table(150)
    table = pd.concat([whole, whole.assign(a=np.nan, b=np.nan)], ignore_index=True)
    found = nar.diagnose(table)
    assert set(found.predictors["through"]) == {"gap"}
    assert "No evidence" in " ".join(str(found).split())


def test_a_wide_table_skips_what_is_costly_and_says_so():
    found = nar.diagnose(nar.ampute(np.random.default_rng(0).random((30, 1200)), random_state=0))
    assert (found.predictors, found.littles_test) == (None, None)
    assert str(found).count("too costly") == 2
    assert found.share == pytest.approx(0.2)


@pytest.mark.parametrize("cells", [[[1.0]], [[np.nan]], [[1, None], [None, "a"]], [[np.nan], [2]]])
def test_a_tiny_table_gets_a_report(cells):
    assert str(nar.diagnose(cells)).startswith(f"{len(cells)} rows")


def test_the_plot_shows_the_commonest_patterns(normal_table):
    table = nar.ampute(normal_table(), columns=["b", "d"], random_state=0)
    ax = nar.plots.missing_patterns(nar.diagnose(table), max_patterns=3)
    assert {label.get_text()[0] for label in ax.get_xticklabels()} == {"b", "d"}
    assert ax.get_yticklabels()[0].get_text() == str(len(table.dropna()))
    assert "3 of 4 patterns" in ax.get_title()


def test_the_report_says_when_littles_test_misses_what_a_column_shows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)))
    table.loc[table[0] > 0, 1] = np.nan
    found = nar.diagnose(table)
    assert "finds nothing" not in " ".join(str(found).split())
    found = replace(found, littles_test=nar.littles_test(table[[1, 2]]))
    assert "That test finds nothing, but" in " ".join(str(found).split())


def test_codes_for_gaps_are_pointed_out():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(100, 2)), columns=["age", "crp"])
    assert not nar.diagnose(table).notes
    table.loc[::10, "crp"] = -999
    (note,) = nar.diagnose(table).notes
    assert "missing_in={'crp': [-999]}" in note
    found = nar.diagnose(table, missing_in={"crp": [-999]})
    assert (found.notes, found.columns.loc["crp", "missing"]) == ([], 10)
