import re
from pathlib import Path

import pytest

import notatrandom as nar
from notatrandom.cli._inputs import ratings_of
from notatrandom.cli._parser import parse


def test_two_files_are_compared(command):
    ratings = nar.simulate_ratings(60, 20, random_state=0)
    for part, name in zip(ratings, ("chosen.csv", "random.csv"), strict=True):
        part.to_frame().to_csv(name, index=False)
    status, printed, _ = command("compare chosen.csv --random random.csv -o scores.xlsx")
    assert status == 0
    assert all(text in printed for text in ("Scored on random", "CPT-v+"))
    assert not re.search(r"random_ratings|\w=", printed)
    mae = nar.read_table("scores.xlsx").set_index("model")["mae"]
    assert re.search(rf"best constant +{mae['best constant']:.3f}", printed)


@pytest.mark.parametrize("scale", ["--scale -2,0,1,2", "--scale=-2,0,1,2"])
def test_the_flags_reach_the_reader(command, scale):
    Path("odd.csv").write_text("a\nb;c\n-2;10;1\n2;20;1\n")
    flags = f"--no-header --separator ; --skip-lines 1-2 --user 2 --item 1 --rating 0 {scale}"
    ratings, _ = ratings_of(parse(f"compare odd.csv {flags}".split()))
    assert ratings.to_frame().to_numpy().tolist() == [[1, 10, -2], [1, 20, 2]]
    assert ratings.scale.tolist() == [-2, 0, 1, 2]
