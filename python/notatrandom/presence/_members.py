"""One density of a group, a species or the effort, and its passage into a `Maxent`."""

from dataclasses import dataclass

import numpy as np

from .._data import Columns
from . import _explain
from ._curves import Curves
from ._effort import Gaussian
from ._judging import threshold_frame, threshold_table
from ._maxent import Maxent
from ._prediction import as_output, normalise
from ._trust import Replicates

_N_DRAWS = 64


@dataclass(frozen=True, eq=False)
class GroupMember:
    """log p = sum over the known curves of weights * (curve - centres), less log Z."""

    weights: np.ndarray
    covariance: np.ndarray
    centres: np.ndarray
    log_z: float
    entropy: float
    n_known: np.ndarray  # of the records, for each layer
    typical: np.ndarray
    thresholds: np.ndarray

    def log_p(self, curves: Curves, values: np.ndarray, clamp: bool, n_threads: int) -> np.ndarray:
        terms = curves.terms(self.weights, self.centres)
        return curves.features.score(values, terms, clamp, n_threads) - self.log_z

    def install(
        self, model: Maxent, curves: Curves, columns: Columns, sample: np.ndarray, seed: int
    ) -> None:
        """Give an unfitted model the attributes of a fitted one. `sample` is of the background."""
        slopes, offsets = curves.terms(self.weights, self.centres)
        model._columns, model._features, model._terms = columns, curves.features, (slopes, offsets)
        model._log_z, model.entropy_, model._typical = self.log_z, self.entropy, self.typical
        model._replicates = self._draws(curves, sample, seed)
        model.thresholds_ = threshold_frame(self.thresholds)
        model.weights_ = (
            _explain.describe(curves.features, columns)
            .assign(
                weight=slopes * curves.spreads, n_known=self.n_known[curves.features.codes[:, 1]]
            )
            .loc[slopes != 0]
            .reset_index(drop=True)
        )
        model.features_ = ["linear", "hinge"]
        model.cv_results_, model.gap_, model.classes_ = None, np.nan, np.array([0, 1])
        columns.report_to(model)

    def _draws(self, curves: Curves, sample: np.ndarray, seed: int) -> Replicates:
        """From Laplace's approximation to the posterior.

        A draw's log Z and entropy differ from the fit's as they do over a sample of the background.
        """
        variances, axes = np.linalg.eigh(self.covariance)
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        moves = np.random.default_rng(seed).normal(size=(_N_DRAWS, len(root))) @ root
        slopes, offsets = curves.terms(
            np.vstack([self.weights, self.weights + moves]), self.centres
        )
        scores = np.array(
            [
                curves.features.score(sample, terms, True, 1)
                for terms in zip(slopes, offsets, strict=True)
            ]
        )
        log_z, entropies = np.array(list(map(normalise, scores))).T
        return Replicates(
            curves.features,
            slopes[1:],
            offsets[1:],
            self.log_z + log_z[1:] - log_z[0],
            self.entropy + entropies[1:] - entropies[0],
        )


class Region:
    """The background, over which each member's p sums to 1."""

    def __init__(
        self, curves: Curves, columns: Columns, background: np.ndarray, n_threads: int
    ) -> None:
        self._curves, self._columns = curves, columns
        self._passes = curves.features.over(background, n_threads)
        self._even = np.zeros(len(background))

    def member(self, belief: Gaussian, centres: np.ndarray, records: np.ndarray) -> GroupMember:
        curves = self._curves
        terms = curves.terms(belief.mean, centres)
        log_z, p = self._passes.distribution(np.arange(len(terms[0])), *terms, self._even)
        log_p = np.log(np.maximum(p, np.finfo(float).tiny))
        entropy = float(-p @ log_p)
        at_records = curves.features.score(records, terms, True, 1) - log_z
        found, around = (np.sort(as_output(v, entropy, "cloglog")) for v in (at_records, log_p))
        return GroupMember(
            weights=belief.mean,
            covariance=belief.covariance,
            centres=centres,
            log_z=log_z,
            entropy=entropy,
            n_known=(~np.isnan(records)).sum(axis=0),
            typical=_explain.typical_site(records, self._columns),
            thresholds=threshold_table(found, around),
        )
