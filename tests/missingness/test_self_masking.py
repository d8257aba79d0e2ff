"""The evidence that values hide themselves, and the plain causes that `diagnose` names."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import notatrandom as nar
from notatrandom._stats import self_masking


def survey(n_rows=3000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return table.assign(y=0.35 * table.sum(axis=1) + rng.normal(0, 0.62, n_rows)), rng


def intensities(n_features=400, n_runs=6):
    rng = np.random.default_rng(0)
    whole = rng.normal(22, 2, (n_features, 1)) + rng.normal(0, 0.6, (n_features, n_runs))
    return pd.DataFrame(whole).mask(whole + rng.normal(size=whole.shape) < 20).dropna(how="all")


def test_the_evidence_sums_over_every_subset_of_direct_effects():
    rng = np.random.default_rng(0)
    delta, covariance = rng.normal(0, 0.2, 3), np.cov(rng.normal(0, 0.1, (3, 9)))
    expected = sum(
        special.beta(1 + sum(direct), 4 - sum(direct))
        * stats.multivariate_normal.pdf(
            delta, cov=covariance + np.diag(np.where(direct, 0.5, 0.02) ** 2)
        )
        for direct in product([0, 1], repeat=3)
    )
    found = self_masking._log_evidence(delta[None], covariance[None])[0]
    assert found - 1.5 * np.log(2 * np.pi) == pytest.approx(np.log(expected))


@pytest.mark.parametrize("form", ["number", "skewed", "binary"])
def test_a_column_that_hides_itself_is_named_with_its_bias(form):
    table, rng = survey()
    values = {"number": table["y"], "skewed": np.exp(table["y"] / 2), "binary": table["y"] > 0.5}[
        form
    ]
    hidden = rng.random(3000) < special.expit((2 * values if form == "binary" else table["y"]) - 1)
    given = table.assign(y=values.astype(float).mask(hidden))
    found = nar.diagnose(given)
    row, X = found.self_masking.loc["y"], given.assign(y=1.0).to_numpy()
    at_random = X @ np.linalg.lstsq(X[~hidden], given["y"][~hidden])[0]
    assert row["probability"] > 0.95
    assert row["mean_shift"] == pytest.approx(values.mean() - at_random.mean(), rel=0.3)
    assert "Imputer(not_at_random=['y'])" in str(found)


def test_one_other_column_is_no_evidence_and_none_leaves_the_prior():
    table, rng = survey()
    table["y"] = table["y"].mask(rng.random(3000) < special.expit(table["a"] - 1))
    assert nar.diagnose(table).self_masking.loc["y", "probability"] < 0.3
    alone = nar.diagnose(table[["y"]]).self_masking.loc["y"]
    assert alone["probability"] == pytest.approx(0.5, abs=0.02)
    assert alone["mean_shift_lower"] < -0.3 < 0.3 < alone["mean_shift_upper"]


@pytest.mark.parametrize("turn", [False, True])
def test_a_detection_curve_is_named_either_way_round(turn):
    table = intensities()
    found = nar.diagnose(table.T if turn else table)
    assert found.detection["midpoint"].median() == pytest.approx(20, abs=0.3)
    assert (found.self_masking["mean_shift"] < 0).mean() > 0.95
    assert "Low values go undetected" in str(found)


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize("raw", [False, True])
def test_zeros_for_not_detected_are_named(turn, raw):
    table = (2 ** intensities() if raw else intensities()).fillna(0)
    table = table.T if turn else table
    assert '"not measured"' in " ".join(nar.diagnose(table).notes)
    assert nar.diagnose(table, missing_in=dict.fromkeys(table, 0)).detection is not None


def test_true_zeros_are_not():
    rng = np.random.default_rng(0)
    costs = np.where(rng.random(500) < 0.3, 0, rng.lognormal(4, 1.5, 500))
    table = pd.DataFrame({"cost": costs, "visits": rng.negative_binomial(1, 0.1, 500)})
    assert not nar.diagnose(table).notes


def test_monotone_dropout_is_named_in_wide_and_in_long_form():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("dcba"))
    left = wide.mask((rng.random(wide.shape) < 0.12).cumsum(axis=1) > 0)
    assert "monotone dropout over ['d', 'c', 'b', 'a']" in nar.diagnose(left).notes[0]
    for table, is_named in ((left, True), (nar.ampute(wide, random_state=0), False)):
        long = table.rename_axis("id").reset_index().melt("id", var_name="week")
        notes = " ".join(nar.diagnose(long).notes)
        assert ("Imputer(subject='id', visit='week')" in notes) == is_named


def test_a_skipped_question_points_to_applies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(5, 80, 600), "smoker": rng.choice(["no", "yes"], 600)}
    )
    table["cigarettes"] = np.where(table["smoker"] == "yes", rng.integers(1, 30, 600), np.nan)
    table["votes"] = np.where(table["age"] >= 18, rng.normal(size=600), np.nan)
    table["trend"] = np.where(table["age"] < rng.normal(45, 8, 600), rng.normal(size=600), np.nan)
    notes, rule = " ".join(nar.diagnose(table).notes), "smoker != 'no'"
    assert f"'cigarettes': {rule!r}" in notes
    assert "'votes': 'age >= 18'" in notes
    assert "trend" not in notes
