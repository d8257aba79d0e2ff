import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from notatrandom.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::notatrandom.NotAtRandomWarning")


@pytest.fixture(scope="module")
def ratings():
    return nar.simulate_ratings(
        160, 20, response_probabilities=[0.1, 0.2, 0.4, 0.6, 0.8], noise=0.4, random_state=0
    )


@pytest.fixture(scope="module")
def files(ratings, tmp_path_factory):
    """As Yahoo! R3 is laid out: tabs, no header, and random ratings from the first users only."""
    folder = tmp_path_factory.mktemp("experiment")
    chosen, random = (part.to_frame() + np.array([1, 1, 0]) for part in ratings)
    for name, frame in (("train.txt", chosen), ("test.txt", random.query("user <= 120"))):
        frame.to_csv(folder / name, sep="\t", header=False, index=False)
    return ["experiment", str(folder / "train.txt"), "--random", str(folder / "test.txt")]


@pytest.fixture(scope="module")
def outcome(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "table.csv"
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*files, "--sizes", "4,1", "--n-folds", "2", "-o", str(path)]) == 0
    return printed.getvalue(), pd.read_csv(path)


def test_every_model_size_and_test_has_its_row(outcome):
    table = outcome[1]
    assert table["model"].nunique() == 9 + 1
    assert len(table) == 4 * (6 * 3 + 3 + 1)
    assert not table.duplicated(["protocol", "tested_on", "model", "size"]).any()
    assert (table[["mae", "mae_se", "ndcg", "ndcg_se"]] >= 0).all(axis=None)
    np.testing.assert_allclose(table["nmae"], table["mae"] / 1.6)


def test_the_four_tables_are_printed(outcome):
    printed, table = outcome
    sections = printed.split("\n\n")[1:]
    assert len(sections) == 4
    assert sections[0].startswith("Weak generalisation, tested on random ratings")
    row = table.query("model == 'RBM, E-v' and size == 'best'").iloc[0]
    line = next(line for line in sections[0].splitlines() if line.startswith("RBM, E-v"))
    assert f"{row.mae:.3f} ({row.mae_se:.3f})" in line


def test_anchored_models_win_on_random_ratings(outcome):
    rows = outcome[1].query("tested_on == 'random' and size == 'best'")
    mae = rows.groupby("model")["mae"].mean()
    for family, selection in (("mixture", "CPT-v+"), ("DP mixture", "CPT-v+"), ("RBM", "E-v")):
        assert mae[f"{family}, {selection}"] < mae[family] - 0.1


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--anchor-size", "0"], "no random ratings to anchor on"),
        (["--validation-size", "1e-9"], "ratings to validate on"),
        (["--n-folds", "999"], "--n-folds"),
        (["--bins", "5"], "same bins"),
        (["-o", "nowhere/table.csv"], "create the folder"),
    ],
)
def test_a_mistake_gets_one_line(files, extra, message, capsys):
    assert main([*files, *extra]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_same_file_twice_is_refused(files, capsys):
    assert main([*files[:3], files[1]]) == 2
    assert "Check that the two files differ" in capsys.readouterr().err
