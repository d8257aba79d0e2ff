"""A fitted tilt, and what it does to predictions."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._base.warnings import SelectionWarning, warn

SETTINGS = ("auto", "cautious", "full", "off")


def tilted(rated: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    weights = rated * np.exp(sigma.min() - sigma)
    return weights / weights.sum(axis=-1, keepdims=True)


def tilt_basis(n_levels: int) -> np.ndarray:
    """The linear and the quadratic term, a rise and a bend. The scale runs from -1/2 to 1/2."""
    position = np.linspace(-0.5, 0.5, n_levels)
    return np.column_stack([position, position**2 - np.mean(position**2)])


def odds_weights(sigmas: np.ndarray) -> np.ndarray:
    """exp(-sigma) for each row, scaled to at most 1."""
    return np.exp(np.maximum(sigmas.min(axis=-1, keepdims=True) - sigmas, -200))


def tilted_means(rated: np.ndarray, sigmas: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of `values` over the rows of `rated`, under each row of `sigmas`."""
    weights = odds_weights(sigmas)
    return np.mean((weights * values) @ rated.T / (weights @ rated.T), axis=-1)


def summary_rows(probabilities: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` rows that stand for all of them, and how many each stands for."""
    order = np.argsort(probabilities @ np.arange(probabilities.shape[1]), kind="stable")
    edges = np.linspace(0, len(order), min(size, len(order)) + 1).round().astype(int)
    sizes = np.diff(edges)
    return np.add.reduceat(probabilities[order], edges[:-1]) / sizes[:, None], sizes


def tilt_table(points: dict[str, np.ndarray], shifts: np.ndarray, sd: np.ndarray) -> pd.DataFrame:
    """The rise, the bend and the shift of each estimate, with their standard deviations."""
    values = np.column_stack([list(points.values()), shifts])
    cells = np.stack([values, np.broadcast_to(sd, values.shape)], axis=2).reshape(-1, 6)
    columns = [f"{name}{end}" for name in ("rise", "bend", "shift") for end in ("", "_se")]
    return pd.DataFrame(cells, pd.Index(list(points), name="estimate"), columns)


@dataclass(frozen=True, eq=False)
class Tilt:
    """The tilt that a model predicts with, and its posterior."""

    effects: np.ndarray  # sigma, with a mean of 0
    draws: np.ndarray  # equally likely values of sigma; none if it was not estimated
    typical: np.ndarray  # P(level | rated) for equal shares of the unrated pairs
    table: pd.DataFrame  # `tilt_`
    prior_share: float  # the posterior variance of the unrated mean, over its prior variance
    n_random: int
    has_exposures: bool

    @classmethod
    def none(cls, typical: np.ndarray, has_exposures: bool = False) -> "Tilt":
        table = tilt_table({"used": np.zeros(2)}, np.zeros(1), np.zeros(3))
        return cls(np.zeros(typical.shape[1]), typical[:0], typical, table, 1.0, 0, has_exposures)

    def unrated_mean(self, scale: np.ndarray) -> pd.Series:
        found = np.full(3, np.nan)
        if len(self.typical):
            found[0] = tilted_means(self.typical, self.effects, scale)
        if len(self.typical) and len(self.draws):
            found[1:] = np.quantile(tilted_means(self.typical, self.draws, scale), [0.025, 0.975])
        return pd.Series(found, ["estimate", "lower", "upper"], name="unrated_mean")

    def random_ratings_needed(self, scale: np.ndarray, width: float) -> int:
        """For a 95% interval of that width on the unrated mean. Precisions add up."""
        _, lower, upper = self.unrated_mean(scale)
        if not upper - lower > width:
            return 0
        unrated, centred = tilted(self.typical, self.effects), scale - scale.mean()
        variance = np.mean(unrated @ centred**2 - (unrated @ centred) ** 2)
        wanted, held = max(width, 1e-9 * np.ptp(scale)) ** -2, (upper - lower) ** -2
        return max(math.ceil(variance * (2 * ndtri(0.975)) ** 2 * (wanted - held)), 1)

    def warn_if_weak(self, scale: np.ndarray) -> None:
        """If the data have not even halved the prior's standard deviation of the unrated mean."""
        estimate, lower, upper = self.unrated_mean(scale)
        if self.prior_share > 1 / 4 and upper > lower:
            warn(
                "The ratings say little about selection, so its correction rests largely on the "
                f"prior. The mean of the unrated pairs is taken to be {estimate:.3g}, but could be "
                f"from {lower:.3g} to {upper:.3g}.",
                SelectionWarning,
                f"About {self.random_ratings_needed(scale, (upper - lower) / 3):,} "
                f"{'more ' * bool(self.n_random)}ratings of items picked at random, in "
                "`random_ratings`, would cut that range to a third.",
                ""
                if self.has_exposures
                else "If you know who could have rated what, pass `exposures`.",
            )
