"""A model saved by a release opens, whole, in every later one."""

import json

import pandas as pd
import pytest
from sklearn.base import clone

import notatrandom as nar
from notatrandom._persist import lasting_state
from tests.every_model.fixtures import CURRENT, FOLDER, fitted_attributes, saved_names
from tests.every_model.specimens import SPECIMENS, assert_same, each, fitted, quietly

pytestmark = quietly

OLD_FILES = sorted(set(FOLDER.glob("*/*.nar")) - set(CURRENT.glob("*.nar")))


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


@each()
def test_a_fresh_model_is_saved_under_the_names_of_the_current_format(specimen, tmp_path):
    """If not, see "Changing the format" in docs/file-format.md."""
    fitted(specimen).save(tmp_path / "fresh.nar")
    assert saved_names(tmp_path / "fresh.nar") == saved_names(CURRENT / f"{specimen.name}.nar")


@pytest.mark.parametrize("path", OLD_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_migrated_model_has_the_attributes_of_a_fresh_one_and_can_be_saved(path, tmp_path):
    (specimen,) = (specimen for specimen in SPECIMENS if specimen.name == path.stem)
    model = nar.load(path)
    assert lasting_state(fitted(specimen)).keys() <= lasting_state(model).keys()
    # An imputer knows its clusters only by its rows.
    model.save(
        tmp_path / "again.nar", **{"keep_rows": True} if isinstance(model, nar.Imputer) else {}
    )
    rows = pd.DataFrame(json.loads(path.with_suffix(".json").read_text())["rows"])
    again = nar.load(tmp_path / "again.nar")
    assert_same(specimen.answers(again, rows), specimen.answers(model, rows))
