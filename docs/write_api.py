"""Writes api.md from the package's signatures and docstrings: python docs/write_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import notatrandom as nar

PAGE = Path(__file__).with_name("api.md")
AREAS = {
    "ratings": "Ratings",
    "tables": "Tables",
    "missingness": "Missingness",
    "classify": "Classification",
    "presence": "Presence-only data",
    "io": "Reading files",
    "_base": "Saved models, warnings and the build",
}
INTRODUCTION = """\
# API

<!-- Written by write_api.py from the docstrings. -->

This page lists all that is public. A program that keeps to it works in every later release.
`help(nar.NAME)` describes each argument and attribute. Estimators also have scikit-learn's
`get_params` and `set_params`, and transformers its `fit_transform` and `set_output`.

| Convention | Meaning |
| --- | --- |
| `random_state` | An integer or a NumPy generator. One seed gives the same bits at any `n_jobs`, \
on one [build](installing.md#cpus) |
| `n_jobs` | Threads. By default, as many as affinity, cgroups and `OMP_NUM_THREADS` allow; -2 is \
one fewer |
| `verbose` | Shows a progress bar |
| `callback` | Called as `callback(iteration, objective)` after each step. A true result ends the \
run. It is not saved |
| `max_iter`, `tol` | The most steps, and the relative change at which to stop. `tol=0` runs them \
all |
| `score` | Higher is better |
| A trailing `_` | Set by `fit` |
"""


def signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def summary(thing: Any) -> str:
    docstring = inspect.getdoc(thing)
    if not docstring:
        raise ValueError(f"{thing} is public, so it needs a docstring.")
    return " ".join(docstring.partition("\n\n")[0].split())


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that this package gives a class."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("notatrandom")]
    names = (name for base in ours for name in vars(base) if not name.startswith("_"))
    # scikit-learn adds set_fit_request and its kin to each estimator's own class.
    return {name: getattr(kind, name) for name in names if not name.startswith("set_")}


def attributes(kind: type) -> list[str]:
    section = re.search(r"^Attributes\n-+\n(.*?)(\n\n\S|\Z)", inspect.getdoc(kind), re.S | re.M)
    listed = re.findall(r"^(\w[\w, ]*?)(?: :.*)?$", section[1], re.M) if section else []
    properties = [name for name, member in members(kind).items() if not callable(member)]
    return sorted({*properties, *(name for line in listed for name in line.split(", "))})


def describe_class(kind: type, described: dict[Any, str]) -> Iterator[str]:
    """`described` maps each method to the class under which it first stood."""
    yield f"### {kind.__name__}\n\n{signature(kind.__name__, kind)}\n\n{summary(kind)}\n"
    shared: dict[str, list[str]] = {}
    for name, member in sorted(members(kind).items()):
        if not callable(member):
            continue
        owner = described.setdefault(member, kind.__name__)
        if owner == kind.__name__:
            yield f"- {signature(name, member)}: {summary(member)}"
        else:
            shared.setdefault(owner, []).append(f"`{name}`")
    for owner, names in shared.items():
        yield f"- As in [{owner}](#{owner.lower()}): {', '.join(names)}"
    if names := attributes(kind):
        yield f"- Attributes: {', '.join(f'`{name}`' for name in names)}"
    yield ""


def describe(things: dict[str, Any]) -> Iterator[str]:
    classes = []
    for name, thing in things.items():
        if not isinstance(thing, type):
            yield f"- {signature(name, thing)}: {summary(thing)}"
        elif issubclass(thing, Exception):
            yield f"- `{name}`: {summary(thing)}"
        else:
            classes.append(thing)
    yield ""
    described: dict[Any, str] = {}
    for kind in classes:
        yield from describe_class(kind, described)


def page() -> str:
    public = {name: getattr(nar, name) for name in nar.__all__ if name != "plots"}
    by_area: dict[str, dict[str, Any]] = {area: {} for area in AREAS}
    for name, thing in public.items():
        by_area[thing.__module__.split(".")[1]][name] = thing
    lines = [INTRODUCTION]
    for area, title in AREAS.items():
        lines += [f"## {title}\n", *describe(by_area[area])]
    plots = {f"plots.{name}": getattr(nar.plots, name) for name in nar.plots.__all__}
    lines += ["## Plots\n\nThese need the `plot` extra.\n", *describe(plots)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
