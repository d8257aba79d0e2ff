"""The parameters of a mixture of factor analysers, and what the core computes from them."""

from dataclasses import dataclass

import numpy as np

from .._base.checks import require_memory
from .._base.codec import savable
from .._base.native import core


@savable("FactorParameters")
@dataclass(frozen=True, eq=False)
class Mixture:
    """K components over D columns with Q factors. Rows are float matrices with NaN for gaps."""

    log_weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, D)
    loadings: np.ndarray  # (K, D, Q)
    log_noise: np.ndarray  # (K, D), of variances

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """For the core, which makes a Q x Q triangle for each column and each row of a tile."""
        n_components, n_columns, n_factors = self.loadings.shape
        size = 4 * n_components * (n_columns + 32) * n_factors**2
        require_memory(size, f"A model of {n_factors:,} factors", "Fit a smaller one.")
        return self.log_weights, self.means, self.loadings, self.log_noise

    def rescaled(self, offsets: np.ndarray, scales: np.ndarray) -> "Mixture":
        """The distribution of `offsets + scales * x`."""
        return Mixture(
            self.log_weights,
            offsets + scales * self.means,
            scales[:, None] * self.loadings,
            self.log_noise + 2 * np.log(scales),
        )

    def score(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log densities, responsibilities, and factors under the most probable component."""
        return core().factors.score(self.arrays, rows, n_threads)

    def impute(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's conditional mean and variance."""
        return core().factors.impute(self.arrays, rows, n_threads)

    def sample(
        self, rows: np.ndarray, keys: np.ndarray, seed: int, n_draws: int, n_threads: int
    ) -> np.ndarray:
        """`n_draws` completed copies of the rows. A row's draws depend on `seed` and its key."""
        return core().factors.sample(self.arrays, rows, keys, seed, n_draws, n_threads)


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's contents."""
    return core().factors.row_keys(rows)
