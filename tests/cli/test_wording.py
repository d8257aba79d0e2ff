import inspect

import pytest

import notatrandom as nar
from notatrandom.cli._parser import parse
from notatrandom.ratings._reports._experiment import run_experiment

IMPUTE, COMPARE = "impute in -o out", "compare"


@pytest.mark.parametrize(
    ("line", "python", "shell"),
    [
        (IMPUTE, "Leave it with skip_lines=[1, 50].", "Leave it with --skip-lines 1,50."),
        (IMPUTE, "Pass missing=['?', \"it's\"].", "Pass --missing '?' --missing 'it'\"'\"'s'."),
        (IMPUTE, "Pass text_columns=['a b'], or not.", "Pass --text-columns 'a b', or not."),
        (IMPUTE, "Name it in categorical= to use it.", "Name it in --categorical to use it."),
        (IMPUTE, "It was still improving. Raise max_iter or tol.", "It was still improving."),
        (COMPARE, "List it in Ratings(..., scale=).", "List it in --scale."),
        (COMPARE, "a.csv: bins must rise.", "a.csv: --bins must rise."),
        (COMPARE, "With no random_ratings it failed.", "With no --random it failed."),
        (COMPARE, 'Users\' fault. Use selection="ignore". Its 1.5.', "Users' fault. Its 1.5."),
    ],
)
def test_arguments_become_flags(line, python, shell):
    assert parse(line.split()).wording.reword(python) == shell


@pytest.mark.parametrize(
    "message",
    [
        "user=3/part.csv has no rows.",
        "data/scale=5 is a folder.",
        "The rating 'a scale=5. Use my_word ' is no number.",
        "The users' rating 'a skip_lines b' is no number.",
        "The scale must be given.",
    ],
)
def test_paths_cells_and_plain_words_are_left_alone(message):
    assert parse(["compare"]).wording.reword(message) == message


@pytest.mark.parametrize(
    ("line", "function"), [("compare", nar.compare), ("experiment a --random b", run_experiment)]
)
def test_flags_have_the_defaults_of_the_library(line, function):
    flags, parameters = vars(parse(line.split())), inspect.signature(function).parameters
    shared = (flags.keys() & parameters.keys()) - {"ratings", "random_ratings", "verbose"}
    assert {"test_size", "anchor_size", "random_state"} <= shared
    assert all(flags[name] == parameters[name].default for name in shared)
