"""Known population means and totals, which set the shift of the imputed values in each table."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from ..._base.checks import check_number
from ..._base.errors import InputError, InputTypeError
from .encoding import NumberColumn
from .plan import Plan, survey_weights
from .sensitivity import Shifts, drawn_part

_DOUBLINGS = 12
_RAKING_ROUNDS = 5


@dataclass(frozen=True)
class Benchmark:
    """What column `d`, or the indicator of its `level`, must come to over the rows that have it."""

    d: int
    level: float | None
    target: float
    is_total: bool
    description: str

    def miss(self, values: np.ndarray, weights: np.ndarray) -> float:
        cells = values[:, self.d]
        has = ~np.isnan(cells)
        total = weights[has] @ (cells[has] if self.level is None else cells[has] == self.level)
        return float((total if self.is_total else total / weights[has].sum()) - self.target)

    def moved(self, shifts: Shifts, plan: Plan, step: float, n_rows: int) -> Shifts:
        """A skewed amount is multiplied, which keeps its zeros and its sign. Others are shifted."""
        j = plan.layout.part_of[self.d]
        part = plan.layout.parts[j]
        if not isinstance(part, NumberColumn):
            tilts = list(shifts.tilts.get(j, [np.zeros(n_rows)] * len(part.shares)))
            tilts[int((self.level or 0) - part.origin)] = np.full(n_rows, step)
            return replace(shifts, tilts=shifts.tilts | {j: tilts})
        if part.low >= 0 and part.knots is not None:
            return replace(shifts, factors=shifts.factors | {j: np.full(n_rows, np.exp(step / 8))})
        return replace(shifts, amounts=shifts.amounts | {j: np.full(n_rows, step * part.scale)})


def read_benchmarks(mean: Any, total: Any, plan: Plan, shifts: Shifts) -> list[Benchmark]:
    found, taken = list[Benchmark](), set(shifts.parts)
    for setting, given in {"mean": mean, "total": total}.items():
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise InputTypeError(f"`{setting}` must map columns to numbers, as in {{'pay': 600}}.")
        for label, target in ({} if given is None else given).items():
            if (j := drawn_part(setting, label, plan)) in taken:
                raise InputError(
                    f"Column {label!r} is named in more than one of `shift`, `factor`, `mean` and "
                    "`total`."
                )
            taken.add(j)
            for level, name, amount in _targets(label, target, j, plan):
                amount = check_number(setting, amount, low=-np.inf)
                description = f"a {setting} of {amount:g} for {name}"
                d = plan.layout.places[j]
                found.append(Benchmark(d, level, amount, setting == "total", description))
    return found


def _targets(
    label: Hashable, target: Any, j: int, plan: Plan
) -> Iterator[tuple[float | None, str, Any]]:
    """Each level's code and name with its target. With two levels, a number is for the second."""
    if j in plan.layout.numbers:
        yield None, str(label), target
        return
    part, named = plan.layout.categories[j], plan.rules.columns.levels[plan.layout.places[j]]
    codes = (part.origin + np.arange(len(part.shares))).tolist()
    code_of = {named[int(code)] if named else code: code for code in codes}
    if len(codes) == 2 and not isinstance(target, Mapping):
        target = {list(code_of)[1]: target}
    if not isinstance(target, Mapping) or not set(target) <= set(code_of):
        raise InputError(
            f"Column {label!r} is a category, so give a share or a count for some of its levels, "
            f"such as {next(iter(code_of))!r}."
        )
    yield from ((code_of[level], f"{label} = {level}", each) for level, each in target.items())


def calibrated(
    complete: Callable[[Shifts], np.ndarray],
    shifts: Shifts,
    benchmarks: list[Benchmark],
    plan: Plan,
    known: np.ndarray,
) -> np.ndarray:
    """The completed rows under the shifts that meet each benchmark in turn, as in raking."""
    if not benchmarks:
        return complete(shifts)
    weights = survey_weights(plan.rules, known)
    if plan.rules.weights is not None:
        weights = weights * np.nanmean(known[:, plan.rules.weights])
    for _, group in groupby(benchmarks, lambda benchmark: benchmark.d):
        own = list(group)  # the levels of one category compete, and so take turns
        for benchmark in own * (_RAKING_ROUNDS if len(own) > 1 else 1):
            shifts = _meeting(benchmark, complete, shifts, plan, weights)
    return complete(shifts)


def _meeting(
    benchmark: Benchmark,
    complete: Callable[[Shifts], np.ndarray],
    shifts: Shifts,
    plan: Plan,
    weights: np.ndarray,
) -> Shifts:
    def miss(step: float) -> float:
        return benchmark.miss(complete(benchmark.moved(shifts, plan, step, len(weights))), weights)

    tolerance = 1e-9 if benchmark.level is None else 0.01  # a count moves in whole rows
    sign = -np.sign(miss(0.0))
    for reach in sign * 2.0 ** np.arange(_DOUBLINGS):
        if sign * miss(reach) >= 0:
            step = optimize.brentq(miss, 0, reach, xtol=tolerance) if sign else 0.0
            return benchmark.moved(shifts, plan, step, len(weights))
    raise InputError(
        f"No shift of the missing values gives {benchmark.description}.",
        "Check its units, the column's `bounds`, and that some of its values are missing.",
    )
