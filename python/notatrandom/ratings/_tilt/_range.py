"""The estimates of a fit's tilt: the one that is used, and the range that the data leave open."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ._anchored import anchored_tilt
from ._effects import TiltEstimate, tilt_basis, tilted
from ._moments import TiltEvidence, rise_and_bend

SETTINGS = ("auto", "cautious", "full", "off")
_N_TYPICAL = 512
_Z = 1.96


@dataclass(frozen=True, eq=False)
class TiltRange:
    estimates: dict[str, TiltEstimate]  # "used", after "cautious" and "full" if those were made
    typical: np.ndarray  # P(level | rated) for some typical pairs that are not rated
    n_random: int = 0

    @classmethod
    def given(cls, estimate: TiltEstimate) -> "TiltRange":
        return cls({"used": estimate}, np.empty((0, len(estimate.effects))))

    @classmethod
    def of(
        cls, evidence: TiltEvidence, typical: np.ndarray, setting: str, n_threads: int
    ) -> "TiltRange":
        basis = tilt_basis(typical.shape[1])
        cautious, full = (shape.mapped(basis) for shape in rise_and_bend(evidence, n_threads))
        # Under squared loss, midway keeps three quarters of the gain for a quarter of the harm.
        # Its covariance takes in that of a point anywhere between the two.
        half = (full.effects - cautious.effects) / 2
        covariance = (cautious.covariance + full.covariance) / 2 + np.outer(half, half) / 3
        estimates = {"cautious": cautious, "full": full}
        used = estimates.get(setting) or TiltEstimate(cautious.effects + half, covariance)
        return cls({**estimates, "used": used}, _thinned(typical))

    def anchored(self, rated: np.ndarray, levels: np.ndarray, users: np.ndarray) -> "TiltRange":
        """With random ratings, whose `levels` the model predicted as `rated`."""
        guess = self.used if "full" in self.estimates else None
        used = anchored_tilt(rated, levels, users, guess)
        typical = self.typical if len(self.typical) else _thinned(rated)
        return TiltRange({**self.estimates, "used": used}, typical, len(levels))

    @property
    def used(self) -> TiltEstimate:
        return self.estimates["used"]

    @property
    def extremes(self) -> list[TiltEstimate]:
        """Those that an interval must cover."""
        if self.n_random or "full" not in self.estimates:
            return [self.used]
        return [self.estimates["cautious"], self.estimates["full"]]

    def table(self, scale: np.ndarray) -> pd.DataFrame:
        to_shape = np.linalg.pinv(tilt_basis(len(scale)))
        rows = []
        for estimate in self.estimates.values():
            shape = estimate.mapped(to_shape)
            values, errors = shape.effects, np.sqrt(np.diag(shape.covariance))
            rows.append([values[0], errors[0], values[1], errors[1], *self._shift(estimate, scale)])
        columns = [f"{name}{end}" for name in ("rise", "bend", "shift") for end in ("", "_se")]
        return pd.DataFrame(rows, pd.Index(list(self.estimates), name="estimate"), columns)

    def random_ratings_needed(self, scale: np.ndarray, width: float) -> int:
        """For a 95% interval of that width on the mean of the unrated pairs."""
        shifts, errors = np.transpose([self._shift(one, scale) for one in self.extremes])
        if np.max(shifts + _Z * errors) - np.min(shifts - _Z * errors) <= width:
            return 0
        unrated, centred = tilted(self.typical, self.used.effects), scale - scale.mean()
        variance = np.mean(unrated @ centred**2 - (unrated @ centred) ** 2)
        total = variance * (2 * _Z / max(width, 1e-9 * np.ptp(scale))) ** 2
        return max(math.ceil(total) - self.n_random, 1)

    def _shift(self, estimate: TiltEstimate, scale: np.ndarray) -> tuple[float, float]:
        """How far the tilt moves the mean rating, and its standard error."""
        if not len(self.typical):
            return (np.nan, np.nan) if estimate.effects.any() else (0.0, 0.0)
        unrated = tilted(self.typical, estimate.effects)
        means = unrated @ scale
        slopes = np.mean(unrated * (means[:, None] - scale), axis=0)
        shift = np.mean(means - tilted(self.typical, 0 * estimate.effects) @ scale)
        return float(shift), math.sqrt(max(slopes @ estimate.covariance @ slopes, 0))


def _thinned(predicted: np.ndarray) -> np.ndarray:
    """At even quantiles of their mean level."""
    order = np.argsort(predicted @ np.arange(predicted.shape[1]), kind="stable")
    size = min(_N_TYPICAL, len(order))
    return predicted[order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]].astype(np.float32)
