"""A tilt, its shape, and what it does to predictions."""

from dataclasses import dataclass

import numpy as np


def tilted(rated: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    weights = rated * np.exp(sigma.min() - sigma)
    return weights / weights.sum(axis=-1, keepdims=True)


def tilt_basis(n_levels: int) -> np.ndarray:
    """Columns of mean 0 for a rise and a bend. The ends of the scale are at -1/2 and 1/2."""
    position = np.linspace(-0.5, 0.5, n_levels)
    return np.column_stack([position, position**2 - np.mean(position**2)])


@dataclass(frozen=True, eq=False)
class TiltEstimate:
    """A sigma of mean 0, and its covariance."""

    effects: np.ndarray
    covariance: np.ndarray

    @classmethod
    def none(cls, n_levels: int) -> "TiltEstimate":
        return cls(np.zeros(n_levels), np.zeros((n_levels, n_levels)))

    @classmethod
    def mixed(cls, estimates: list["TiltEstimate"], log_weights: np.ndarray) -> "TiltEstimate":
        """The mean and the covariance of a mixture of them."""
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        effects = np.array([estimate.effects for estimate in estimates])
        gaps = effects - weights @ effects
        within = np.einsum("e,evw->vw", weights, [estimate.covariance for estimate in estimates])
        return cls(weights @ effects, within + gaps.T * weights @ gaps)

    def mapped(self, matrix: np.ndarray) -> "TiltEstimate":
        return TiltEstimate(matrix @ self.effects, matrix @ self.covariance @ matrix.T)
