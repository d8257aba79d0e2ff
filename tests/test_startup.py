"""Modules are loaded when they are first used."""

import subprocess
import sys

import pytest

import notatrandom as nar


def loaded_by(code):
    script = f"import sys\ntry: {code}\nfinally: print(*sys.modules, file=sys.stderr)"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "Traceback" not in error
    return set(error.split())


def test_the_import_loads_no_library():
    assert not {"numpy", "pandas", "scipy", "sklearn"} & loaded_by("import notatrandom")


def test_every_public_name_is_found():
    assert set(nar.__all__) <= set(dir(nar))
    assert all(getattr(nar, name) for name in [*nar.__all__, "__version__"])
    with pytest.raises(AttributeError, match="Maxnet"):
        _ = nar.Maxnet


@pytest.mark.parametrize(
    "line", ["--help", "impute --help", "--version", "map a b -o c --mistyped"]
)
def test_the_command_parses_its_line_before_it_loads_a_library(line):
    loaded = loaded_by(f"from notatrandom.cli import main; main({line.split()})")
    assert "notatrandom.cli._commands" in loaded
    assert not {"numpy", "pandas", "scipy", "sklearn"} & loaded
