"""Random intercepts for nested clusters, and for categories of many levels.

They join the donors' regression, so that a donor gives only its own row's error. Slopes come from
the differences within clusters. The clusters' mean residuals are then regressed on their mean
features (Mundlak 1978), so that the slopes may differ between levels.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..chain import Chain
from ..encoding import CategoryColumn

_CLUSTERS_PER_SLOPE = 8
_MOST_SLOPES = 12
_GRID_POINTS = 24


@dataclass(frozen=True)
class Grouping:
    """Each row's cluster at each of the nested `levels`, outermost first.

    Each of the `categories` is a column of the chain's values, which later draws may change.
    """

    levels: list[np.ndarray]
    categories: list[tuple[np.ndarray, CategoryColumn]]

    @classmethod
    def of(cls, chain: Chain, hidden: Collection[int]) -> "Grouping | None":
        layout = chain.design.layout
        categories = [
            (chain.values[:, d], layout.categories[layout.part_of[d]])
            for d in chain.design.many_levelled
            if d not in hidden
        ]
        return cls(chain.table.groups, categories) if chain.table.groups or categories else None

    def within(self, rows: np.ndarray, n_terms: int) -> np.ndarray | None:
        """The rows' innermost clusters, if those leave enough differences to fit the slopes."""
        if not self.levels:
            return None
        homes = self.levels[-1][rows]
        return homes if len(rows) - np.count_nonzero(np.bincount(homes)) > 2 * n_terms + 2 else None

    def draw(
        self,
        features: np.ndarray,
        terms: np.ndarray,
        rows: np.ndarray,
        residuals: np.ndarray,
        rng: np.random.Generator,
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From the `residuals` (outputs x rows), a function that gives any rows' drawn effects."""
        found: list[tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]] = []
        if self.levels:
            effects = nested_effects(self.levels, features[terms], rows, residuals, rng)
            found.append((effects, self.levels[-1].__getitem__))
        for cells, part in self.categories:
            if found:
                residuals = residuals - found[-1][0][:, found[-1][1](rows)]
            level_of = partial(_levels, cells, len(part.shares))
            means, precisions = _summary(level_of(rows), len(part.shares) + 1, residuals, rng)
            found.append((_crossed_effects(means, precisions, rng), level_of))
        return lambda rows: sum((table[:, place(rows)] for table, place in found), np.zeros(1))


def _levels(cells: np.ndarray, n_levels: int, rows: np.ndarray) -> np.ndarray:
    """An unknown level comes after the others."""
    return np.fmin(cells[rows], n_levels).astype(np.intp)


def group_means(rows: np.ndarray, groups: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """Features x groups. An empty group gets 0."""
    sizes, starts = np.bincount(groups, minlength=n_groups), np.arange(len(groups) + 1)
    members = sparse.csc_array((1 / sizes[groups], groups, starts), (len(sizes), len(groups)))
    return (members @ rows.T).T


def nested_effects(
    levels: list[np.ndarray],
    features: np.ndarray,
    rows: np.ndarray,
    residuals: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Outputs x innermost clusters: a draw of their effects, with those of the outer ones added."""
    means, precisions = _summary(levels[-1][rows], levels[-1].max() + 1, residuals, rng)
    contexts = [group_means(features, groups) for groups in levels]
    parents = []
    for outer, groups in zip([0 * levels[0], *levels], levels, strict=False):
        parents.append(np.zeros(groups.max() + 1, np.intp))
        parents[-1][groups] = outer
    return np.array(
        [_draw_level(*each, contexts, parents, rng) for each in zip(means, precisions, strict=True)]
    )


def _summary(
    homes: np.ndarray, n_groups: int, residuals: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean residual and its precision, under a draw of the variance within groups."""
    sizes = np.bincount(homes, minlength=n_groups)
    means = group_means(residuals, homes, n_groups)
    # One pseudo-observation of half the total variance serves where no group has two rows.
    squares = np.square(residuals - means[:, homes]).sum(axis=1) + residuals.var(axis=1) / 2
    variances = squares / rng.chisquare(len(homes) - np.count_nonzero(sizes) + 1, len(squares))
    return means, sizes / np.maximum(variances, 1e-6)[:, None]


def _draw_scale(
    log_likelihood: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> float:
    """A standard deviation under a half-Cauchy prior, from grids that close in on its posterior."""
    low, high = math.log(1e-3), math.log(10)
    for _ in range(3):
        grid = np.linspace(low, high, _GRID_POINTS)
        heights = log_likelihood(np.exp(grid)) + grid - np.log1p(np.exp(2 * grid))
        likely = np.flatnonzero(heights >= heights.max() - 8)
        if len(likely) >= _GRID_POINTS // 3:
            break
        low, high = grid[max(likely[0] - 1, 0)], grid[min(likely[-1] + 1, len(grid) - 1)]
    return math.exp(grid[np.argmax(heights + rng.gumbel(size=len(grid)))])


def _crossed_effects(
    means: np.ndarray, precisions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Effects a ~ N(0, tau^2), with one tau for all outputs."""
    squares, noise = means[precisions > 0] ** 2, 1 / precisions[precisions > 0]

    def log_likelihood(taus: np.ndarray) -> np.ndarray:
        variances = noise + taus[:, None] ** 2
        return -(np.log(variances) + squares / variances).sum(axis=1) / 2

    total = precisions + _draw_scale(log_likelihood, rng) ** -2
    return precisions * means / total + rng.standard_normal(means.shape) / np.sqrt(total)


def _draw_level(
    means: np.ndarray,
    precisions: np.ndarray,
    contexts: list[np.ndarray],
    parents: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Effects a ~ N(b[parent] + g'context, tau^2), of which `means` have these `precisions`.

    tau and then g come from the differences within parents (Gelman et al. 2013, 5.4), b from the
    same draw one level up, and a from its posterior given those.
    """
    if not parents:  # the overall mean has a flat prior
        return means + rng.standard_normal(1) / np.sqrt(precisions)
    parent, seen = parents[-1], precisions > 0
    homes, noise, n_parents = parent[seen], 1 / precisions[seen], parent.max() + 1
    both = np.vstack([contexts[-1], means])[:, seen]
    centred = both - group_means(both, homes)[:, homes]
    lengths = np.linalg.norm(centred[:-1], axis=1)
    relevance = abs(centred[:-1] @ centred[-1]) / (lengths + 1e-3)
    budget = min((len(homes) - len(np.unique(homes))) // _CLUSTERS_PER_SLOPE, _MOST_SLOPES)
    chosen = np.argsort(-relevance, kind="stable")[: min(budget, np.count_nonzero(lengths > 1e-3))]
    context, centred = contexts[-1][chosen], centred[[*chosen, -1]]
    members = sparse.csc_array((np.ones(len(homes)), homes, np.arange(len(homes) + 1)))
    ridge = np.diag([1e-2] * len(chosen) + [1e-9])

    def factorise(taus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each tau, the Cholesky factor of the cross products within parents.

        With it comes the part of twice the log-likelihood that does not depend on the means.
        """
        weights = 1 / (noise + taus[:, None] ** 2)
        weighted = centred * weights[:, None]
        totals = np.maximum(members @ weights.T, 1e-300).T
        sums = (members @ weighted.reshape(-1, len(homes)).T).T.reshape(len(taus), len(centred), -1)
        products = weighted @ centred.T - sums / totals[:, None] @ sums.transpose(0, 2, 1)
        constant = np.log(weights).sum(axis=1) - np.log(totals[:, np.unique(homes)]).sum(axis=1)
        return np.linalg.cholesky(products * (1 + 1e-10 * np.eye(len(ridge))) + ridge), constant

    def log_likelihood(taus: np.ndarray) -> np.ndarray:
        roots, constant = factorise(taus)
        diagonals = np.diagonal(roots, axis1=1, axis2=2)
        return (constant - diagonals[:, -1] ** 2) / 2 - np.log(diagonals[:, :-1]).sum(axis=1)

    tau = _draw_scale(log_likelihood, rng)
    root = factorise(np.array([tau]))[0][0]
    slopes = np.linalg.solve(root[:-1, :-1].T, root[-1, :-1] + rng.standard_normal(len(chosen)))
    expected, weights = slopes @ context, precisions / (1 + precisions * tau**2)
    totals = np.bincount(parent, weights, n_parents)
    above = np.bincount(parent, weights * (means - expected), n_parents) / totals.clip(1e-300)
    expected += _draw_level(above, totals, contexts[:-1], parents[:-1], rng)[parent]
    total = precisions + tau**-2
    centres = (precisions * means + expected / tau**2) / total
    return centres + rng.standard_normal(len(means)) / np.sqrt(total)
