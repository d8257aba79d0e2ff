"""Small raster files."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine

GRID = Affine(0.01, 0, 170, 0, -0.01, -40)
SHAPE = 270, 300  # more than one window, whether tiles or strips


def write(path, cells, *, crs="EPSG:4326", transform=GRID, nodata=-1, dtype="float32", **options):
    bands = np.where(np.isnan(cells), nodata or -9999, cells).reshape(-1, *cells.shape[-2:])
    count, height, width = bands.shape
    driver = "AAIGrid" if path.suffix == ".asc" else "GTiff"
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, dtype, nodata, **options
    ) as file:
        file.write(bands.astype(dtype))
    return path


def read(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).astype(float).filled(np.nan)


def write_landscape():
    """layers/ and records.csv, of a species of the wet east and one of the west, near a road."""
    rng = np.random.default_rng(0)
    road, rain = np.indices((40, 40)).astype(float)
    Path("layers").mkdir()
    for name, cells in {"road": road, "rain": rain, "soil": (road + rain) % 3}.items():
        write(Path("layers", f"{name}.tif"), cells)
    rows, columns = np.nonzero(rng.random(road.shape) < 0.7 * np.exp(-road / 15))
    records = pd.DataFrame(
        {
            "species": np.where(rng.random(len(rows)) < columns / 40, "Acer rubrum", "gum"),
            "lon": 170.005 + columns / 100,
            "lat": -40.005 - rows / 100,
        }
    )
    records.to_csv("records.csv", index=False)
    return records
