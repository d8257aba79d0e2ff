"""Presence-only problems: six UCI tables, the plants of New Zealand, and groups of species."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class UciTable(NamedTuple):
    file: str
    label: int
    positive: str
    unusable: tuple[int, ...] = ()  # ids, and columns that give the label away


UCI_TABLES = {
    "bands": UciTable("bands.data", 39, "band", (0, 1, 2, 3)),
    "crx": UciTable("crx.data", 15, "+"),
    "echo": UciTable("echocardiogram.data", 12, "1", (0, 1, 10, 11)),
    "hep": UciTable("hepatitis.data", 0, "1"),
    "horse-colic": UciTable("horse-colic.data", 23, "2", (2, 22, 24, 25, 26, 27)),
    "house-votes": UciTable("house-votes-84.data", 0, "republican"),
}


class Species(NamedTuple):
    name: str
    X: pd.DataFrame
    y: np.ndarray
    survey_sites: pd.DataFrame
    survey_found: np.ndarray


def uci(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The emptier half of a table's columns, in [0, 1], and the rows of its positives."""
    source = UCI_TABLES[name]
    text = (folder / "uci" / source.file).read_text().lower()
    # One row of the echocardiograms starts with a stray comma, which this split passes over.
    cells = pd.DataFrame(
        fields for line in text.splitlines() if (fields := line.replace(",", " ").split())
    )
    positives = np.flatnonzero(cells[source.label] == source.positive)
    cells = cells.mask(cells == "?").drop(columns=[source.label, *source.unusable])
    emptiest = np.argsort(cells.count().to_numpy(), kind="stable")[: -(-cells.shape[1] // 2)]
    return np.column_stack([_unit_columns(cells.iloc[:, d]) for d in emptiest]), positives


def _unit_columns(cells: pd.Series) -> np.ndarray:
    """Numbers rescaled, or words as indicators, of which two words need only one."""
    try:
        numbers = cells.to_numpy(float)
    except ValueError:
        indicators = pd.get_dummies(cells, drop_first=cells.nunique() == 2, dtype=float)
        return np.where(cells.isna().to_numpy()[:, None], np.nan, indicators)
    return (numbers - np.nanmin(numbers)) / (np.nanmax(numbers) - np.nanmin(numbers))


def halves(positives: np.ndarray, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the half of the positives to train on, and the rows of the rest."""
    train, test = np.split(
        np.random.default_rng(seed).permutation(positives), [len(positives) // 2]
    )
    return np.isin(np.arange(n_rows), train), test


def new_zealand(folder: Path, hidden: float, seed: int = 0) -> Iterator[Species]:
    """The 32 species with at least 30 records, with a share of the training cells blanked."""

    def read(part: str) -> pd.DataFrame:
        return pd.read_csv(folder / "species" / "nz" / f"NZ{part}.csv.gz")

    sites = read("test_env").iloc[:, 4:].astype(float)
    background = read("train_bg")[sites.columns].to_numpy(float)
    records, survey = read("train_po").set_index("spid"), read("test_pa")
    counts = records.index.value_counts().sort_index()
    rng = np.random.default_rng(seed)
    for name, count in counts[counts >= 30].items():
        cells = np.vstack([records.loc[name, sites.columns].to_numpy(float), background])
        cells[rng.random(cells.shape) < hidden] = np.nan
        y = np.repeat([1, 0], [count, len(background)])
        X = pd.DataFrame(cells, columns=sites.columns)
        yield Species(name, X, y, sites, survey[name].to_numpy())


class Group(NamedTuple):
    name: str
    X: pd.DataFrame  # the records and then the background, indexed by x and y
    species: pd.Series  # missing for background
    survey_sites: pd.DataFrame
    survey_found: pd.DataFrame


def groups(folder: Path) -> Iterator[Group]:
    """Each group of species in the regions of Elith et al. (2020), with its survey."""
    regions = folder / "species" / "regions"
    for path in sorted(regions.glob("*-survey*.csv.gz")):
        name = path.name.removesuffix(".csv.gz").replace("-survey", "")
        X = pd.read_csv(regions / f"{name.split('-')[0]}-records.csv.gz", index_col=["x", "y"])
        species, survey = X.pop("species"), pd.read_csv(path)
        found = survey.drop(columns=X.columns)
        rows = (species.isna() | species.isin(found.columns)).to_numpy()
        codes = X.columns.intersection(["age", "calc", "ontveg", "toxicats", "vegsys"])
        kinds = dict.fromkeys(codes, "category")
        yield Group(
            name, X[rows].astype(kinds), species[rows], survey[X.columns].astype(kinds), found
        )
