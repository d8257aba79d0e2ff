"""A model saved by a release opens, whole, in every later one."""

import json
import zipfile

import pandas as pd
import pytest
from sklearn.base import clone

import notatrandom as nar
from notatrandom._saving import codec, registry
from tests.every_model.fixtures import CURRENT, FOLDER, fitted_attributes
from tests.every_model.specimens import SPECIMENS, assert_same, each, fitted, quietly

pytestmark = quietly

OLD_FILES = sorted(set(FOLDER.glob("*/*.nar")) - set(CURRENT.glob("*.nar")))
ONLY_IN_OLD_FILES = {"OrdinalSamples", "ResponseRate"}  # which need them to answer as they did


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.nar")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_answers_as_it_did(path, core):
    (specimen,) = (specimen for specimen in SPECIMENS if specimen.name == path.stem)
    record = json.loads(path.with_suffix(".json").read_text())
    model, rows = nar.load(path), pd.DataFrame(record["rows"])
    answers = specimen.answers(model, rows)
    assert_same({method: answers[method] for method in record["answers"]}, record["answers"], 1e-4)
    assert set(record["attributes"]) <= set(fitted_attributes(model))
    assert repr(clone(model)) == repr(model)
    specimen.exercise(model, rows)


@pytest.mark.parametrize("path", OLD_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_upgraded_model_has_the_attributes_of_a_fresh_one(path, fresh_layouts):
    upgraded = layouts(codec.encode(nar.load(path), []))
    assert {found for found in upgraded if found[0] not in ONLY_IN_OLD_FILES} <= fresh_layouts


@pytest.fixture(scope="module")
def fresh_layouts():
    return {found for one in SPECIMENS for found in layouts(codec.encode(fitted(one), []))}


def layouts(node):
    """The name and attribute names of each object in a file's tree."""
    if isinstance(node, dict):
        ((tag, node),) = node.items()
        if tag == "instance":
            yield node[0], frozenset(name for name, _ in node[1]["dict"])
    for item in node if isinstance(node, list) else []:
        yield from layouts(item)


@pytest.fixture(scope="module")
def released_layouts():
    found = set()
    for path in CURRENT.glob("*.nar"):
        with zipfile.ZipFile(path) as archive:
            found.update(layouts(json.loads(archive.read("model.json"))["model"]))
    return found


def test_every_class_that_can_be_saved_is_in_a_fixture(released_layouts):
    assert set(registry.SAVED_NAMES.values()) == (
        {name for name, _ in released_layouts} | ONLY_IN_OLD_FILES
    )


@each()
def test_a_change_in_what_is_saved_needs_a_new_format(specimen, released_layouts):
    assert (CURRENT / f"{specimen.name}.nar").exists()
    assert set(layouts(codec.encode(fitted(specimen), []))) <= released_layouts
