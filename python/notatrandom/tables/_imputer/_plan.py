"""What draws each column, decided at fit, and what every completed table must then satisfy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..._base.errors import InputError
from .._rules import Expression, Rules, reconcile
from ._couplings import find_couplings
from ._design import Design
from ._ensemble import Ensemble
from ._identities import Combination, Indicators, find_combinations, find_indicators
from ._layout import CategoryColumn, Layout
from ._pools import spikes_among
from ._regressions import ColumnRegression, Evidence

DONORS, MODEL = "donors", "model"
_FEWEST_DONORS = 20
_MOST_COLUMNS = 500  # as each is drawn from all the others in turn
_DONORS_PER_LEVEL = 15
_FEWEST_FOR_REGRESSION = 10
_MOST_SEARCHED_CELLS = 500_000
_SELECTION_REPORT = ["scale", "rho", "std_error", "instrument_strength"]


@dataclass(frozen=True, eq=False)
class Plan:
    """Columns are named by their positions. Those that nothing here names come from the mixture."""

    rules: Rules
    design: Design
    from_donors: list[int] = field(default_factory=list)
    blocks: list[Indicators] = field(default_factory=list)
    identities: list[Combination] = field(default_factory=list)
    anchors: dict[int, Combination] = field(default_factory=dict)
    couplings: list[list[int]] = field(default_factory=list)
    regressions: dict[int, ColumnRegression] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        draws: str,
        rules: Rules,
        layout: Layout,
        ensemble: Ensemble,
        known: np.ndarray,
        ordered: list[int],
        n_threads: int,
    ) -> tuple["Plan", pd.DataFrame]:
        """The plan for some training rows, and a table of its selection models."""
        special = [
            d for d in layout.places if d in rules.instruments or _is_censored(d, rules, known)
        ]
        weights, known = survey_weights(rules, known), screened(known, layout, special)
        flagged = [*rules.instruments, *(d for d in rules.applies if _tells(d, rules, known))]
        plan = cls(rules, Design(layout, len(known), ordered, [], [], sorted(set(flagged))))
        _check_selected(rules, layout, known)
        if draws == DONORS or (draws != MODEL and len(layout.parts) <= _MOST_COLUMNS):
            plan = plan._with_relations(ensemble, known, special, n_threads)
            known = plan.deduce(known)
            drawn = [d for d in plan.drawn if d not in special]
            wanted = [d for d in drawn if plan._has_donors(d, known, draws)]
            together = set(rules.cluster_values).union(*(block.members for block in plan.blocks))
            categories = {layout.places[j] for j in layout.categories}
            couplings = find_couplings(known, sorted(set(wanted) - together), categories)
            plan = replace(plan, from_donors=wanted, couplings=couplings)
        return plan._with_regressions(ensemble, known, weights, special, n_threads)

    @property
    def layout(self) -> Layout:
        return self.design.layout

    @cached_property
    def drawn(self) -> list[int]:
        """The columns that are neither computed nor left as they are."""
        results = [identity.result for identity in self.identities]
        others = {self.rules.clusters, *self.rules.derived, *results}
        return [d for d in self.layout.places if d not in others]

    def _has_donors(self, d: int, known: np.ndarray, draws: str) -> bool:
        n_known = int((~np.isnan(known[:, d])).sum())
        part = self.layout.parts[self.design.part_of[d]]
        is_bound = d in self.rules.cluster_values or any(d in b.members for b in self.blocks)
        if draws == DONORS or is_bound:
            return n_known > 1
        if isinstance(part, CategoryColumn) and part.summarised:
            return n_known >= _DONORS_PER_LEVEL * len(part.shares)
        return n_known >= _FEWEST_DONORS

    def _with_relations(
        self, ensemble: Ensemble, known: np.ndarray, special: list[int], n_threads: int
    ) -> "Plan":
        layout, rules = self.layout, self.rules
        others = {rules.clusters, *special}
        categories = {layout.places[j]: part for j, part in layout.categories.items()}
        binary = [d for d, part in categories.items() if len(part.shares) == 2 and d not in others]
        flags = [d for d in binary if categories[d].origin == 0 and d not in rules.sources]
        blocks = []
        for shared in (False, True):
            alike = [d for d in flags if (d in rules.cluster_values) == shared]
            blocks += find_indicators(known, alike)
        others.update(*(block.members for block in blocks))
        places = [
            d for d in layout.places if d not in others and (d in binary or d not in categories)
        ]
        sample = known[:: 1 + known.size // _MOST_SEARCHED_CELLS]
        filled = ensemble.fill(layout, sample, n_threads, binary)
        identities, near = find_combinations(sample, filled, places, rules.derived)

        anchors, differences, covered = {}, [], set()
        for relation in near:
            d, difference = relation.result, known[:, relation.result] - relation(known)
            is_ruled = any(e in rules.sources for e in relation.members)
            if d in categories or is_ruled or _has_own_spikes(known[:, d], difference):
                continue
            anchors[d] = relation
            if d not in covered:
                differences.append((relation, np.nanmean(difference), np.nanstd(difference)))
                covered.update(relation.members)
        design = replace(self.design, differences=differences)
        return replace(self, design=design, blocks=blocks, identities=identities, anchors=anchors)

    def _with_regressions(
        self,
        ensemble: Ensemble,
        known: np.ndarray,
        weights: np.ndarray,
        special: list[int],
        n_threads: int,
    ) -> tuple["Plan", pd.DataFrame]:
        regressions, report = {}, {}
        for d in special:
            evidence = self.evidence(d, ensemble, known, n_threads)
            usable = self.design.without({*self.hidden(d), *self.rules.instruments.get(d, ())})
            regression, maximum = ColumnRegression.fit(d, self.design, usable, evidence, weights)
            regressions[d] = regression
            if d in self.rules.instruments:
                label, problem = (
                    self.rules.columns.labels[d],
                    regression.selection(evidence, weights),
                )
                strength = problem.warn_of_doubts(maximum, repr(label), "not_at_random")
                scale = (
                    "probit" if regression.is_binary else "log" if regression.logged else "linear"
                )
                report[label] = scale, *problem.rho_with_error(maximum), strength
        logged = [d for d, regression in regressions.items() if regression.logged]
        plan = replace(self, regressions=regressions, design=replace(self.design, logged=logged))
        return plan, selection_report(report)

    def evidence(self, d: int, ensemble: Ensemble, known: np.ndarray, n_threads: int) -> Evidence:
        """The rows for a regression of column d, with the others filled without its help."""
        hidden = known.copy()
        hidden[:, [d, *self.rules.dependants(d)]] = np.nan
        values = np.where(np.isnan(known), ensemble.fill(self.layout, hidden, n_threads), known)
        reconcile(self.rules, values, known)
        values = self.rules.concluded(values, known)
        return Evidence(self.rules, self.design.matrix(values, known, {}), values, known)

    def methods(self) -> pd.Series:
        rules, columns = self.rules, self.rules.columns
        names = ["nothing" if np.isnan(value) else "constant" for value in self.layout.constants]
        for method, chosen in {
            MODEL: self.layout.places,
            DONORS: self.from_donors,
            "censored regression": self.regressions,
            "selection model": rules.instruments,
            "identity": [identity.result for identity in self.identities],
            "derived": rules.derived,
            "carried": rules.passed,
        }.items():
            for d in chosen:
                names[d] = method
        return pd.Series(names, pd.Index(columns.labels, tupleize_cols=False), name="draws")

    def deduce(self, known: np.ndarray) -> np.ndarray:
        """The rows with the cells that the identities and the blocks of indicators settle."""
        known = known.copy() if self.blocks or self.identities else known
        for block in self.blocks:
            block.deduce(known)
        for identity in [*self.identities, *self.identities[-2::-1]]:
            identity.deduce(known, self._ranges)
        return known

    def fill(self, ensemble: Ensemble, known: np.ndarray, n_threads: int) -> np.ndarray:
        """The rows with each gap's mean or mode."""
        known, flags = self.deduce(known), [d for block in self.blocks for d in block.members]
        values = ensemble.fill(self.layout, known, n_threads, flags)
        for d, regression in self.regressions.items():
            if len(rows := np.flatnonzero(np.isnan(known[:, d]))):
                evidence = self.evidence(d, ensemble, screened(known, self.layout, [d]), n_threads)
                values[rows, d] = regression.fill(evidence, rows)
        self.settle(values, known)
        return self.rules.concluded(values, known)

    def settle(
        self,
        values: np.ndarray,
        known: np.ndarray,
        *,
        lots: np.ndarray | None = None,
        held: Sequence[int] = (),
    ) -> None:
        """Make filled `values` valid, moving the `held` columns last.

        Draws come with a random lot for each row. Without lots the values are means and chances.
        """
        self.rules.unify(values, known, average=lots is None)
        self._confine(values, known)
        for block in self.blocks:
            chances = values[:, block.members]
            if lots is not None:
                turns = (lots[:, None] + np.arange(chances.shape[1]) / chances.shape[1]) % 1
                chances = chances + (chances - 0.5) * np.isin(block.members, held) + 1e-6 * turns
            block.choose(values, known, chances)
        self.balance(values, known, held)
        reconcile(self.rules, values, known)
        self._confine(values, known, rounding=False)

    def balance(self, values: np.ndarray, known: np.ndarray, held: Sequence[int] = ()) -> None:
        """Make the identities exact. A cell that one has fixed stays, so that subtotals hold."""
        free = np.isnan(known)
        for identity in self.identities:
            movable = free.copy()
            movable[:, held] &= ~free[:, np.setdiff1d(identity.members, held)].any(axis=1)[:, None]
            identity.balance(values, movable, self._ranges)
            free[np.ix_(~movable[:, identity.result], identity.members)] = False
        for identity in self.identities:
            identity.compute(values, np.isnan(known[:, identity.result]), self._ranges)

    def _confine(self, values: np.ndarray, known: np.ndarray, *, rounding: bool = True) -> None:
        """Keep fills to their bounds, and whole numbers whole unless the bounds are too close."""
        for d in self.rules.bounds:
            gaps = np.isnan(known[:, d])
            low, high = self.rules.limits(d, self.rules.concluded(values[gaps], known[gaps]))
            cells = np.clip(values[gaps, d], low, high)
            if rounding and (unit := self._ranges[2, d]):
                whole = np.clip(np.rint(cells / unit), np.ceil(low / unit), np.floor(high / unit))
                cells = np.where(high - low >= unit, whole * unit + 0.0, cells)
            values[gaps, d] = cells
        for j, part in self.layout.numbers.items():
            if rounding and (d := self.layout.places[j]) not in self.rules.bounds:
                values[:, d] = np.where(
                    np.isnan(known[:, d]), part.rounded(values[:, d]), values[:, d]
                )

    @cached_property
    def _ranges(self) -> np.ndarray:
        """The lowest and highest fill and the unit of each column."""
        ranges = np.zeros((3, len(self.rules.columns)))
        for d, part in zip(self.layout.places, self.layout.parts, strict=True):
            if isinstance(part, CategoryColumn):
                ranges[:, d] = part.origin, part.origin + len(part.shares) - 1, 1
            else:
                ranges[:, d] = part.low, part.high, part.unit
        return ranges

    def hidden(self, d: int) -> set[int]:
        """The columns that must not predict column d, since they follow from it."""
        results = [identity.result for identity in self.identities if d in identity.terms]
        clusters = [] if self.rules.clusters is None else [self.rules.clusters]
        return {d, *self.rules.dependants(d), *results, *clusters}


def survey_weights(rules: Rules, known: np.ndarray) -> np.ndarray:
    if rules.weights is None:
        return np.ones(len(known))
    return np.maximum(known[:, rules.weights] / known[:, rules.weights].mean(), 1e-6)


def selection_report(rows: dict) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), list(rows), _SELECTION_REPORT)


def screened(known: np.ndarray, layout: Layout, kept: Collection[int]) -> np.ndarray:
    """A copy without the gross errors among numbers, but for columns whose gaps have a meaning."""
    known = known.copy()
    for j, part in layout.numbers.items():
        if (d := layout.places[j]) not in kept:
            known[:, d] = part.screened(known[:, d])
    return known


def _tells(d: int, rules: Rules, known: np.ndarray) -> bool:
    """Whether a gap in column d is evidence that it does not apply.

    It is none where a survey always skips the column if the condition goes unanswered.
    """
    undecided = np.isnan(rules.applies[d](known))
    return 10 * np.count_nonzero(~np.isnan(known[undecided, d])) > undecided.sum()


def _is_censored(d: int, rules: Rules, known: np.ndarray) -> bool:
    """Whether most known cells are not plainly within the bounds, which then explain the gaps."""
    if d not in rules.bounds:
        return False
    rows = known[~np.isnan(known[:, d])]
    low, high = (end(rows) if isinstance(end, Expression) else end for end in rules.bounds[d])
    is_outside, is_inside = (
        (rows[:, d] < low) | (rows[:, d] > high),
        (rows[:, d] >= low) & (rows[:, d] <= high),
    )
    is_unbounded = not (is_outside | is_inside).any()
    n_inside = np.count_nonzero((rows[:, d] > low) & (rows[:, d] < high))
    return is_unbounded or (is_outside.sum() > n_inside and len(rows) >= _FEWEST_FOR_REGRESSION)


def _has_own_spikes(cells: np.ndarray, differences: np.ndarray) -> bool:
    """Whether a near-copy has values in common that its differences would smear."""
    both = ~np.isnan(differences)
    distinct, counts = np.unique(cells[both], return_counts=True)
    spikes = distinct[spikes_among(counts)]
    return any(np.ptp(differences[both & (cells == spike)]) > 0 for spike in spikes)


def _check_selected(rules: Rules, layout: Layout, known: np.ndarray) -> None:
    for d in rules.instruments:
        start = f"`not_at_random=` names {rules.columns.labels[d]!r}, "
        part = layout.parts[layout.places.index(d)] if d in layout.places else None
        if part is None or (isinstance(part, CategoryColumn) and len(part.shares) > 2):
            raise InputError(
                (f"{start}but a selection model needs a column of numbers or of two levels."),
                ("For a category, use `shift=`."),
            )
        n_known = np.count_nonzero(~np.isnan(known[:, d]))
        n_gaps = np.count_nonzero(np.isnan(known[:, d]) & rules.applicable(d, known))
        if min(n_known, n_gaps) < _FEWEST_FOR_REGRESSION:
            raise InputError(
                (f"{start}which has {n_known:,} known cells and {n_gaps:,} gaps."),
                f"A selection model needs at least {_FEWEST_FOR_REGRESSION} of each.",
            )
