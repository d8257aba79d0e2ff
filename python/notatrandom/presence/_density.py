"""What a fitted maximum entropy density can answer, however it was fitted."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_integer, check_number, draw_seed
from .._base.errors import InputError
from .._persist import PathLike
from . import _explain
from ._features import FeatureSet
from ._maps import Map, write_maps
from ._metrics import RULES
from ._raster import as_stack, staging
from ._samples import SiteModel, presence_mask

OUTPUTS = ("cloglog", "logistic", "raw")
_CHECKS = ("std", "mess")  # what else a map can show


def normalise(scores: np.ndarray) -> tuple[float, float]:
    """log Z, and the entropy of p = exp(scores) / Z."""
    log_z = float(logsumexp(scores))
    log_p = scores - log_z
    return log_z, float(-(np.exp(log_p) * log_p).sum())


def as_output(log_p: np.ndarray, entropy: Any, output: str) -> np.ndarray:
    check_choice("output", output, OUTPUTS)
    if output == "logistic":
        return expit(log_p + entropy)
    with np.errstate(over="ignore"):
        return np.exp(log_p) if output == "raw" else -np.expm1(-np.exp(log_p + entropy))


@dataclass(frozen=True, eq=False)
class Replicates:
    """Other fits that the data would allow, a row for each."""

    features: FeatureSet
    slopes: np.ndarray
    offsets: np.ndarray
    tree_factors: np.ndarray  # by which the trees' term is multiplied
    log_z: np.ndarray
    entropies: np.ndarray


class FittedDensity(SiteModel):
    """The methods of `Maxent` other than its fit.

    Where a private method takes `trees`, that is the trees' term of log p, if it is known already.
    """

    entropy_: float
    thresholds_: pd.DataFrame | None
    _features: FeatureSet
    _terms: tuple[np.ndarray, np.ndarray]
    _log_z: float
    _typical: np.ndarray
    _replicates: Replicates | None

    def score_samples(self, X: Any) -> np.ndarray:
        """The logarithm of p at each site, where p sums to 1 over the training rows.

        Parameters
        ----------
        X : table of shape (sites, layers)
            A missing layer, or an unseen level, adds nothing to a site's score.

        Returns
        -------
        ndarray of shape (sites,)
        """
        return self._log_p(self._encode(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """A score that is 0 at a typical presence, and ranks sites as `predict` does.

        Parameters
        ----------
        X : table of shape (sites, layers)

        Returns
        -------
        ndarray of shape (sites,)
            log p plus `entropy_`.
        """
        return self.score_samples(X) + self.entropy_

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of log p over the presences.

        Parameters
        ----------
        X : table of shape (sites, layers)
        y : array of shape (sites,), optional
            1 for a presence and 0 for background. By default every row is a presence.

        Returns
        -------
        float
        """
        log_p = self.score_samples(X)
        return float((log_p if y is None else log_p[presence_mask(y, len(log_p))]).mean())

    def predict(
        self, X: Any, *, output: str = "cloglog", threshold: float | str | None = None
    ) -> np.ndarray:
        """The suitability of each site.

        Parameters
        ----------
        X : table of shape (sites, layers)
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            "raw" is p. With r = p * exp(`entropy_`), "cloglog" is 1 - exp(-r) and "logistic" is
            r / (1 + r).
        threshold : float or {"minimum", "p10", "equal", "max_sss"}, optional
            A value of `output`, or a rule of `thresholds_`. The result is then whether each site
            reaches it.

        Returns
        -------
        ndarray of shape (sites,)
        """
        return self._map(check_choice("output", output, OUTPUTS), threshold).fill(
            X, self._encode(X), None
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """The cloglog suitability as a probability of presence, for scikit-learn's ensembles.

        Parameters
        ----------
        X : table of shape (sites, layers)

        Returns
        -------
        ndarray of shape (sites, 2)
            One less the suitability, and the suitability.
        """
        suitability = self.predict(X)
        return np.column_stack([1 - suitability, suitability])

    def predict_std(self, X: Any, *, output: str = "cloglog") -> np.ndarray:
        """The standard deviation of `predict` over other fits that the records would allow.

        Those are the `n_bootstraps` refits, or for a species of a `MultiSpeciesMaxent`, draws from
        its posterior and of its trees' weight. Both take the records for independent, so clustered
        ones make it too low.

        Parameters
        ----------
        X : table of shape (sites, layers)
        output : {"cloglog", "logistic", "raw"}, default "cloglog"

        Returns
        -------
        ndarray of shape (sites,)
        """
        self._require_replicates()
        return self._std(self._encode(X), output)

    def mess(self, X: Any) -> pd.DataFrame:
        """How like the training sites each site is: the multivariate environmental similarity.

        It is 100 where every layer is at its median, near 0 where one is at the end of its range,
        and negative beyond, by the percentage of that range. A new level of a category gives -100.

        Parameters
        ----------
        X : table of shape (sites, layers)

        Returns
        -------
        DataFrame
            The `similarity` of each site, and the `layer` that is least like training. Both are
            missing where no layer is known.
        """
        layers = self._similarities(X, self._encode(X))
        least = np.fmin.reduce(layers, axis=1)
        codes = np.where(np.isnan(least), -1, (layers == least[:, None]).argmax(axis=1))
        labels = pd.Index(self._columns.labels, tupleize_cols=False)
        return pd.DataFrame(
            {"similarity": least, "layer": pd.Categorical.from_codes(codes, labels)},
            X.index if isinstance(X, pd.DataFrame) else None,
        )

    def predict_raster(
        self,
        layers: Any,
        path: PathLike,
        *,
        output: str = "cloglog",
        threshold: float | str | None = None,
        mask: Any = None,
    ) -> None:
        """Write a map, block by block, and warn if much of it lies outside the training range.

        Needs the `geo` extra. After a failure or Ctrl-C, an old file at `path` is still whole.

        Parameters
        ----------
        layers : RasterStack, or what it accepts
            A layer for each column of the training table, matched by name. Others are ignored.
        path : path
            A GeoTIFF (.tif) or an ASCII grid (.asc), on the layers' grid. A cell is NoData if
            every layer of the model is, if `mask` leaves it out, or if it is of ground that the
            records keep off, such as the sea.
        output : {"cloglog", "logistic", "raw", "std", "mess"}, default "cloglog"
            As for `predict`, or the result of `predict_std`, or the similarity from `mess`.
        threshold : float or str, optional
            As for `predict`. The map is then 1 in the range and 0 outside it.
        mask : optional
            The cells to map, as for `RasterStack.draw_background`. It is needed if wide parts lack
            a layer that the records have, and the background did not show them.
        """
        one, stack = self._map(output, threshold), as_stack(layers)
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(
                f"Cannot write {path}: create the folder {target.parent} first."
            )
        with staging(target.parent) as draft:
            maps = {Path(target.name): one}
            write_maps(self, stack, maps, mask, folder=target.parent, draft=draft)

    def response_curves(
        self,
        layers: Iterable[Hashable] | None = None,
        *,
        n_points: int = 100,
        output: str = "cloglog",
    ) -> pd.DataFrame:
        """How the prediction follows each layer, with the others as at a typical presence.

        That is their mean over the presences, or the commonest level of a category.

        Parameters
        ----------
        layers : list of names, optional
            By default every layer that the model uses.
        n_points : int, default 100
            Points across a layer's training range. A category gets one for each level.
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            As for `predict`.

        Returns
        -------
        DataFrame
            The columns `layer`, `value`, `categorical` and `response`.
        """
        check_is_fitted(self)
        curves, sites = _explain.sweeps(
            self._columns,
            self._features,
            self._typical,
            layers,
            check_integer("n_points", n_points),
        )
        return curves.assign(response=as_output(self._log_p(sites), self.entropy_, output))

    def permutation_importance(
        self, X: Any, y: Any, *, n_repeats: int = 5, random_state: Seed = 0
    ) -> pd.DataFrame:
        """How far AUC falls when a layer's known values are shuffled among the sites.

        Parameters
        ----------
        X : table of shape (sites, layers)
        y : array of shape (sites,)
            1 for a presence, and 0 for background or an absence.
        n_repeats : int, default 5
            The number of shuffles of each layer.
        random_state : int, Generator, RandomState or None, default 0
            Seeds the shuffles.

        Returns
        -------
        DataFrame
            A row for each layer, most important first: the mean fall (`importance`), its `std`
            over the repeats, and its `percent` of all the positive falls.
        """
        values = self._encode(X)
        return _explain.importance(
            self._log_p,
            values,
            presence_mask(y, len(values)),
            self._columns.labels,
            check_integer("n_repeats", n_repeats),
            draw_seed(random_state),
            self.verbose,
        )

    def _tree_term(self, values: np.ndarray, trees: Any = None) -> Any:
        if trees is None and self._forest:
            return self._forest.score(values, self._threads)[0]
        return 0.0 if trees is None else trees

    def _log_p(self, values: np.ndarray, trees: Any = None) -> np.ndarray:
        smooth = self._features.score(values, self._terms, self.clamp, self._threads)
        return smooth + self._tree_term(values, trees) - self._log_z

    def _std(self, values: np.ndarray, output: str, trees: Any = None) -> np.ndarray:
        fits, trees = self._require_replicates(), self._tree_term(values, trees)
        # Welford's update, so that memory does not grow with the number of fits.
        mean = squares = np.zeros(1)
        for i, slopes in enumerate(fits.slopes):
            used = np.flatnonzero(slopes)
            terms = slopes[used], fits.offsets[i, used]
            smooth = fits.features.take(used).score(values, terms, self.clamp, self._threads)
            log_p = smooth + fits.tree_factors[i] * trees - fits.log_z[i]
            step = as_output(log_p, fits.entropies[i], output) - mean
            mean, squares = mean + step / (i + 1), squares + step**2 * i / (i + 1)
        return np.sqrt(squares / i)

    def _map(self, output: str, threshold: float | str | None = None, species: int = 0) -> Map:
        """Any mistake is raised here, before a file is touched."""
        check_is_fitted(self)
        check_choice("output", output, OUTPUTS if threshold is not None else (*OUTPUTS, *_CHECKS))
        cut = None
        if isinstance(threshold, str):
            output, cut = "cloglog", self._threshold(threshold)["threshold"]
        elif threshold is not None:
            cut = check_number("threshold", threshold, high=np.inf if output == "raw" else 1)
        if output == "std":
            self._require_replicates()

        def fill(X: Any, values: np.ndarray, trees: Any) -> np.ndarray:
            if output == "mess":
                return np.fmin.reduce(self._similarities(X, values), axis=1)
            if output == "std":
                return self._std(values, "cloglog", trees)
            suitability = as_output(self._log_p(values, trees), self.entropy_, output)
            return suitability if cut is None else suitability >= cut

        if output == "mess":
            return Map(fill, None, None)
        return Map(fill, species if self._forest else None, self._features)

    def _threshold(self, rule: str) -> pd.Series:
        return _kept(self.thresholds_, "thresholds").loc[check_choice("threshold", rule, RULES)]

    def _similarities(self, X: Any, values: np.ndarray) -> np.ndarray:
        quantiles = _kept(self._quantiles, "training quantiles")
        return _explain.similarities(
            quantiles, self._columns, values, self._unseen_levels(X, values)
        )

    def _require_replicates(self) -> Replicates:
        check_is_fitted(self)
        if self._replicates is None:
            raise InputError(
                "The model holds one fit, so it has no standard deviation.",
                "Fit it with `n_bootstraps=30`.",
            )
        return self._replicates


def _kept(part: Any, name: str) -> Any:
    if part is None:
        raise InputError(f"The model comes from a file that holds no {name}.", "Fit it again.")
    return part
