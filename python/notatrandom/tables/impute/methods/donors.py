"""Drawing a column from donors: like rows, found by a regression and a tree.

cpp/donors has the arithmetic. Here a step says who donates, what, and given which features.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...._base.native import core
from ...constraints import Combination
from ..chain import Chain
from ..design import Design, level_scores
from ..encoding import CategoryColumn, NumberColumn, point_masses
from .multilevel import Grouping, group_means

# From some rows, and candidate values for them, to the candidates' log weights.
LogWeight = Callable[[np.ndarray, np.ndarray], np.ndarray]
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_ROWS_PER_LINEAR_TERM = 5
_MOST_LINEAR_TERMS = 100
_ROWS_PER_PRODUCT = 20
_MOST_PRODUCTS = 30
_MOST_SPLITTERS = 12
# Donors that choose the terms and shape the tree: before the last cycle, and in it.
_SAMPLE_ROWS = 2_000, 10_000
_DOMINANT_SHARE = 0.1
_FEWEST_ON_SCALE = 10
_FEWEST_AT_A_LIMIT = 4
_MOST_EXCESS = 2.0  # standard deviations
_CANDIDATES = 32
_CELLS_AT_ONCE = 2**21
# How far above its leaf each candidate is drawn, in rounds, while the rules refuse them.
_HEIGHTS = [0], [0, 0, 0, 1, 1, 1, 1], [2, 2, 3, 3, 4, 4, 6, 6, 8, 8] + [99] * 20
_NO_GROUPS = np.empty(0, np.int32)


def linear_budget(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_LINEAR_TERM, 2), _MOST_LINEAR_TERMS)


def product_budget(n_rows: int) -> int:
    return min(n_rows // _ROWS_PER_PRODUCT, _MOST_PRODUCTS)


def _scales(
    part: NumberColumn, values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """The values on their own scale, and if they are skewed their logarithms and normal scores.

    With each comes the mean log of its slope over the `counts`, less a cost for its fitted knots.
    """
    scores, gains = [part.forward(values, False)], [-math.log(part.scale)]
    if part.knots is None:
        return np.array(scores), gains
    shares, lowest = counts / counts.sum(), values[counts > 0][0]
    if lowest > 0:
        logs = np.log(np.maximum(values, lowest / 2))
        unit = math.sqrt(shares @ (logs - shares @ logs) ** 2)
        scores.append((logs - shares @ logs) / unit)
        gains.append(-shares @ logs - math.log(unit))
    slopes = np.diff(part.knots[1]) / np.diff(part.knots[0])
    steps = np.searchsorted(part.knots[0, 1:-1], values)
    gains.append(shares @ np.log(slopes[steps]) - len(slopes) / counts.sum())
    return np.array([*scores, part.forward(values, True)]), gains


@dataclass(frozen=True)
class Pool:
    """The donors' cells, as positions among their distinct `values`.

    Levels and point masses are `outcomes`, which the regression predicts by their `codes`. Numbers
    on a scale have a row of `scores`, and one of the `gains`, for each scale on which they may be
    additive.
    """

    values: np.ndarray
    cells: np.ndarray
    scores: np.ndarray
    is_mass: np.ndarray
    outcomes: np.ndarray
    codes: np.ndarray
    gains: Sequence[float] = ()
    limits: tuple[float, float] = -np.inf, np.inf

    @classmethod
    def of(
        cls, design: Design, columns: list[int], rows: np.ndarray, anchor: Combination | None
    ) -> "Pool":
        """A near-copy donates its difference from its `anchor`, and a block all its cells."""
        part, cells = design.layout.part(columns[0]), rows[:, columns[0]]
        if len(columns) > 1:
            values, which = np.unique(rows[:, columns], axis=0, return_inverse=True)
            return cls._of_levels(values, which, values / (values[which].std(axis=0) + 0.1), False)
        if isinstance(part, CategoryColumn):
            values, which = np.unique(cells, return_inverse=True)
            is_ordered = columns[0] in design.ordered
            codes = level_scores(part.shares) if is_ordered else part.codes
            levels = (values - part.origin).astype(np.intp)
            return cls._of_levels(values[:, None], which, codes[levels], is_ordered)
        if anchor is not None:
            cells = cells - anchor(rows)
            part = NumberColumn.of(cells, (-np.inf, np.inf), [])
        return cls._of_numbers(cells, part)

    @classmethod
    def _of_levels(
        cls, values: np.ndarray, which: np.ndarray, codes: np.ndarray, is_ordered: bool
    ) -> "Pool":
        ranks, each = codes.T[:1] * is_ordered, np.arange(len(values))
        return cls(values, which.astype(np.int32), ranks, each >= 0, each, codes)

    @classmethod
    def _of_numbers(cls, cells: np.ndarray, part: NumberColumn) -> "Pool":
        values, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
        is_mass, top = point_masses(counts), counts.argmax()
        if counts[~is_mass].sum() < max((len(cells) - counts[top]) / 2, _FEWEST_ON_SCALE):
            pool = cls._of_levels(values[:, None], which, part.forward(values, True)[:, None], True)
            return replace(pool, is_mass=is_mass, scores=(np.cumsum(counts) - counts / 2)[None])
        outcomes, codes = np.zeros(len(values), np.int32), np.empty((1, 0))
        # A semicontinuous column, such as costs that are often 0, is predicted in two parts.
        if is_mass[top] and (share := counts[top] / len(cells)) >= _DOMINANT_SHARE:
            outcomes[np.arange(len(values)) != top] = 1
            codes = np.array([[0], [1 / math.sqrt(share * (1 - share))]])
        scores, gains = _scales(part, values, counts * ~is_mass)
        # An end at which values pile up is a limit of the scale.
        is_limit = counts[[0, -1]] >= np.maximum(counts[[1, -2]], _FEWEST_AT_A_LIMIT)
        low, high = np.where(is_limit, values[[0, -1]], [part.lowest, np.inf])
        which = which.astype(np.int32)
        return cls(values[:, None], which, scores, is_mass, outcomes, codes, gains, (low, high))

    def extrapolated(self, scores: np.ndarray, scale: int) -> np.ndarray:
        """Values for scores beyond the donors', along the line through their outer quarter.

        A transformed scale is trusted only so far, or one odd predictor would give an absurd value.
        """
        values, own, inner = self.values[:, 0], self.scores[scale], max(len(self.values) // 4, 1)
        end, start = np.where(scores > own[-1], [[-1], [-1 - inner]], [[0], [inner]])
        slopes = (values[end] - values[start]) / np.maximum(abs(own[end] - own[start]), 1e-9)
        excess = np.minimum(abs(scores - own[end]), _MOST_EXCESS if scale else np.inf)
        return np.clip(values[end] + slopes * excess, *self.limits)


class Predictors(NamedTuple):
    """Features x rows. The first `n_forced` of the `candidates` are never left out."""

    features: np.ndarray
    is_main: np.ndarray
    candidates: np.ndarray
    n_forced: int = 0


class DonorModel:
    """One draw of the regression and the tree, given the donors in `rows` and their `weights`."""

    def __init__(
        self,
        given: Predictors,
        rows: np.ndarray,
        pool: Pool,
        weights: np.ndarray,
        rng: np.random.Generator,
        *,
        is_last: bool,
        grouping: Grouping | None = None,
    ) -> None:
        self.pool, self.scale, features = pool, 0, given.features
        stride = math.ceil(len(rows) / _SAMPLE_ROWS[is_last])
        sample = np.arange(rng.integers(stride), len(rows), stride)
        codes = pool.codes.T[:, pool.outcomes[pool.cells]]
        scores = pool.scores[:, pool.cells] if pool.gains else codes[:0]
        ranked, pairs = core().donors.select_terms(
            features,
            rows[sample],
            np.vstack([scores[-1:, sample], codes[:, sample]]),
            candidates=given.candidates,
            is_main=given.is_main,
            n_forced=given.n_forced,
            n_linear=linear_budget(len(rows)),
            n_products=product_budget(len(rows)),
        )
        linear = ranked[: linear_budget(len(rows))]

        def regress(fitted: Any, targets: np.ndarray) -> Predictor:
            own, n_rows = rows[fitted], len(rows[fitted])
            terms = linear if n_rows == len(rows) else linear[: n_rows // 3]
            products = pairs
            if n_rows < len(rows):
                products = pairs[np.isin(pairs, terms).all(axis=1)][: product_budget(n_rows)]
            within = None if grouping is None else grouping.within(own, len(terms) + len(products))
            regression = core().donors.Regression(
                features,
                own,
                targets[:, fitted],
                linear=terms,
                pairs=products,
                weights=weights[fitted],
                groups=_NO_GROUPS if within is None else within,
            )
            self.leverages = regression.leverages  # the last one fitted, which is the scale's
            if grouping is None:
                return regression.predict
            residuals = targets[:, fitted] - regression.predict(features, own)
            effects = grouping.draw(features, terms, own, residuals, rng)
            return lambda features, rows: regression.predict(features, rows) + effects(rows)

        self.parts = [regress(slice(None), codes)] if len(codes) else []
        if pool.gains:
            self.parts.insert(0, regress(codes[0] > 0 if len(codes) else slice(None), scores))
        predictions = np.vstack([predict(features, rows) for predict in self.parts])
        self.outputs = np.arange(len(predictions))
        if len(scores):  # the likeliest scale, as Box and Cox (1964) choose one
            errors = (scores - predictions[: len(scores)])[:, ~pool.is_mass[pool.cells]]
            deviations = errors.std(axis=1) + 1e-12
            self.scale = int(np.argmax(pool.gains - np.log(deviations)))
            self.deviation = deviations[self.scale]
            self.outputs = np.r_[self.scale, self.outputs[len(scores) :]]
        self.donors = core().donors.Donors(
            features,
            rows,
            predictions[self.outputs],
            splitters=ranked[given.is_main[ranked]][:_MOST_SPLITTERS],
            sample=sample,
            weights=weights,
            cells=pool.cells,
            scores=pool.scores[self.scale],
            is_mass=pool.is_mass,
            outcomes=pool.outcomes,
            codes=pool.codes,
            has_scale=bool(pool.gains),
        )

    def propose(
        self, features: np.ndarray, rows: np.ndarray, heights: Sequence[int], uniforms: np.ndarray
    ) -> np.ndarray:
        """Heights x rows x columns."""
        predictions = np.vstack([predict(features, rows) for predict in self.parts])[self.outputs]
        chosen, scores = self.donors.draw(
            features, rows, predictions, heights=np.array(heights), uniforms=uniforms
        )
        cells = self.pool.values[chosen]
        height, i = np.nonzero(~np.isnan(scores))
        if len(i):
            # A row leaves the known range only if the regression is sure of it: the prediction's
            # error is smaller than a value's own, or than a third of the distance.
            beyond, known = scores[height, i], self.pool.scores[self.scale]
            distances = abs(beyond - beyond.clip(known[0], known[-1])) / self.deviation
            is_sure = np.sqrt(self.leverages(features, rows[i])) < np.maximum(distances / 3, 1)
            extended = self.pool.extrapolated(beyond[is_sure], self.scale)
            cells[height[is_sure], i[is_sure], 0] = extended
        return cells


@dataclass(frozen=True, eq=False)
class Donors:
    """Draws one column, or a block of indicators, from all features but those of the `hidden`.

    With `coupled` columns it draws only the rows that lack them all.
    """

    columns: list[int]
    hidden: set[int]
    anchor: Combination | None = None
    coupled: Sequence[int] = ()
    name: str = "donors"
    cycles = 1

    def draw(
        self, chain: Chain, rng: np.random.Generator, log_weight: LogWeight | None = None
    ) -> None:
        rows = chain.lacking(*self.columns)
        if self.coupled:
            rows = rows[np.isnan(chain.known[rows[:, None], self.coupled]).all(axis=1)]
        if len(rows):
            self.draw_rows(chain, rows, rng, log_weight)

    def draw_rows(
        self,
        chain: Chain,
        rows: np.ndarray,
        rng: np.random.Generator,
        log_weight: LogWeight | None = None,
        *,
        summary: np.ndarray | None = None,
        adjusted: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """`summary` is one more feature.

        `adjusted` features leave out what may have caused the missingness. The known cells are
        then a biased sample, so the fills donate too.
        """
        if adjusted:
            donors = np.flatnonzero(chain.rules.applicable(self.columns[0], chain.concluded()))
            donors = donors[: np.searchsorted(donors, chain.n_fitted)]
            pool = Pool.of(chain.design, self.columns, chain.values[donors], self.anchor)
        else:
            donors, pool = self.pool(chain)
        given = self.predictors(chain, summary)
        if self.columns[0] in chain.rules.cluster_level:
            self._draw_clusters(chain, given, donors, rows, rng)
            return
        if adjusted:
            given = given._replace(features=adjusted(given.features))
        grouping = Grouping.of(chain, self.hidden)

        def fit() -> DonorModel:
            weights = donor_weights(chain, donors, rng)
            return DonorModel(
                given, donors, pool, weights, rng, is_last=chain.is_last, grouping=grouping
            )

        model = chain.fitted(self, fit)
        self.donate(chain, model, given.features, rows, rows, rng, log_weight)

    def pool(self, chain: Chain) -> tuple[np.ndarray, Pool]:
        """The rows that can donate, and their cells."""

        def gather() -> tuple[np.ndarray, Pool]:
            needed = self.anchor.members if self.anchor else self.columns
            known, layout = chain.known[: chain.n_fitted], chain.design.layout
            is_whole = ~np.isnan(layout.part(needed[-1]).screened(known[:, needed[-1]]))
            donors = np.flatnonzero(is_whole & ~np.isnan(known[:, needed]).any(axis=1))
            pool = Pool.of(chain.design, self.columns, known[donors], self.anchor)
            return donors.astype(np.int32), pool

        return chain.table.shared((Pool, *self.columns, self.anchor), gather)

    def predictors(self, chain: Chain, summary: np.ndarray | None) -> Predictors:
        design, rules = chain.design, chain.rules
        key = (Predictors, frozenset(self.hidden))
        usable = chain.table.shared(key, lambda: design.without(self.hidden, codes=False))
        gated = (e for e in rules.dependants(*self.columns) if e in rules.applies)
        forced = [design.flag(e) for e in gated if e in design.flagged]
        if rules.weights is not None and rules.weights not in self.hidden:
            forced += design.of([rules.weights]).tolist()
        if summary is not None:
            chain.features[design.summary] = summary
            forced.append(design.summary)
        if forced:
            usable = np.r_[forced, np.setdiff1d(usable, forced)]
        return Predictors(chain.features, design.is_main, usable, len(forced))

    def _draw_clusters(
        self,
        chain: Chain,
        given: Predictors,
        donors: np.ndarray,
        rows: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """One row stands for each cluster, with the mean features of all its rows."""
        level, levels = chain.rules.cluster_level[self.columns[0]], chain.table.groups
        groups = levels[level]
        donating, places = np.unique(groups[donors], return_index=True)
        lacking, firsts = np.unique(groups[rows], return_index=True)
        donors, first = donors[places], rows[firsts]
        means = np.ascontiguousarray(group_means(given.features, groups), np.float32)
        pool = Pool.of(chain.design, self.columns, chain.known[donors], self.anchor)
        standing = np.unique(groups, return_index=True)[1]
        outer = Grouping([each[standing] for each in levels[:level]], []) if level else None
        weights, given = donor_weights(chain, donors, rng), given._replace(features=means)
        model = DonorModel(given, donating, pool, weights, rng, is_last=True, grouping=outer)
        self.donate(chain, model, means, lacking, first, rng)
        sources = first[np.searchsorted(lacking, groups[rows])]
        cells = chain.values[sources[:, None], self.columns]
        known = chain.known[rows[:, None], self.columns]
        chain.write(rows, self.columns, np.where(np.isnan(known), cells, known))

    def donate(
        self,
        chain: Chain,
        model: DonorModel,
        features: np.ndarray,
        places: np.ndarray,
        rows: np.ndarray,
        rng: np.random.Generator,
        log_weight: LogWeight | None = None,
    ) -> None:
        """Draw the chain's `rows`, which lie at these `places` among the features.

        A row takes the first candidate that the rules admit, or else keeps its value. With a
        `log_weight` it picks among many and its present value, which leaves the weighted
        distribution as it is (Andrieu, Doucet and Holenstein 2010).
        """
        columns, width, keys = self.columns, chain.values.shape[1], chain.table.keys
        is_ruled = chain.constraints.restricts(columns)
        for heights in _HEIGHTS if log_weight is None else [[0] * _CANDIDATES]:
            seed, size = int(rng.integers(2**62)), max(_CELLS_AT_ONCE // (len(heights) * width), 1)
            is_done = np.ones(len(rows), bool)
            for piece in (slice(start, start + size) for start in range(0, len(rows), size)):
                own = rows[piece]
                uniforms = core().donors.keyed_uniforms(keys[own], seed, 2 * len(heights) + 1)
                cells = model.propose(features, places[piece], heights, uniforms[1:])
                if self.anchor is not None:
                    lowest = chain.design.layout.part(columns[0]).lowest  # type: ignore[union-attr]
                    cells = np.maximum(cells + self.anchor(chain.values[own])[:, None], lowest)
                if is_ruled or log_weight is not None:
                    cells, is_done[piece] = self._choose(chain, own, cells, uniforms[0], log_weight)
                chain.write(own, columns, cells[0])
            rows, places = rows[~is_done], places[~is_done]
            if not len(rows):
                return

    def _choose(
        self,
        chain: Chain,
        rows: np.ndarray,
        cells: np.ndarray,
        uniforms: np.ndarray,
        log_weight: LogWeight | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One candidate for each row, and whether that is a new one."""
        cells = np.concatenate([cells, chain.values[rows[:, None], self.columns][None]])
        repeated = np.tile(rows, len(cells))
        trial, known = chain.values[repeated], chain.known[repeated]
        trial[:, self.columns] = cells.reshape(len(trial), -1)
        is_fine = chain.constraints.admits(self.columns, trial, known).reshape(len(cells), -1)
        is_fine[-1] |= ~is_fine.any(axis=0)
        chosen = is_fine.argmax(axis=0)
        if log_weight is not None:
            logs = log_weight(repeated, chain.rules.concluded(trial, known)).reshape(is_fine.shape)
            logs = np.where(is_fine, np.nan_to_num(logs, nan=-1e300), -np.inf)
            totals = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
            chosen = (totals < uniforms * totals[-1]).sum(axis=0)
        return cells[chosen, np.arange(len(rows))][None], chosen < len(cells) - 1


def donor_weights(chain: Chain, donors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bootstrap of the donors, a little wider than usual.

    The usual one gives the mean of a leaf of m donors only 1 - 2 / m of its variance, and the
    donors' errors are too small by about half as much again. A leaf has about sqrt(n) donors.
    """
    return chain.bootstrap(rng, donors, max(1 - 3 / math.sqrt(len(donors)), 0.6))
