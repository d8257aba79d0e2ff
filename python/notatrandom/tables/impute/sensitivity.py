"""Departures from missing at random: shifts, factors, and reference-based draws after dropout."""

import datetime
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..._base.checks import check_choice
from ..._base.errors import InputError, InputTypeError
from ..._base.native import core
from ..._base.warnings import DataWarning, warn
from ..._data import as_table, column_position, listed
from ..constraints import Expression
from .encoding import CategoryColumn
from .layout import Rows
from .longitudinal import visit_times
from .plan import Plan
from .sampler import Draw, Sampler

STRATEGIES = ("at_random", "jump_to_reference", "copy_reference", "copy_increments")

# One number for each row, or the means to compute them from the completed rows.
Amounts = np.ndarray | Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Shifts:
    """By part: the factors on numbers, what is then added to them, and what to log odds."""

    factors: dict[int, Amounts] = field(default_factory=dict)
    amounts: dict[int, Amounts] = field(default_factory=dict)
    tilts: dict[int, list[Amounts]] = field(default_factory=dict)

    @classmethod
    def of(cls, shift: Any, factor: Any, plan: Plan, index: pd.Index) -> "Shifts":
        """`index` labels the rows."""
        columns, layout, shifts = plan.rules.columns, plan.layout, cls()
        for setting, given in {"shift": shift, "factor": factor}.items():
            if given is not None and not isinstance(given, Mapping | pd.Series):
                example = {"income": -500 if setting == "shift" else 0.8}
                raise InputTypeError(f"`{setting}` must map columns to amounts, as in {example}.")
            for label, amount in ({} if given is None else given).items():
                j = drawn_part(setting, label, plan)
                part, source = layout.parts[j], f"The {setting} of column {label!r}"
                if not isinstance(part, CategoryColumn):
                    by_part = shifts.amounts if setting == "shift" else shifts.factors
                    by_part[j] = _amounts(amount, source, plan, index)
                elif setting == "factor":
                    raise InputError(
                        f"Column {label!r} is a category, so it takes no factor.",
                        "Give changes in its log odds in `shift=`.",
                    )
                else:
                    levels = columns.levels[layout.places[j]] or [part.origin, part.origin + 1]
                    by_level = _by_level(amount, levels, label)
                    shifts.tilts[j] = [_amounts(each, source, plan, index) for each in by_level]
        return shifts

    def by_arm(self, other: "Shifts", arms: np.ndarray) -> "Shifts":
        """These in the rows of the first mask, and like `other` shifts in those of the second."""

        def joined(first: Amounts, second: Amounts, neutral: float) -> Amounts:
            return lambda values: np.select(
                list(arms), [_by_row(each, values, neutral) for each in (first, second)], neutral
            )

        return Shifts(
            {j: joined(own, other.factors[j], 1.0) for j, own in self.factors.items()},
            {j: joined(own, other.amounts[j], 0.0) for j, own in self.amounts.items()},
            {
                j: list(map(joined, own, other.tilts[j], [0.0] * len(own)))
                for j, own in self.tilts.items()
            },
        )

    @property
    def parts(self) -> list[int]:
        return sorted({*self.factors, *self.amounts, *self.tilts})

    def log_odds(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """Rows x levels for each tilted part."""
        return {
            j: np.column_stack([_by_row(amounts, values, 0.0) for amounts in by_level])
            for j, by_level in self.tilts.items()
        }

    def moved(self, j: int, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Numbers of part j after their factor and their shift."""
        if j in self.factors:
            cells = cells * _by_row(self.factors[j], values, 1.0)
        return cells + _by_row(self.amounts[j], values, 0.0) if j in self.amounts else cells


@dataclass(frozen=True)
class Dropout:
    """What happens after a subject's last known visit. `reference` has that arm's codes.

    With no `strategy`, dropout is at random and each column keeps its own method.
    """

    strategy: str = ""
    reference: dict[int, float] = field(default_factory=dict)
    carry_shift: bool = False

    @classmethod
    def of(cls, after_dropout: Any, reference: Any, carry_shift: bool, plan: Plan) -> "Dropout":
        rules, strategy = plan.rules, "at_random" if after_dropout is None else after_dropout
        if check_choice("after_dropout", strategy, STRATEGIES) == "at_random":
            if after_dropout is None and reference is not None:
                raise InputError(
                    "`reference=` needs `after_dropout=`.", f"Choose from {STRATEGIES}."
                )
            if not carry_shift:
                return cls(strategy) if after_dropout and rules.visit is not None else cls()
        setting = "carry_shift" if strategy == "at_random" else "after_dropout"
        if rules.visit is None:
            raise InputError(
                f"`{setting}=` needs a table in long form, with a row for each subject and visit.",
                "Fit the imputer with `subject=` and `visit=`.",
            )
        if visit_times(rules, plan.design.ordered) is None:
            raise InputError(
                f"`{setting}=` needs the visits' order, and "
                f"{rules.columns.labels[rules.visit]!r} is text.",
                "Give the visits as numbers, or as an ordered categorical.",
            )
        if strategy == "at_random":
            return cls(carry_shift=True)
        if not isinstance(reference, Mapping) or not reference:
            raise InputError(
                f"`after_dropout=` needs the reference arm, as in `reference={_ARM!r}`."
            )
        return cls(strategy, dict(_arm(*pair, plan) for pair in reference.items()), carry_shift)

    def applied_to(self, plan: Plan, known: np.ndarray) -> Plan:
        """The strategies are defined for the normal model, so that draws every number."""
        if self == Dropout():
            return plan
        numbers = plan.numbers_by_visit
        fixed = {*plan.rules.cluster_level, *numbers}
        others = [d for d in plan.drawn if d not in fixed and np.isnan(known[:, d]).any()]
        labels = listed([plan.rules.columns.labels[d] for d in others])
        is_departure = self.reference or self.carry_shift
        if is_departure and others and not np.isnan(known[:, numbers]).any():
            raise InputError(
                f"Reference-based draws and carried shifts need numbers that the model of visits "
                f"draws, and the columns {labels} are not.",
                "For a response that is computed from a measure, pass `derived=`.",
            )
        if others and self.reference:
            warn(
                f"`after_dropout=` applies to numbers. The columns {labels} stay at random.",
                DataWarning,
            )
        return replace(plan, normal_visits=numbers)


_ARM = {"arm": "placebo"}


def _arm(label: Hashable, level: Any, plan: Plan) -> tuple[int, float]:
    columns = plan.rules.columns
    d = column_position("reference", label, columns.labels)
    if d not in plan.rules.cluster_level or d not in plan.layout.part_of:
        raise InputError(
            f"`reference=` names {label!r}, which must differ between subjects and not within them."
        )
    codes: list[Any]
    if levels := columns.levels[d]:
        codes = [k for k, own in enumerate(levels) if own == level or str(own) == str(level)]
    else:
        low, high, _ = plan.constraints.ranges[:, d]
        number = pd.to_numeric(level, errors="coerce") if np.isscalar(level) else np.nan
        codes, levels = [number] * bool(low <= number <= high), [float(low), float(high)]
        if d in plan.design.arms:
            levels = plan.design.arms[d].tolist()
            codes = [value for value in levels if value == number]
    if not codes:
        raise InputError(f"`reference=` names {level!r}, and {label!r} holds {listed(levels)}.")
    return d, float(codes[0])


def completed(sampler: Sampler, draw: Draw, dropout: Dropout, shifts: Shifts) -> np.ndarray:
    """The rows of a draw after some departures, made to obey the constraints."""
    plan, known, layout = sampler.plan, sampler.known, sampler.plan.layout
    values = draw.values.copy()

    def uniforms(stream: int) -> np.ndarray:
        return core().donors.keyed_uniforms(sampler.keys, draw.seed + 1 + stream, 2)

    lots = uniforms(0)[0]
    plan.constraints.enforce(values, known, lots=lots)
    if not shifts.parts and not dropout.reference:
        return plan.rules.concluded(values, known)
    before, changes = plan.rules.concluded(values.copy(), known), np.zeros(values.shape)
    if dropout.reference and draw.visits is not None:
        changes = _reference_changes(sampler, draw, dropout, before)
    steps = np.zeros(values.shape)
    for j in filter(layout.numbers.__contains__, shifts.parts):
        cells = values[:, layout.places[j]] + changes[:, layout.places[j]]
        steps[:, layout.places[j]] = shifts.moved(j, cells, before) - cells
    if dropout.carry_shift and (model := draw.visits) is not None:
        whole = _on_chain(sampler, steps)
        cells, after = (model.rows, model.columns), model.is_after_dropout
        carried = model.units * model.carried(whole[cells] / model.units, after)
        whole[cells] = np.where(after, carried, whole[cells])
        steps = whole[sampler.parts[0][2]]
    changes = np.where(np.isnan(known), changes + steps, 0.0)
    held = np.flatnonzero(changes.any(axis=0)).tolist()
    for d in held:  # rounding at random keeps a shift of less than half a unit
        dither = plan.constraints.ranges[2, d] * (uniforms(1 + d)[0] - 0.5)
        values[:, d] += np.where(changes[:, d] != 0, changes[:, d] + dither, 0.0)
    for j, tilts in shifts.log_odds(before).items():
        held.append(d := layout.places[j])
        values[:, d] = _tilted(sampler, before, values[:, d], j, tilts, uniforms(1 + d))
    plan.constraints.enforce(values, known, lots=lots, held=held)
    return plan.rules.concluded(values, known)


def _on_chain(sampler: Sampler, given: np.ndarray) -> np.ndarray:
    """The call's rows at their places among all subjects and visits, with zeros elsewhere."""
    table, _, places = sampler.parts[0]
    whole = np.zeros((len(table.known), given.shape[1]))
    whole[places] = given
    return whole


def _reference_changes(
    sampler: Sampler, draw: Draw, dropout: Dropout, before: np.ndarray
) -> np.ndarray:
    plan, model, (table, _, places) = sampler.plan, draw.visits, sampler.parts[0]
    assert model is not None
    # A subject's other visits may not be in the call, and take the cells of one that is.
    subjects = table.groups[-1]
    sources = np.zeros(subjects.max() + 1, np.intp)
    sources[subjects[places]] = np.arange(len(places))
    own = before[sources[subjects]]
    own[places] = before
    arms, known = list(dropout.reference), np.zeros(own.shape)
    switched, known[:, plan.rules.dependants(*arms)] = own.copy(), np.nan
    switched[:, arms] = list(dropout.reference.values())
    change = plan.design.matrix(plan.rules.concluded(switched, known), table.known)
    change -= plan.design.matrix(own, table.known)
    whole = np.zeros(own.shape)
    whole[model.rows, model.columns] = model.offsets(dropout.strategy, change)
    is_amount = plan.constraints.ranges[0] >= 0
    return np.where(is_amount, np.fmax(whole[places], -before), whole[places])


def _tilted(
    sampler: Sampler,
    before: np.ndarray,
    cells: np.ndarray,
    j: int,
    tilts: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """Category j after a change to its log odds, which the factor mixture gives."""
    plan, layout, member = sampler.plan, sampler.plan.layout, sampler.ensemble.starter
    cells, warped = cells.copy(), member.recipe.warped
    d, origin = layout.places[j], layout.categories[j].origin
    context = layout.context(before, plan.rules.groups(before), np.ones(len(before), bool))
    for rows in layout.pieces(np.flatnonzero(np.isnan(sampler.known[:, d]))):
        others = before[rows]
        others[:, list(plan.constraints.following(d))] = np.nan
        coordinates = Rows(layout, layout.cells(others), context[rows]).coordinates(warped)
        shares = member.level_probabilities(layout, j, coordinates, 1)
        levels = (cells[rows] - origin).astype(np.intp)
        cells[rows] = origin + _retilted(levels, shares, tilts[rows], uniforms[:, rows])
    return cells


def row_labels(table: Any) -> pd.Index:
    return table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(as_table(table)))


def _retilted(
    levels: np.ndarray, shares: np.ndarray, tilts: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draws from `shares` made into draws from their tilt, with as few changes as can be."""
    shares = shares + 1e-300
    tilted = shares * np.exp(tilts - tilts.max(axis=1, keepdims=True))
    tilted /= tilted.sum(axis=1, keepdims=True)
    gains = np.maximum(tilted - shares, 0).cumsum(axis=1)
    others = (gains < uniforms[1, :, None] * gains[:, -1:]).sum(axis=1)
    stays = uniforms[0] < (tilted / shares)[np.arange(len(levels)), levels]
    return np.where(stays | (gains[:, -1] == 0), levels, others)


def _by_row(amounts: Amounts, values: np.ndarray, neutral: float) -> np.ndarray:
    return np.nan_to_num(amounts(values), nan=neutral) if callable(amounts) else amounts


def drawn_part(setting: str, label: Hashable, plan: Plan) -> int:
    rules = plan.rules
    part_of = {
        rules.columns.labels[d]: j
        for d, j in plan.layout.part_of.items()
        if d not in rules.clusters and d not in rules.derived
    }
    if label not in part_of:
        raise InputError(
            f"`{setting}` names {label!r}, which is not among the columns that vary and "
            f"are drawn: {listed(list(part_of))}."
        )
    return part_of[label]


def _by_level(amount: Any, levels: list[Any], label: Hashable) -> list[Any]:
    if len(levels) == 2 and not isinstance(amount, Mapping):
        amount = {levels[1]: amount}
    if not isinstance(amount, Mapping) or not set(amount) <= set(levels):
        raise InputError(
            f"Column {label!r} is a category, so its shift must map some of its levels, such as "
            f"{levels[0]!r}, to changes in log odds."
        )
    return [amount.get(level, 0.0) for level in levels]


def _amounts(amount: Any, source: str, plan: Plan, index: pd.Index) -> Amounts:
    if isinstance(amount, str):
        return Expression(amount, plan.rules.columns, source)
    if isinstance(amount, datetime.timedelta | np.timedelta64):
        amount = pd.Timedelta(amount).total_seconds()
    if isinstance(amount, pd.Series) and amount.index.is_unique and index.isin(amount.index).all():
        amount = amount.reindex(index)
    numbers = np.asarray(float(amount) if isinstance(amount, Real) else amount)
    is_valid = numbers.dtype.kind in "biuf" and numbers.shape in ((), (len(index),))
    if not is_valid or not np.isfinite(numbers).all():
        shown = repr(amount) if numbers.ndim == 0 else f"these {numbers.size:,} values"
        raise InputError(
            f"{source} must be a finite number, one for each of the {len(index):,} rows, or an "
            f"expression, not {shown}."
        )
    return np.broadcast_to(numbers.astype(float), len(index))
