import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from tests.tables.drawing import hidden, long_trial

pytestmark = pytest.mark.filterwarnings("always::notatrandom.NotAtRandomWarning")


def test_known_cells_are_kept_as_written(command):
    assert command("impute table.csv -o out.csv") == (
        0,
        "out.csv: filled 2 of 2 missing values\n",
        "",
    )
    filled = Path("table.csv").read_text().replace("?;17,50;", "17;17,50;b")
    assert Path("out.csv").read_text() == filled
    assert command("impute table.csv -o -")[:2] == (0, filled)


def test_draws_are_numbered_and_older_ones_pointed_out(command):
    assert command("impute table.csv -o draw.csv.gz --multiple 3").err == ""
    assert not nar.read_table("draw-3.csv.gz").isna().any(axis=None)
    again = command("impute table.csv -o draw.csv.gz --multiple 2")
    assert again.out == "draw-1.csv.gz to draw-2.csv.gz: filled 2 of 2 missing values\n"
    assert "draw-3.csv.gz is not from this run" in again.err


def test_a_table_with_no_gaps_is_copied_with_a_hint(command):
    Path("coded.csv").write_text("a,b\n1,2\n2,-99\n3,6\n")
    outcome = command("impute coded.csv -o out.csv")
    assert outcome.status == 0
    assert "name it in --missing." in outcome.err
    assert Path("out.csv").read_text() == Path("coded.csv").read_text()
    assert "filled 1 of 1" in command("impute coded.csv -o out.csv --missing -99").out


def test_progress_goes_to_standard_error(command):
    outcome = command("impute table.csv -o out.csv --verbose")
    assert all(step in outcome.err for step in ("reading table.csv", "Imputer", "writing out.csv"))
    assert outcome.out == "out.csv: filled 2 of 2 missing values\n"


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y"])
def test_dates_are_filled_as_dates_in_their_own_spelling(command, spelling):
    days = pd.Series(pd.date_range("2020-01-01", periods=60))
    pd.DataFrame({"visit": days.mask(days.index % 10 == 3), "day": days.index}).to_csv(
        "t.csv", index=False, date_format=spelling
    )
    assert command("impute t.csv -o o.csv").status == 0
    filled = pd.to_datetime(pd.read_csv("o.csv")["visit"], format=spelling)
    assert (filled - days).abs().max() <= pd.Timedelta(days=3)


@pytest.mark.parametrize(("flag", "start"), [("", "'"), ("--no-escape-formulas", "")])
def test_text_from_parquet_does_not_become_a_formula(command, flag, start):
    columns = {"=note": ["=1+1", "@a\rb"] * 6, "x": [None, *range(-11, 0)], "y": range(12)}
    pd.DataFrame(columns).to_parquet("t.parquet")
    assert command(f"impute t.parquet -o o.csv {flag}").status == 0
    written = pd.read_csv("o.csv")
    assert written[f"{start}=note"][:2].tolist() == [f"{start}=1+1", f"{start}@a\rb"]
    assert written["x"][1] == -11
    assert nar.read_table("o.csv")["=note"].tolist() == ["=1+1", "@a\nb"] * 6


def test_rules_and_shifts_are_those_of_the_library(command):
    rng = np.random.default_rng(0)
    x, gift, e = rng.normal(size=(3, 200)).round(2)
    table = pd.DataFrame({"id": range(200), "site": np.arange(200) % 5, "x": x, "gift": gift})
    table = table.assign(y=np.where(gift + rng.normal(size=200) > 0, (x + e).round(2), np.nan))
    table = table.assign(twice=np.nan, job=np.where(e > 0, "yes", "no"), w=np.arange(200) % 3 + 1)
    table["hours"] = np.where(e > 0.3, rng.integers(10, 50, 200), np.nan)
    table.loc[::9, "job"] = None
    table.to_csv("survey.csv", index=False)
    outcome = command(
        "impute survey.csv -o draw.csv --multiple 2 --carry ID --clusters site --weights w "
        "--methods --derived twice=2*y --applies \"hours=job=='yes'\" --bounds hours=20, "
        "--not-at-random y=gift --shift y=-1 --shift job[no]=2 --factor hours=1.1"
    )
    assert "y: selection model (linear, rho" in outcome.err
    rules = {
        "derived": {"twice": "2 * y"},
        "applies": {"hours": "job == 'yes'"},
        "bounds": {"hours": (20, None)},
        "not_at_random": {"y": ["gift"]},
    }
    imputer = nar.Imputer(carry="id", clusters="site", weights="w", random_state=0, **rules)
    departures = {"shift": {"y": -1, "job": {"no": 2}}, "factor": {"hours": 1.1}}
    expected = imputer.fit(table).sample_imputations(table, 2, **departures)[1]
    pd.testing.assert_frame_equal(pd.read_csv("draw-2.csv"), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--derived 2*a", "give NAME=FORMULA"),
        ("--bounds a=1", "give two ends"),
        ("--bounds a=2,1", "--bounds for 'a' must give the lowest value first"),
        ("--bounds a=1,2 --bounds a=3,4", "--bounds is given twice"),
        ("--clusters c", "--clusters names 'c'"),
        ("--derived a=b", "--derived contradicts the table"),
        ("--shift a=1", "need --multiple"),
    ],
)
def test_a_faulty_rule_is_named_by_its_flag(command, flags, message):
    Path("small.csv").write_text("a,b\n1,2\n2,\n3,6\n")
    outcome = command(f"impute small.csv -o out.csv {flags}")
    assert outcome.status != 0
    assert message in outcome.err


def test_a_trial_is_stacked_with_its_absent_visits_and_its_own_spelling(command):
    table = long_trial(60).dropna().round(1)
    table.to_csv("trial.csv", index=False, float_format="%.2f")
    outcome = command(
        "impute trial.csv -o all.csv --multiple 2 --stacked --subject id --visit week --methods "
        "--after-dropout jump_to_reference --reference arm=placebo --cycles 3"
    )
    assert f"added {240 - len(table)} rows for absent visits" in outcome.out
    assert "3 cycles" in outcome.err
    stacked, given = (pd.read_csv(name, dtype=str) for name in ("all.csv", "trial.csv"))
    assert stacked.groupby(".imp")["y"].count().to_dict() == {"0": len(table), "1": 240, "2": 240}
    assert stacked[".id"].tolist() == list(map(str, range(1, 241))) * 3
    last = stacked[480:].reset_index(drop=True)
    pd.testing.assert_frame_equal(last.iloc[: len(table), 2:], given)
    read = nar.read_table("trial.csv")
    imputer = nar.Imputer(subject="id", visit="week", random_state=0).fit(read)
    reference = {"after_dropout": "jump_to_reference", "reference": {"arm": "placebo"}}
    expected = imputer.sample_imputations(read, 2, n_cycles=3, **reference)[1]
    np.testing.assert_allclose(last["y"].astype(float), expected["y"])


def test_an_analysis_and_a_column_that_hides_itself(command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 1)) + rng.normal(size=(150, 4)), columns=[*"xyzw"])
    hidden(table, 0.2, ["x", "w"]).to_csv("t.csv", index=False)
    outcome = command(
        "impute t.csv -o - --multiple 1 --stacked --analysis y~x*z --not-at-random w --methods "
        "--detection off --mean w=0.5"
    )
    assert "x: compatible donors" in outcome.err
    assert "w: tilted donors" in outcome.err
    assert pd.read_csv(io.StringIO(outcome.out))["w"][150:].mean() == pytest.approx(0.5, abs=0.01)


def test_a_flag_names_a_column_with_a_line_break(command):
    Path("wards.csv").write_text(
        'age,"ward\ncode"\n' + "".join(f"{30 + n},{n % 3}\n" for n in range(30)) + "41,\n"
    )
    assert command("impute wards.csv -o out.csv --categorical 'ward\ncode'").status == 0
