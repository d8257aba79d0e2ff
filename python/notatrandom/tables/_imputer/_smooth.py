"""A smooth prediction of one column, by which donors are matched with the rows that lack it.

It is hardly shrunk: whatever a prediction loses of a slope, the analysis of the draws loses too.
Matrices are features x rows, as the trees take them.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

_ROWS_PER_LINEAR_TERM = 5
_MOST_LINEAR_TERMS = 100
_ROWS_PER_PRODUCT = 20
_MOST_PRODUCTS = 30
_MOST_FACTORS = 30  # among whose products the data may choose
_TAIL_SHARE = 0.05
_LINEAR_RIDGE = 0.1
_PRODUCT_RIDGE = 2.0


def linear_budget(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_LINEAR_TERM, 2), _MOST_LINEAR_TERMS)


def by_relevance(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The features' positions, from the one that is most correlated with any target down."""
    products = _unit(features) @ _unit(targets).T
    return np.argsort(-np.round(abs(products).max(axis=1), 12), kind="stable")


def _unit(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)


def _ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray | float
) -> np.ndarray:
    """Targets x features of slopes. The features must be centred."""
    weighted = features * weights
    gram = weighted @ features.T
    gram[np.diag_indices_from(gram)] += penalties + 1e-12 * gram.diagonal()
    return np.linalg.solve(gram, weighted @ targets.T).T


def choose_products(features: np.ndarray, factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Pairs of `factors`, which are positions in order of relevance, whose products are wanted.

    Those of the leading factors are taken on trust, as far as the rows allow. Others must stand out
    from chance: picking the best of many would fit noise.
    """
    n_rows, factors = features.shape[1], factors[:_MOST_FACTORS]
    budget = min(n_rows // _ROWS_PER_PRODUCT, _MOST_PRODUCTS)
    cells = features[factors]
    is_flag = ((cells == cells.min(axis=1)[:, None]) | (cells == cells.max(axis=1)[:, None])).all(1)
    first, second = np.tril_indices(len(factors))
    useful = (first != second) | ~is_flag[first]
    first, second = first[useful], second[useful]
    if len(first) > budget:
        centred = features - features.mean(axis=1, keepdims=True)
        residuals = targets - _ridge(centred, targets, np.ones(n_rows), _LINEAR_RIDGE) @ centred
        cells, evidence = centred[factors], np.zeros(len(first))
        for errors in residuals[:3] - residuals[:3].mean(axis=1, keepdims=True):
            variances = np.square(cells * errors) @ np.square(cells).T + 1e-9
            evidence = np.maximum(
                evidence, (np.square(cells * errors @ cells.T) / variances)[first, second]
            )
        evidence[evidence < 2 * math.log(len(first)) + 2] = 0
        chosen = np.argsort(-evidence, kind="stable")[
            : max(budget, min(np.count_nonzero(evidence), 2 * budget + 1))
        ]
        first, second = first[chosen], second[chosen]
    return np.array([factors[first], factors[second]])


def products_of(
    features: np.ndarray, first: np.ndarray, second: np.ndarray, fitted: np.ndarray
) -> np.ndarray:
    """Products of pairs of features, which go on as planes beyond most of the `fitted` rows.

    A parabola would carry the noise of the last few donors far into the rows beyond them.
    """
    used, places = np.unique([first, second], return_inverse=True)
    cells, edge = features[used], int(_TAIL_SHARE * len(fitted))
    ordered = np.sort(cells[:, fitted], axis=1)
    beyond = cells - cells.clip(ordered[:, [edge]], ordered[:, [-1 - edge]])
    a, b = places.reshape(2, -1)
    return cells[a] * cells[b] - beyond[a] * beyond[b]


@dataclass(frozen=True)
class Regression:
    """`terms` has a column for every row. The `known` rows have targets, and the first of them,
    which have `weights`, are fitted.

    The first `n_linear` terms are features, in order of relevance, and the others products.
    """

    terms: np.ndarray
    n_linear: int
    known: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls,
        linear: np.ndarray,
        is_main: np.ndarray,
        known: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        sample: np.ndarray,
    ) -> "Regression":
        """With the products of main features that a `sample` of the known rows calls for."""
        factors = np.flatnonzero(is_main)
        first, second = choose_products(linear[:, known[sample]], factors, targets[:, sample])
        products = products_of(linear, first, second, known[sample])
        return cls(np.vstack([linear, products]), len(linear), known, weights)

    def predict(
        self,
        targets: np.ndarray,
        fitted: np.ndarray | None,
        groups: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Targets x rows, up to a constant. `fitted` marks the known rows to use, if not all."""
        if fitted is not None:
            weights = self.weights[fitted[: len(self.weights)]]
            terms = self.terms[
                : min(self.n_linear + len(weights) // _ROWS_PER_PRODUCT, len(weights) // 3)
            ]
            part = Regression(terms, min(self.n_linear, len(terms)), self.known[fitted], weights)
            return part.predict(targets[:, fitted], None, groups, rng)
        n_fitted, weights = len(self.weights), self.weights / self.weights.mean()
        rows = self.known[:n_fitted]
        if groups is not None and n_fitted - len(np.unique(groups[rows])) > len(self.terms) + 2:
            return self._predict_in_clusters(targets, groups, rng)
        terms = self.terms[:, rows]
        terms -= terms @ weights[:, None] / n_fitted
        return _ridge(terms, targets[:, :n_fitted], weights, self._penalties) @ self.terms

    @property
    def _penalties(self) -> np.ndarray:
        return np.where(np.arange(len(self.terms)) < self.n_linear, _LINEAR_RIDGE, _PRODUCT_RIDGE)

    def _predict_in_clusters(
        self, targets: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """With a draw of each cluster's random intercept.

        Slopes come from the differences within clusters. The clusters' mean residuals are then
        regressed on their mean features (Mundlak 1978), so that the two levels may differ.
        """
        n_fitted, weights = len(self.weights), self.weights / self.weights.mean()
        fitted, n_groups = self.known[:n_fitted], groups.max() + 1
        homes = groups[fitted]
        is_fitted = np.bincount(homes, minlength=n_groups) > 0
        both = np.vstack([targets[:, :n_fitted], self.terms[:, fitted]])
        within = both - group_means(both, homes, n_groups, weights)[:, homes]
        slopes = _ridge(within[len(targets) :], within[: len(targets)], weights, self._penalties)
        prediction = slopes @ self.terms

        residuals = targets - prediction[:, self.known]
        means = group_means(residuals, groups[self.known], n_groups)
        errors = residuals[:, :n_fitted] - means[:, homes]
        variances = np.square(errors).sum(axis=1) / rng.chisquare(n_fitted - is_fitted.sum())
        sizes = np.bincount(groups[self.known], minlength=n_groups)
        context = group_means(self.terms[: self.n_linear], groups, n_groups)
        relevant = by_relevance(context[:, is_fitted], means[:, is_fitted])
        context = np.vstack([np.ones(n_groups), context[relevant[: is_fitted.sum() // 8]]])
        for k, variance in enumerate(np.maximum(variances, 1e-6)):
            effects = _draw_effects(means[k], sizes / variance, context, is_fitted, variance, rng)
            prediction[k] += effects[groups]
        return prediction


def group_means(
    rows: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Features x groups. An empty group gets 0."""
    weights = np.ones(len(groups)) if weights is None else weights
    shares = weights / np.bincount(groups, weights, n_groups)[groups]
    members = sparse.csr_array((shares, (groups, np.arange(len(groups)))), (n_groups, len(groups)))
    return (members @ rows.T).T


def _draw_effects(
    means: np.ndarray,
    precisions: np.ndarray,
    context: np.ndarray,
    is_fitted: np.ndarray,
    variance: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A draw of the effects a ~ N(g'context, tau^2), of which `means` have these `precisions`.

    tau comes from its marginal posterior on a grid, then g, then a (Gelman et al. 2013, 5.4).
    """
    C, y, noise = context[:, is_fitted], means[is_fitted], 1 / precisions[is_fitted]
    prior = 1e-2 * np.eye(len(C))

    def posterior(tau: float) -> tuple[float, np.ndarray, np.ndarray]:
        weights = 1 / (noise + tau**2)
        root = np.linalg.cholesky(C * weights @ C.T + prior)
        projection = np.linalg.solve(root, C @ (weights * y))
        fit = np.log(weights).sum() - weights @ y**2 + projection @ projection
        # A half-Cauchy prior of unit scale, on a grid that is even in log tau.
        return (
            fit / 2 - np.log(root.diagonal()).sum() + math.log(tau / (1 + tau**2)),
            root,
            projection,
        )

    taus = np.geomspace(1e-2 * math.sqrt(variance), 10, 16)
    for _ in range(2):  # each grid spans the likely part of the one before
        heights = np.array([posterior(tau)[0] for tau in taus])
        likely = np.flatnonzero(heights > heights.max() - 8)
        taus = np.geomspace(taus[max(likely[0] - 1, 0)], taus[: likely[-1] + 2][-1], 20)
    heights = np.array([posterior(tau)[0] for tau in taus])
    tau = taus[np.argmax(heights + rng.gumbel(size=len(taus)))]
    _, root, projection = posterior(tau)
    expected = np.linalg.solve(root.T, projection + rng.standard_normal(len(C))) @ context
    total = precisions + tau**-2
    centres = (precisions * means + expected / tau**2) / total
    return centres + rng.standard_normal(len(means)) / np.sqrt(total)
