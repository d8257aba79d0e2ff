from pathlib import Path

import pandas as pd
import pytest

import notatrandom as nar

pytestmark = pytest.mark.filterwarnings("always::notatrandom.NotAtRandomWarning")


def test_known_cells_are_kept_as_written(command):
    assert command("impute table.csv -o out.csv") == (0, "out.csv: filled 2 of 2 gaps\n", "")
    filled = Path("table.csv").read_text().replace("?;17,50;", "17;17,50;b")
    assert Path("out.csv").read_text() == filled
    assert command("impute table.csv -o -")[:2] == (0, filled)


def test_draws_are_numbered_and_older_ones_pointed_out(command):
    assert command("impute table.csv -o draw.csv.gz --multiple 3").err == ""
    assert not nar.read_table("draw-3.csv.gz").isna().any(axis=None)
    again = command("impute table.csv -o draw.csv.gz --multiple 2")
    assert again.out == "draw-1.csv.gz to draw-2.csv.gz: filled 2 of 2 gaps\n"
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
    assert outcome.out == "out.csv: filled 2 of 2 gaps\n"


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
