"""Multiple imputation of one table: a draw from the factor mixture, then chained equations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._base.checks import check_memory
from ..._data import TEXT
from .._draws import distinct_keys
from ._chain import ChainedRows, keyed_uniforms
from ._ensemble import Ensemble
from ._member import Member
from ._plan import Plan, screened, survey_weights
from ._rows import Rows
from ._shifts import Shifts, retilted
from ._steps import Step, steps_for

_CYCLES = 5
_TERMS = 200  # about the most that a step holds for each row


@dataclass(frozen=True)
class Imputation:
    """One table's refit of the mixture and its seed, and the values if a chain drew them."""

    member: Member
    seed: int
    values: np.ndarray | None


class Sampler:
    """Draws the gaps of the rows that are `known` so far.

    Chains run on the training rows, which the wanted rows join unless they are among them. Random
    numbers are keyed by a row's contents, so its draws do not depend on the other wanted rows.
    """

    def __init__(
        self,
        plan: Plan,
        ensemble: Ensemble,
        training: tuple[np.ndarray, dict[int, np.ndarray]],
        known: np.ndarray,
        n_threads: int,
    ) -> None:
        self.plan, self.ensemble, self.n_threads = plan, ensemble, n_threads
        self.training, self.own_codes = training
        self.known = plan.deduce(known)
        self.cells = plan.layout.cells(self.known)
        self.keys = distinct_keys(self.cells)
        self.is_open = np.isnan(self.cells).any(axis=1)
        self.steps: list[tuple[int, Step]] = []
        if self.is_open.any() and (plan.from_donors or plan.regressions):
            self._join(known)

    def _join(self, known: np.ndarray) -> None:
        plan, n_training = self.plan, len(self.training)
        read = np.flatnonzero(np.array(plan.rules.columns.kinds) != TEXT)
        own_keys, keys = (distinct_keys(rows[:, read]) for rows in (self.training, known))
        self.places = pd.Index(own_keys).get_indexer(keys)
        is_new = (self.places < 0) & (self.is_open | (plan.rules.clusters is not None))
        self.places[is_new] = n_training + np.arange(is_new.sum())
        self.joined_keys = np.concatenate([own_keys, keys[is_new]])
        self.joined = plan.deduce(
            screened(np.vstack([self.training, known[is_new]]), plan.layout, plan.regressions)
        )
        self.steps = steps_for(plan, np.isnan(self.joined), n_training)
        size = 8 * len(self.joined) * (len(plan.design.is_main) + _TERMS)
        check_memory(size, f"Donors for {len(known):,} rows", "Pass fewer rows at a time.")

    def draws(self, seed: int) -> Iterator[Imputation | None]:
        """Endless draws. They are None if there is nothing to draw."""
        while not self.is_open.any():
            yield None
        layout = self.plan.layout
        rows = Rows(layout, layout.cells(self.training), self.own_codes)
        design_weights = survey_weights(self.plan.rules, self.training)
        for member, key in self.ensemble.refits(rows, design_weights, seed, self.n_threads):
            yield Imputation(
                member, key, self._chained(member, design_weights, key) if self.steps else None
            )

    def _from_mixture(
        self,
        member: Member,
        known: np.ndarray,
        keys: np.ndarray,
        seed: int,
        tilts: dict[int, np.ndarray],
    ) -> np.ndarray:
        layout = self.plan.layout
        cells = layout.cells(known)
        for piece in layout.pieces(np.flatnonzero(np.isnan(cells).any(axis=1))):
            own = {j: tilt[piece] for j, tilt in tilts.items()}
            cells[piece] = member.draw(
                Rows(layout, cells[piece], {}), keys[piece], seed, own, self.n_threads
            )
        return np.where(np.isnan(known), layout.values(cells), known)

    def _chained(self, member: Member, weights: np.ndarray, seed: int) -> np.ndarray:
        plan, known, keys = self.plan, self.joined, self.joined_keys
        values = self._from_mixture(member, known, keys, seed, {})
        plan.settle(values, known, lots=keyed_uniforms(keys, np.random.default_rng(seed)))
        chain = ChainedRows(
            plan.design,
            plan.rules,
            member,
            values=values,
            known=known,
            keys=keys,
            survey_weights=weights,
            own_codes=self.own_codes,
            n_threads=self.n_threads,
        )
        # Counting down gives the last cycle the same random numbers however many there are.
        for cycle in reversed(range(_CYCLES if len(self.steps) > 1 else 1)):
            for stream, step in self.steps:
                rng = np.random.default_rng([seed, cycle, stream])
                step.draw(chain, rng, cycle == 0)
                chain.refresh(step.columns)
            if plan.identities:
                plan.balance(values, known)
                chain.refresh({d for identity in plan.identities for d in identity.members})
        drawn = np.where(self.places[:, None] < 0, plan.layout.constants, values[self.places])
        return np.where(np.isnan(self.known), drawn, self.known)

    def values(self, draw: Imputation | None, shifts: Shifts) -> np.ndarray:
        """The completed rows of a draw, after some shifts."""
        plan, layout, known = self.plan, self.plan.layout, self.known
        rng = np.random.default_rng([0 if draw is None else draw.seed, _CYCLES])
        lots = keyed_uniforms(self.keys, rng)
        if draw is None:
            values = np.where(np.isnan(known), layout.constants, known)
        elif draw.values is None:
            values = self._from_mixture(draw.member, known, self.keys, draw.seed, {})
        else:
            values = draw.values.copy()
        if draw is not None and shifts.parts:
            values = self._shifted(draw, values, shifts)
        plan.settle(values, known, lots=lots, held=[layout.places[j] for j in shifts.parts])
        return plan.rules.concluded(values, known)

    def _shifted(self, draw: Imputation, values: np.ndarray, shifts: Shifts) -> np.ndarray:
        plan, layout, known = self.plan, self.plan.layout, self.known
        before = plan.rules.concluded(values.copy(), known)
        tilts = shifts.log_odds(before)
        if tilts and draw.values is None:
            values = self._from_mixture(draw.member, known, self.keys, draw.seed, tilts)
        for j in shifts.parts:
            d, rng = layout.places[j], np.random.default_rng([draw.seed, _CYCLES + 1, j])
            gaps = np.flatnonzero(np.isnan(known[:, d]))
            uniforms = np.array([keyed_uniforms(self.keys, rng) for _ in range(2)])
            if j in layout.numbers:
                part, cells = layout.numbers[j], shifts.moved(j, values[:, d], before)
                if d in plan.from_donors:  # rounding would lose a shift of less than half a unit
                    cells = cells + part.unit * (uniforms[0] - 0.5)
                values[gaps, d] = np.maximum(
                    cells, -np.inf if d in plan.rules.bounds else part.lowest
                )[gaps]
            elif draw.values is not None:
                origin = layout.categories[j].origin
                for rows in layout.pieces(gaps):
                    others = before[rows]
                    others[:, [d, *plan.rules.dependants(d)]] = np.nan
                    coordinates = layout.coordinates(
                        layout.cells(others), draw.member.recipe.warped, {}
                    )
                    chances = draw.member.level_chances(layout, j, coordinates, self.n_threads)
                    levels = (values[rows, d] - origin).astype(np.intp)
                    values[rows, d] = origin + retilted(
                        levels, chances, tilts[j][rows], uniforms[:, rows]
                    )
        return values
