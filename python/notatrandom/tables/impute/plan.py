"""Which method draws each column. It is decided at fit, and `draws_` is read off the methods."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._persist import lasting_state
from ..._stats.detection import DetectionModel
from ..constraints import Combination, Constraints, Rules, find_combinations, find_indicators
from ..constraints.reconcile import reconcile
from .chain import Chain, Method, Table
from .couplings import find_couplings
from .design import Design
from .encoding import CategoryColumn, NumberColumn, point_masses
from .ensemble import Ensemble
from .formula import Formula
from .layout import Layout
from .methods.censored import Censored, is_censored
from .methods.compatible import Analysis, Compatible
from .methods.derived import Derived
from .methods.detection import Undetected
from .methods.donors import Donors
from .methods.normal import Normal
from .methods.selection import Selection, check_selected
from .methods.self_masked import SelfMasked
from .methods.visits import VisitDonors, VisitMeans, Visits

DRAWS = ("auto", "donors", "model")
_FEWEST_DONORS = 20
_MOST_COLUMNS = 500  # as each is drawn from all the others in turn
_DONORS_PER_LEVEL = 15
_MOST_SEARCHED_CELLS = 500_000
_MOST_ARMS = 8
_PROPORTIONAL = 0.3  # a rank correlation
# A model's predictors are filled without its column. Models share that work in so many folds.
_N_FOLDS = 4
_SELECTION_REPORT = ["scale", "rho", "std_error", "instrument_strength"]


@dataclass(frozen=True, eq=False)
class Plan:
    """Columns are named by their positions. Those that nothing here names come from the mixture.

    `models` were fitted to their columns, and give their single fills too. `normal_visits` are the
    columns `from_donors` that the normal model of visits draws instead. If `detection` has very
    many columns, only some of them are in the layout.
    """

    constraints: Constraints
    design: Design
    from_donors: list[int] = field(default_factory=list)
    anchors: dict[int, Combination] = field(default_factory=dict)
    couplings: list[list[int]] = field(default_factory=list)
    normal_visits: list[int] = field(default_factory=list)
    models: list[Censored | Selection | SelfMasked] = field(default_factory=list)
    analysis: Analysis | None = None
    detection: DetectionModel | None = None
    visit_means: VisitMeans | None = None

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)

    @classmethod
    def of(
        cls,
        draws: str,
        rules: Rules,
        layout: Layout,
        ensemble: Ensemble,
        known: np.ndarray,
        ordered: list[int],
        analysis: Analysis | None,
        detection: DetectionModel | None,
        n_threads: int,
    ) -> tuple["Plan", pd.DataFrame]:
        """The plan for some training rows, and a table of its selection models."""
        for d in rules.instruments:
            check_selected(d, rules, layout, known, ordered)
        modelled = [
            d for d in layout.places if d in rules.instruments or is_censored(d, rules, known)
        ]
        flagged = {*rules.instruments, *(d for d in rules.applies if _tells(d, rules, known))}
        arms = _arm_levels(rules, layout, known)
        design = Design(layout, len(known), ordered, [], [], sorted(flagged), arms)
        constraints = Constraints(rules, layout.ranges(), [], [])
        plan = cls(constraints, design, analysis=analysis, detection=detection)
        taken = [*modelled, *plan.modelled]
        known = screened(known, layout, taken)
        is_asked = draws == "donors" or analysis is not None or rules.visit is not None
        if draws != "model" and (is_asked or len(layout.parts) <= _MOST_COLUMNS):
            plan = plan._with_relations(plan.table(ensemble, known, n_threads), taken)
            known = plan.constraints.deduce(known)
            wanted = sorted(set(plan.drawn).difference(taken))
            wanted = [d for d in wanted if plan.has_donors(d, known, always=draws == "donors")]
            plan = plan._with_donors(wanted, known)
        table, report = plan.table(ensemble, known, n_threads), {}
        models = list[Censored | Selection | SelfMasked]()
        for fold in (modelled[k::_N_FOLDS] for k in range(min(len(modelled), _N_FOLDS))):
            chain = _filled_without(table, *fold)
            for d in fold:
                if d not in rules.instruments:
                    models.append(Censored.fit(chain, d, plan.hidden(d)))
                elif rules.instruments[d]:
                    model, report[d] = Selection.fit(chain, d, plan.hidden(d))
                    models.append(model)
                else:
                    models.append(SelfMasked.fit(table, d, plan.hidden(d)))
        models.sort(key=lambda model: model.column)
        design = replace(plan.design, logged=[model.column for model in models if model.logged])
        labels = [rules.columns.labels[d] for d in sorted(report)]
        frame = pd.DataFrame([report[d] for d in sorted(report)], labels, _SELECTION_REPORT)
        return replace(plan, models=models, design=design), frame

    @property
    def rules(self) -> Rules:
        return self.constraints.rules

    @property
    def layout(self) -> Layout:
        return self.design.layout

    @cached_property
    def drawn(self) -> list[int]:
        """The columns that are neither computed nor left as they are."""
        results = (identity.result for identity in self.constraints.identities)
        others = {*self.rules.passed, *self.rules.derived, *results}
        return [d for d in self.layout.places if d not in others]

    @cached_property
    def n_levels(self) -> np.ndarray:
        """For each column; infinite for numbers."""
        return np.where((counts := self.rules.columns.n_levels) > 0, counts, np.inf)

    @property
    def modelled(self) -> list[int]:
        return [*self.undetected, *(d for model in self.models for d in model.columns)]

    @cached_property
    def undetected(self) -> list[int]:
        return [] if self.detection is None else self.detection.scale.columns.tolist()

    def table(
        self, ensemble: Ensemble, known: np.ndarray, n_threads: int, counted: Any = True
    ) -> Table:
        """Only the `counted` rows tell of their clusters."""
        counted = np.broadcast_to(counted, len(known))
        weights = survey_weights(self.rules, known) * counted
        context = self.layout.context(known, self.rules.groups(known), counted)
        return Table(self.design, self.constraints, ensemble, known, weights, context, n_threads)

    def is_open(self, known: np.ndarray) -> np.ndarray:
        """The rows that have something to draw."""
        cells = np.hstack([self.layout.cells(known), known[:, self.undetected]])
        return np.isnan(cells).any(axis=1)

    @cached_property
    def blocked(self) -> dict[int, list[int]]:
        """For each column in a block of indicators, all the block's members."""
        return {d: block.members for block in self.constraints.blocks for d in block.members}

    @cached_property
    def by_visit(self) -> list[int]:
        """The columns from donors that vary between a subject's visits."""
        others = {self.rules.visit, *self.rules.cluster_level, *self.blocked}
        return [] if self.rules.visit is None else [d for d in self.from_donors if d not in others]

    @property
    def numbers_by_visit(self) -> list[int]:
        """Those of them that the normal model of visits can draw."""
        numbers = (d for d in self.by_visit if isinstance(self.layout.part(d), NumberColumn))
        return [d for d in numbers if d not in self.rules.applies]

    def hidden(self, *columns: int) -> set[int]:
        """The columns that must not predict these."""
        return self.constraints.following(*columns) | set(self.rules.clusters)

    def has_donors(self, d: int, known: np.ndarray, *, always: bool) -> bool:
        part = self.layout.part(d)
        n_known = int((~np.isnan(part.screened(known[:, d]))).sum())
        if always or d in self.rules.cluster_level or d in self.blocked:
            return n_known > 1
        if isinstance(part, CategoryColumn) and part.summarised:
            return n_known >= _DONORS_PER_LEVEL * len(part.shares)
        return n_known >= _FEWEST_DONORS

    def for_rows(self, known: np.ndarray, *, always: bool) -> "Plan":
        """For an imputer without its rows: donors only where these rows have enough."""

        def count(columns: list[int]) -> int:
            return int((~np.isnan(known[:, columns]).any(axis=1)).sum())

        scarce = {d for d, members in self.blocked.items() if count(members) < 2}
        kept = [d for d in self.from_donors if d not in scarce]
        kept = [d for d in kept if self.has_donors(d, known, always=always)]
        return replace(
            self,
            from_donors=kept,
            anchors={d: a for d, a in self.anchors.items() if count(a.members) >= _FEWEST_DONORS},
            couplings=[group for group in self.couplings if set(group) <= set(kept)],
            normal_visits=[d for d in self.normal_visits if d in kept],
        )

    @cached_property
    def methods(self) -> list[Method]:
        return self.methods_given(())

    def methods_given(self, arms: Sequence[int]) -> list[Method]:
        """The steps of one cycle. The model of visits always takes in the `arms`."""
        steps: list[Method] = [Undetected(self.detection)] if self.detection else []
        steps += self._coupled()
        if self.normal_visits:
            steps.append(Visits(self.normal_visits, self.hidden(*self.normal_visits), arms))
        formula = self.analysis and Formula(self.analysis.text, self.rules.columns)
        for donors in self._donors():
            d, step = donors.columns[0], None
            if d in self.by_visit:
                steps.append(VisitDonors(replace(donors, anchor=None)))
                continue
            if self.analysis and formula and d not in self.rules.cluster_level:
                step = Compatible.wrapping(donors, self.analysis, formula, self.constraints)
            steps.append(step or donors)
        steps += self.models
        if others := sorted(set(self.drawn).difference(self.from_donors, self.modelled)):
            steps.append(Normal(others))
        if members := {d for identity in self.constraints.identities for d in identity.members}:
            steps.append(Derived(sorted(members)))
        return steps

    def _donors(self) -> Iterator[Donors]:
        name = "multilevel donors" if self.rules.clusters else "donors"
        for d in self.from_donors:
            columns = self.blocked.get(d, [d])
            if d == columns[0] and d not in self.normal_visits:
                yield Donors(columns, self.hidden(*columns), self.anchors.get(d), name=name)

    def _coupled(self) -> Iterator[Donors]:
        """In rows that lack a whole coupled group, each member is drawn without the later ones."""
        for group in self.couplings:
            for k, d in enumerate(group):
                anchor = self.anchors.get(d)
                anchor = anchor if anchor and set(group[k:]).isdisjoint(anchor.terms) else None
                yield Donors([d], self.hidden(*group[k:]), anchor, group)

    @cached_property
    def names(self) -> pd.Series:
        """The name of the last method to draw each column."""
        rules = self.rules
        names = np.where(np.isnan(self.layout.constants), "nothing", "constant").astype(object)
        for method in (method for method in self.methods if not isinstance(method, Derived)):
            names[method.columns] = method.name
        names[[identity.result for identity in self.constraints.identities]] = Derived.name
        names[list(rules.derived)], names[rules.passed] = "derived", "carried"
        index = pd.Index(rules.columns.labels, tupleize_cols=False)
        return pd.Series(list(names), index, name="draws")

    def fill(self, table: Table) -> np.ndarray:
        """The table's rows with each missing value's mean or mode."""
        given = known = table.known
        layout, n_threads = self.layout, table.n_threads
        if self.detection is not None:
            given, cells = known.copy(), known[:, self.undetected]
            fills = self.detection.fill(known, n_threads)
            given[:, self.undetected] = np.where(np.isnan(cells), fills, cells)
        values = table.ensemble.fill(layout, given, table.context, n_threads, self.blocked)
        if self.visit_means is not None:
            self.visit_means.fill(table, values)
        for fold in (self.models[k::_N_FOLDS] for k in range(_N_FOLDS)):
            if not table.is_open[columns := [model.column for model in fold]].any():
                continue
            clean = replace(table, known=screened(known, layout, columns))
            chain = _filled_without(clean, *columns)
            for model in (model for model in fold if table.is_open[model.column]):
                model.fill(chain)
            values[:, columns] = chain.values[:, columns]
        self.constraints.enforce(values, known)
        return self.rules.concluded(values, known)

    def _with_donors(self, wanted: list[int], known: np.ndarray) -> "Plan":
        plan = replace(self, from_donors=wanted)
        normal = [d for d in plan.numbers_by_visit if _is_near_normal(d, self.layout, known)]
        apart = {*self.rules.cluster_level, *plan.by_visit, *self.blocked}
        if self.analysis is not None:
            apart |= Formula(self.analysis.text, self.rules.columns).inputs
        categories = {self.layout.places[j] for j in self.layout.categories}
        couplings = find_couplings(known, sorted(set(wanted) - apart), categories)
        return replace(plan, couplings=couplings, normal_visits=normal)

    def _with_relations(self, table: Table, modelled: list[int]) -> "Plan":
        known = table.known
        layout, rules, others = self.layout, self.rules, {*modelled, self.rules.visit}
        categories = {layout.places[j]: part for j, part in layout.categories.items()}
        binary = [d for d, part in categories.items() if len(part.shares) == 2 and d not in others]
        flags = [d for d in binary if categories[d].origin == 0 and d not in rules.sources]
        blocks = []
        for level in sorted({rules.cluster_level.get(d, -1) for d in flags}):
            blocks += find_indicators(
                known, [d for d in flags if rules.cluster_level.get(d, -1) == level]
            )
        others.update(*(block.members for block in blocks))
        places = [
            d for d in layout.places if d not in others and (d in binary or d not in categories)
        ]
        sample = slice(None, None, 1 + known.size // _MOST_SEARCHED_CELLS)
        context = table.context[sample]
        filled = table.ensemble.fill(layout, known[sample], context, table.n_threads, binary)
        identities, near = find_combinations(known, filled, places, rules.derived)

        anchors, differences, covered = {}, [], set()
        for relation in near:
            d, difference = relation.result, known[:, relation.result] - relation(known)
            is_ruled = any(e in rules.sources for e in relation.members)
            if d in categories or is_ruled or _has_own_masses(known[:, d], difference):
                continue
            if _is_proportional(relation(known), difference):
                continue
            anchors[d] = relation
            if d not in covered:
                differences.append((relation, np.nanmean(difference), np.nanstd(difference)))
                covered.update(relation.members)
        constraints = replace(self.constraints, blocks=blocks, identities=identities)
        design = replace(self.design, differences=differences)
        return replace(self, constraints=constraints, design=design, anchors=anchors)


def survey_weights(rules: Rules, known: np.ndarray) -> np.ndarray:
    """With a mean of 1. A row that has none gets that."""
    if rules.weights is None or not (known[:, rules.weights] > 0).any():
        return np.ones(len(known))
    weights = known[:, rules.weights] / np.nanmean(known[:, rules.weights])
    return np.maximum(np.nan_to_num(weights, nan=1.0), 1e-6)


def screened(known: np.ndarray, layout: Layout, kept: Collection[int]) -> np.ndarray:
    """A copy without the gross errors among numbers, except in the `kept` columns."""
    facts, known = layout.facts, known.copy()
    is_screened = ~facts.is_category & ~np.isin(facts.places, list(kept))
    cells = known[:, facts.places[is_screened]]
    lows, highs = facts.trusted_lows[is_screened], facts.trusted_highs[is_screened]
    known[:, facts.places[is_screened]] = np.where((cells < lows) | (cells > highs), np.nan, cells)
    return known


def _filled_without(table: Table, *columns: int) -> Chain:
    """The rows with single fills to which these columns have contributed nothing."""
    known, hidden = table.known, table.known.copy()
    hidden[:, [*columns, *table.constraints.rules.dependants(*columns)]] = np.nan
    fills = table.ensemble.fill(table.design.layout, hidden, table.context, table.n_threads)
    values = np.where(np.isnan(known), fills, known)
    reconcile(table.constraints.rules, values, known)
    return Chain(table, values)


def _tells(d: int, rules: Rules, known: np.ndarray) -> bool:
    """Whether a missing cell in column d is evidence that it does not apply.

    It is none where a survey always skips the column if the condition goes unanswered.
    """
    undecided = np.isnan(rules.conditions[d](known))
    return 10 * np.count_nonzero(~np.isnan(known[undecided, d])) > undecided.sum()


def _is_near_normal(d: int, layout: Layout, known: np.ndarray) -> bool:
    """Whether a normal model would keep the column's shape: it has no skew and no large mass."""
    if layout.part_of[d] in layout.skewed:
        return False
    counts = np.unique(known[~np.isnan(known[:, d]), d], return_counts=True)[1]
    return bool(counts[point_masses(counts)].sum() < 0.1 * counts.sum())


def _is_proportional(level: np.ndarray, difference: np.ndarray) -> bool:
    """Whether the difference grows with the level. A large row's would then ruin a small row."""
    pairs = pd.DataFrame({"level": abs(level), "size": abs(difference - np.nanmedian(difference))})
    return bool(pairs.corr("spearman").iloc[0, 1] > _PROPORTIONAL)


def _arm_levels(rules: Rules, layout: Layout, known: np.ndarray) -> dict[int, np.ndarray]:
    """The values of the subjects' numbers that have only a few, and so may label a trial's arms."""
    numbers = {layout.places[j] for j in layout.numbers if rules.visit is not None}
    cells = {d: known[:, d] for d in rules.cluster_level if d in numbers}
    levels = {d: np.unique(own[~np.isnan(own)]) for d, own in cells.items()}
    return {d: values for d, values in levels.items() if len(values) <= _MOST_ARMS}


def _has_own_masses(cells: np.ndarray, differences: np.ndarray) -> bool:
    """Whether a near-copy has common values that its differences would smear."""
    both = ~np.isnan(differences)
    distinct, counts = np.unique(cells[both], return_counts=True)
    masses = distinct[point_masses(counts)]
    return any(np.ptp(differences[both & (cells == mass)]) > 0 for mass in masses)
