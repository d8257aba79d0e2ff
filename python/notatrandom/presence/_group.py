"""The estimator for a group of species."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_memory, check_number, draw_seed
from .._base.loop import Callback, run_steps
from .._base.process import serial_blas
from .._base.warnings import ConvergenceWarning, SelectionWarning, warn
from .._data import NUMBER, as_table, content_order, listed
from .._persist import PathLike
from . import _effort, _explain
from ._density import Replicates, as_output, normalise
from ._effort import Curves, Gaussian, Records, Sites
from ._forest import Forest, most_leaves
from ._maps import Map, file_names, write_maps
from ._maxent import Maxent
from ._metrics import threshold_frame, threshold_table
from ._raster import as_stack, staging
from ._samples import SiteModel, species_codes

_N_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Densities:
    """A row for each species, and a last one for the effort.

    log p = sum over the known curves of weights * (curve - centres) + the trees' term - log Z.
    """

    weights: np.ndarray
    ceded: np.ndarray  # what the weights gave up to the trees
    covariances: np.ndarray
    centres: np.ndarray
    log_z: np.ndarray
    entropies: np.ndarray
    n_known: np.ndarray  # of the records, for each layer
    typical: np.ndarray
    thresholds: np.ndarray


class MultiSpeciesMaxent(SiteModel):
    """Species distribution models for a group of species, corrected for sampling bias.

    The species of a group are recorded by the same people, so their records share one effort. The
    fit learns how the species differ from which of them was recorded where, which no effort can
    distort. It blends two models of that: smooth responses, whose learned prior lets rare species
    borrow from the rest, and trees, which bring thresholds and interactions. What the species have
    in common is mostly taken for effort, and left out. Any layer may be missing anywhere.

    Parameters
    ----------
    effort : {"shared", "ignore"}, default "shared"
        "ignore" takes the effort to be even, or to be that with which the background was drawn.
    regularization : float, default 1.0
        Divides the prior standard deviation of the smooth weights. Larger values give flatter maps.
    tree_weight : float, default 0.5
        The trees' share in the log differences between species, which is less for a rare one.
        0 grows no trees.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are codes. Text, booleans and pandas categoricals need no mention.
        If nothing is declared, whole numbers that are plainly classes are taken so. An empty list
        prevents that.
    missing_in : dict, optional
        Values that mean missing, by column, as ``{"rain": [-999]}``. An empty list says that a
        column's suspect values are real.
    clamp : bool, default True
        Treat a value beyond a layer's training range as the end of that range.
    max_iter : int, default 100
        The most sweeps over the species.
    tol : float, default 0.02
        Stop once a sweep moves the species' log p by less than this, in root mean square, or
        changes the objective by less than half its square.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the trees, and the draws behind `predict_std`.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It does not change the result.
    verbose : bool, default False
        Whether to show progress bars, also for maps.
    callback : callable, optional
        Called as ``callback(iteration, objective)`` after each sweep. A true result ends the fit.

    Attributes
    ----------
    species_ : Index
        The species, in sorted order. ``model[name]`` is one of them, as a fitted `Maxent`.
    n_records_ : Series
        The number of records of each.
    effort_ : Maxent
        The effort that was taken out, as far as the layers show it, with maps and response curves.
    objective_trace_ : ndarray
        After each sweep, how much better than by their counts the records' species are told from
        their sites by the smooth model, in nats for each record.
    n_iter_ : int
        The number of sweeps.
    converged_ : bool
        Whether the last of them was within `tol`.
    categorical_ : list
        The layers that are treated as classes.
    n_features_in_ : int
        The number of layers.
    feature_names_in_ : ndarray of str
        Set if the columns of `X` are named with text.

    See Also
    --------
    Maxent : One species, against a background that you choose.
    cross_validate_species : Scores each species on held-out blocks of land.

    References
    ----------
    Phillips et al. (2009). Sample selection bias and presence-only distribution models.
    Ecological Applications 19.

    Fithian, Elith, Hastie and Keith (2015). Bias correction in species distribution models.
    Methods in Ecology and Evolution 6.

    Examples
    --------
    Both species are recorded near roads, and only one of them where it is wet.

    >>> import numpy as np
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.random((3000, 2)), columns=["rain", "road"])
    >>> seen = rng.random(3000) < 0.4 * np.exp(-3 * X["road"])
    >>> species = pd.Series(np.where(rng.random(3000) < X["rain"], "fern", "gum")).where(seen)
    >>> model = nar.MultiSpeciesMaxent().fit(X, species)
    >>> sites = pd.DataFrame({"rain": [0.2, 0.8], "road": [0.1, 0.9]})
    >>> int(model["fern"].predict(sites).argmax()), int(model.effort_.predict(sites).argmax())
    (1, 0)
    """

    _curves: Curves
    _densities: Densities

    def __init__(
        self,
        *,
        effort: str = "shared",
        regularization: float = 1.0,
        tree_weight: float = 0.5,
        categorical: Any = None,
        missing_in: Any = None,
        clamp: bool = True,
        max_iter: int = 100,
        tol: float = 0.02,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self.effort = effort
        self.regularization = regularization
        self.tree_weight = tree_weight
        self.categorical = categorical
        self.missing_in = missing_in
        self.clamp = clamp
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, species: Any) -> Self:
        """Fit every species, and the effort that they share.

        Parameters
        ----------
        X : table of shape (sites, layers)
            A row for each record, and background rows drawn evenly from the region. Any cell may
            be missing, and -9999 counts as missing. Background that lacks layers which the records
            have, as at sea, is left out with a warning.
        species : array of shape (sites,)
            The species of each record. It is missing for background.

        Returns
        -------
        self
        """
        check_choice("effort", self.effort, ("shared", "ignore"))
        tree_weight = check_number("tree_weight", self.tree_weight, high=1)
        with self._fitting(), serial_blas():
            self._seed = draw_seed(self.random_state)
            codes, self.species_ = species_codes(species, len(as_table(X)))
            values = self._learn_columns(X, codes)
            recorded, is_group = codes >= 0, len(self.species_) > 1
            self._check_memory(int(recorded.sum()), tree_weight > 0)
            is_corrected = is_group and self.effort == "shared"
            kept = self._learn_coverage(values, recorded, is_corrected=is_corrected)
            found, background = values[recorded], values[kept & ~recorded]
            order = content_order(found, codes[recorded])
            found = found[order[np.argsort(codes[recorded][order], kind="stable")]]
            self.n_records_ = pd.Series(np.bincount(codes[recorded]), self.species_, name="records")
            tables = np.split(found, np.cumsum(self.n_records_.to_numpy())[:-1])

            values = values if kept.all() else values[kept]
            self._curves = Curves.of(values, found, self._columns.n_levels, self._threads)
            records = Records.of(self._curves, tables)
            beliefs, contrasts = self._estimate(records, tables, background)
            self._forest, ceded, held_out = None, np.zeros_like(beliefs.mean), np.zeros(len(found))
            if is_group and tree_weight:
                self._forest, held_out = Forest.of(tables, tree_weight, self._seed, self._threads)
                ceded[:-1] = self._forest.weights[:, None] * contrasts

            background = background[self._coverage.contains(background.T)]
            self._densities = self._normalise(beliefs, ceded, records, tables, background, held_out)
            self._background_sample = background[:: 1 + len(background) // 1024].copy()
            self._quantiles = _explain.quantiles_of(found)
        return self

    def __getitem__(self, species: Hashable) -> Maxent:
        """One species as a fitted `Maxent`, whose p sums to 1 over the background rows."""
        check_is_fitted(self)
        if species not in self.species_:
            raise KeyError(
                f"There is no species {species!r}. Choose from {listed(list(self.species_))}."
            )
        return self._as_maxent(self.species_.get_loc(species))

    def __contains__(self, species: Hashable) -> bool:
        check_is_fitted(self)
        return species in self.species_

    __iter__ = None  # or Python would try model[0], model[1], ...

    @property
    def effort_(self) -> Maxent:
        check_is_fitted(self)
        return self._as_maxent(len(self.species_))

    def score_samples(self, X: Any) -> pd.DataFrame:
        """The logarithm of each species' p, which sums to 1 over the background rows.

        Parameters
        ----------
        X : table of shape (sites, layers)
            Any layer may be missing. An unseen level counts as missing.

        Returns
        -------
        DataFrame
            A column for each species, with the index of `X` if it has one.
        """
        values = self._encode(X)
        fits = self._densities
        log_p = self._tree_terms(values)
        for s, row in enumerate(log_p):
            terms = self._curves.terms(fits.weights[s], fits.centres[s])
            row += self._curves.features.score(values, terms, self.clamp, self._threads)
            row -= fits.log_z[s]
        return pd.DataFrame(
            log_p.T, X.index if isinstance(X, pd.DataFrame) else None, self.species_
        )

    def predict(self, X: Any, *, output: str = "cloglog") -> pd.DataFrame:
        """The suitability of each site for each species.

        Parameters
        ----------
        X : table of shape (sites, layers)
        output : {"cloglog", "logistic", "raw"}, default "cloglog"
            As for `Maxent.predict`.

        Returns
        -------
        DataFrame
            A column for each species.
        """
        log_p = self.score_samples(X)
        entropies = self._densities.entropies[:-1]
        return pd.DataFrame(
            as_output(log_p.to_numpy(), entropies, output), log_p.index, log_p.columns
        )

    def predict_rasters(
        self,
        layers: Any,
        folder: PathLike,
        *,
        species: Iterable[Hashable] | None = None,
        output: str = "cloglog",
        threshold: float | str | None = None,
        mask: Any = None,
    ) -> dict[Hashable, Path]:
        """Write a GeoTIFF for each species, reading the layers once for many.

        Parameters
        ----------
        layers : RasterStack, or what it accepts
        folder : path
            It is made if need be. A file is named after its species, as `Acer_rubrum.tif`. Old
            maps are replaced only once all the new ones are written.
        species : list, optional
            By default all.
        output, threshold, mask
            As for `Maxent.predict_raster`.

        Returns
        -------
        dict
            The file of each species.
        """
        check_is_fitted(self)
        chosen = (
            [species] if isinstance(species, str) else self.species_ if species is None else species
        )
        maps, place = self._maps(chosen, output, threshold), Path(folder).expanduser()
        stack = as_stack(layers)
        with staging(place) as draft:
            write_maps(self, stack, dict(maps.values()), mask, folder=place, draft=draft)
        return {name: place / file for name, (file, _) in maps.items()}

    def _maps(
        self, species: Iterable[Hashable], output: str, threshold: float | str | None = None
    ) -> dict[Hashable, tuple[Path, Map]]:
        files, maps = file_names(self.species_), {}
        for name in species:
            model, s = self[name], self.species_.get_loc(name)
            maps[name] = Path(files[s]), model._map(output, threshold, s)
        return maps

    def _check_memory(self, n_records: int, has_trees: bool) -> None:
        n_species, n_levels = len(self.species_), int(self._columns.n_levels.sum())
        n_numbers = len(self._columns.where(NUMBER))
        n_curves, n_features = 3 * n_numbers + n_levels, 12 * n_numbers + n_levels
        # Covariances of the curves, their coefficients, and two copies of the leaves' shares.
        check_memory(
            8.0 * n_curves * ((5 * n_species + 12) * n_curves + n_features)
            + 8.0 * has_trees * most_leaves(n_records) * n_species,
            f"A fit of {n_species:,} species with {n_curves:,} weights each",
            "Merge rare levels, or use fewer layers or species.",
        )

    def _estimate(
        self, records: Records, tables: list[np.ndarray], background: np.ndarray
    ) -> tuple[Gaussian, np.ndarray]:
        """The smooth weights of the species and then the effort, and how the species differ."""
        strength = check_number("regularization", self.regularization, low=1e-3, high=1e6)
        spread, tol = _effort.PRIOR_SPREAD / strength, check_number("tol", self.tol)
        recorded = Sites.of_records(self._curves, tables, self._threads)
        land = Sites.of_land(self._curves, background, np.concatenate(tables), self._threads)
        run = run_steps(
            _effort.compare_species(recorded, records, spread, tol),
            max_iter=self.max_iter,
            label="MultiSpeciesMaxent",
            verbose=self.verbose,
            callback=self.callback,
        )
        run.report_to(self)
        self.converged_ = run.state.change <= tol
        if tol > 0 and not self.converged_ and self.n_iter_ == self.max_iter:
            warn(
                f"MultiSpeciesMaxent did not converge in {self.n_iter_} iterations.",
                ConvergenceWarning,
                "Raise `max_iter` or `tol`.",
            )
        if self.effort == "shared" and len(tables) > 1:
            species, effort = _effort.split_common_part(run.state, recorded, land, records, spread)
            richness = _effort.richness(self._curves, tables, background, spread, self._threads)
            weights = np.vstack([species.mean + richness, effort.mean - richness])
        else:
            if self.effort == "shared":
                warn(
                    "One species cannot be told from the effort that recorded it, so its map is "
                    "not corrected for where people looked.",
                    SelectionWarning,
                    "Add the records of species that the same people look for.",
                    "Or draw the background as they looked, and pass `effort='ignore'`.",
                )
            species, effort = _effort.keep_common_part(run.state, land, records, spread)
            weights = np.vstack([species.mean, effort.mean])
        covariances = np.concatenate([species.covariance, effort.covariance[None]])
        return Gaussian(weights, covariances), run.state.species.mean

    def _tree_terms(self, values: np.ndarray) -> np.ndarray:
        if self._forest:
            return self._forest.score(values, self._threads)
        return np.zeros((len(self.species_), len(values)))

    def _normalise(
        self,
        beliefs: Gaussian,
        ceded: np.ndarray,
        records: Records,
        tables: list[np.ndarray],
        background: np.ndarray,
        held_out: np.ndarray,
    ) -> Densities:
        """Make each p sum to 1 over the background, and describe it at its records."""
        curves, found, weights = self._curves, np.concatenate(tables), beliefs.mean - ceded
        centres = np.vstack([records.targets, records.pooled])
        centres = np.where(np.isnan(centres), records.pooled, centres)
        passes = curves.features.over(background, self._threads)
        around, rows = self._tree_terms(background), []
        held_outs = np.split(held_out, np.cumsum(list(map(len, tables))))
        for s, table in enumerate([*tables, found]):
            terms = curves.terms(weights[s], centres[s])
            own, trees = curves.features.score(table, terms, True, 1), np.zeros(len(background))
            if self._forest and s < len(tables):
                seen = self._forest.select([s]).score(table, 1)[0]
                own, trees = own + np.minimum(seen, held_outs[s]), around[s]
            log_z, p = passes.distribution(np.arange(len(terms[0])), *terms, trees)
            log_p = np.log(np.maximum(p, np.finfo(float).tiny))
            entropy = -p @ log_p
            cuts = threshold_table(
                *(np.sort(as_output(v, entropy, "cloglog")) for v in (own - log_z, log_p))
            )
            typical = _explain.typical_site(table, self._columns)
            rows.append((log_z, entropy, (~np.isnan(table)).sum(axis=0), typical, cuts))
        described = map(np.array, zip(*rows, strict=True))
        return Densities(weights, ceded, beliefs.covariance, centres, *described)

    def _as_maxent(self, s: int) -> Maxent:
        """Row `s` of the densities, with the attributes of a fitted `Maxent`."""
        model = Maxent(
            ["linear", "hinge"],
            regularization=self.regularization,
            categorical=self.categorical,
            missing_in=self.missing_in,
            clamp=self.clamp,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        for name in ("_columns", "_coverage", "_quantiles", "objective_trace_", "n_iter_"):
            setattr(model, name, getattr(self, name))
        curves, fits = self._curves, self._densities
        model._features, model._typical = curves.features, fits.typical[s]
        model._terms = slopes, _ = curves.terms(fits.weights[s], fits.centres[s])
        model._forest = (
            self._forest.select([s]) if self._forest and s < len(fits.log_z) - 1 else None
        )
        model._log_z, model.entropy_ = float(fits.log_z[s]), float(fits.entropies[s])
        model._replicates = self._draws(s, model._forest)
        model.thresholds_ = threshold_frame(fits.thresholds[s])
        n_known = fits.n_known[s, curves.features.codes[:, 1]]
        model.weights_ = (
            _explain.describe(curves.features, self._columns)
            .assign(weight=slopes * curves.spreads, n_known=n_known)
            .loc[slopes != 0]
            .reset_index(drop=True)
        )
        model.features_, model.regularization_ = ["linear", "hinge"], self.regularization
        model.cv_results_, model.gap_, model.classes_ = None, np.nan, np.array([0, 1])
        model.converged_ = self.converged_
        self._columns.report_to(model)
        return model

    def _draws(self, s: int, forest: Forest | None) -> Replicates:
        """From Laplace's approximation to the posterior, each with its own weight for the trees.

        A draw's log Z and entropy differ from the fit's as they do over a sample of the background.
        """
        curves, fits, sample = self._curves, self._densities, self._background_sample
        rng = np.random.default_rng(self._seed)
        variances, axes = np.linalg.eigh(fits.covariances[s])
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        moves = np.vstack([np.zeros(len(root)), rng.normal(size=(_N_DRAWS, len(root))) @ root])
        reach = min(1, 1 / forest.weights[0] - 1) if forest else 0
        factors = np.r_[1, 1 + reach * rng.uniform(-1, 1, _N_DRAWS)]
        weights = fits.weights[s] + moves + np.outer(1 - factors, fits.ceded[s])
        slopes, offsets = curves.terms(weights, fits.centres[s])
        trees = forest.score(sample, 1)[0] if forest else 0
        scores = (
            curves.features.score(sample, (slopes[i], offsets[i]), True, 1) + factor * trees
            for i, factor in enumerate(factors)
        )
        changes = np.array(list(map(normalise, scores)))
        log_z, entropies = (changes[1:] - changes[0] + [fits.log_z[s], fits.entropies[s]]).T
        return Replicates(curves.features, slopes[1:], offsets[1:], factors[1:], log_z, entropies)
