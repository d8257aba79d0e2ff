"""Pipes, and terminals that lack characters."""

import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdin and SIGPIPE")


@posix_only
def test_a_table_passes_through_pipes_as_utf8_in_any_locale():
    table = "n,name\n2,Al\n" + "1,Zoë\n" * 5
    process = subprocess.run(
        [sys.executable, "-m", "notatrandom", "impute", "-", "-o", "-"],
        input=f"{table}1,\n".encode(),
        env=os.environ | {"PYTHONIOENCODING": "ascii", "LC_ALL": "C"},
        capture_output=True,
        check=True,
    )
    assert process.stdout.decode() == f"{table}1,Zoë\n"
    assert process.stderr == b"notatrandom: filled 1 of 1 missing values\n"


def test_a_report_shows_by_its_code_what_the_terminal_lacks(command):
    Path("names.csv").write_text("語,b\n1,2\n,3\n4,5\n", "utf-8")
    with open("screen", "w", encoding="ascii") as screen, redirect_stdout(screen):
        assert command("diagnose names.csv").status == 0
    assert r"\u8a9e" in Path("screen").read_text()


@posix_only
def test_a_closed_pipe_ends_the_command_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, redirect_stdout(pipe):
        assert command("diagnose table.csv") == (141, "", "")
