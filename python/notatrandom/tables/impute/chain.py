"""Chained equations: the state of one imputed table, and the loop over its methods."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from ..._base.native import core
from ..constraints import Constraints
from .design import Design
from .ensemble import Ensemble
from .layout import Rows
from .member import Member

T = TypeVar("T")

USUAL_CYCLES = 5


class Method(Protocol):
    """A way to draw some columns given the others. Threads share it, so it keeps no state."""

    @property
    def name(self) -> str:
        """What `draws_` says."""

    @property
    def columns(self) -> list[int]: ...

    @property
    def cycles(self) -> int:
        """How many it needs if no other method has anything to draw."""

    def draw(self, chain: "Chain", rng: np.random.Generator) -> None:
        """Draw the parameters, and then write new values into the rows that lack the columns."""


@dataclass(eq=False)
class Table:
    """What the chains of one call have in common. Rows are coded as by `Columns`.

    The first rows have `weights`, and models are fitted to them. If other rows follow, those alone
    are drawn, and the fitted rows keep the fills of the `baseline`. A row's random numbers follow
    its key.
    """

    design: Design
    constraints: Constraints
    ensemble: Ensemble
    known: np.ndarray
    weights: np.ndarray
    context: np.ndarray
    n_threads: int
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    own_codes: dict[int, np.ndarray] = field(default_factory=dict)
    baseline: "Chain | None" = None
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def first_open(self) -> int:
        return 0 if self.baseline is None else len(self.weights)

    @cached_property
    def is_open(self) -> np.ndarray:
        """The columns that have something to draw."""
        return np.isnan(self.known[self.first_open :]).any(axis=0)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        return self.constraints.rules.groups(self.known)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What depends on the fitted rows' known cells alone, made once for all chains."""
        store = self._shared if self.baseline is None else self.baseline.table._shared
        if key not in store:
            store[key] = make()
        return store[key]


class Chain:
    """`values` are the rows as they stand filled, and `features` follow them.

    Cells to which a column does not apply are filled too, as later draws may make it apply.
    """

    def __init__(self, table: Table, values: np.ndarray, seed: int = 0) -> None:
        self.table, self.values, self.seed = table, values, seed
        self.design, self.constraints, self.known = table.design, table.constraints, table.known
        self.rules, self.n_fitted = table.constraints.rules, len(table.weights)
        self.memo: dict[Hashable, Any] = {}  # for what a method keeps from cycle to cycle
        self.cycle, self.is_last = 0, False

    @classmethod
    def started(cls, table: Table, member: Member, seed: int) -> "Chain":
        """From a draw of the factor mixture."""
        chain, first = cls(table, table.known.copy(), seed), table.first_open
        values, known = chain.values[first:], table.known[first:]
        values[:] = chain.from_mixture(member, np.arange(first, len(table.known)), known, seed)
        lots = chain.uniforms(slice(first, None), np.random.default_rng(seed))[0]
        table.constraints.enforce(values, known, lots=lots)
        if table.baseline is not None:
            chain.values[:first] = table.baseline.values
        return chain

    def run(
        self, methods: Sequence[Method], n_cycles: int, *, thorough: bool = True
    ) -> Iterator[bool]:
        """After each step it yields whether a cycle is whole, and the caller may stop it.

        If `thorough`, the last cycle over the fitted rows takes more care, as its draws are kept.
        """
        active = [(k, m) for k, m in enumerate(methods) if self.table.is_open[m.columns].any()]
        for self.cycle in range(n_cycles):
            self.is_last = thorough and self.cycle == n_cycles - 1 and self.table.baseline is None
            for stream, method in active:
                method.draw(self, np.random.default_rng([self.seed, self.cycle, stream]))
                yield False
            yield True

    @cached_property
    def features(self) -> np.ndarray:
        rows = slice(self.table.first_open, None)
        own = self.design.matrix(self.concluded(rows), self.known[rows])
        baseline = self.table.baseline
        return own if baseline is None else np.hstack([baseline.features, own])

    def concluded(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.rules.concluded(self.values[rows], self.known[rows])

    def lacking(self, *columns: int) -> np.ndarray:
        """The rows to draw, for lack of any of these columns."""
        first = self.table.first_open
        missing = np.isnan(self.known[first:, columns[0]])
        for d in columns[1:]:
            missing |= np.isnan(self.known[first:, d])
        return first + np.flatnonzero(missing)

    def write(self, rows: np.ndarray, columns: Collection[int], cells: np.ndarray) -> None:
        """Set `cells`, which are rows x columns."""
        self.values[rows[:, None], list(columns)] = cells
        if "features" in vars(self):
            changed = {*columns, *self.rules.dependants(*columns)}
            self.design.update(self.features, rows, self.concluded(rows), changed)

    def bootstrap(
        self, rng: np.random.Generator, rows: Any = slice(None), shape: float = 1.0
    ) -> np.ndarray:
        """Weights of a Bayesian bootstrap (Rubin 1981), which stand for a draw of parameters.

        Each step takes new ones: weights that lasted would count the noise of the fills twice.
        """
        weights = self.table.weights[rows]
        return weights * (rng.standard_gamma(shape, len(weights)) + 1e-9)

    def uniforms(self, rows: Any, rng: np.random.Generator, count: int = 1) -> np.ndarray:
        """`count` x rows. A row's numbers do not depend on which other rows there are."""
        return core().donors.keyed_uniforms(self.table.keys[rows], int(rng.integers(2**62)), count)

    def fitted(self, key: Hashable, fit: Callable[[], T]) -> T:
        """A model of the fitted rows. If their fills stand still, one fit serves all cycles."""
        if self.table.baseline is None:
            return fit()
        if key not in self.memo:
            self.memo[key] = fit()
        return self.memo[key]

    def from_mixture(
        self, member: Member, rows: np.ndarray, values: np.ndarray, seed: int
    ) -> np.ndarray:
        """The `values` of some `rows`, with a draw in each missing cell."""
        table, layout = self.table, self.design.layout
        cells = layout.cells(values)
        for piece in layout.pieces(np.flatnonzero(np.isnan(cells).any(axis=1))):
            part = Rows(layout, cells[piece], table.context[rows[piece]])
            cells[piece] = member.draw(part, table.keys[rows[piece]], seed, table.n_threads)
        return np.where(np.isnan(values), layout.values(cells), values)


def cycles_for(methods: Sequence[Method], table: Table) -> int:
    """One method alone may be exact at once. New rows take as many as any rows could need."""
    if table.baseline is None:
        methods = [method for method in methods if table.is_open[method.columns].any()]
    return max([USUAL_CYCLES * (len(methods) > 1), *(method.cycles for method in methods)])
