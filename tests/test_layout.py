"""The package keeps the shape that docs/architecture.md describes."""

import ast
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import notatrandom as nar
from notatrandom._stats.multinomial import LocalCells
from notatrandom.ratings._ordinal._gibbs import UserShard

PACKAGE = Path(nar.__file__).parent
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}

# From the ground up. A package imports only from lower layers.
LAYERS = [
    {"_machine", "_core"},
    {"_persist"},
    {"_base"},
    {"_data", "_cluster"},
    {"_stats"},
    {"ratings", "tables", "predict", "presence", "missingness"},
    {"io", "plots"},
    {"cli"},
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer}
UPWARD = {("presence/_swd.py", "io"), ("presence/_occurrences.py", "io")}  # tables in files


def imported_names(path):
    home = ".".join(["notatrandom", *path.relative_to(PACKAGE).parts[:-1]])
    for node in ast.walk(SOURCES[path]):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), home)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name.startswith("notatrandom."))


def imported_packages(path):
    return (name.split(".")[1] for name in imported_names(path))


def test_there_is_no_circle_of_imports_even_for_types():
    names = (".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in SOURCES)
    modules = dict(zip((name.removesuffix(".__init__") for name in names), SOURCES, strict=True))
    needs = {
        module: {x if x in modules else x.rpartition(".")[0] for x in imported_names(path)}
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(needs).static_order())) >= len(modules)


def test_no_area_imports_another_and_no_layer_imports_upward():
    wrong = set()
    for path in SOURCES:
        place = path.relative_to(PACKAGE)
        if len(place.parts) == 1 or (own := place.parts[0]) == "cli":  # which may use anything
            continue
        for other in set(imported_packages(path)) - {own}:
            if HEIGHTS.get(other, len(LAYERS)) >= HEIGHTS[own]:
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
