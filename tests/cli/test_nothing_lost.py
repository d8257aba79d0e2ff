"""A full disk or a signal leaves every older file whole, and no draft."""

import gc
import os
import signal
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from notatrandom.cli import _comparing, _impute
from notatrandom.io import _writing

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@contextmanager
def disk_with_room_for(n_bytes):
    """Writes are cut short by the kernel, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # or that would be cut short too
            yield
        gc.collect()  # whatever was left open would complain now
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def nothing_changed(*older):
    for name in older:
        Path(name).write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.fixture
def no_fit(monkeypatch):
    """The tables to write, at once."""
    monkeypatch.setattr(
        _impute, "_filled", lambda table, _, arguments: [table] * (arguments.multiple or 1)
    )


@pytest.mark.parametrize(
    ("name", "room"),
    [("o.csv", 60), ("o.csv.gz", 60), ("o.parquet", 60), ("o.xlsx", 60), ("o.xlsx", 4500)],
)
def test_a_full_disk(command, no_fit, name, room):
    with nothing_changed(name), disk_with_room_for(room):
        refusal = command(f"impute table.csv -o {name}").refusal()
    assert refusal.endswith(f"Cannot write {name}: File too large. The older file is unchanged.")


def test_a_full_disk_spares_the_report(command):
    with nothing_changed("gaps.png"), disk_with_room_for(2**12):
        outcome = command("diagnose table.csv --plot gaps.png")
    assert "gaps.png: File too large" in outcome.refusal()
    assert "2 cells are missing" in outcome.out


def test_a_full_disk_spares_the_figures(command, monkeypatch):
    scores = dict.fromkeys(["mae", "mae_se", "mse", "ndcg", "log_score"], 0.125)
    figures = pd.DataFrame({**scores, "tested_on": "chosen", "warning": ""}, ["a model"])
    monkeypatch.setattr(_comparing, "compare", lambda *_: figures)
    with nothing_changed("scores.csv"), disk_with_room_for(20):
        outcome = command("compare ratings.csv -o scores.csv")
    assert "scores.csv: File too large" in outcome.refusal()
    assert "0.125" in outcome.out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_last_draw_replaces_none(command, no_fit, monkeypatch, number):
    files = []

    def write_text(frame, file, *_):
        file.write("new")
        files.append(file)
        if len(files) == 2:
            signal.raise_signal(number)

    monkeypatch.setattr(_writing, "write_text", write_text)
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    inherited = signal.signal(number, usual)
    try:
        with nothing_changed("draw-1.csv", "draw-2.csv"):
            status, _, err = command("impute table.csv -o draw.csv --multiple 2")
    finally:
        assert signal.signal(number, inherited) == usual
    assert (status, err.count("\n")) == (128 + number, 1)


@contextmanager
def without_privileges():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("read_only", ["folder", "file"])
@pytest.mark.parametrize(
    "line",
    ["impute in.csv -o", "compare in.csv -o", "experiment in.csv --random in.csv -o"],
)
def test_no_permission_is_found_before_any_work(command, monkeypatch, line, read_only):
    import_module("notatrandom.cli._comparing")  # while it can still be read
    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patch:
        patch.chdir(folder)
        if read_only == "file":
            Path("out.csv").touch(0o444)
        Path(folder).chmod(0o777 if read_only == "file" else 0o555)
        with without_privileges():
            refusal = command(f"{line} out.csv").refusal()
    assert "Cannot write out.csv: Permission denied." in refusal


def test_what_a_sheet_cannot_hold_is_found_before_the_fit(command, monkeypatch):
    monkeypatch.setattr("notatrandom.io._writing._MOST_ROWS", 21)
    monkeypatch.delattr(_impute, "Imputer")
    assert "this table has 22 and 3" in command("impute table.csv -o out.xlsx").refusal()
