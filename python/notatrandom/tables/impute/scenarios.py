"""One call for imputations: its checked rows, its draws, and the tables under any departure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..._base.loop import progress_bar
from ..._base.process import serial_blas
from .benchmarks import Benchmark, calibrated, read_benchmarks
from .plan import Plan
from .report import Account, Imputations, in_words
from .sampler import Draw, Sampler
from .sensitivity import Dropout, Shifts, completed, row_labels

T = TypeVar("T")


@dataclass(frozen=True)
class Scenarios:
    """`decode` turns completed rows into a table like `X`."""

    X: Any
    sampler: Sampler
    dropout: Dropout
    decode: Callable[[np.ndarray], Any]
    seed: int
    n: int
    n_threads: int
    verbose: bool

    def shifts(self, shift: Any, factor: Any) -> Shifts:
        return Shifts.of(shift, factor, self.sampler.plan, row_labels(self.X))

    def draws(self, finish: Callable[[Draw], T]) -> Iterator[T]:
        with progress_bar(self.n, "Imputer: tables", self.verbose) as bar, serial_blas():
            for result in self.sampler.map(finish, self.seed, self.n, self.n_threads):
                yield result
                bar.update()

    def values(self, draw: Draw, shifts: Shifts) -> np.ndarray:
        return completed(self.sampler, draw, self.dropout, shifts)

    def table(self, draw: Draw, shifts: Shifts) -> Any:
        return self.decode(self.values(draw, shifts))

    def imputations(self, shift: Any, factor: Any, mean: Any, total: Any) -> Imputations:
        shifts, tables, traces = self.shifts(shift, factor), Imputations(), []
        n_missing, plan = np.zeros(0), self.sampler.plan
        benchmarks = read_benchmarks(mean, total, plan, shifts)

        def finish(draw: Draw) -> tuple[np.ndarray, np.ndarray]:
            complete = partial(self.values, draw)
            return calibrated(complete, shifts, benchmarks, plan, self.sampler.known), draw.trace

        for values, trace in self.draws(finish):
            if not tables:
                n_missing = (self.sampler.was_missing & ~np.isnan(values)).sum(axis=0)
            tables.append(self.decode(values))
            traces.append(trace)
        assumptions = [*_design(plan), *_assumptions(plan, self.dropout, shift, factor, benchmarks)]
        tables._account = Account(
            plan.names, len(self.sampler.known), n_missing, assumptions, traces
        )
        tables.incomplete = self.X
        return tables


def _design(plan: Plan) -> Iterator[str]:
    rules, labels = plan.rules, [str(label) for label in plan.rules.columns.labels]
    if rules.visit is not None:
        visit, subject = labels[rules.visit], labels[rules.clusters[-1]]
        yield f"Rows were visits ({visit}) of subjects ({subject})."
    if clusters := rules.clusters[: None if rules.visit is None else -1]:
        yield f"Rows were clustered by {' within '.join(labels[d] for d in clusters[::-1])}."
    if rules.weights is not None:
        yield f"The models were weighted by {labels[rules.weights]}."
    if (analysis := plan.analysis) is not None:
        family = (
            analysis.family.title() if analysis.family in ("cox", "poisson") else analysis.family
        )
        yield f"The analysis model was the {family} regression {analysis.text}."
    for d, text in rules.applies.items():
        yield f"We imputed {labels[d]} only where {text}."
    for d, (low, high) in rules.bounds.items():
        yield f"Imputed values of {labels[d]} lay between {low} and {high}."


def _assumptions(
    plan: Plan, dropout: Dropout, shift: Any, factor: Any, benchmarks: list[Benchmark]
) -> Iterator[str]:
    columns, departures = plan.rules.columns, []
    if dropout.reference:
        arms = []
        for d, code in dropout.reference.items():
            level = columns.levels[d][int(code)] if columns.levels[d] else f"{code:g}"
            arms.append(f"{columns.labels[d]} = {level}")
        departures.append(
            f"After dropout, {in_words([str(columns.labels[d]) for d in plan.normal_visits])} "
            f"followed the {dropout.strategy.replace('_', ' ')} strategy (Carpenter, Roger and "
            f"Kenward, 2013), with {in_words(arms)} as the reference."
        )
    for verb, given in (("multiplied", factor), ("shifted", shift)):
        for label, amount in ({} if given is None else given).items():
            size = amount if np.ndim(amount) == 0 else "an amount for each row"
            carried = ", which carried to later visits" * dropout.carry_shift
            departures.append(f"Imputed values of {label} were {verb} by {size}{carried}.")
    if benchmarks:
        known = in_words([benchmark.description for benchmark in benchmarks])
        departures.append(f"Imputed values were adjusted in each table to give {known}.")
    yield from departures
    otherwise = "otherwise " if departures or plan.modelled else ""
    yield f"Values were {otherwise}assumed to be missing at random."
