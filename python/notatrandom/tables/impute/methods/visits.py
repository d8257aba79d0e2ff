"""A table in long form: each subject's visits are drawn given the others.

Numbers are jointly normal, with a mean for each visit, its own slopes on the subject's columns, and
an unstructured covariance. That is fitted as a regression of each visit on those before it, which
is exact for dropout. A visit that was missed in between is filled by a Gibbs step, as in monotone
data augmentation (Li 1988). Other columns come from donors, one visit at a time.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from ...._base.native import core
from ...._stats.gaussian import complete
from ..chain import Chain, Table
from ..longitudinal import visit_grid
from .donors import DonorModel, Donors, Pool, Predictors, donor_weights
from .multilevel import nested_effects

_CYCLES = 10
_SWEEPS = 3
# With fewer known values at a visit, for a regression or for donors, those of all visits donate.
_FEWEST_SUBJECTS, _FEWEST_DONORS = 8, 20
_SUBJECTS_PER_TERM = 3
_MOST_TERMS = 200
_MOST_CELLS = 1000  # of a subject, for single fills, which keep their precision matrix
_LAGS = 3
_LEAST_VARIANCE = 1e-6  # keeps the matrices invertible


def _grid(table: Table) -> np.ndarray:
    return table.shared(
        visit_grid, lambda: visit_grid(table.constraints.rules, table.known, table.design.ordered)
    )


def _is_before(is_known: np.ndarray) -> np.ndarray:
    """Subjects x cells: whether the cell comes no later than the subject's last known one."""
    return np.logical_or.accumulate(is_known[:, ::-1], axis=1)[:, ::-1]


def _split(chain: Chain, hidden: set[int]) -> tuple[np.ndarray, np.ndarray]:
    """The usable features that belong to a subject, and those that vary between its visits.

    A varying category of many levels, such as a date, has too few rows at one visit for its codes.
    """
    design, fixed = chain.design, chain.design.of(chain.rules.cluster_level)
    varying = np.setdiff1d(design.without(hidden, codes=False), fixed)
    return np.intersect1d(design.without(hidden), fixed), varying


@dataclass(frozen=True)
class VisitModel:
    """Cell j of a subject is y_j = slopes_j . features + lags_j . y + scale_j e, on the unit scale.

    The cells run by visit and then by column. Each lies in `rows[subject, j]` and `columns[j]`.
    """

    rows: np.ndarray
    columns: np.ndarray
    units: np.ndarray
    is_known: np.ndarray
    slopes: np.ndarray
    lags: np.ndarray

    @cached_property
    def is_after_dropout(self) -> np.ndarray:
        """Subjects x cells: whether the subject has no known value of the column from then on."""
        result = np.zeros_like(self.is_known)
        for d in np.unique(self.columns):
            result[:, self.columns == d] = ~_is_before(self.is_known[:, self.columns == d])
        return result

    def carried(self, steps: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """How far the marked `cells` move, if each takes its step before the next is drawn."""
        total = np.zeros(steps.shape)
        for j, lags in enumerate(self.lags):
            total[:, j] = cells[:, j] * (steps[:, j] + total @ lags)
        return total

    def offsets(self, strategy: str, change: np.ndarray) -> np.ndarray:
        """What turns draws at random into reference-based ones (Carpenter, Roger and Kenward 2013).

        `change` is features x rows: the reference arm's less the subject's own. The arms share one
        covariance, so the strategies differ only in the mean.
        """
        steps = np.column_stack(
            [b @ change[:, rows] for b, rows in zip(self.slopes, self.rows.T, strict=True)]
        )
        after = self.is_after_dropout
        if strategy == "copy_reference":
            return self.units * self.carried(steps, after)
        difference = self.carried(steps, np.ones_like(after))
        if strategy == "copy_increments":
            for d in np.unique(self.columns):
                own = np.flatnonzero(self.columns == d)
                n_before = (~after[:, own]).sum(axis=1)
                at_last = difference[np.arange(len(after)), own[n_before - 1]] * (n_before > 0)
                difference[:, own] -= at_last[:, None]
        return self.units * difference * after


@dataclass(frozen=True, eq=False)
class VisitMeans:
    """The posterior mean of a `VisitModel`, for single fills. It holds nothing of any subject.

    Cell j is column `columns[j]` at the visit `visits[j]`.
    """

    visits: np.ndarray
    columns: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray
    lags: np.ndarray
    scales: np.ndarray

    def fill(self, table: Table, values: np.ndarray) -> None:
        """Replace the fills in `values` by their means given all the subject's known visits."""
        rules, subjects = table.constraints.rules, table.groups[-1]
        rows = np.full((subjects.max() + 1, len(self.visits)), np.nan)
        for visit in np.unique(self.visits):  # the call's rows come first, and so are written last
            own = np.flatnonzero(table.known[:, rules.visit] == visit)[::-1]
            rows[np.ix_(subjects[own], self.visits == visit)] = own[:, None]
        rows = rows[~np.isnan(rows).all(axis=1)]
        is_present = ~np.isnan(rows)
        if not len(rows):
            return
        # An absent visit takes the covariates of the nearest one before it, or else after it.
        rows = pd.DataFrame(rows).ffill(axis=1).bfill(axis=1).to_numpy(np.intp)
        features = table.design.matrix(rules.concluded(values, table.known), table.known)
        steps = [b @ features[:, own] for b, own in zip(self.slopes, rows.T, strict=True)]
        root = np.eye(len(self.lags)) - self.lags
        means = solve_triangular(root, self.intercepts[:, None] + steps, lower=True).T

        centres, units, lows, highs, *trusted = _facts(table, self.columns)
        known = table.known[rows, self.columns]
        is_evidence = is_present & (known >= trusted[0]) & (known <= trusted[1])
        centred = np.where(is_evidence, (known - centres) / units - means, np.nan)
        errors = complete(centred, root.T / self.scales**2 @ root, table.n_threads).rows
        fills = np.clip(centres + units * (means + errors), lows, highs)
        i, j = np.nonzero(is_present & np.isnan(known))
        values[rows[i, j], self.columns[j]] = fills[i, j]


def _facts(table: Table, columns: np.ndarray) -> np.ndarray:
    """The columns' centres, scales, known ranges and trusted ranges."""
    layout = table.design.layout
    parts = (layout.numbers[layout.part_of[d]] for d in columns)
    return np.transpose([(p.centre, p.scale, p.low, p.high, *p.trusted) for p in parts])


@dataclass(frozen=True, eq=False)
class Visits:
    """The normal model of all these `columns`. It always takes in the `arms`."""

    columns: list[int]
    hidden: set[int]
    arms: Sequence[int] = ()
    name = "visits"
    cycles = _CYCLES

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        rows, columns, is_known, is_scarce = self._cells(chain)
        for d in np.unique(columns[is_scarce]).tolist():
            lacking = np.sort(rows[~is_known & is_scarce & (columns == d)])
            Donors([d], self._hidden(chain, [d])).draw_rows(chain, lacking, rng)
        if is_scarce.all():
            return
        rows, columns, is_known = rows[:, ~is_scarce], columns[~is_scarce], is_known[:, ~is_scarce]
        centres, units, lows = _facts(chain.table, columns)[:3]
        y, is_before = (chain.values[rows, columns] - centres) / units, _is_before(is_known)

        _, slopes, lags, scales, means = self._parameters(chain, rows, columns, y, rng)
        whitening = (np.eye(len(lags)) - lags) / scales[:, None]
        errors = is_before * (y @ whitening.T - means / scales)
        for j in np.tile(np.flatnonzero((is_before & ~is_known).any(axis=0)), _SWEEPS):
            between = np.flatnonzero(is_before[:, j] & ~is_known[:, j])
            pulls = is_before[between] * whitening[:, j]
            precisions = np.square(pulls).sum(axis=1)
            steps = rng.standard_normal(len(between)) / np.sqrt(precisions)
            steps -= (pulls * errors[between]).sum(axis=1) / precisions
            y[between, j] += steps
            errors[between] += pulls * steps[:, None]
        for j in range(len(lags)):
            left = np.flatnonzero(~is_before[:, j])
            noise = scales[j] * rng.standard_normal(len(left))
            y[left, j] = means[left, j] + y[left] @ lags[j] + noise

        cells = np.maximum(centres + units * y, np.where(lows < 0, -np.inf, 0))
        for d in np.unique(columns).tolist():
            own = ~is_known & (columns == d)
            chain.write(rows[own], [d], cells[own][:, None])
        chain.memo[VisitModel] = VisitModel(rows, columns, units, is_known, slopes, lags)

    def means(self, chain: Chain) -> VisitMeans | None:
        """The model for single fills, after the cycles that fill the visits missed in between."""
        rows, columns, _, is_scarce = self._cells(chain)
        rows, columns = rows[:, ~is_scarce], columns[~is_scarce]
        if not 0 < len(columns) <= _MOST_CELLS:
            return None
        deque(chain.run([self], self.cycles), 0)
        centres, units = _facts(chain.table, columns)[:2]
        y = (chain.values[rows, columns] - centres) / units
        visits = chain.known[rows[0], chain.rules.visit]
        return VisitMeans(visits, columns, *self._parameters(chain, rows, columns, y, None)[:4])

    def _cells(self, chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's rows, its column, where it is known, and whether too few subjects know it."""
        grid, drawn = _grid(chain.table), [d for d in self.columns if chain.table.is_open[d]]
        rows = grid.repeat(len(drawn), axis=1)
        columns = np.tile(np.array(drawn, np.intp), grid.shape[1])
        is_known = ~np.isnan(chain.known[rows, columns])
        return rows, columns, is_known, is_known.sum(axis=0) < _FEWEST_SUBJECTS

    def _hidden(self, chain: Chain, drawn: list[int]) -> set[int]:
        return self.hidden - set(self.columns) | chain.constraints.following(*drawn)

    def _parameters(
        self,
        chain: Chain,
        rows: np.ndarray,
        columns: np.ndarray,
        y: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's regression, among the subjects who had not yet left, and their means.

        With `rng` it is a draw. Without, it is the posterior mean, and has no effects of sites.
        """
        features, n_cells = chain.features, y.shape[1]
        is_known = ~np.isnan(chain.known[rows, columns])
        is_before = _is_before(is_known)
        fixed, varying = _split(chain, self._hidden(chain, np.unique(columns).tolist()))
        forced = np.intersect1d(chain.design.of(self.arms), fixed)
        slopes, lags = np.zeros((n_cells, len(features))), np.zeros((n_cells, n_cells))
        means, (intercepts, scales) = np.zeros(y.shape), np.zeros((2, n_cells))
        sites = [groups[rows[:, 0]] for groups in chain.table.groups[:-1]]
        for j, own in enumerate(rows.T):
            fitted = np.flatnonzero(is_before[:, j])
            budget = min(is_known[:, j].sum() // _SUBJECTS_PER_TERM, _MOST_TERMS)
            earlier = np.arange(max(j - max(budget // 2, 1), 0), j)
            chosen = core().donors.select_terms(
                features,
                own[fitted],
                y[None, fitted, j],
                candidates=np.r_[forced, np.setdiff1d(fixed, forced), varying],
                is_main=chain.design.is_main,
                n_forced=len(forced),
                n_linear=0,
                n_products=0,
            )[0][: max(budget - len(earlier), len(forced))]
            chosen = np.sort(chosen)  # so that naming the arms does not change the draws
            X = np.column_stack([np.ones(len(y)), features[np.ix_(chosen, own)].T, y[:, earlier]])
            weights, effects = chain.table.weights[own[fitted]], np.zeros(len(y))
            if sites and rng:
                effects = chain.memo.get((self, j), effects)
            b, scales[j] = _draw_regression(X[fitted], (y[:, j] - effects)[fitted], weights, rng)
            if sites and rng:
                residuals = (y[:, j] - X @ b)[None, fitted]
                effects = nested_effects(sites, X.T[:0], fitted, residuals, rng)[0, sites[-1]]
                chain.memo[self, j] = effects
            intercepts[j] = b[0]
            slopes[j, chosen], lags[j, earlier] = np.split(b[1:], [len(chosen)])
            means[:, j] = X[:, : 1 + len(chosen)] @ b[: 1 + len(chosen)] + effects
        return intercepts, slopes, lags, scales, means


def _draw_regression(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator | None
) -> tuple[np.ndarray, float]:
    """Slopes and the errors' standard deviation, from their posterior.

    On the unit scale a slope is standard normal beforehand, which tells only where terms are nearly
    collinear. A direction that the rows do not span, such as a level that only dropouts have, gets
    no slope.
    """
    roots = np.sqrt(weights / weights.mean())
    X, y = X * roots[:, None], y * roots
    gram, df, variance = X.T @ X, max(len(y) - X.shape[1], 1), 0.0
    for _ in range(2):  # the ridge is the errors' variance, which the first pass finds
        factor = cho_factor(gram + np.diag([0] + [variance + _LEAST_VARIANCE] * (len(gram) - 1)))
        slopes = cho_solve(factor, y @ X)
        variance = np.square(y - X @ slopes).sum() / df
    if rng is None:
        return slopes, np.sqrt(variance + _LEAST_VARIANCE)
    scale = np.sqrt(max(variance, 1e-12) * df / rng.chisquare(df))
    return slopes + scale * cho_solve(factor, rng.standard_normal(len(y)) @ X), scale


@dataclass(frozen=True, eq=False)
class VisitDonors:
    """A category, or a number that is far from normal, from the donors at the same visit.

    Those who have left are drawn given their past, and a visit in between given the next one too.
    """

    donors: Donors
    name = "donors by visit"
    cycles = _CYCLES

    @property
    def columns(self) -> list[int]:
        return self.donors.columns

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        grid, design, (d,) = _grid(chain.table), chain.design, self.columns
        is_known = ~np.isnan(design.layout.part(d).screened(chain.known[grid, d]))
        is_before = _is_before(is_known)
        fixed, varying = _split(chain, self.donors.hidden)
        others = np.r_[design.of([d]), varying]
        for v, rows in enumerate(grid.T):
            donors, lacks = np.flatnonzero(is_known[:, v]), np.isnan(chain.known[rows, d])
            if len(donors) < _FEWEST_DONORS:
                if lacks.any():
                    self.donors.draw_rows(chain, np.sort(rows[lacks]), rng)
                continue
            for step, wanted in enumerate([~is_before[:, v], is_before[:, v]]):
                if not len(subjects := np.flatnonzero(lacks & wanted)):
                    continue
                near = [u for u in range(grid.shape[1]) if u != v and -_LAGS <= u - v <= step]
                blocks = [(np.r_[fixed, varying], rows), *((others, grid[:, u]) for u in near)]
                features = np.vstack([chain.features[np.ix_(*block)] for block in blocks])
                is_main = np.concatenate([design.is_main[chosen] for chosen, _ in blocks])
                given = Predictors(features, is_main, np.arange(len(features)))
                pool = Pool.of(design, self.columns, chain.known[rows[donors]], None)
                weights = donor_weights(chain, rows[donors], rng)
                model = DonorModel(given, donors, pool, weights, rng, is_last=chain.is_last)
                self.donors.donate(chain, model, features, subjects, rows[subjects], rng)
