from pathlib import Path


def test_the_report_and_its_plot(command):
    outcome = command("diagnose table.csv --plot gaps.SVG --categorical VISITS")
    assert (outcome.status, outcome.err) == (0, "")
    assert "2 cells are missing (3.2%)" in outcome.out
    assert "<svg" in Path("gaps.SVG").read_text()
