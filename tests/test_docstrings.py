"""Every public name is in the reference, with an example that runs."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest
from matplotlib import pyplot

import notatrandom as nar
from notatrandom._base.estimator import Model

REFERENCE = Path(__file__).parent.parent / "docs" / "reference.md"
NAMES = [*sorted(set(nar.__all__) - {"plots"}), *(f"plots.{name}" for name in nar.plots.__all__)]
PUBLIC = {name: attrgetter(name)(nar) for name in NAMES}
CLASSES = {name: kind for name, kind in PUBLIC.items() if isinstance(kind, type)}
MODELS = [name for name, kind in CLASSES.items() if issubclass(kind, Model)]


def own_members(kind):
    """The public methods and properties that a class does not owe to another library."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("notatrandom")]
    names = {name for base in ours for name in vars(base) if not name.startswith(("_", "set_"))}
    members = {name: getattr(kind, name) for name in sorted(names)}
    return {name: x for name, x in members.items() if callable(x) or hasattr(x, "__get__")}


def docstrings_with_examples():
    """Each once, though several classes share a method."""
    names = {thing.__doc__ or "": name for name, thing in PUBLIC.items()}
    for owner, kind in CLASSES.items():
        for name, member in own_members(kind).items():
            names.setdefault(member.__doc__ or "", f"{owner}.{name}")
    return [pytest.param(text, id=name) for text, name in names.items() if ">>>" in text]


def sections(name):
    return set(re.findall(r"^ *(\w[\w ]*)\n *---+$", PUBLIC[name].__doc__ or "", re.MULTILINE))


def test_the_reference_lists_each_public_name_once():
    listed = re.findall(r"^   ([\w.]+)$", REFERENCE.read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(NAMES)


def test_every_public_name_has_an_example():
    lacking = [
        name
        for name, thing in PUBLIC.items()
        if "Examples" not in sections(name) or ">>>" not in thing.__doc__
    ]
    assert lacking == []


@pytest.mark.parametrize("section", ["References", "See Also"])
def test_every_model_points_further(section):
    assert [name for name in MODELS if section not in sections(name)] == []


def test_every_public_method_has_a_docstring():
    lacking = [
        f"{owner}.{name}"
        for owner, kind in CLASSES.items()
        for name, member in own_members(kind).items()
        if callable(member) and not inspect.getdoc(member)
    ]
    assert lacking == []


@pytest.mark.parametrize("docstring", docstrings_with_examples())
def test_an_example_prints_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring, {}, "example", None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    report = []
    outcome = doctest.DocTestRunner(verbose=False, optionflags=flags).run(
        example, out=report.append
    )
    pyplot.close("all")
    assert not outcome.failed, "".join(report)
    assert outcome.attempted
