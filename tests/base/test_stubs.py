"""The files in `notatrandom/_core` say what the built module does, and name each kernel's twin."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import notatrandom
from notatrandom._base.native import core

STUBS = Path(notatrandom.__file__).parent / "_core"
ROOT = Path(__file__).parents[2]
FAMILIES = sorted(name for name, member in vars(core()).items() if inspect.ismodule(member))
# pybind11's names for the types of scalars.
SCALARS = {"int": "int|SupportsInt", "float": "float|SupportsFloat", "bool": "bool", "str": "str"}


def tree_of(family):
    return ast.parse((STUBS / f"{family}.pyi").read_text())


def is_public(name):
    return name == "__init__" or not name.startswith("_")


def declared(node):
    members = {}
    for child in node.body:
        name = child.target.id if isinstance(child, ast.AnnAssign) else getattr(child, "name", "_")
        if is_public(name):
            members[name] = child
    return members


def built(holder):
    members = {name: member for name, member in vars(holder).items() if is_public(name)}
    return {name: member for name, member in members.items() if not is_absent_init(member)}


def is_absent_init(member):
    return type(member).__name__ == "wrapper_descriptor"


def declared_arguments(function):
    """(name, type, whether it has a default), with "*" before those that are keyword-only."""
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    pairs = list(zip(given.args, defaults, strict=True))
    if given.kwonlyargs:
        pairs += [
            (ast.arg("*", None), None),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
    return [
        (one.arg, ast.unparse(one.annotation) if one.annotation else "", default is not None)
        for one, default in pairs
    ]


def built_arguments(name, function):
    """The same for each overload, from the signatures that pybind11 writes."""
    for inside in re.findall(rf"^(?:\d+\. )?{name}\((.*)\) -> ", function.__doc__, re.MULTILINE):
        n_brackets = 1
        while n_brackets:
            inside, n_brackets = re.subn(r"\[[^][]*\]|<[^<>]*>", "", inside)
        parts = [part.partition(": ") for part in inside.split(", ") if part]
        yield [(argument, kind, " = " in kind) for argument, _, kind in parts]


def assert_matches(node, holder):
    stubs, members = declared(node), built(holder)
    assert stubs.keys() == members.keys()
    for name, stub in stubs.items():
        if isinstance(stub, ast.ClassDef):
            assert_matches(stub, members[name])
        elif isinstance(stub, ast.FunctionDef) and not isinstance(members[name], property):
            overloads = list(built_arguments(name, members[name]))
            assert overloads, name
            for overload in overloads:
                assert_same_arguments(declared_arguments(stub), overload)


def assert_same_arguments(stub, overload):
    assert [(name, optional) for name, _, optional in stub] == [
        (name, optional) for name, _, optional in overload
    ]
    for (name, ours, _), (_, theirs, _) in zip(stub, overload, strict=True):
        if ours in SCALARS:
            assert re.search(rf"\b({SCALARS[ours]})\b", theirs), name
        elif "Annotated" in theirs or "NDArray" in theirs:
            assert re.search("ndarray|Array", ours), name


def test_every_family_has_a_stub_that_the_core_lists():
    assert sorted(path.stem for path in STUBS.glob("[a-z]*.pyi")) == FAMILIES
    classes = {
        node.name: node for node in tree_of("__init__").body if isinstance(node, ast.ClassDef)
    }
    listed = declared(classes["Core"])
    assert listed.keys() == {*FAMILIES, "has_openmp", "allowed_threads"}
    for family in FAMILIES:
        lines = classes[listed[family].annotation.id].body
        members = {line.targets[0].id: ast.unparse(line.value) for line in lines}
        assert members.keys() == declared(tree_of(family)).keys()
        assert all(
            value.rstrip(")").endswith(f"_{family}.{name}") for name, value in members.items()
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stub_has_the_members_and_arguments_of_the_built_module(family):
    assert_matches(tree_of(family), getattr(core(), family))


def kernels(node):
    """Each function and method with its docstring, to which a method's class adds its own."""
    shared = ast.get_docstring(node) if isinstance(node, ast.ClassDef) else None
    for name, member in declared(node).items():
        if isinstance(member, ast.ClassDef):
            yield from kernels(member)
        elif isinstance(member, ast.FunctionDef) and not (
            name == "__init__" or member.decorator_list
        ):
            yield name, f"{ast.get_docstring(member)} {shared}"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_kernel_names_its_twin(family):
    for name, docstring in kernels(tree_of(family)):
        twin = re.search(r"Twin:\s+(tests/\S+\.py)::(\w+)", docstring)
        assert twin, f"{name} needs 'Twin: tests/FILE.py::NAME' in its docstring"
        assert re.search(rf"(def|class) {twin[2]}\b", (ROOT / twin[1]).read_text()), name
