"""The chains of a Dirichlet process mixture, and the states kept within a budget of memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import check_memory
from ..._base.errors import TooLargeError
from ..._base.native import core
from ..._machine import memory_limit
from .._groups import UnratedMoments

if TYPE_CHECKING:
    from ..._core import dirichlet

_MIXED_ATOMS = 4096
TRACED = ("n_clusters", "log_probability", "log_likelihood", "concentration")
_BYTES_PER_SLOT = 24  # of one cluster in one chain, while its table is being widened
_BYTES_PER_CLUSTER = 400  # beside its slots


@dataclass(frozen=True)
class ChainState:
    """One chain after one sweep."""

    labels: np.ndarray  # by user
    counts: np.ndarray  # clusters x slots: the parameters of the profiles' Dirichlet posteriors
    concentration: float
    response: list[float]  # mu, or empty

    def n_bytes(self, n_leans: int) -> int:
        """With the rows that new clusters will take."""
        return self.labels.nbytes + self.counts.nbytes + n_leans * self.counts[0].nbytes

    def masses(self, n_leans: int) -> np.ndarray:
        """A newcomer's prior odds of each cluster, and then of a new one of each lean.

        A cluster of one is a copy of that user's ratings. Newcomers take it for a new one, so that
        a model can be saved without it and predict the same.
        """
        sizes = np.bincount(self.labels)
        new = (self.concentration + np.sum(sizes == 1)) / n_leans
        return np.append(np.where(sizes > 1, sizes, 0), np.full(n_leans, new))


class Thinning:
    """Keeps evenly spaced sweeps of all chains, the last among them.

    Whenever they outgrow `max_bytes` the spacing is doubled, down to the last sweep alone.
    """

    def __init__(self, n_eligible: int, most_kept: int, max_bytes: float, n_leans: int) -> None:
        self._n_eligible, self._max_bytes, self._n_leans = n_eligible, max_bytes, n_leans
        self._spacing = math.ceil(n_eligible / most_kept)
        self.n_wanted = math.ceil(n_eligible / self._spacing)
        self.ran_out = False
        self._kept: dict[int, list[ChainState]] = {}
        self._n_bytes = 0

    def wants(self, sweeps_left: int) -> bool:
        return sweeps_left < self._n_eligible and sweeps_left % self._spacing == 0

    def keep(self, sweeps_left: int, samples: list[ChainState]) -> None:
        self._kept[sweeps_left] = samples
        self._n_bytes += self._bytes_of(samples)
        while self._n_bytes > self._max_bytes and self._kept.keys() - {0}:
            self._spacing *= 2
            self.ran_out = True
            self._kept = {left: kept for left, kept in self._kept.items() if self.wants(left)}
            self._n_bytes = sum(map(self._bytes_of, self._kept.values()))

    def sweeps(self) -> list[list[ChainState]]:
        return list(self._kept.values())

    def bytes_for(self, n_sweeps: int) -> int:
        """Of so many sweeps like the last."""
        return n_sweeps * self._bytes_of(self._kept[0])

    def _bytes_of(self, samples: list[ChainState]) -> int:
        return sum(sample.n_bytes(self._n_leans) for sample in samples)


@dataclass(frozen=True, eq=False)
class Atoms:
    """The kept samples' clusters, side by side.

    A training user has one atom in each sample. A newcomer has a weight on every atom of a sample,
    which is slower and far less noisy, so newcomers mix only the first few samples. Each of those
    ends in a new cluster of each lean. With `members_mix`, training users mix them too.
    """

    offsets: np.ndarray  # mixed sample s has the atoms offsets[s]:offsets[s + 1]
    masses: np.ndarray  # a newcomer's prior odds of each of those
    counts: np.ndarray  # slots x atoms, float32
    response: np.ndarray  # levels x atoms, float32, with no rows if selection is ignored
    members_mix: bool

    @classmethod
    def of(
        cls, sweeps: list[list[ChainState]], prior: np.ndarray, *, members_mix: bool
    ) -> tuple["Atoms", np.ndarray]:
        """The atoms, and each training user's in each sample. The last sweep's come first."""
        n_atoms = sum(len(sample.counts) + len(prior) for sweep in sweeps for sample in sweep)
        spacing, latest_first = math.ceil(n_atoms / _MIXED_ATOMS), sweeps[::-1]
        mixed = [sample for sweep in latest_first[::spacing] for sample in sweep]
        samples = mixed + [x for i, sweep in enumerate(latest_first) if i % spacing for x in sweep]

        widths = np.array([len(sample.counts) for sample in samples])
        widths[: len(mixed)] += len(prior)
        offsets = np.cumsum([0, *widths], dtype=np.int64)
        counts = np.empty((prior.shape[1], offsets[-1]), np.float32)
        members = np.empty((len(samples[0].labels), len(samples)), np.int32)
        for s, sample in enumerate(samples):
            first, new = offsets[s], offsets[s] + len(sample.counts)
            counts[:, first:new], members[:, s] = sample.counts.T, first + sample.labels
            if s < len(mixed):
                counts[:, new : offsets[s + 1]] = prior.T
        masses = np.concatenate([sample.masses(len(prior)) for sample in mixed])
        response = np.array([sample.response for sample in samples]).clip(1e-12, 1 - 1e-7)
        by_atom = np.ascontiguousarray(np.repeat(response, widths, axis=0).T, np.float32)
        return cls(offsets[: len(mixed) + 1].copy(), masses, counts, by_atom, members_mix), members

    def for_newcomers(self) -> "Atoms":
        """Without what only training users need, which includes the clusters of one."""
        counts, response = (x[:, : len(self.masses)] for x in (self.counts, self.response))
        counts = np.where(self.masses > 0, counts, counts[:, -1:])
        return replace(self, counts=counts, response=response.copy())

    def predictor(self, n_levels: int) -> "dirichlet.Predictor":
        return core().dirichlet.Predictor(
            offsets=np.ascontiguousarray(self.offsets, np.int64),
            masses=np.ascontiguousarray(self.masses, np.float64),
            counts=np.ascontiguousarray(self.counts, np.float32),
            response=np.ascontiguousarray(self.response, np.float32),
            n_levels=n_levels,
            members_mix=self.members_mix,
        )

    def unrated_moments(self, values: np.ndarray, weights: np.ndarray) -> UnratedMoments:
        """`weights` are those of the tilt."""
        counts = self.counts.reshape(-1, len(values), self.counts.shape[1])
        unrated = 1 - self.response if len(self.response) else np.ones_like(counts[0])
        unrated = unrated * weights.astype(np.float32)[:, None]
        totals = counts.sum(axis=1)
        moment = np.einsum("dva,va->da", counts, unrated * values.astype(np.float32)[:, None])
        mass = np.einsum("dva,va->da", counts, unrated)
        return UnratedMoments.of((moment / totals).T, (mass / totals).T)


class Chains:
    """Sweeps the core's chains, records their paths, and hands on those that thinning keeps."""

    def __init__(self, chains: "list[dirichlet.Chain]", thinning: Thinning, n_threads: int) -> None:
        self._chains, self._thinning, self._n_threads = chains, thinning, n_threads
        self._summaries: list[dirichlet.Summary] = []
        self._rows: list[np.ndarray] = []

    def sweeps(self, n_sweeps: int) -> Iterator[tuple[float, None]]:
        for left in reversed(range(n_sweeps)):
            self._summaries = summaries = self._sweep()
            self._rows.append(
                np.array([[getattr(s, name) for name in TRACED] + s.response for s in summaries])
            )
            if left > 0 and self._thinning.wants(left):
                self._keep(left)
            yield sum(s.log_probability for s in summaries) / len(summaries), None

    def kept(self) -> list[list[ChainState]]:
        """The kept sweeps. The last to have run is among them, even if the run was ended early."""
        self._keep(0)
        return self._thinning.sweeps()

    def traces(self) -> dict[str, np.ndarray]:
        table = np.stack(self._rows, axis=1)
        traces = {name: table[:, :, i].copy() for i, name in enumerate(TRACED)}
        traces["n_clusters"] = traces["n_clusters"].astype(np.int64)
        if table.shape[2] > len(TRACED):
            traces["response_probabilities"] = table[:, :, len(TRACED) :].copy()
        return traces

    def _sweep(self) -> "list[dirichlet.Summary]":
        """A call takes no more chains than threads, so that Ctrl-C waits for only one sweep."""
        size = self._n_threads
        groups = (self._chains[first : first + size] for first in range(0, len(self._chains), size))
        try:
            return [summary for group in groups for summary in core().dirichlet.sweep(group, size)]
        except MemoryError as error:
            raise TooLargeError(
                "The sampler opened more clusters than fit in memory.",
                "Set a lower `concentration` or `n_chains`.",
            ) from error

    def _keep(self, sweeps_left: int) -> None:
        samples = [
            ChainState(chain.labels(), chain.describe(), summary.concentration, summary.response)
            for chain, summary in zip(self._chains, self._summaries, strict=True)
        ]
        self._thinning.keep(sweeps_left, samples)


def check_fit_memory(cells: Cells, n_chains: int, n_clusters: int, n_leans: int) -> None:
    n_columns = n_clusters + n_leans + 8
    check_memory(
        _cluster_bytes(cells, n_chains) * n_columns
        + n_chains * (_BYTES_PER_CLUSTER * n_columns + 32 * cells.n_users)
        + 8 * len(cells.codes),
        f"{n_chains:,} chains of {n_clusters:,} clusters and {n_leans:,} leans on "
        f"{cells.n_items:,} items",
        "Lower `n_initial_clusters` or `n_leans` or `n_chains`.",
    )


def most_clusters(cells: Cells, n_chains: int) -> int:
    """How many each chain may open."""
    return int(min(memory_limit() / _cluster_bytes(cells, n_chains), 2**31))


def _cluster_bytes(cells: Cells, n_chains: int) -> int:
    """Of one cluster in every chain."""
    return _BYTES_PER_SLOT * n_chains * cells.n_items * (cells.n_levels + 1)
