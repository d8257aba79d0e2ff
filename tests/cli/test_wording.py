import inspect

import pytest

import notatrandom as nar
from notatrandom._base.errors import InputError
from notatrandom.cli._parser import parse
from notatrandom.ratings._evaluation._experiment import run_experiment

IMPUTE, COMPARE = "impute in -o out", "compare"


@pytest.mark.parametrize(
    ("line", "setting", "flags"),
    [
        (IMPUTE, "skip_lines=[1, 50]", "--skip-lines 1,50"),
        (IMPUTE, "missing=['?', \"it's\"]", "--missing '?' --missing 'it'\"'\"'s'"),
        (IMPUTE, "missing_in={'a': [8, 9]}", "--missing-in a=8 --missing-in a=9"),
        (IMPUTE, "missing_in={'a b': []}", "--missing-in 'a b='"),
        (IMPUTE, "text_columns=['a b']", "--text-columns 'a b'"),
        (IMPUTE, "text_columns=['a`b']", "--text-columns 'a`b'"),
        (IMPUTE, "decimal=','", "--decimal ','"),
        (IMPUTE, "day_first=False", "--no-day-first"),
        (IMPUTE, "categorical=", "--categorical"),
        (COMPARE, "random_ratings", "--random"),
        (COMPARE, "bins=[-10, 0, 10]", "--bins -10,0,10"),
    ],
)
def test_settings_become_flags(line, setting, flags):
    error = InputError("Odd.", f"Pass `{setting}`.")
    assert parse(line.split()).wording.reword(error) == f"Odd. Pass {flags}."


def test_a_hint_that_only_python_can_follow_is_left_out():
    error = InputError("It was still improving.", "Raise `max_iter` or `tol`.")
    assert parse(IMPUTE.split()).wording.reword(error) == "It was still improving."


def test_a_message_that_is_kept_as_text_names_flags_too():
    with parse([COMPARE]).wording.applied():
        assert str(InputError("Odd.", "Raise `bins`.")) == "Odd. Raise --bins."
    assert str(InputError("Odd.", "Raise `bins`.")) == "Odd. Raise bins."


def test_paths_and_cells_are_left_alone():
    message = "data/scale=5 has the rating 'a scale=5. Use skip_lines b'."
    assert parse([COMPARE]).wording.reword(InputError(message)) == message


@pytest.mark.parametrize(
    ("line", "function"), [("compare", nar.compare), ("experiment a --random b", run_experiment)]
)
def test_flags_have_the_defaults_of_the_library(line, function):
    flags, parameters = vars(parse(line.split())), inspect.signature(function).parameters
    shared = (flags.keys() & parameters.keys()) - {"ratings", "random_ratings", "verbose"}
    assert {"test_size", "anchor_size", "random_state"} <= shared
    assert all(flags[name] == parameters[name].default for name in shared)
