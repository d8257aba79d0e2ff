"""A table in long form: each subject's visits are drawn given the others.

Numbers are jointly normal, with a mean for each visit, its own slopes on the subject's columns, and
an unstructured covariance. That is fitted as a regression of each visit on those before it, which
is exact for dropout. A visit that was missed in between is filled by a Gibbs step, as in monotone
data augmentation (Li 1988). Other columns come from donors, one visit at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from ...._base.native import core
from ..chain import Chain, Table
from ..longitudinal import visit_grid
from .donors import DonorModel, Donors, Pool, Predictors, donor_weights
from .multilevel import nested_effects

_CYCLES = 10
_SWEEPS = 3
_FEWEST_SUBJECTS = 8  # with fewer at a visit, its donors come from all visits
_SUBJECTS_PER_TERM = 3
_MOST_TERMS = 200
_LAGS = 3
_RIDGE = 0.01


def _grid(table: Table) -> np.ndarray:
    return table.shared(
        visit_grid, lambda: visit_grid(table.constraints.rules, table.known, table.design.ordered)
    )


def _split(chain: Chain, hidden: set[int]) -> tuple[np.ndarray, np.ndarray]:
    """The usable features that belong to a subject, and those that vary between its visits."""
    usable = chain.design.without(hidden)
    fixed = chain.design.of(chain.rules.cluster_level)
    return np.intersect1d(usable, fixed), np.setdiff1d(usable, fixed)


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
            later = np.logical_or.accumulate(self.is_known[:, self.columns == d][:, ::-1], axis=1)
            result[:, self.columns == d] = ~later[:, ::-1]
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
                at_last = np.where(
                    n_before > 0, difference[np.arange(len(after)), own[n_before - 1]], 0
                )
                difference[:, own] -= at_last[:, None]
        return self.units * difference * after


@dataclass(frozen=True, eq=False)
class Visits:
    """The normal model of all these `columns`. It always takes in the `arms`."""

    columns: list[int]
    hidden: set[int]
    arms: Sequence[int] = ()
    name = "visits"
    cycles = _CYCLES

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        grid, layout = _grid(chain.table), chain.design.layout
        drawn = [d for d in self.columns if chain.table.is_open[d]]
        hidden = self.hidden - set(self.columns) | chain.constraints.following(*drawn)
        rows, columns = grid.repeat(len(drawn), axis=1), np.tile(drawn, grid.shape[1])
        is_known = ~np.isnan(chain.known[rows, columns])
        is_scarce = is_known.sum(axis=0) < _FEWEST_SUBJECTS
        for d in np.unique(columns[is_scarce]).tolist():
            lacking = np.sort(rows[~is_known & is_scarce & (columns == d)])
            Donors([d], self.hidden - set(self.columns) | chain.constraints.following(d)).draw_rows(
                chain, lacking, rng
            )
        if is_scarce.all():
            return
        rows, columns, is_known = rows[:, ~is_scarce], columns[~is_scarce], is_known[:, ~is_scarce]
        parts = [layout.numbers[layout.part_of[d]] for d in columns]
        centres, units, lowest = np.transpose([(p.centre, p.scale, p.lowest) for p in parts])
        y = (chain.values[rows, columns] - centres) / units
        is_before = np.logical_or.accumulate(is_known[:, ::-1], axis=1)[:, ::-1]

        slopes, lags, means, scales = self._parameters(chain, hidden, rows, y, is_before, rng)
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
            y[left, j] = (
                means[left, j] + y[left] @ lags[j] + scales[j] * rng.standard_normal(len(left))
            )

        cells = np.maximum(centres + units * y, lowest)
        for d in drawn:
            own = ~is_known & (columns == d)
            chain.write(rows[own], [d], cells[own][:, None])
        chain.memo[VisitModel] = VisitModel(rows, columns, units, is_known, slopes, lags)

    def _parameters(
        self,
        chain: Chain,
        hidden: set[int],
        rows: np.ndarray,
        y: np.ndarray,
        is_before: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Draws of each cell's regression, among the subjects who had not yet left."""
        features, n_cells = chain.features, y.shape[1]
        fixed, varying = _split(chain, hidden)
        forced = np.intersect1d(chain.design.of(self.arms), fixed)
        slopes, lags = np.zeros((n_cells, len(features))), np.zeros((n_cells, n_cells))
        means, scales = np.zeros(y.shape), np.zeros(n_cells)
        sites = [groups[rows[:, 0]] for groups in chain.table.groups[:-1]]
        for j, own in enumerate(rows.T):
            fitted = np.flatnonzero(is_before[:, j])
            budget = min(len(fitted) // _SUBJECTS_PER_TERM, _MOST_TERMS)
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
            if sites:
                effects = chain.memo.get((self, j), effects)
            b, scales[j] = _draw_regression(X[fitted], (y[:, j] - effects)[fitted], weights, rng)
            if sites:
                residuals = (y[:, j] - X @ b)[None, fitted]
                effects = nested_effects(sites, X.T[:0], fitted, residuals, rng)[0, sites[-1]]
                chain.memo[self, j] = effects
            slopes[j, chosen], lags[j, earlier] = np.split(b[1:], [len(chosen)])
            means[:, j] = X[:, : 1 + len(chosen)] @ b[: 1 + len(chosen)] + effects
        return slopes, lags, means, scales


def _draw_regression(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Slopes and the errors' standard deviation, from their posterior under a vague prior."""
    weighted = X.T * (weights / weights.mean())
    root = np.linalg.cholesky(weighted @ X + np.diag([0] + [_RIDGE] * (X.shape[1] - 1)))
    projection = solve_triangular(root, weighted @ y, lower=True)
    residuals = y - X @ solve_triangular(root.T, projection)
    squares = np.average(residuals**2, weights=weights) * len(y)
    scale = np.sqrt(max(squares, 1e-12) / rng.chisquare(max(len(y) - X.shape[1], 1)))
    return solve_triangular(root.T, projection + scale * rng.standard_normal(len(root))), scale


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
        is_before = np.logical_or.accumulate(is_known[:, ::-1], axis=1)[:, ::-1]
        fixed, varying = _split(chain, self.donors.hidden)
        others = np.r_[design.of([d]), varying]
        for v, rows in enumerate(grid.T):
            donors, lacks = np.flatnonzero(is_known[:, v]), np.isnan(chain.known[rows, d])
            if len(donors) < _FEWEST_SUBJECTS:
                if lacks.any():
                    self.donors.draw_rows(chain, np.sort(rows[lacks]), rng)
                continue
            for step, wanted in enumerate([~is_before[:, v], is_before[:, v]]):
                if not len(subjects := np.flatnonzero(lacks & wanted)):
                    continue
                near = [
                    u for u in range(max(v - _LAGS, 0), min(v + 1 + step, grid.shape[1])) if u != v
                ]
                blocks = [(np.r_[fixed, varying], rows), *((others, grid[:, u]) for u in near)]
                features = np.vstack([chain.features[np.ix_(*block)] for block in blocks])
                is_main = np.concatenate([design.is_main[chosen] for chosen, _ in blocks])
                given = Predictors(features, is_main, np.arange(len(features)))
                pool = Pool.of(design, self.columns, chain.known[rows[donors]], None)
                weights = donor_weights(chain, rows[donors], rng)
                model = DonorModel(given, donors, pool, weights, rng, is_last=chain.is_last)
                self.donors.donate(chain, model, features, subjects, rows[subjects], rng)
