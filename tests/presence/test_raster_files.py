"""Files mean what GDAL takes them to mean, and lead only to other local files."""

import socket
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine

import notatrandom as nar
from tests.presence.rasters import read, write

EAST = np.tile(np.arange(16.0), (16, 1))
A = Path("a.tif")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return nar.Maxent().fit({"a": np.r_[EAST[0], 12:16]}, np.arange(20) > 15)


def cells(layers, **settings):
    return nar.RasterStack(layers, **settings).draw_background()


def vrt(name, source):
    Path(name).write_text(
        '<VRTDataset rasterXSize="16" rasterYSize="16"><GeoTransform>0,1,0,16,0,-1</GeoTransform>'
        '<VRTRasterBand dataType="Float32" band="1"><SimpleSource>'
        f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return name


def test_nodata_that_was_declared_with_too_few_digits():
    write(A, np.where(EAST < 4, np.float32(-1.2345678e30), EAST), nodata=-1.23456785e30)
    assert cells(A)["a"].min() == 4


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("uint8", 99), ("float32", None)])
def test_an_alpha_band_masks_and_is_no_layer(dtype, nodata):
    write(A, np.stack([EAST, 255 * (EAST > 3)]), dtype=dtype, nodata=nodata, alpha="yes")
    with rasterio.open(A) as file:
        assert file.colorinterp[1] == ColorInterp.alpha
    assert cells(A).min().to_dict() == {"a": 4}


@pytest.mark.parametrize("inside", [True, False])
def test_a_mask_band(inside):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(write(A, EAST), "r+") as file:
        file.write_mask(EAST > 3)
    assert cells(A)["a"].min() == 4


@pytest.mark.parametrize(("dtype", "code"), [("int16", -32768), ("uint16", 65535), ("uint8", 255)])
def test_undeclared_nodata_is_asked_about(dtype, code):
    write(A, np.where(EAST < 4, code, EAST), dtype=dtype, nodata=None)
    with pytest.raises(ValueError, match=f"'a' holds {code}.*nodata=..a.: .{code}"):
        cells(A)
    assert len(cells(A, nodata={"a": []})) == 16 * 16
    assert len(cells(A, nodata=code)) == len(cells(A, nodata={"a": code})) == 12 * 16
    write(A, EAST * 17, dtype=dtype, nodata=None)
    assert cells(A)["a"].max() == 255


@pytest.mark.parametrize("code", [4326, 2193, 3035, 27700, 31467])
def test_one_system_in_two_formats(model, code):
    layers = [write(Path(name), EAST, crs=f"EPSG:{code}") for name in ("a.asc", "b.tif")]
    model.predict_raster(layers, "map.asc")
    model.predict_raster(layers, "map.tif")
    assert len(nar.RasterStack({"b": "b.tif", "asc": "map.asc", "tif": "map.tif"}).names) == 3


@pytest.mark.parametrize("grid", [Affine(8, 6, 100, 6, -8, 100), Affine(2, 0, 100, 0, 2, 100)])
def test_a_grid_is_kept_or_refused(model, grid):
    model.predict_raster(write(A, EAST, transform=grid), "map.tif")
    assert nar.RasterStack("map.tif").transform == grid
    with pytest.raises(ValueError, match=r"cannot hold.*\.tif"):
        model.predict_raster(A, "map.asc")
    assert not Path("map.asc").exists()


def test_control_points_are_not_dropped(model):
    points = [GroundControlPoint(r, c, 170 + c, -40 - r) for r, c in [(0, 0), (0, 9), (9, 0)]]
    with pytest.raises(ValueError, match="control points"):
        model.predict_raster(write(A, EAST, transform=None, gcps=points), "map.tif")


def test_an_old_maps_sidecars_go_with_it(model):
    model.predict_raster(write(A, EAST), "map.tif")
    model.predict_raster(A, "map.asc")
    with (
        rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open("map.tif", "r+") as file,
    ):
        file.build_overviews([4])
        file.write_mask(EAST > 3)
    Path("map.tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:2193</SRS></PAMDataset>")
    model.predict_raster(write(A, EAST, crs=None), "map.tif")
    assert sorted(path.name for path in Path().glob("map*")) == ["map.asc", "map.prj", "map.tif"]
    model.predict_raster(A, "map.asc")
    assert not Path("map.prj").exists()


def test_a_map_outside_the_training_range_is_pointed_out(model):
    with pytest.warns(nar.DataWarning, match=r"50% of the map.*'a' in 50%"):
        model.predict_raster(write(A, 2 * EAST), "map.tif")
    model.predict_raster(A, "mess.tif", output="mess")
    assert_array_equal(read("mess.tif") < 0, EAST > 7)
    ax = nar.plots.raster_map("mess.tif", records=([170.1], [-40.1]))
    assert_array_equal(ax.collections[0].get_array(), read("mess.tif"))
    assert ax.dataLim.intervalx == pytest.approx([170, 170.16])


def test_local_files_of_other_formats_open(model):
    Path("vsingh").mkdir()
    source = write(Path("vsingh/source.tif"), EAST)
    for name, driver in [("b.img", "HFA"), ("b.bil", "EHdr"), ("b.nc", "netCDF"), ("b.vrt", "VRT")]:
        rasterio.shutil.copy(source, name, driver=driver)
        assert cells(name)["b"].mean() == 7.5
    vrt("vsingh/inner.vrt", "source.tif")
    for inner in ("vsingh/inner.vrt", source.absolute(), 'NETCDF:"b.nc":Band1'):
        assert cells(vrt("a.vrt", inner))["a"].mean() == 7.5
    with pytest.raises(ValueError, match="one of the layers"):
        model.predict_raster(vrt("a.vrt", "vsingh/inner.vrt"), source)


def test_a_file_is_opened_as_its_name_says():
    write(Path("source.tif"), EAST)
    Path("c.tif").write_bytes(write(Path("c.asc"), EAST).read_bytes())
    for name in (vrt("a.tif", "source.tif"), vrt("b.asc", "source.tif"), "c.tif"):
        with pytest.raises(ValueError, match=name):
            nar.RasterStack(name)


@pytest.fixture
def address(monkeypatch):
    """That of a server of our own, which nobody may have called by the end of the test."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_layer_leads_to_an_address(address):
    Path("tiles.xml").write_text(
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{address}</ServerUrl></Service></GDAL_WMS>'
    )
    Path("warped.vrt").write_text(
        '<VRTDataset rasterXSize="16" rasterYSize="16" subClass="VRTWarpedDataset">'
        f"<GDALWarpOptions><SourceDataset>{address}</SourceDataset></GDALWarpOptions></VRTDataset>"
    )
    vrt(f"{write(A, EAST)}.msk", address)
    layers = [
        vrt("plain.vrt", address),
        vrt("curl.vrt", f"/vsicurl/{address}"),
        vrt("nested.vrt", "curl.vrt"),
        vrt("service.vrt", "tiles.xml"),
        vrt("variable.vrt", f'NETCDF:"{address}":rain'),
        *("tiles.xml", "warped.vrt", A),
    ]
    for layer in layers:
        with pytest.raises(ValueError, match="must be a local raster file"):
            cells(layer)


@pytest.mark.parametrize(
    ("last", "name", "is_layer"),
    [
        (EAST, None, True),
        (0 * EAST, None, True),
        (255 * (EAST > 3), "urban", True),
        (255 * (EAST > 3), None, False),
    ],
)
def test_a_fourth_byte_band_is_a_mask_only_if_it_looks_like_one(last, name, is_layer):
    with rasterio.open(
        write(A, np.stack([EAST] * 3 + [last]), dtype="uint8", nodata=None), "r+"
    ) as file:
        file.set_band_description(4, name or "")
    assert cells(A).dropna().shape == ((256, 4) if is_layer else (192, 3))


ESRI = "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n"
GRASS = "north: 2\nsouth: 0\neast: 3\nwest: 0\nrows: 2\ncols: 3\n"


def ascii_cells(text):
    Path("a.asc").write_text(text)
    return nar.RasterStack("a.asc").sample([0.5, 1.5, 2.5] * 2, [1.5] * 3 + [0.5] * 3)["a"]


@pytest.mark.parametrize(
    ("head", "mark"),
    [
        (GRASS, "*"),
        (GRASS + "null:*\n", "*"),
        (ESRI, "NA"),
        (ESRI + "NODATA_value 5\n", "."),
        (ESRI + "NODATA_value void\n", "void"),
    ],
)
def test_marks_in_an_ascii_grid_are_missing(head, mark):
    found = ascii_cells(f"{head}{mark} 1e1 7\r\n8 0\n{mark}\n")
    assert_array_equal(found, [np.nan, 10, 7, 8, 0, np.nan])
    with pytest.raises(ValueError, match="for 0"):
        cells(vrt("a.vrt", "a.asc"))


@pytest.mark.parametrize(
    "body", ["1 3\n4 5 6\n", "1 2 3 9\n4 5 6 9\n", "1 2\n3 4 5 6\n", "1 2 3\n4 5x 6\n", ""]
)
def test_a_faulty_ascii_grid_is_refused(body):
    with pytest.raises(ValueError, match=r"2 rows of 3 cells|'5x', which is not a number"):
        ascii_cells(ESRI + body)


def test_a_point_outside_the_projection_is_off_the_grid():
    stack = nar.RasterStack(
        write(A, EAST, crs="EPSG:32633", transform=Affine(1e4, 0, 4e5, 0, -1e4, 5.6e6))
    )
    x, y = stack.project([14, -75, 14.2], [50, 0, 50.1], "EPSG:4326")
    with pytest.warns(nar.DataWarning, match="1 of 3"):
        assert stack.thin(x, y).tolist() == [True, False, True]
    with pytest.raises(ValueError, match="no coordinate system"):
        stack.project([14], [50], "north")


@pytest.mark.filterwarnings("ignore:Nothing is known")
def test_a_suspect_value_that_the_model_knows_does_not_stop_a_map(model):
    write(A, np.where(EAST < 1, 255, EAST), nodata=None)
    with pytest.raises(ValueError, match="holds 255"):
        model.predict_raster(A, "map.tif")
    assert not Path("map.tif").exists()
    for codes in ([255], []):
        X = {"a": np.r_[EAST[0], 255, 12:16]}
        nar.Maxent(missing_in={"a": codes}).fit(X, np.arange(21) > 16).predict_raster(A, "map.tif")
