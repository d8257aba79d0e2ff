"""The estimator for a group of species."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.checks import Seed, check_choice, check_memory, check_number, draw_seed
from .._base.estimator import Model
from .._base.loop import Callback, run_steps
from .._base.process import serial_blas
from .._base.warnings import ConvergenceWarning, SelectionWarning, warn
from .._data import Columns, content_order, listed
from .._persist import PathLike
from . import _effort
from ._curves import Curves
from ._effort import Gaussian, Records, Sites
from ._map import file_names, write_maps
from ._maxent import Maxent
from ._members import GroupMember, Region
from ._prediction import as_output
from ._rasters import as_stack
from ._samples import encode, layers_of, species_codes, warn_of_idle_data
from ._trust import quantiles_of


class MultiSpeciesMaxent(Model):
    """Maps of a group of species, corrected for where people looked.

    The species of a group are recorded by the same people, so their records share one effort. The
    fit learns how the species differ from which of them was recorded where, which no effort can
    distort. What they have in common is mostly taken for effort, and left out. Their weights share
    a prior that is learned too, so rare species borrow from the rest. As in `Maxent`, any layer
    may be missing anywhere.

    Parameters
    ----------
    effort : {"shared", "ignore"}, default "shared"
        "ignore" takes the effort to be even, or to be that with which the background was drawn.
    regularization : float, default 1.0
        Divides the prior spread of the weights. Larger values give flatter maps.
    categorical : list of names or positions, or a mask, optional
        Columns of numbers that are codes. Text, booleans and pandas categoricals need no mention.
    clamp : bool, default True
        Treat a value beyond a layer's training range as the end of that range.
    max_iter : int, default 100
        The most sweeps over the species.
    tol : float, default 0.02
        Stop once a sweep moves the species' log p by less than this, in root mean square, or
        changes the objective by less than half its square.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the draws behind `predict_std`. The fit draws nothing.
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
        their sites, in nats for each record.
    n_iter_ : int
        The number of sweeps.
    converged_ : bool
        Whether the last of them was within `tol`.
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

    _columns: Columns
    _curves: Curves
    _members: list[GroupMember]
    _effort: GroupMember

    def __init__(
        self,
        *,
        effort: str = "shared",
        regularization: float = 1.0,
        categorical: Any = None,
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
        self.categorical = categorical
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
            be missing, and -9999 counts as missing.
        species : array of shape (sites,)
            The species of each record. It is missing for background.

        Returns
        -------
        self
        """
        check_choice("effort", self.effort, ("shared", "ignore"))
        with self._fitting(), serial_blas():
            self._seed = draw_seed(self.random_state)
            self._columns = layers_of(X, self.categorical)
            values = encode(self._columns, X, self)
            codes, self.species_ = species_codes(species, len(values))
            recorded = codes >= 0
            warn_of_idle_data(self._columns, values, recorded)
            found, background = values[recorded], values[~recorded]
            order = content_order(found, codes[recorded])
            order = order[np.argsort(codes[recorded][order], kind="stable")]
            self.n_records_ = pd.Series(np.bincount(codes[recorded]), self.species_, name="records")
            tables = np.split(found[order], np.cumsum(self.n_records_.to_numpy())[:-1])

            self._curves = Curves.of(values, found, self._columns.n_levels, self._threads)
            check_memory(
                48.0 * len(tables) * len(self._curves) ** 2,
                f"A fit of {len(tables):,} species with {len(self._curves):,} weights each",
                "Merge rare levels, or use fewer layers or species.",
            )
            records = Records.of(self._curves, tables)
            land = Sites.of_land(self._curves, background, found[order], self._threads)
            weights, effort = self._estimate(records, tables, land)

            region = Region(self._curves, self._columns, background, self._threads)
            centres = np.where(np.isnan(records.targets), records.pooled, records.targets)
            self._members = [
                region.member(Gaussian(mean, covariance), centre, table)
                for mean, covariance, centre, table in zip(*weights, centres, tables, strict=True)
            ]
            self._effort = region.member(effort, records.pooled, found)
            self._background_sample = background[:: 1 + len(background) // 1024].copy()
            self._quantiles = quantiles_of(found)
            self._columns.report_to(self)
        return self

    def __getitem__(self, species: Hashable) -> Maxent:
        """One species as a fitted `Maxent`, whose p sums to 1 over the background rows."""
        check_is_fitted(self)
        if species not in self.species_:
            raise KeyError(
                f"There is no species {species!r}. Choose from {listed(list(self.species_))}."
            )
        return self._as_maxent(self._members[self.species_.get_loc(species)])

    def __contains__(self, species: Hashable) -> bool:
        check_is_fitted(self)
        return species in self.species_

    __iter__ = None  # or Python would try model[0], model[1], ...

    @property
    def effort_(self) -> Maxent:
        check_is_fitted(self)
        return self._as_maxent(self._effort)

    def score_samples(self, X: Any) -> pd.DataFrame:
        """The logarithm of each species' p, which sums to 1 over the background rows.

        Parameters
        ----------
        X : table of shape (sites, layers)
            A missing layer, or an unseen level, adds nothing to a site's score.

        Returns
        -------
        DataFrame
            A column for each species, with the index of `X` if it has one.
        """
        check_is_fitted(self)
        values = encode(self._columns, X, self)
        log_p = np.empty((len(self._members), len(values)))
        for row, member in zip(log_p, self._members, strict=True):
            row[:] = member.log_p(self._curves, values, self.clamp, self._threads)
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
        entropies = np.array([member.entropy for member in self._members])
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
            It is made if need be. A file is named after its species, as `Acer_rubrum.tif`.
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
        mappers = {name: self[name]._mapper(output, threshold) for name in chosen}
        stack, place = as_stack(layers), Path(folder).expanduser()
        files = dict(zip(self.species_, file_names(self.species_), strict=True))
        paths = {name: place / files[name] for name in mappers}
        place.mkdir(parents=True, exist_ok=True)
        write_maps(
            stack,
            self._columns,
            {paths[name]: mapper for name, mapper in mappers.items()},
            in_use=None if output == "mess" else self._curves.features,
            mask=mask,
            verbose=self.verbose,
        )
        return paths

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _estimate(
        self, records: Records, tables: list[np.ndarray], land: Sites
    ) -> tuple[Gaussian, Gaussian]:
        """The weights of the species, and of the effort."""
        strength = check_number("regularization", self.regularization, low=1e-3, high=1e6)
        spread, tol = _effort.PRIOR_SPREAD / strength, check_number("tol", self.tol)
        recorded = Sites.of_records(self._curves, tables, self._threads)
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
                f"The species were still moving after {self.n_iter_} sweeps.",
                ConvergenceWarning,
                ("Raise `max_iter` or `tol`."),
            )
        if self.effort == "ignore":
            return _effort.keep_common_part(run.state, land, records, spread)
        if len(tables) > 1:
            return _effort.split_common_part(run.state, recorded, land, records, spread)
        warn(
            "One species cannot be told from the effort that recorded it, so its map is not "
            "corrected for where people looked.",
            SelectionWarning,
            "Add the records of species that the same people look for.",
            ("Or draw the background as they looked, and pass `effort='ignore'`."),
        )
        return _effort.keep_common_part(run.state, land, records, spread)

    def _as_maxent(self, member: GroupMember) -> Maxent:
        model = Maxent(
            ["linear", "hinge"],
            regularization=self.regularization,
            categorical=self.categorical,
            clamp=self.clamp,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        member.install(model, self._curves, self._columns, self._background_sample, self._seed)
        model._quantiles, model.regularization_ = self._quantiles, self.regularization
        model.objective_trace_, model.n_iter_ = self.objective_trace_, self.n_iter_
        model.converged_ = self.converged_
        return model
