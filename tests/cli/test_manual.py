"""The page on the command line is true to the command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from notatrandom.cli._commands import COMMANDS
from notatrandom.ratings._evaluation import _experiment

PAGE = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")


@pytest.mark.filterwarnings("always::notatrandom.NotAtRandomWarning")
def test_the_examples_run(command, monkeypatch):
    monkeypatch.setattr(_experiment, "ENTRIES", _experiment.ENTRIES[:2])  # for speed
    rng = np.random.default_rng(0)
    survey = pd.DataFrame({"region": rng.integers(3, size=30), "age": rng.integers(18, 80, 30)})
    survey.assign(age=survey["age"].mask(survey.index < 4)).to_csv("survey.csv", index=False)
    ratings = nar.simulate_ratings(50, 20, random_state=0)
    for part, name in zip(ratings, ("ratings.csv", "asked.csv"), strict=True):
        part.to_frame().to_csv(name, index=False)
    examples = re.findall(r"^notatrandom (.*)", PAGE, re.MULTILINE)
    outcomes = list(map(command, examples))
    assert [outcome.status for outcome in outcomes] == [0] * len(examples), outcomes[-1].err
    assert all(Path(n).exists() for n in ("missing.png", "filled.xlsx", "draw-5.csv", "scores.csv"))


def test_it_lists_every_flag_and_no_other(command):
    helps = [command(f"{name} --help").out for name in COMMANDS]
    flag = re.compile(r"--[a-z][a-z-]*[a-z]\b(?!-)")
    assert set(flag.findall(PAGE)) == set(flag.findall(" ".join(helps))) - {"--help"}
