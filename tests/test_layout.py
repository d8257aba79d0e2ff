"""The package keeps the shape that docs/architecture.md describes."""

import ast
import sys
from importlib.util import resolve_name
from itertools import groupby
from pathlib import Path

import notatrandom as nar
from notatrandom._stats.multinomial import LocalCells

PACKAGE = Path(nar.__file__).parent
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}

# From the ground up. A package imports only from lower floors.
FLOORS = [
    {"_machine", "_core"},
    {"_persist"},
    {"_base"},
    {"_data", "_cluster"},
    {"_stats"},
    {"ratings", "tables", "predict", "presence", "missingness"},
    {"io", "plots"},
    {"cli"},
]
HEIGHTS = {name: height for height, floor in enumerate(FLOORS) for name in floor}
UPWARD = {("presence/_swd.py", "io")}  # Maxent's own files are tables


def imported_packages(path):
    home = ".".join(["notatrandom", *path.relative_to(PACKAGE).parts[:-1]])
    for node in ast.walk(SOURCES[path]):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("notatrandom."))


def test_no_area_imports_another_and_no_floor_imports_upward():
    wrong = set()
    for path in SOURCES:
        place = path.relative_to(PACKAGE)
        if len(place.parts) == 1 or (own := place.parts[0]) == "cli":  # which may use anything
            continue
        for other in set(imported_packages(path)) - {own}:
            if HEIGHTS.get(other, len(FLOORS)) >= HEIGHTS[own]:
                wrong.add((place.as_posix(), other))
    assert wrong == UPWARD


def test_a_mixture_goes_straight_to_its_kernel(monkeypatch):
    statistics, stacks = LocalCells.statistics, []

    def watched(*arguments):
        files, frame = [statistics.__code__.co_filename], sys._getframe(1)
        while frame.f_code.co_filename != __file__:
            files.append(frame.f_code.co_filename)
            frame = frame.f_back
        stacks.append(files)
        return statistics(*arguments)

    monkeypatch.setattr(LocalCells, "statistics", watched)
    chosen, _ = nar.simulate_ratings(50, 10, random_state=0)
    nar.MultinomialMixture(2, selection="ignore", tol=0, max_iter=6).fit(chosen)
    deepest = max(stacks, key=len)
    assert len(deepest) <= 8
    assert len(list(groupby(deepest))) == len(set(deepest))
