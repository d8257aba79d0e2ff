"""Maps are right with no flags: on the records' ground, even over area, with classes as classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import notatrandom as nar
from tests.presence.rasters import read, write

ROW, COLUMN = np.indices((40, 48)).astype(float)
SEA = COLUMN >= 32


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def coast(**layers):
    """Layers, records of two land species, and a few that fall just off the shore."""
    layers = layers or {"heat": ROW, "rain": np.where(SEA, np.nan, COLUMN)}
    stack = nar.RasterStack([write(Path(f"{name}.tif"), cells) for name, cells in layers.items()])
    rows, columns = np.divmod(np.random.default_rng(0).permutation(40 * 32)[:300], 32)
    columns[:5] += 32 - columns[:5] if "rain" in layers else 0
    x, y = 170.005 + columns / 100, -40.005 - rows / 100
    return stack, pd.DataFrame({"species": np.where(rows > 20, "fern", "gum"), "x": x, "y": y})


def table(stack, records, **settings):
    X = pd.concat([stack.sample(records["x"], records["y"]), stack.draw_background(**settings)])
    return X, pd.Series([*records["species"], *[None] * (len(X) - len(records))])


@pytest.mark.parametrize("alone", [True, False])
def test_background_at_sea_is_left_out_of_the_fit_and_the_map(alone):
    stack, records = coast()
    X, species = table(stack, records, random_state=0)
    model, y = nar.MultiSpeciesMaxent(), species
    if alone:
        model, y = nar.Maxent(regularization=[1, 2], cv=nar.SpatialBlocks(2)), species.notna()
    with pytest.warns(nar.DataWarning, match=r"33% of the background.*'rain'.*left out"):
        expected = model.fit(X, y).predict(X)
    fern = model if alone else model["fern"]
    fern.predict_raster(stack, "map.tif")
    assert_array_equal(np.isnan(read("map.tif")), SEA)
    fern.predict_raster(stack, "map.tif", mask="heat")
    assert not np.isnan(read("map.tif")).any()
    if not alone:
        land = species.notna().to_numpy() | X["rain"].notna().to_numpy()
        assert_array_equal(model.fit(X[land], y[land]).predict(X), expected)


def test_a_map_over_sea_that_the_fit_never_saw_asks_for_a_mask():
    stack, records = coast()
    model = nar.MultiSpeciesMaxent().fit(*table(stack, records, mask="rain"))
    with pytest.raises(ValueError, match=r"\['rain'\].*mask='rain'"):
        model.predict_rasters(stack, "maps")
    assert not Path("maps").exists()
    write(Path("rain.tif"), np.where(np.random.default_rng(0).random(SEA.shape) < 0.3, np.nan, 9))
    assert not np.isnan(read(model.predict_rasters(stack, "maps")["fern"])).any()


def test_too_few_records_to_show_the_sea_ask_for_a_mask():
    stack, records = coast()
    with pytest.raises(ValueError, match="mask='rain'"):
        nar.map_species(records[5:12], stack, "maps", n_splits=2)


@pytest.mark.parametrize(
    ("west", "expected"), [(0, [7, 1, 3, 4]), (-180, [3, 5, 7, 0]), (45, [6, 0, 2, 3])]
)
def test_longitudes_wrap_around_the_globe(west, expected):
    path = write(Path("a.tif"), np.arange(8.0)[None], transform=Affine(45, 0, west, 0, -45, 45))
    assert nar.RasterStack(path).sample([-10, 50, 170, 190], [1] * 4)["a"].tolist() == expected


def test_ground_with_records_is_mapped_though_it_lacks_a_layer():
    stack, records = coast(heat=ROW, cloud=np.where(ROW < 12, np.nan, COLUMN))
    nar.map_species(records, stack, "maps", n_splits=2)
    assert not np.isnan(read("maps/fern.tif")).any()


def test_the_whole_background_is_drawn_on_land():
    stack, records = coast()
    nar.map_species(records, stack, "maps", n_splits=2, n_background=500)
    assert_array_equal(np.isnan(read("maps/fern.tif")), SEA)
    assert len(nar.load("maps/model.nar")._background_sample) == 500


def test_a_wide_class_with_no_record_is_not_mapped():
    stack, records = coast(heat=ROW, cover=np.where(SEA, 80, 10 + 10 * (COLUMN % 2)))
    with pytest.warns(nar.DataWarning, match=r"classes \[80.0\] of 'cover'"):
        nar.map_species(records, stack, "maps", n_splits=2)
    assert_array_equal(np.isnan(read("maps/gum.tif")), SEA)


def test_a_class_with_no_record_is_not_mapped_though_its_layer_also_marks_the_sea():
    stack, records = coast(heat=ROW, cover=np.where(COLUMN >= 40, np.nan, 10 + COLUMN // 16))
    with pytest.warns(nar.DataWarning, match=r"classes \[12.0\] of 'cover'"):
        nar.map_species(records, stack, "maps", n_splits=2)
    assert_array_equal(np.isnan(read("maps/gum.tif")), SEA)
    nar.load("maps/model.nar")["gum"].predict_raster(stack, "again.tif")
    assert_array_equal(read("again.tif"), read("maps/gum.tif"))


def test_a_group_is_not_mapped_far_beyond_the_range_of_its_records():
    stack, records = coast(heat=ROW, height=COLUMN + 0.5)
    with pytest.warns(nar.DataWarning, match=r"33% of the map.*mask=\['height'\]"):
        nar.map_species(records, stack, "maps", n_splits=2)
    assert_array_equal(np.isnan(read("maps/gum.tif")), SEA)
    assert_array_equal(read("maps/mess.tif") < 0, SEA)
    nar.load("maps/model.nar")["gum"].predict_raster(stack, "all.tif", mask=["height"])
    assert not np.isnan(read("all.tif")).any()
    uncorrected = nar.MultiSpeciesMaxent(effort="ignore").fit(*table(stack, records))
    uncorrected["gum"].predict_raster(stack, "all.tif")
    assert not np.isnan(read("all.tif")).any()


def test_a_sea_of_zeros_is_asked_about():
    stack, records = coast(heat=np.where(SEA, 0, 280 + ROW + COLUMN / 50))
    with pytest.raises(ValueError, match=r"nodata=\{'heat': \[0\]\}"):
        nar.map_species(records, stack, "maps")


@pytest.mark.parametrize(
    ("crs", "grid", "share"),
    [
        ("EPSG:4326", Affine(1, 0, 0, 0, -0.4, 80), 1 - np.sin(np.radians(40)) / 0.985),
        ("EPSG:3857", Affine(1e4, 0, 0, 0, -6378137 / 100, 2 * 6378137), 1 - 0.7616 / 0.964),
        ("EPSG:6933", Affine(1e4, 0, 0, 0, -3.5e4, 7e6), 0.5),
        (None, Affine(1, 0, 0, 0, -0.4, 80), 0.5),
    ],
)
@pytest.mark.parametrize("n", [4000, 10**6])
def test_background_is_even_over_area(crs, grid, share, n):
    north = np.indices((200, 100))[0] < 100
    stack = nar.RasterStack(write(Path("north.tif"), north * 1.0, crs=crs, transform=grid))
    drawn = stack.draw_background(n, random_state=0)
    assert drawn.index.is_unique
    assert_allclose(drawn["north"].mean(), share, atol=0.02)


def test_which_whole_numbers_are_classes():
    rng = np.random.default_rng(0)
    cover = [11, 21, 22, 23, 24, 31, 41, 42, 43, 52, 71, 81, 82, 90, 95]
    X = pd.DataFrame(
        {
            "soil": rng.integers(1, 6, 3000),
            "cover": rng.choice(cover, 3000),
            "degrees": rng.normal(15, 4, 3000).round(),
            "tens": 10 * rng.integers(0, 30, 3000),
            "height": rng.integers(0, 900, 3000),
            "halves": rng.integers(0, 5, 3000) / 2,
        }
    )
    y = X["soil"].isin([2, 4]) & (rng.random(3000) < 0.2)
    model = nar.Maxent().fit(X, y)
    assert model.categorical_ == ["soil", "cover"]
    declared = nar.Maxent(categorical=["soil", "cover"]).fit(X, y)
    assert_array_equal(model.predict(X), declared.predict(X))
    assert nar.Maxent(categorical=[]).fit(X, y).categorical_ == []
    assert nar.Maxent(categorical=["cover"]).fit(X, y).categorical_ == ["cover"]


def test_a_code_for_missing_is_asked_about(sites):
    X, y = sites
    coded = X.fillna({"rain": -999, "heat": -9999})
    with pytest.raises(ValueError, match=r"missing_in=\{'rain': \[-999\]\}"):
        nar.Maxent().fit(coded, y)
    model = nar.Maxent(missing_in={"rain": [-999]}).fit(coded, y)
    assert_array_equal(model.predict(coded), nar.Maxent().fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("column", "marks", "settings"),
    [
        ("occurrenceStatus", ["PRESENT", "Absent"], {}),
        ("individualCount", [None, 0], {}),
        ("pres_abs", [True, False], {}),
        ("seen", ["yes", "no"], {"presence": "seen"}),
    ],
)
def test_records_marked_absent_are_no_presences(column, marks, settings):
    stack, records = coast()
    records[column] = np.where(np.arange(300) < 200, *marks)
    with pytest.warns(nar.DataWarning, match=f"100 of 300 records.*absent in '{column}'"):
        scores = nar.map_species(records, stack, "maps", n_splits=2, **settings)
    assert scores["records"].sum() == 200


def test_a_folder_is_replaced_whole_or_not_at_all(monkeypatch):
    def contents():
        return {str(path): path.read_bytes() for path in Path("maps").rglob("*") if path.is_file()}

    stack, records = coast()
    nar.map_species(records, stack, "maps", n_splits=2, threshold="p10")
    Path("maps/notes.txt").write_text("mine")
    old, replace, moves = contents(), Path.replace, []
    records["species"] = records["species"].replace("gum", "oak")

    def failing(source, target):
        if Path(target).parent == Path("maps") and len(moves) < 3:
            moves.append(target)
            if len(moves) == 3:
                raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        nar.map_species(records, stack, "maps", n_splits=2)
    assert contents() == old
    nar.map_species(records, stack, "maps", n_splits=2)
    names = [
        "effort.tif",
        "fern.tif",
        "mess.tif",
        "model.nar",
        "notes.txt",
        "oak.tif",
        "scores.csv",
    ]
    assert sorted(path.name for path in Path("maps").iterdir()) == names


def test_whole_degrees_with_a_smooth_response_stay_numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"degrees": rng.integers(10, 21, 3000)})
    model = nar.Maxent().fit(X, rng.random(3000) < 0.3 * np.exp(X["degrees"] / 2 - 10))
    assert model.categorical_ == []
    assert (np.diff(model.predict(pd.DataFrame({"degrees": [10.5, 16, 19.5]}))) > 0).all()


def test_native_records_are_not_taken_for_absent():
    stack, records = coast()
    records["status"] = np.where(np.arange(300) < 200, "N", "I")
    assert nar.map_species(records, stack, "maps", n_splits=2)["records"].sum() == 300
