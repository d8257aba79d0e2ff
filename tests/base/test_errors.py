import pickle

import pytest

import notatrandom as nar
from notatrandom._base.errors import InputError
from notatrandom._base.warnings import warn


def as_flag(argument):
    return "--" + argument.replace("=", " ") if argument.startswith(("bins", "n_jobs")) else None


ERROR = InputError(
    "`scale=` lacks 'bins=3'.", "Pass `bins=5`.", "Raise `max_iter` or `tol`.", "Or round them."
)


def test_the_message_is_the_cause_and_the_hints():
    message = "scale= lacks 'bins=3'. Pass bins=5. Raise max_iter or tol. Or round them."
    assert (str(ERROR), ERROR.args) == (message, (message,))


@pytest.mark.parametrize("error", [ERROR, pickle.loads(pickle.dumps(ERROR))])
def test_settings_are_reworded_and_hints_that_cannot_be_followed_are_dropped(error):
    worded = error.prefixed("a.csv: ").worded(as_flag)
    assert worded == "a.csv: scale= lacks 'bins=3'. Pass --bins 5. Or round them."


def test_a_bad_setting_is_named_as_data():
    with pytest.raises(ValueError, match="n_jobs must be") as caught:
        nar.FactorMixture(n_jobs=0).fit([[1.0], [2.0]])
    assert caught.value.worded(as_flag).startswith("--n_jobs must be")


def test_a_warning_carries_its_hints():
    with pytest.warns(nar.DataWarning, match=r"Odd\. Lower bins\.") as caught:
        warn("Odd.", nar.DataWarning, "Lower `bins`.")
    assert caught[0].message.worded(as_flag) == "Odd. Lower --bins."
