"""The state of chained equations for one imputed table, in which each step redraws some gaps."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..._base.native import core
from .._rules import Rules
from ._design import Design
from ._member import Member
from ._rows import Rows


def keyed_uniforms(keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random number for each row that does not depend on which other rows there are."""
    return core().donors.keyed_uniforms(keys, int(rng.integers(2**62)))


class ChainedRows:
    """The training rows, which alone are fitted and have `survey_weights`, followed by new ones.

    `values` also fills the gaps to which a column does not apply, as later draws may make it apply.
    """

    def __init__(
        self,
        design: Design,
        rules: Rules,
        member: Member,
        *,
        values: np.ndarray,
        known: np.ndarray,
        keys: np.ndarray,
        survey_weights: np.ndarray,
        own_codes: dict[int, np.ndarray],
        n_threads: int,
    ) -> None:
        self.design, self.rules, self.member = design, rules, member
        self.values, self.known, self.keys = values, known, keys
        self.survey_weights, self.own_codes, self.n_threads = survey_weights, own_codes, n_threads
        self.n_training = len(survey_weights)
        self.features = design.matrix(self.concluded(), known, own_codes)
        self._coordinates: np.ndarray | None = None

    @cached_property
    def groups(self) -> np.ndarray:
        return self.rules.groups(self.known)

    def bootstrap(self, rng: np.random.Generator, shape: float = 1.0) -> np.ndarray:
        """Weights of a Bayesian bootstrap (Rubin 1981), which stand for a draw of parameters.

        Each step takes new ones: weights that lasted would count the noise of the fills twice.
        """
        return self.survey_weights * (rng.gamma(shape, size=self.n_training) + 1e-9)

    def concluded(self) -> np.ndarray:
        return self.rules.concluded(self.values, self.known)

    def refresh(self, columns: Collection[int]) -> None:
        """Follow a change to the values of these columns."""
        changed = {*columns, *(e for d in columns for e in self.rules.dependants(d))}
        values = self.concluded()
        self.design.update(self.features, values, changed, self.own_codes)
        if self._coordinates is not None:
            self._write_coordinates(self._coordinates, values, changed)

    def rows_without(self, columns: Collection[int], rows: np.ndarray) -> Rows:
        """The rows as the factor mixture takes them, with their gaps in these columns open."""
        values, columns = self.concluded()[rows], list(columns)
        hidden = [*columns, *(e for d in columns for e in self.rules.dependants(d))]
        values[:, hidden] = self.known[rows[:, None], hidden]
        return Rows(self.design.layout, self.design.layout.cells(values), {})

    def mixture_prediction(
        self, columns: list[int], hidden: Collection[int], rows: np.ndarray
    ) -> np.ndarray:
        """The best linear prediction of some columns' coordinates under the factor mixture."""
        layout, part_of = self.design.layout, self.design.part_of
        if self._coordinates is None:
            self._coordinates = np.empty((layout.width, len(self.values)))
            self._write_coordinates(self._coordinates, self.concluded(), layout.places)
        loadings, noise = self._pooled_factors
        scaled = loadings / noise[:, None]
        for d in filter(part_of.__contains__, hidden):
            scaled[layout.blocks[part_of[d]]] = 0
        wanted = np.vstack([loadings[layout.blocks[part_of[d]]] for d in columns])
        slopes = scaled @ np.linalg.solve(np.eye(scaled.shape[1]) + loadings.T @ scaled, wanted.T)
        return (slopes.T @ self._coordinates)[:, rows]

    @cached_property
    def _pooled_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """L and n such that the mixture's covariance is L L' + diag(n)."""
        mixture = self.member.mixture
        shares = np.exp(mixture.log_weights)
        offsets = mixture.means - shares @ mixture.means
        loadings = np.dstack([mixture.loadings, offsets]) * np.sqrt(shares)[:, None, None]
        axes, sizes, _ = np.linalg.svd(np.hstack(list(loadings)), full_matrices=False)
        return (axes * sizes)[:, :64], shares @ np.exp(mixture.log_noise)

    def _write_coordinates(
        self, coordinates: np.ndarray, values: np.ndarray, columns: Collection[int]
    ) -> None:
        layout = self.design.layout
        for j in (self.design.part_of[d] for d in columns if d in self.design.part_of):
            part = layout.parts[j]
            block = part.forward(
                part.screened(values[:, layout.places[j]]), self.member.recipe.warped
            )
            block = block.reshape(len(values), -1)
            if (own := self.own_codes.get(j)) is not None:
                np.copyto(block[: len(own)], own, where=~np.isnan(own))
            coordinates[layout.blocks[j]] = np.nan_to_num(block.T)


class MixtureStep:
    """Draws some columns from the factor mixture, given all the others."""

    def __init__(self, columns: list[int]) -> None:
        self.columns = columns

    def draw(self, chain: ChainedRows, rng: np.random.Generator, is_last: bool) -> None:
        rows = np.flatnonzero(np.isnan(chain.known[:, self.columns]).any(axis=1))
        opened, seed = chain.rows_without(self.columns, rows), int(rng.integers(2**62))
        for piece in opened.layout.pieces(np.arange(len(rows))):
            part = rows[piece]
            cells = chain.member.draw(
                opened.take(piece), chain.keys[part], seed, {}, chain.n_threads
            )
            drawn = opened.layout.values(cells)
            for d in self.columns:
                trial = chain.values[part]
                trial[:, d] = drawn[:, d]
                taken = np.isnan(chain.known[part, d]) & chain.rules.admits(
                    d, trial, chain.known[part]
                )
                chain.values[part[taken], d] = drawn[taken, d]
