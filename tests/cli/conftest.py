import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from notatrandom.cli import main

ROWS = [f"{n};{n},50;{'ab'[n > 9]}" for n in range(20)]
TABLE = "\n".join(["visits;weight;plan", *ROWS, "?;17,50;"]) + "\n"
RATINGS = "userId,movieId,rating\n" + "".join(
    f"{user},{item},{1 + (user * item) % 5}\n"
    for user in range(6)
    for item in range(user, user + 4)
)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def refusal(self):
        """The one line of a mistake."""
        (line,) = self.err.splitlines()
        assert self.status == 2
        assert line.startswith("notatrandom: error: ")
        return line


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds table.csv and ratings.csv."""
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text(TABLE)
    Path("ratings.csv").write_text(RATINGS)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as end:
            status = end.code
        return Outcome(status, *capsys.readouterr())

    return run
