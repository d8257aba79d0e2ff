import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import notatrandom as nar
from tests.presence.rasters import SHAPE, write

UNIT = Affine(1, 0, 0, 0, -1, SHAPE[0])
ROW, COLUMN = np.indices(SHAPE).astype(float)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    write(folder / "column.tif", COLUMN, transform=UNIT, crs="EPSG:3857", tiled=True)
    write(folder / "row.tif", np.where(COLUMN < 280, np.nan, ROW), transform=UNIT, crs=None)
    return nar.RasterStack(folder)


def test_every_kind_of_mask_gives_the_same_cells(stack, tmp_path):
    east = COLUMN >= 280
    box = {
        "type": "Polygon",
        "coordinates": [[(280, 0), (300, 0), (300, 270), (280, 270), (280, 0)]],
    }
    file = write(
        tmp_path / "mask.tif",
        np.where(ROW % 2, east, np.where(east, 7, np.nan)),
        transform=UNIT,
        crs=None,
    )
    expected = stack.draw_background(900, mask="row", random_state=0)
    assert expected["column"].min() == 280
    collection = {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": box}]}
    for mask in (east, np.ma.array(ROW + 1, mask=~east), file, str(file), box, collection):
        assert stack.draw_background(900, mask=mask, random_state=0).equals(expected)


def test_cells_follow_a_bias(stack):
    effort = np.where(ROW >= 260, 26.0, 1.0) * (COLUMN % 2)
    effort[0, 1] = effort.sum() / 9
    drawn = stack.draw_background(20_000, bias=effort, random_state=0)
    x, y = drawn.index.to_frame().to_numpy().T
    assert (drawn["column"] % 2 == 1).all()
    assert_array_equal(drawn["column"], x - 0.5)
    assert_allclose([(y < 10).mean(), ((x == 1.5) & (y == 269.5)).mean()], [0.45, 0.1], atol=0.015)


def test_a_target_group_gives_its_cells_once(stack):
    x, y = [0.2, 0.7, 299.1, 257], [269.9, 269.1, 0.3, 12]
    drawn = stack.draw_background(target_group=(x, y))
    assert sorted(drawn.index) == [(0.5, 269.5), (257.5, 11.5), (299.5, 0.5)]
    assert len(stack.draw_background(2, target_group=(x, y))) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mask": "depth"}, r"mask names \['depth'\]"),
        ({"mask": np.ones((3, 3))}, r"shape \(270, 300\)"),
        ({"mask": {"type": "Blob"}}, "GeoJSON"),
        ({"mask": ROW < 0}, "ruled out"),
        ({"bias": ROW - 5}, "negative"),
        ({"bias": ROW * 0}, "ruled out"),
        ({"bias": ROW, "target_group": ([1], [1])}, "Give one"),
        ({"target_group": [1, 2, 3]}, "pair"),
    ],
)
def test_mistakes_are_named(stack, settings, message):
    with pytest.raises(ValueError, match=message):
        stack.draw_background(10, **settings)


def test_piles_are_pointed_out_and_thinned(stack):
    x, y = np.r_[np.arange(20) + 0.5, np.linspace(60.1, 60.9, 30)], np.full(50, 5.5)
    with pytest.warns(nar.DataWarning, match=r"29 of 50 records are in the same cell.*holds 30"):
        stack.sample(x, y)
    assert np.flatnonzero(stack.thin(x, y)).tolist() == list(range(21))
    assert stack.thin(x, y, species=np.arange(50) % 2).sum() == 22
    assert len(stack.sample(x, y, species=np.arange(50))) == 50
    with pytest.warns(nar.DataWarning, match="off the grid"):
        assert stack.thin([-1, 1], [1, 1]).tolist() == [False, True]
