"""The steps of one cycle of chained equations, for the gaps that some rows have."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ._chain import MixtureStep
from ._donors import DonorStep
from ._layout import CategoryColumn
from ._plan import Plan
from ._pools import IndicatorPool, LevelPool, NumberPool, Pool
from ._regressions import ColumnRegression

Step = DonorStep | MixtureStep | ColumnRegression


def steps_for(plan: Plan, gaps: np.ndarray, n_training: int) -> list[tuple[int, Step]]:
    """Each step with a number for its random stream, which does not depend on the other steps."""
    steps: list[Step] = []
    is_open, in_blocks = gaps.sum(axis=0) > 0, {d for block in plan.blocks for d in block.members}
    for block in plan.blocks:
        if (n_gaps := gaps[:, block.members].sum(axis=1)).any():
            pool_of = partial(IndicatorPool, block)
            steps.append(
                _step(plan, block.members, [], n_gaps < len(block.members), n_gaps > 0, pool_of)
            )
    for d in plan.from_donors:
        if is_open[d] and d not in in_blocks:
            steps.append(_column_step(plan, d, [], gaps, gaps[:, d]))
    steps += [regression for d, regression in plan.regressions.items() if is_open[d]]
    others = sorted(set(plan.drawn).difference(plan.from_donors, plan.regressions))
    if steps and is_open[others].any():
        steps.append(MixtureStep(others))
    # The training rows' gaps come first, so that those of new rows cannot change the order.
    steps.sort(key=lambda step: not gaps[:n_training, step.columns].any())
    part_of = plan.design.part_of
    joint = [(len(part_of) + part_of[step.columns[0]], step) for step in _joint_steps(plan, gaps)]
    return joint + [(part_of[step.columns[0]], step) for step in steps]


def _joint_steps(plan: Plan, gaps: np.ndarray) -> Iterator[DonorStep]:
    """In rows that lack a whole coupled group, each member is drawn without the later ones."""
    for group in plan.couplings:
        if (lacks := gaps[:, group].sum(axis=1) == len(group)).any():
            yield from (_column_step(plan, d, group[k:], gaps, lacks) for k, d in enumerate(group))


def _column_step(
    plan: Plan, d: int, unseen: Sequence[int], gaps: np.ndarray, lacks: np.ndarray
) -> DonorStep:
    part, anchor = plan.layout.parts[plan.design.part_of[d]], plan.anchors.get(d)
    anchor = anchor if anchor and set(unseen).isdisjoint(anchor.terms) else None
    lends = gaps[:, anchor.members if anchor else [d]].sum(axis=1) == 0
    if isinstance(part, CategoryColumn):
        return _step(
            plan, [d], unseen, lends, lacks, partial(LevelPool, d, part, d in plan.design.ordered)
        )
    return _step(plan, [d], unseen, lends, lacks, partial(NumberPool, d, part, anchor))


def _step(
    plan: Plan,
    columns: list[int],
    unseen: Sequence[int],
    lends: np.ndarray,
    lacks: np.ndarray,
    pool_of: Callable[[np.ndarray, int], Pool],
) -> DonorStep:
    design, rules = plan.design, plan.rules
    hidden = set().union(*map(plan.hidden, [*columns, *unseen]))
    ruled = sorted({e for d in columns for e in rules.dependants(d)} & rules.applies.keys())
    forced = [design.flag(e) for e in ruled if e in design.flagged]
    usable = np.union1d(design.without(hidden), forced).astype(np.intp)
    if rules.weights in design.runs:
        forced += np.r_[design.runs[rules.weights]].tolist()
    return DonorStep(columns, hidden, usable, forced, lends, lacks, pool_of)
