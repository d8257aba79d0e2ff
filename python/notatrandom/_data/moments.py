"""Means and variances of columns with missing values, which add up over chunks of rows."""

from dataclasses import dataclass

import numpy as np

from .._base.errors import InputError

_LARGEST = 1e150  # its square is still finite


@dataclass(frozen=True)
class ColumnMoments:
    """The count, range, mean and sum of squared deviations of each column's known cells."""

    n_rows: int
    counts: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "ColumnMoments":
        known = ~np.isnan(rows)
        counts = known.sum(axis=0)
        lowest = np.fmin.reduce(rows, axis=0, initial=np.inf)
        highest = np.fmax.reduce(rows, axis=0, initial=-np.inf)
        if max(highest.max(initial=0), -lowest.min(initial=0)) > _LARGEST:
            raise InputError(f"The table holds numbers beyond {_LARGEST:g}.", "Rescale them.")
        # Measured from a known value, a constant column has no variance at all.
        origins = np.where(counts > 0, highest, 0.0)
        deviations = rows - origins
        deviations[~known] = 0.0
        shifts = deviations.sum(axis=0) / np.maximum(counts, 1)
        deviations -= shifts
        deviations *= known
        squares = np.einsum("nd,nd->d", deviations, deviations)
        return cls(len(rows), counts, lowest, highest, origins + shifts, squares)

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        counts = self.counts + other.counts
        steps, shares = other.means - self.means, other.counts / np.maximum(counts, 1)
        squares = self.squares + other.squares + steps**2 * self.counts * shares
        return ColumnMoments(
            self.n_rows + other.n_rows,
            counts,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.means + steps * shares,
            squares,
        )

    def standardisation(self, *, common: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Centres and scales. `common` gives all columns one scale; a constant column gets 1."""
        variances = self.squares / np.maximum(self.counts, 1)
        if common:
            variances = np.full_like(variances, variances.mean())
        return self.means, np.sqrt(np.where(variances > 1e-280, variances, 1.0))


def column_means(rows: np.ndarray) -> np.ndarray:
    """The mean of each column's known cells, or 0 if it has none."""
    known = ~np.isnan(rows)
    return rows.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1)


def centres_and_spreads(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations of the known cells, at any magnitude.

    A constant column's scale is infinite, so that standardising turns it into zeros.
    """
    # Dividing by a power of two is exact, and keeps the squares finite.
    units = np.ldexp(0.5, np.frexp(np.fmax.reduce(np.abs(rows), axis=0, initial=0.0))[1])
    moments = ColumnMoments.of(rows / units)
    centres, spreads = moments.standardisation()
    return units * centres, np.where(moments.lowest < moments.highest, units * spreads, np.inf)
