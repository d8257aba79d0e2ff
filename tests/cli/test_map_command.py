from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from numpy.testing import assert_allclose

import notatrandom as nar
from tests.presence.rasters import read, write, write_landscape

pytestmark = pytest.mark.filterwarnings("always::notatrandom.NotAtRandomWarning")
MAP = "map records.csv layers -o maps --folds 2"


@pytest.fixture
def records(command):
    return write_landscape()


def test_from_records_to_maps_and_scores(command, records):
    outcome = command(f"{MAP} --threshold p10 --uncertainty --categorical soil --verbose")
    assert outcome.status == 0
    assert "warning" not in outcome.err
    assert "Map: 100%" in outcome.err
    scores = pd.read_csv("maps/scores.csv", index_col="species")
    assert scores["map"].to_dict() == {"Acer rubrum": "Acer_rubrum.tif", "gum": "gum.tif"}
    assert (scores["auc"] > 0.6).all()
    assert f"{scores.loc['gum', 'auc']:.3f}" in outcome.out
    maple, effort = read("maps/Acer_rubrum.tif"), read("maps/effort.tif")
    assert maple[:, -5:].mean() > 2 * maple[:, :5].mean()
    assert effort[:5].mean() > 2 * effort[-5:].mean()
    assert maple[:5].mean() == pytest.approx(maple[-5:].mean(), rel=0.3)
    assert (read("maps/range/gum.tif") == 1).mean() == pytest.approx(
        scores.loc["gum", "area"], abs=0.01
    )
    assert 0 < read("maps/std/gum.tif").mean() < 0.2
    assert read("maps/mess.tif").max() <= 100
    nar.load("maps/model.nar")["Acer rubrum"].predict_raster("layers", "again.tif")
    assert_allclose(read("again.tif"), maple)


def test_records_as_people_keep_them_give_the_same_maps(command, records):
    command(MAP)
    expected = read("maps/gum.tif")
    east, north = rasterio.warp.transform("EPSG:4326", "EPSG:2193", records["lon"], records["lat"])
    untidy = pd.concat([records, records[:50], records[:1].assign(lat=None)], ignore_index=True)
    untidy.loc[1::2, "species"] = untidy["species"].str.replace(" ", "_")
    gbif = records.set_axis(["scientificName", "decimalLongitude", "decimalLatitude"], axis=1)
    for table, flags in [
        (untidy, ""),
        (gbif.assign(gbifID=range(len(gbif))).iloc[:, ::-1], ""),
        (records.iloc[:, [0, 2, 1]].set_axis(["what", "dd_latitude", "dd_longitude"], axis=1), ""),
        (records.assign(e=east, n=north), "--x e --y n --crs EPSG:2193"),
    ]:
        table.to_csv("records.csv", index=False, sep=";", decimal=",")
        assert command(f"{MAP} {flags}").status == 0
        assert_allclose(read("maps/gum.tif"), expected, atol=1e-5)


def test_one_species_with_and_without_a_known_effort(command, records):
    records.query("species == 'gum'")[["lon", "lat"]].to_csv("gum.csv", index=False)
    assert "--effort ignore" in command("map gum.csv layers -o plain --folds 2").err
    write(Path("layers/visits.tif"), np.exp(-read("layers/road.tif") / 15))
    assert command("map gum.csv layers -o known --folds 2 --bias layers/visits.tif").err == ""
    plain, known = (read(f"{folder}/gum.tif") for folder in ("plain", "known"))
    assert plain[-5:].mean() / plain[:5].mean() < 0.6 < known[-5:].mean() / known[:5].mean()


def test_species_that_look_like_numbers_keep_their_spelling(command, records):
    names = ["1.1", "1.10", "2"]
    records.assign(species=np.resize(names, len(records))).to_csv("records.csv", index=False)
    assert command(f"{MAP} --folds 900").status == 0
    assert nar.load("maps/model.nar").species_.tolist() == names


def test_any_names_stay_in_the_folder_and_apart(command, records):
    names = ["../up", "Effort", "a b", "A b", "=1+1"]
    records.assign(species=np.resize(names, len(records))).to_csv("records.csv", index=False)
    assert "not scored" in command(f"{MAP} --folds 900").err
    scores = nar.read_table("maps/scores.csv", merge_spellings=False)
    assert sorted(scores["species"]) == sorted(names)
    assert len({path.name.lower() for path in Path("maps").glob("*.tif")}) == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("map table.csv layers -o maps --species 0 --x plan", "holds 'a'"),
        ("map records.csv layers -o layers", "holds the layers"),
        ("map records.csv layers -o table.csv", "is a file"),
        ("map records.csv nowhere -o maps", "no raster file"),
        (f"{MAP} --x lat --y lon", "--crs"),
        (f"{MAP} --categorical rock", "--categorical names ['rock']"),
        (f"{MAP} --mask sea", "--mask names ['sea']"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(command, records, line, message):
    assert message in command(line).refusal()
    assert not Path("maps").exists()
