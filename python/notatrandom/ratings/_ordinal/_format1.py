"""Models from files of format 1, which hold whole samples of the chains and no small posterior."""

from dataclasses import dataclass

import numpy as np

from ..._base.cells import WITHHELD, Cells
from ..._base.errors import InputError
from ..._base.native import core
from .._request import UserBatch
from ._averaging import RowSums, RunningAverage, small_rank
from ._chain import Chain, Side
from ._features import ResponsePattern, user_features
from ._posterior import Posterior, RowMoments

_FOLDED_BYTES = 2**25  # of new users' samples at one time


@dataclass(frozen=True, eq=False)
class Samples:
    """Everything but the users. The samples run along each array's last axis."""

    items: np.ndarray
    cuts: np.ndarray
    user_coefficients: np.ndarray
    user_precisions: np.ndarray
    noise_prior: np.ndarray

    def predict(
        self, users: np.ndarray, rows: np.ndarray, items: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """P(level | rated). The item -1 is the one after the last, which has no ratings."""
        items = np.where(items < 0, len(self.items) - 1, items)
        return core().ordinal.predict(self.items, self.cuts, users, rows, items, n_threads)

    def fold_in(self, cells: Cells, features: np.ndarray, seed: int, n_threads: int) -> np.ndarray:
        prior = self.user_coefficients, self.user_precisions, self.noise_prior
        return core().ordinal.fold_in(
            self.items, self.cuts, *prior, cells.native(), features, seed, n_threads
        )


def sampled_probabilities(
    samples: Samples,
    pattern: ResponsePattern | None,
    seed: int,
    batch: UserBatch,
    rows: np.ndarray,
    items: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """P(level | rated). New users' samples are large, so they are drawn a few users at a time."""
    if batch.states is not None:
        return samples.predict(batch.states, rows, items, n_threads)
    probabilities = np.empty((len(rows), len(samples.cuts) + 1))
    distinct, places = np.unique(rows, return_inverse=True)
    size = max(1, _FOLDED_BYTES // samples.items[0].nbytes)
    for first in range(0, len(distinct), size):
        cells = batch.cells.take_users(distinct[first : first + size])
        width = len(samples.user_coefficients)
        features = user_features(pattern, cells, batch.complete, None, width)
        users = samples.fold_in(cells, features, seed, n_threads)
        covered = np.flatnonzero(places // size == first // size)
        own = places[covered] - first
        probabilities[covered] = samples.predict(users, own, items[covered], n_threads)
    return probabilities


def averaged(
    samples: Samples, users: np.ndarray | None, cells: Cells
) -> tuple[Posterior, RowMoments]:
    """The small posterior of the samples, and the users' rows in it."""
    if users is None:
        raise InputError(
            "This model comes from a file of format 1 that was saved without its users, and only "
            "their samples can turn its own into vectors.",
            "Load a file that has the users, or fit the model again.",
        )
    known = cells.where(cells.codes != WITHHELD)
    n_items, size, n_samples = samples.items.shape
    rank = small_rank(size - 1, len(users), n_items)
    sums = RowSums(np.diff(known.offsets), rank)
    item_counts = np.bincount(known.items, minlength=n_items)
    item_counts[:-1] = item_counts[:-1].clip(1)  # the side features behind the others were not kept
    average = RunningAverage(
        sums, item_counts, rank, len(samples.user_coefficients), np.empty((n_items, 0))
    )
    for sample in range(n_samples):
        chain = _as_chain(samples, users, sample)
        sums.add(0, chain.users.vectors, chain.tau)
        average.add(chain)
    posterior, cut = average.posterior(has_random=False)
    return posterior, sums.rows(*cut, has_noise=True)


def _as_chain(samples: Samples, users: np.ndarray, sample: int) -> Chain:
    """The items' prior was not kept, and the users' did not scale with their noise."""
    own, items = users[..., sample], samples.items[..., sample]
    noise_prior = samples.noise_prior[:, sample]
    reach = np.r_[1, np.full(items.shape[1] - 1, np.sqrt(noise_prior[1]))]
    coefficients = samples.user_coefficients[..., sample] / reach
    unused = np.empty(0)
    return Chain(
        Side(own[:, :-1], coefficients, samples.user_precisions[:, sample] * reach**2, unused),
        Side(items, items.mean(axis=0, keepdims=True), 1 / (items.var(axis=0) + 1e-9), unused),
        own[:, -1] ** 2,
        samples.cuts[:, sample],
        noise_prior,
        np.zeros(1),
    )
