"""The parameters of a mixture of factor analysers, and what the core computes from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._base.native import core

if TYPE_CHECKING:
    from ..._core import factors

    _Kernel = Callable[[factors.Model, np.ndarray, int], tuple[np.ndarray, ...]]

_RUN_WORK = 6 * 10**9
_FEWEST_RUN_ROWS = 16_384  # enough for every thread


@dataclass(frozen=True, eq=False)
class FactorParameters:
    """K components over D columns with Q factors. Rows are floats, with NaN where missing."""

    log_weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, D)
    loadings: np.ndarray  # (K, D, Q)
    log_noise: np.ndarray  # (K, D), of variances

    def native(self) -> "factors.Model":
        return core().factors.Model(**vars(self))

    def rescaled(self, offsets: np.ndarray, scales: np.ndarray) -> "FactorParameters":
        """The distribution of `offsets + scales * x`."""
        return FactorParameters(
            self.log_weights,
            offsets + scales * self.means,
            scales[:, None] * self.loadings,
            self.log_noise + 2 * np.log(scales),
        )

    def at_random(self) -> "FactorParameters":
        """The same distribution of values, with no model of which are missing."""
        return FactorParameters(self.log_weights, self.means, self.loadings, self.log_noise)

    def runs(self, n_rows: int) -> list[slice]:
        """Runs of rows that each take the core about a second, so that Ctrl-C is soon heard."""
        n_components, n_columns, n_factors = self.loadings.shape
        work = max(n_components * n_columns * (n_factors + 2) ** 2, 1)
        size = max(_RUN_WORK // work, _FEWEST_RUN_ROWS)
        return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]

    def score(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, ...]:
        """Log densities, responsibilities, and factors under the most probable component."""
        return self._in_runs(core().factors.score, rows, n_threads)

    def impute(self, rows: np.ndarray, n_threads: int) -> tuple[np.ndarray, ...]:
        """Each cell's conditional mean and variance."""
        return self._in_runs(core().factors.impute, rows, n_threads)

    def sample(
        self, rows: np.ndarray, keys: np.ndarray, seed: int, n_draws: int, n_threads: int
    ) -> np.ndarray:
        """`n_draws` completed copies of the rows. A row's draws depend on `seed` and its key."""
        parts = [
            core().factors.sample(self.native(), rows[run], keys[run], seed, n_draws, n_threads)
            for run in self.runs(len(rows))
        ]
        return _joined(parts, axis=1)

    def _in_runs(
        self, kernel: "_Kernel", rows: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, ...]:
        results = [kernel(self.native(), rows[run], n_threads) for run in self.runs(len(rows))]
        return tuple(_joined(parts, axis=0) for parts in zip(*results, strict=True))


def _joined(parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def row_keys(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's contents."""
    return core().factors.row_keys(rows)
