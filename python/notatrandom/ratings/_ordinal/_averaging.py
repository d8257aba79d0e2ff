"""The low-rank approximation of the posterior, accumulated as the chains run.

Factors rotate between sweeps, so it is their products that are averaged. Over a short window they
rotate little, and its mean factors are summed as they are. Each window's product is then merged
into a truncated SVD of the running mean (Brand 2006), with rows weighted by their ratings. Only
the Gram matrices of the two sides meet in that step, so the users can be held in shards.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ..._base.process import serial_blas
from ._posterior import Posterior, RowMoments, RowPrior
from ._priors import new_item_prior

WINDOW = 10  # sweeps
_ROWS_PER_BLOCK = 4096
_PSEUDO_DRAWS = 10  # which shrink a row's variance to that of rows like it in ratings and noise
_NEGLIGIBLE = 2e-5  # of the noise: the variance of the last factors, which are dropped


def rank_of_mean(n_factors: int, n_users: int, n_items: int) -> int:
    """The mean of many products has a higher rank than each."""
    return min(3 * n_factors, n_factors + 64, n_users, n_items)


class Merge(NamedTuple):
    """What to make of a row z = (running factors, window's factors, draw, running bias, 1)."""

    rotation: np.ndarray  # z @ rotation are its new factors
    deviation: np.ndarray  # z' deviation z is the mean square of the draw's scores less the mean's


class RowSums:
    """The running means of some users, or of the items. `chain` numbers the windows apart."""

    def __init__(self, counts: np.ndarray, rank: int) -> None:
        self._counts = counts
        self._means = np.zeros((len(counts), 1 + rank), np.float32)
        self._variances, self._log_noise = np.zeros((2, len(counts)))
        self._windows: dict[int, np.ndarray] = {}
        self._draws: dict[int, np.ndarray] = {}
        self._taus: dict[int, np.ndarray] = {}
        self._n_sweeps = self._n_windows = 0

    def add(self, chain: int, vectors: np.ndarray, tau: np.ndarray | None = None) -> None:
        """The arrays must stay as they are until the next `add`, or the window's `merge`."""
        if chain in self._windows:
            self._windows[chain] += vectors
        else:
            self._windows[chain] = vectors.astype(np.float32)
        self._draws[chain] = vectors
        self._n_sweeps += 1
        if tau is not None:
            self._log_noise -= np.log(tau)
            self._taus[chain] = tau

    def close(self, chain: int, n_sweeps: int, share: float) -> np.ndarray:
        """End a window that has this `share` of the sweeps. Returns the weighted sum of z z'."""
        window = self._windows[chain]
        window /= n_sweeps
        self._means[:, 0] += share * (window[:, 0] - self._means[:, 0])
        gram = np.zeros((self._means.shape[1] + 2 * window.shape[1],) * 2)
        # A user's scores spread with their noise, so the noisiest would otherwise lead.
        log_noise = self._log_noise / self._n_sweeps
        excess = np.exp(
            log_noise - log_noise.sum() / max(len(log_noise), 1)
        )  # a shard may be empty
        roots = np.sqrt((self._counts + 1) / (1 + excess), dtype=np.float32)[:, None]
        with serial_blas():
            for block in self._blocks():
                weighted = self._stacked(chain, block)
                weighted *= roots[block]
                gram += weighted.T @ weighted
        return gram

    def merge(self, chain: int, step: Merge) -> None:
        both = np.hstack(step, dtype=np.float32)
        rank = step.rotation.shape[1]
        # A draw with much noise strays far, and hardly moves the levels' masses.
        weights = 2 / (1 + np.exp(-self._log_noise / self._n_sweeps) / self._taus.pop(chain, 1.0))
        with serial_blas():
            for block in self._blocks():
                stacked = self._stacked(chain, block)
                products = stacked @ both
                self._means[block, 1:] = products[:, :rank]
                squares = np.einsum("nk,nk->n", products[:, rank:], stacked)
                self._variances[block] += weights[block] * squares
        self._n_windows += 1
        del self._windows[chain], self._draws[chain]

    def rows(self, rank: int, from_partners: float, has_noise: bool) -> RowMoments:
        """With the first `rank` factors, and variances less the part that is the other side's."""
        log_noise = self._log_noise / self._n_sweeps
        bands = np.floor(2 * np.log2(self._counts + 1)) + 64 * np.floor(2 * log_noise)
        groups = np.unique(bands, return_inverse=True)[1]
        typical = np.bincount(groups, self._variances) / np.bincount(groups)
        total = self._variances + _PSEUDO_DRAWS * typical[groups] / self._n_windows
        variances = np.maximum(total / (self._n_windows + _PSEUDO_DRAWS) - from_partners, 0)
        noise = np.exp(log_noise) if has_noise else 0.0
        return RowMoments.of(self._means[:, : 1 + rank].copy(), variances, noise)

    def _blocks(self) -> list[slice]:
        return [slice(i, i + _ROWS_PER_BLOCK) for i in range(0, len(self._means), _ROWS_PER_BLOCK)]

    def _stacked(self, chain: int, block: slice) -> np.ndarray:
        means = self._means[block]
        parts = means[:, 1:], self._windows[chain][block, 1:], self._draws[chain][block]
        return np.hstack([*parts, means[:, :1], np.ones((len(means), 1))], dtype=np.float32)


class UserSums(Protocol):
    """`RowSums`, or a stand-in for several of them that adds up what `close` returns."""

    def close(self, chain: int, n_sweeps: int, share: float) -> np.ndarray: ...

    def merge(self, chain: int, step: Merge) -> None: ...


@dataclass
class _Window:
    """The sums of what belongs to no row, over one chain's sweeps since its last merge."""

    n_sweeps: int = 0
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    last: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, **values: np.ndarray) -> None:
        self.n_sweeps += 1
        self.last = {name: np.array(value, float) for name, value in values.items()}
        self.sums = {name: self.sums.get(name, 0) + value for name, value in self.last.items()}

    def mean(self, name: str) -> np.ndarray:
        return self.sums[name] / self.n_sweeps


class _RunningPrior:
    """One side's prior, in the coordinates of the running mean."""

    def __init__(self, n_features: int, rank: int) -> None:
        self.coefficients = np.zeros((n_features, 1 + rank))
        self.covariance = np.zeros((1 + rank, 1 + rank))
        self.moments = np.zeros((1 + rank, 1 + rank))

    def merge(
        self, coefficients: np.ndarray, variances: np.ndarray, share: float, rotation: np.ndarray
    ) -> None:
        """`rotation` takes the running factors and the window's to the new ones."""
        rank = rotation.shape[1]
        self.coefficients[:, 0] += share * (coefficients[:, 0] - self.coefficients[:, 0])
        self.covariance[0, 0] += share * (variances[0] - self.covariance[0, 0])
        self.coefficients[:, 1:] = (
            np.hstack([self.coefficients[:, 1:], coefficients[:, 1:]]) @ rotation
        )
        # The rotation holds the two parts' shares, which a covariance must take only once.
        old, new = rotation[:rank] / np.sqrt(max(1 - share, 1e-9)), rotation[rank:] / np.sqrt(share)
        self.covariance[1:, 1:] = (
            old.T @ self.covariance[1:, 1:] @ old + new.T * variances[1:] @ new
        )

    def frozen(self, rank: int, *noise: float) -> RowPrior:
        kept = slice(1 + rank)
        parts = self.coefficients[:, kept], self.covariance[kept, kept], self.moments[kept, kept]
        return RowPrior(parts[0].copy(), parts[1].copy(), parts[2].copy(), *noise)


class RunningAverage:
    """Call `add` after each sweep that is to count, and first the users' own `RowSums.add`.

    `item_counts` and the side features `item_side` have a last entry for the unknown item.
    """

    def __init__(
        self,
        users: UserSums,
        item_counts: np.ndarray,
        rank: int,
        n_user_features: int,
        item_side: np.ndarray,
    ) -> None:
        self.n_sweeps = 0  # that have been merged
        self._users, self._items = users, RowSums(item_counts, rank)
        self._rank, self._item_counts, self._item_side = rank, item_counts, item_side
        self._user_prior = _RunningPrior(n_user_features, rank)
        self._item_prior = _RunningPrior(0, rank)
        self._windows: dict[int, _Window] = {}
        self._means: dict[str, np.ndarray] = {}
        self._strengths = np.zeros(rank)  # the singular values
        self._variances: list[tuple[float, float]] = []  # of each draw: all, and the items' part

    def add(self, number: int, item_vectors: np.ndarray, parameters: dict[str, np.ndarray]) -> None:
        """A state of chain `number`."""
        self._items.add(number, item_vectors)
        window = self._windows.setdefault(number, _Window())
        window.add(**parameters)
        if window.n_sweeps == WINDOW:
            self._merge(number)

    def end_windows(self) -> None:
        for number in list(self._windows):
            self._merge(number)

    def posterior(self, *, has_random: bool) -> tuple[Posterior, tuple[int, float]]:
        """The posterior so far, and the first two arguments of the users' `RowSums.rows`."""
        self.end_windows()
        shape, scale = self._means["noise_prior"]
        noise_count = max(2 * shape - 1, 1)
        noise = 2 * shape * scale / noise_count
        tails = np.cumsum(self._strengths[::-1] ** 2)
        rank = max(1, int(np.sum(tails > _NEGLIGIBLE * noise)))
        total, of_items = np.mean(self._variances, axis=0)
        items = self._items.rows(rank, total - of_items, has_noise=False)
        item_prior = self._item_prior.frozen(rank)
        is_new = self._item_counts == 0
        posterior = Posterior(
            items,
            self._means["cuts"].astype(np.float32),
            self._means["shift"].item() if has_random else 0.0,
            self._user_prior.frozen(rank, float(noise), float(noise_count)),
            item_prior,
            new_item_prior(items, self._item_counts, self._item_side, item_prior),
            is_new,
        )
        items.put(np.flatnonzero(is_new), posterior.new_items(self._item_side[is_new]))
        return posterior, (rank, float(of_items))

    def _merge(self, number: int) -> None:
        window = self._windows.pop(number)
        self.n_sweeps += window.n_sweeps
        share = window.n_sweeps / self.n_sweeps
        for name in ("cuts", "noise_prior", "shift"):
            self._means[name] = (1 - share) * self._means.get(name, 0) + share * window.mean(name)
        sides = self._users, self._items
        grams = [side.close(number, window.n_sweeps, share) for side in sides]
        grams = [gram / gram[-1, -1] for gram in grams]
        with serial_blas():
            rotations = self._rotations(grams[0], grams[1], share)
            deviations = self._deviations(grams, rotations, window.last)
            priors = {"user": self._user_prior, "item": self._item_prior}
            for (name, prior), rotation, gram, other in zip(
                priors.items(), rotations, grams[::-1], rotations[::-1], strict=True
            ):
                coefficients, variances = (
                    window.mean(f"{name}_{x}") for x in ("means", "variances")
                )
                width = self._rank + len(variances) - 1
                prior.merge(coefficients, variances, share, rotation[:width])
                design = np.column_stack([np.eye(len(gram))[-1], other])
                prior.moments = design.T @ gram @ design
        for side, rotation, deviation in zip(sides, rotations, deviations, strict=True):
            side.merge(number, Merge(rotation, deviation))

    def _rotations(self, users: np.ndarray, items: np.ndarray, share: float) -> list[np.ndarray]:
        """With Gram matrices R R' and S S', the mean is A D B', and R' D S has its SVD's core."""
        width = (len(users) + self._rank - 3) // 2
        shares = np.where(np.arange(width) < self._rank, 1 - share, share)[:, None]
        left, right = (_root(gram[:width, :width]) for gram in (users, items))
        of_users, strengths, of_items = np.linalg.svd(left.T @ (shares * right))
        self._strengths = strengths = strengths[: self._rank]
        scales = np.where(strengths > 1e-5 * strengths[0], np.maximum(strengths, 1e-30) ** -0.5, 0)
        rotations = right @ of_items[: self._rank].T, left @ of_users[:, : self._rank]
        return [np.pad(shares * r * scales, [(0, len(users) - width), (0, 0)]) for r in rotations]

    def _deviations(
        self, grams: list[np.ndarray], rotations: list[np.ndarray], draw: dict[str, np.ndarray]
    ) -> list[np.ndarray]:
        """The draw's scores less the mean's are z_user' D z_item. Returns D G D' for each side."""
        size = len(grams[0])
        bias = (size + self._rank - 3) // 2  # the draw's, which its factors follow
        # The latent scale's origin and unit drift, so the draw is put on those of the mean.
        stretch = _unit(self._means) / _unit(draw)
        gap = -rotations[0] @ rotations[1].T
        factors = np.arange(bias + 1, size - 2)
        gap[factors, factors] += stretch
        gap[bias, -1] = gap[-1, bias] = stretch
        gap[-2, -1] = gap[-1, -2] = -1
        gap[-1, -1] = self._means["cuts"].mean() - stretch * draw["cuts"].mean()
        by_user, by_item = gap @ grams[1] @ gap.T, gap.T @ grams[0] @ gap
        # What no change of the users' biases and factors could make is uncertainty about the items.
        design = np.column_stack([np.eye(size)[-1], rotations[1]])
        reached = grams[1] @ design
        explained = reached @ np.linalg.pinv(design.T @ reached, hermitian=True) @ reached.T
        self._variances.append(
            (np.sum(by_item * grams[1]), np.sum(by_item * (grams[1] - explained)))
        )
        return [by_user, by_item]


def _unit(state: dict[str, np.ndarray]) -> float:
    """A length on the latent scale, which there is even with one cut point."""
    return float(np.sqrt(state["cuts"].var() + state["noise_prior"][1]))


def _root(gram: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.maximum(values, 0))
