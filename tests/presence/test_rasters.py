import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio.warp
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from sklearn.base import clone

import notatrandom as nar
from tests.presence.rasters import GRID, SHAPE, read, write


@pytest.fixture(scope="module", params=[False, True], ids=["strips", "tiles"])
def landscape(request, tmp_path_factory):
    """A stack, its cells as a table, and a model of a species that likes rain."""
    rng = np.random.default_rng(0)
    cells = rng.integers(0, [[[100]], [[30]], [[4]]], (3, *SHAPE)).astype(float)
    cells[rng.random(cells.shape) < 0.2] = np.nan
    cells[:, :, :20] = np.nan
    folder = tmp_path_factory.mktemp("layers")
    write(folder / "a_rain.tif", cells[0], tiled=request.param)
    write(folder / "heat.asc", cells[1], nodata=None, dtype="int32")
    write(folder / "soil.TIF", cells[2], nodata=255, dtype="uint8", crs=None)
    stack = nar.RasterStack(folder)
    X = stack.draw_background(1000, random_state=0)
    y = X["a_rain"].fillna(80) + 9 * X["soil"].fillna(2) > 90
    model = nar.Maxent(categorical=["soil"]).fit(X.iloc[:, ::-1], y)
    return stack, pd.DataFrame(cells.reshape(3, -1).T, columns=stack.names), model, folder


def test_sampling_reads_the_cell_under_each_point(landscape):
    stack, table, *_ = landscape
    chosen = np.random.default_rng(1).integers(len(table), size=500)
    rows, columns = np.divmod(chosen, SHAPE[1])
    x, y = 170 + 0.01 * (columns + 0.9), -40 - 0.01 * (rows + 0.1)
    assert_array_equal(stack.sample(x, y), table.iloc[chosen])
    projected = rasterio.warp.transform("EPSG:4326", "EPSG:2193", x, y)
    assert_array_equal(stack.sample(*projected, crs="EPSG:2193"), table.iloc[chosen])


def test_points_off_the_grid(landscape):
    stack, table, *_ = landscape
    with pytest.warns(nar.DataWarning, match="1 of 2 points"):
        found = stack.sample([169.999, 170.505], [-40.005, -40.005])
    assert_array_equal(found, [[np.nan] * 3, table.iloc[50]])
    with pytest.raises(ValueError, match="off the grid"):
        stack.sample(-41, 171)
    with pytest.raises(ValueError, match="longitude"):
        stack.sample(-41, 171, crs="EPSG:4326")
    with pytest.raises(ValueError, match="none missing"):
        stack.sample([171, np.nan], [-41, -41])


def test_background_is_even_distinct_and_keeps_partly_known_cells(landscape):
    stack, table, *_ = landscape
    drawn = stack.draw_background(4000, random_state=0)
    assert len(drawn) == 4000
    assert drawn.index.is_unique
    assert drawn.equals(stack.draw_background(4000, random_state=0))
    x, y = drawn.index.to_frame().to_numpy().T
    assert drawn.equals(stack.sample(x, y))
    assert_allclose([x.mean(), y.mean()], [171.6, -41.35], atol=0.05)
    assert drawn.isna().to_numpy().mean() == pytest.approx(0.2, abs=0.02)
    assert len(stack.draw_background(10**6)) == len(table.dropna(how="all"))


@pytest.mark.parametrize(("name", "output"), [("map.tif", "cloglog"), ("map.asc", "raw")])
def test_the_map_is_the_prediction_wherever_a_layer_is_known(landscape, tmp_path, name, output):
    stack, table, model, _ = landscape
    model.predict_raster(stack, tmp_path / name, output=output)
    with rasterio.open(tmp_path / name) as file:
        assert file.transform.almost_equals(GRID)
        assert file.crs.is_geographic
        written = file.read(1, masked=True).filled(np.nan).ravel()
    expected = np.where(table.isna().all(axis=1), np.nan, model.predict(table, output=output))
    assert_allclose(written, expected, rtol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} <= {name, "map.prj"}


def test_maps_of_range_and_of_trust(landscape, tmp_path):
    stack, table, model, _ = landscape
    X = stack.draw_background(300, random_state=0)
    model = clone(model).set_params(n_bootstraps=2).fit(X, X["a_rain"].fillna(70) > np.arange(300))
    for settings, expected in [
        ({"threshold": "p10"}, model.predict(table, threshold="p10")),
        ({"output": "std"}, model.predict_std(table)),
        ({"output": "mess"}, model.mess(table)["similarity"]),
    ]:
        model.predict_raster(stack, tmp_path / "map.tif", mask="heat", **settings)
        expected = np.where(table["heat"].isna(), np.nan, expected)
        assert_allclose(read(tmp_path / "map.tif").ravel(), expected, rtol=1e-6)


def test_mistakes_in_asking_for_a_map(landscape, tmp_path):
    stack, _, model, folder = landscape
    with pytest.raises(ValueError, match=r"needs the layers \['soil', 'heat'\]"):
        model.predict_raster(folder / "a_rain.tif", tmp_path / "map.tif")
    with pytest.raises(ValueError, match="one of the layers"):
        model.predict_raster(folder, folder / "a_rain.tif")
    with pytest.raises(ValueError, match=r"\.tif or \.asc"):
        model.predict_raster(stack, tmp_path / "map.png")
    with pytest.raises(ValueError, match="words"):
        nar.Maxent().fit({"soil": ["a", "b"]}, [1, 0]).predict_raster(stack, tmp_path / "map.tif")
    with pytest.raises(ValueError, match="1 unnamed columns"):
        nar.Maxent().fit([[1], [2]], [1, 0]).predict_raster(stack, tmp_path / "map.tif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 6), {}, "4 x 6 cells"),
        ((4, 5), {"transform": Affine(0.01, 0, 170.005, 0, -0.01, -40)}, "170.005"),
        ((4, 5), {"transform": Affine(0.02, 0, 170, 0, -0.02, -40)}, "0.02 by 0.02"),
        ((4, 5), {"crs": "EPSG:2193"}, "coordinate system EPSG:2193"),
    ],
)
def test_mismatched_layers_are_refused(tmp_path, shape, options, message):
    write(tmp_path / "a.tif", np.ones((4, 5)))
    write(tmp_path / "b.tif", np.ones(shape), **options)
    with pytest.raises(ValueError, match=rf"b\.tif.*{message}"):
        nar.RasterStack(tmp_path)


def test_names_bands_and_scales(tmp_path):
    path = write(tmp_path / "bio.tif", np.arange(2.0).reshape(2, 1, 1))
    with rasterio.open(path, "r+") as file:
        file.set_band_description(1, "rain")
        file.scales, file.offsets = (1, 0.5), (0, 10)
    assert nar.RasterStack(path).draw_background().iloc[0].to_dict() == {"rain": 0, "bio_2": 10.5}
    with pytest.raises(ValueError, match="named 'rain'"):
        nar.RasterStack({"a": path, "b": path})
    with pytest.raises(FileNotFoundError, match="absent"):
        nar.RasterStack([tmp_path / "absent.tif"])


def test_a_damaged_layer_is_named_and_the_old_map_kept(tmp_path):
    layer = write(tmp_path / "rain.tif", np.ones(SHAPE))
    layer.write_bytes(layer.read_bytes()[:-10_000])
    (tmp_path / "map.tif").write_text("old")
    model = nar.Maxent().fit({"rain": [1, 2]}, [1, 0])
    with pytest.raises(OSError, match=r"rain\.tif is damaged"):
        model.predict_raster([layer], tmp_path / "map.tif")
    assert (tmp_path / "map.tif").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_leaves_the_old_map(tmp_path):
    write(tmp_path / "rain.tif", np.random.default_rng(0).random((100, 100)))
    script = """
import os, pathlib, pytest, resource, sys, notatrandom as nar
sys.dont_write_bytecode = True  # or it would be cut short too
model = nar.Maxent(regularization=0.5).fit({"rain": [0, 0.5, 1]}, [1, 0, 0])
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for path in map(pathlib.Path, ["map.tif", "map.asc"]):
    model.predict_raster("rain.tif", path)
    old = path.read_bytes()
    for room in (0, len(old) // 2, len(old) - 3):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
        with pytest.raises(OSError, match="Is the disk full"):
            model.predict_raster("rain.tif", path)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert path.read_bytes() == old
assert sorted(os.listdir()) == ["map.asc", "map.prj", "map.tif", "rain.tif"]
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def test_ctrl_c_leaves_the_old_map(landscape, tmp_path, monkeypatch):
    stack, _, model, _ = landscape
    (tmp_path / "map.tif").write_text("old")
    windows = []

    def interrupted(cells, trees):
        if windows:
            raise KeyboardInterrupt
        windows.append(cells)
        return np.zeros(len(cells))

    monkeypatch.setattr(model, "_log_p", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.predict_raster(stack, tmp_path / "map.tif")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_background_that_cannot_fit_is_refused(tmp_path):
    size = 500_000
    options = {"tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True}
    with rasterio.open(
        tmp_path / "vast.tif", "w", "GTiff", size, size, 1, None, GRID, "uint8", **options
    ):
        pass
    with pytest.raises(MemoryError, match="Lower n"):
        nar.RasterStack(tmp_path).draw_background(10**12)
