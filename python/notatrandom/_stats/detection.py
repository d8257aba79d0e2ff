"""A model for columns on one scale whose low (or high) values go undetected.

It is one factor analyser with a detection curve. A mixture fits the known cells better, but it
explains cells that are lost for other reasons by a wide component, and so fills them far too low.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._base.checks import draw_seed
from .._base.loop import run_steps
from .._data import Design
from .factors import (
    Chunk,
    CurveEM,
    CurveParameters,
    FactorEM,
    FactorParameters,
    FactorPrior,
    pattern_order,
    row_keys,
    start_from,
)
from .gaussian import mills_ratio

_MOST_FITTED_CELLS = 2**19  # thousands for each parameter of a table of some tens of runs
_FEWEST_FITTED_ROWS = 2000
_MOST_FACTORS = 16
_MOST_PASSES, _TRIAL_PASSES = 200, 25
_TOLERANCE = 1e-5
_PRIOR_COUNT = 0.1
_NOISE_FLOOR = 1e-4
_FARTHEST = 5.0  # of a covariate, in standard deviations


@dataclass(frozen=True, eq=False)
class Scale:
    """Some `columns` of a table, as (value - centre) / spread, of log2 values if `logged`.

    The `covariates` follow them in the model, off the curve, so that draws keep their relations.
    """

    columns: np.ndarray
    logged: bool
    centre: float
    spread: float
    lowest: float
    covariates: Design

    def forward(self, table: np.ndarray) -> np.ndarray:
        values = table[:, self.columns]
        if self.logged:
            values = np.log2(np.where(values > 0, values, np.nan))
        others = self.covariates.matrix(table, fill=np.nan, clip=_FARTHEST)
        return np.ascontiguousarray(np.hstack([(values - self.centre) / self.spread, others]))

    def backward(self, scores: np.ndarray) -> np.ndarray:
        values = self.centre + self.spread * scores[:, : len(self.columns)]
        return np.exp2(values) if self.logged else np.maximum(values, self.lowest)


@dataclass(frozen=True, eq=False)
class DetectionModel:
    """Fitted to `n_rows` features as rows, with the runs as its columns."""

    scale: Scale
    parameters: CurveParameters
    n_rows: int

    @staticmethod
    def fit(
        table: np.ndarray, scale: Scale, rng: np.random.Generator, n_threads: int
    ) -> "DetectionModel":
        """The longer side of the block is taken for the features."""
        rows = scale.forward(table)
        if len(rows) >= len(scale.columns):
            return DetectionModel(scale, _fit(rows, len(scale.columns), rng, n_threads), len(rows))
        features = np.ascontiguousarray(rows.T)
        parameters = _fit(features, len(rows), rng, n_threads)
        factors = parameters.score(features, n_threads)[2]
        return WideDetectionModel(scale, parameters, len(features), factors, row_keys(rows))

    @property
    def over_columns(self) -> CurveParameters:
        """The distribution of one row of the table."""
        return self.parameters

    def fill(self, table: np.ndarray, n_threads: int) -> np.ndarray:
        """The block with its conditional means, which are geometric if the scale is logged."""
        return self.scale.backward(self._means(self.scale.forward(table), n_threads))

    def draw(
        self,
        table: np.ndarray,
        keys: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        n_threads: int,
    ) -> np.ndarray:
        """The block with draws, from a refit to its first rows with their bootstrap `weights`."""
        rows = self.scale.forward(table)
        return self.scale.backward(self._draws(rows, keys, weights, rng, n_threads))

    def at_random(self, table: np.ndarray, n_threads: int) -> np.ndarray:
        """The fills of the training table's block, if the model is refitted with no curve."""
        return self.scale.backward(self._ignoring_curve(self.scale.forward(table), n_threads))

    def report(self, labels: Sequence[Hashable]) -> pd.DataFrame:
        """The curve in the table's units. `labels` are those of all the table's columns."""
        scale, width = self.scale, len(self.scale.columns)
        intercepts, slopes = self.over_columns.curve[:, :width] / [[1], [scale.spread]]
        curve = np.array([intercepts - slopes * scale.centre, slopes])
        return curve_report(curve, [labels[d] for d in scale.columns], logged=scale.logged)

    def _means(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        return self.parameters.impute(rows, n_threads)[0]

    def _ignoring_curve(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        chunk = _chunk(rows, np.ones(len(rows)), np.random.default_rng(0))
        problem = FactorEM(chunk.statistics, _prior(rows.shape[1]), n_threads)
        steps = problem.steps(self.parameters.at_random(), accelerate=True)
        fitted = run_steps(steps, max_iter=_TRIAL_PASSES, tol=_TOLERANCE).state
        return fitted.impute(rows, n_threads)[0]

    def _draws(
        self,
        rows: np.ndarray,
        keys: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        n_threads: int,
    ) -> np.ndarray:
        parameters = self.parameters
        if 2 * len(weights) >= min(self.n_rows, _FEWEST_FITTED_ROWS):  # else too few to refit to
            chunk = _chunk(rows[: len(weights)], weights / weights.mean(), rng)
            parameters = _with_curve(chunk, parameters, n_threads)
        return parameters.sample(rows, keys, draw_seed(rng), 1, n_threads)[0]


@dataclass(frozen=True, eq=False)
class WideDetectionModel(DetectionModel):
    """For a table whose rows are the runs. `parameters` are still those of its transpose.

    A feature has too few cells to fit a mean and loadings of its own. In the transpose they have a
    common prior, which is the distribution of the factors. `factors` has their posterior means for
    each feature, and `run_keys` a hash of each fitted run.
    """

    factors: np.ndarray
    run_keys: np.ndarray

    @cached_property
    def over_columns(self) -> CurveParameters:
        """A new run's mean and loadings are taken to vary as those of the fitted runs do."""
        fitted, n_features = self.parameters, len(self.factors)
        runs = np.column_stack([fitted.means[0], fitted.loadings[0]])
        terms = np.column_stack([np.ones(n_features), self.factors])
        root = np.linalg.qr(runs - runs.mean(axis=0), mode="r") / np.sqrt(len(runs))
        noise = np.full(n_features, np.exp(fitted.log_noise).mean())
        curve = fitted.curve[:, fitted.curve[1] != 0].mean(axis=1)
        return CurveParameters(
            np.zeros(1),
            (terms @ runs.mean(axis=0))[None],
            (terms @ root.T)[None],
            np.log(noise)[None],
            np.outer(curve, np.ones(n_features)),
        )

    def _means(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        runs = _places(self.run_keys, row_keys(rows))
        means = np.empty_like(rows)
        if (runs < 0).any():
            means[runs < 0] = self.over_columns.impute(rows[runs < 0], n_threads)[0]
        fitted, own = self.parameters, runs[runs >= 0]
        centres = fitted.means[0, own, None] + fitted.loadings[0, own] @ self.factors.T
        noise = np.exp(fitted.log_noise[0, own, None])
        intercepts, slopes = fitted.curve[:, own, None]
        root = np.sqrt(1 + slopes**2 * noise)
        ratios = mills_ratio(-(intercepts + slopes * centres) / root)
        means[runs >= 0] = centres - slopes * noise / root * ratios
        return means

    def _ignoring_curve(self, rows: np.ndarray, n_threads: int) -> np.ndarray:
        return super()._ignoring_curve(np.ascontiguousarray(rows.T), n_threads).T

    def _draws(
        self,
        rows: np.ndarray,
        keys: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        n_threads: int,
    ) -> np.ndarray:
        """The fitted runs, if all are there, draw the features' factors. Others take the means."""
        draws = self.over_columns.sample(rows, keys, draw_seed(rng), 1, n_threads)[0]
        places = _places(row_keys(rows), self.run_keys)
        if (places >= 0).all():
            features = np.ascontiguousarray(rows[places].T)
            own_keys = np.arange(len(features), dtype=np.uint64)
            bootstrap = rng.exponential(size=len(features))
            draws[places] = super()._draws(features, own_keys, bootstrap, rng, n_threads).T
        return draws


def curve_report(
    curve: np.ndarray, labels: Sequence[Hashable], *, logged: bool = False
) -> pd.DataFrame:
    """A row for each column on the curve. Half of its values at the `midpoint` are detected."""
    used = np.flatnonzero(curve[1])
    intercepts, slopes = curve[:, used]
    with np.errstate(over="ignore"):
        midpoints = np.exp2(-intercepts / slopes) if logged else -intercepts / slopes
    return pd.DataFrame(
        {"intercept": intercepts, "slope": slopes, "log2": logged, "midpoint": midpoints},
        pd.Index([labels[d] for d in used.tolist()], tupleize_cols=False),
    )


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key first stands among `keys`, or -1."""
    distinct, first = np.unique(keys, return_index=True)
    return np.append(first, -1)[pd.Index(distinct).get_indexer(wanted)]


def _chunk(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Chunk:
    size = max(_MOST_FITTED_CELLS // rows.shape[1], _FEWEST_FITTED_ROWS)
    chosen = rng.permutation(len(rows))[:size]
    chosen = chosen[pattern_order(rows[chosen])]
    return Chunk(rows[chosen], weights[chosen])


def _prior(n_columns: int) -> FactorPrior:
    return FactorPrior(_PRIOR_COUNT, np.full(n_columns, _NOISE_FLOOR))


def _fit(rows: np.ndarray, width: int, rng: np.random.Generator, n_threads: int) -> CurveParameters:
    """The incomplete ones among the first `width` columns are on the curve."""
    chunk, known_shares = _chunk(rows, np.ones(len(rows)), rng), np.mean(~np.isnan(rows), axis=0)
    start = _at_random(chunk, rng, n_threads)
    units = 1.0 * ((known_shares < 1) & (np.arange(rows.shape[1]) < width))
    return _with_curve(chunk, CurveParameters.flat(start, known_shares, units), n_threads)


def _with_curve(chunk: Chunk, start: CurveParameters, n_threads: int) -> CurveParameters:
    units = 1.0 * (start.curve[1] != 0)
    problem = CurveEM(chunk.statistics, _prior(len(units)), n_threads, units)
    run = run_steps(problem.steps(start, accelerate=True), max_iter=_MOST_PASSES, tol=_TOLERANCE)
    assert isinstance(run.state, CurveParameters)
    return run.state


def _at_random(chunk: Chunk, rng: np.random.Generator, n_threads: int) -> FactorParameters:
    """A fit that ignores the curve. Its factors are doubled for as long as BIC improves."""
    n_rows, n_columns = chunk.rows.shape
    problem = FactorEM(chunk.statistics, _prior(n_columns), n_threads)

    def fitted(n_factors: int) -> tuple[float, FactorParameters]:
        steps = problem.steps(start_from(chunk.rows, 1, n_factors, rng), accelerate=True)
        run = run_steps(steps, max_iter=_TRIAL_PASSES, tol=_TOLERANCE)
        n_loadings = n_factors * (n_columns - (n_factors - 1) / 2)
        return n_loadings * np.log(n_rows) - 2 * run.trace[-1], run.state

    n_factors, best = 1, fitted(1)
    while n_factors < (n_factors := min(2 * n_factors, n_columns // 2, _MOST_FACTORS)):
        if (trial := fitted(n_factors))[0] >= best[0]:
            break
        best = trial
    return best[1]
