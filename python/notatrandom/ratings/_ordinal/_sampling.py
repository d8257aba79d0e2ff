"""The schedule of a fit: which sweeps see the random ratings, and which states are kept."""

from collections.abc import Iterator

import numpy as np

from ..._base.cells import RANDOM, WITHHELD
from .._tilt import fit_tilt
from ._averaging import RowSums, RunningAverage, small_rank
from ._chain import Design, Samples, predict_now, user_sample
from ._posterior import Posterior, Rows


class Sampling:
    """The random ratings join late in the burn-in. Until then the chains predict them, so the
    tilt is fitted to predictions that have not seen them.
    """

    def __init__(
        self, design: Design, seed: int, n_chains: int, n_sweeps: int, burn_in: int, per_chain: int
    ) -> None:
        self.trace: list[list[float]] = []
        self._design, self._seed, self._n_sweeps = design, seed, n_sweeps
        self._chains = [design.start(np.random.default_rng([seed, c])) for c in range(n_chains)]
        usable = n_sweeps - burn_in
        self._keep_at = {burn_in + (i + 1) * usable // per_chain - 1 for i in range(per_chain)}
        self._samples = Samples.room_for(self._chains[0], per_chain * n_chains)
        shape = (*user_sample(self._chains[0]).shape, per_chain * n_chains)
        self._users = np.empty(shape, np.float32)
        self._n_kept, self._burn_in, self._n_added = 0, burn_in, 0
        cells = design.cells.where(design.cells.codes != WITHHELD)
        rank = small_rank(design.n_factors, cells.n_users, cells.n_items)
        self._user_sums = RowSums(np.diff(cells.offsets), rank)
        self._average = RunningAverage(
            self._user_sums,
            np.bincount(cells.items, minlength=cells.n_items + 1),
            rank,
            design.users.values.shape[1],
            design.items.values[-1],
        )

        self._asked = design.cells.where(design.cells.codes >= RANDOM)
        self._predicted = np.zeros((len(self._asked.codes), self._asked.n_levels))
        self._last_unseen = max(0, burn_in * 9 // 10 - 1) if len(self._predicted) else -1

    def sweeps(self) -> Iterator[tuple[float, None]]:
        design = self._design
        sampler = design.sampler(with_random=False)
        for sweep in range(self._n_sweeps):
            self.trace.append(
                [
                    sampler.sweep(chain, self._seed + c, sweep, design.n_threads)
                    for c, chain in enumerate(self._chains)
                ]
            )
            if self._last_unseen // 3 <= sweep <= self._last_unseen:
                self._predict_asked()
            if sweep == self._last_unseen:
                del sampler  # its memory is free before the next one takes as much
                sampler = design.sampler(with_random=True)
            if sweep >= self._burn_in:
                self._add()
            if sweep in self._keep_at:
                self._keep()
            yield float(np.mean(self.trace[-1])), None

    def kept(self) -> tuple[Samples, np.ndarray]:
        """The samples, and the users' own. A run that was ended early keeps at least its last."""
        if not self._n_kept:
            self._keep()
        *shared, users = (
            np.ascontiguousarray(array[..., : self._n_kept])
            for array in (*vars(self._samples).values(), self._users)
        )
        return Samples(*shared), users

    def averaged(self) -> tuple[Posterior, Rows]:
        if not self._n_added:
            self._add()
        posterior, cut = self._average.posterior(has_random=bool(len(self._predicted)))
        return posterior, self._user_sums.rows(*cut, has_noise=True)

    def _add(self) -> None:
        self._n_added += 1
        for number, chain in enumerate(self._chains):
            self._user_sums.add(number, chain.users.vectors, chain.tau)
            self._average.add(chain, number)

    def tilt(self) -> np.ndarray:
        if not len(self._predicted):
            return np.zeros(self._asked.n_levels)
        if not self._predicted.any():
            self._predict_asked()
        return fit_tilt(self._predicted, self._asked.codes - RANDOM)

    def _predict_asked(self) -> None:
        pairs = self._asked.users(), self._asked.items
        for chain in self._chains:
            self._predicted += predict_now(chain, *pairs, self._design.n_threads)

    def _keep(self) -> None:
        for chain in self._chains:
            self._users[..., self._n_kept] = user_sample(chain)
            self._samples.keep(chain, self._n_kept)
            self._n_kept += 1
