
import pytest

import notatrandom as nar
from notatrandom.cli import main


def test_the_command_compares_two_files(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("chosen.csv", "random.csv")]
    for ratings, path in zip(nar.simulate_ratings(60, 20, random_state=0), paths, strict=True):
        ratings.to_frame().to_csv(path, index=False)
    assert main(["compare", paths[0], "--random", paths[1]]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Scored on random", "CPT-v+", "best constant"))


@pytest.mark.parametrize("arguments", [["absent.csv"], ["--random", "absent.csv"]])
def test_a_mistake_gets_one_line_and_status_two(arguments, capsys):
    assert main(["compare", *arguments]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
