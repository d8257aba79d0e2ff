"""Saved files of each released format, with what they answered when they were written.

`python -m tests.every_model.fixtures` writes those that the current format still lacks. It never
replaces one: a file that a release wrote must keep opening. Until the format is released, delete
its folder and write it again whenever a model's saved names change.
"""

import json
import re
import warnings
import zipfile
from pathlib import Path

import pandas as pd

import notatrandom as nar
from notatrandom._persist.codec import FORMAT_VERSION
from tests.every_model.specimens import SPECIMENS

FOLDER = Path(__file__).parent.parent / "fixtures"
CURRENT = FOLDER / f"format-{FORMAT_VERSION}"


def fitted_attributes(model):
    names = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    return [name for name in names if hasattr(model, name)]


def saved_names(path):
    """Each estimator's settings and state in a file, with `#` for a position in a list."""

    def names(node):
        if isinstance(node, dict) and "estimator" in node:
            estimator, *parts = node["estimator"]
            for part in parts:
                yield from (estimator + re.sub(r"\.\d+", ".#", f".{x}") for x, _ in part["dict"])
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from names(child)

    with zipfile.ZipFile(path) as archive:
        return set(names(json.loads(archive.read("model.json"))["model"]))


def plain(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def write(specimen):
    data = specimen.draw(0)
    specimen.fit(data).save(path := CURRENT / f"{specimen.name}.nar")
    model = nar.load(path)  # an imputer's file leaves out what it knew of each cluster
    rows = pd.DataFrame(plain(data.iloc[4::7]))
    record = {
        "rows": plain(rows),
        "answers": {method: x.tolist() for method, x in specimen.answers(model, rows).items()},
        "attributes": fitted_attributes(model),
    }
    (CURRENT / f"{specimen.name}.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    CURRENT.mkdir(parents=True, exist_ok=True)
    for specimen in SPECIMENS:
        if not (CURRENT / f"{specimen.name}.nar").exists():
            write(specimen)
