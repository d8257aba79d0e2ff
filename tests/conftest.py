import os
import signal
from pathlib import Path

import pytest

from notatrandom._base import native

os.environ.setdefault("MPLBACKEND", "Agg")
# A shell makes its background jobs ignore Ctrl-C, and some tests wait for one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=native.available_builds())
def core(request, monkeypatch):
    """Run the test on each build of the core, which the whole package then uses."""
    build = native.load_build(request.param)
    monkeypatch.setattr(native, "_active", build)
    return build


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data that NOTATRANDOM_DATA names. Without one the test is skipped."""
    folder = os.environ.get("NOTATRANDOM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NOTATRANDOM_DATA to a folder of real data")
    return Path(folder)
