"""The package keeps the shape that docs/architecture.md describes."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import notatrandom as nar
from notatrandom._stats.multinomial import LocalCells
from notatrandom.ratings._ordinal._gibbs import UserShard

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
UPWARD = {("presence/_swd.py", "io"), ("presence/_occurrences.py", "io")}  # tables in files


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


@pytest.mark.parametrize(
    ("model", "owner", "method", "depth"),
    [
        (nar.OrdinalFactors(2, tilt="off", n_sweeps=6), UserShard, "draw", 10),
        (
            nar.MultinomialMixture(2, selection="ignore", tol=0, max_iter=6),
            LocalCells,
            "statistics",
            11,
        ),
    ],
)
def test_a_fit_goes_straight_to_its_kernel(monkeypatch, model, owner, method, depth):
    original, stacks = getattr(owner, method), []

    def watched(*arguments):
        files, frame = [original.__code__.co_filename], sys._getframe(1)
        while frame.f_code.co_filename != __file__:
            files.append(frame.f_code.co_filename)
            frame = frame.f_back
        stacks.append(files)
        return original(*arguments)

    monkeypatch.setattr(owner, method, watched)
    chosen, _ = nar.simulate_ratings(50, 10, random_state=0)
    model.fit(chosen)
    deepest = max(stacks, key=len)
    assert len(deepest) <= depth
    assert len(set(deepest)) <= 6
    assert not any("_dask" in file or "_cluster" in file for file in deepest)
