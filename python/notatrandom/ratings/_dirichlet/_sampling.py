"""Running the chains of a Dirichlet process mixture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base.errors import TooLargeError
from ..._base.native import core
from ._samples import ChainState, Thinning

if TYPE_CHECKING:
    from ..._core import dirichlet

TRACED = ("n_clusters", "log_probability", "log_likelihood", "concentration")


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
                ("Set a lower `concentration` or `n_chains`."),
            ) from error

    def _keep(self, sweeps_left: int) -> None:
        samples = [
            ChainState(chain.labels(), chain.describe(), summary.concentration, summary.response)
            for chain, summary in zip(self._chains, self._summaries, strict=True)
        ]
        self._thinning.keep(sweeps_left, samples)
