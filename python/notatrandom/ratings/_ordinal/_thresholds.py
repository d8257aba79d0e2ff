"""Metropolis moves of the cut points and of the random ratings' shift.

The latent values are integrated out, since given them a cut point could barely move. While
`climbing`, early in the burn-in, each proposal is only a probe for Newton's step: with millions of
ratings a random walk would take thousands of sweeps to arrive.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from ..._base.cells import RANDOM
from ._chain import Chain

# The log-likelihood of the ratings at each level, with a row for each chain.
LogLikelihoods = Callable[[list[Chain]], np.ndarray]

# Of the latent values, where the noise has 1. The prior says that the masses which this normal
# gives to the levels are Dirichlet(2).
_SPREAD = 1.5
_LONGEST_CLIMB = 0.3  # as a share of the way to a neighbouring cut point


class Thresholds:
    def __init__(self, code_counts: np.ndarray, n_levels: int) -> None:
        counts = code_counts[:n_levels] + 1
        self.start = _SPREAD * ndtri(np.cumsum(counts)[:-1] / counts.sum())
        # A level of n ratings and width g tells about n / g^2 about each of its cut points.
        information = counts / np.minimum(_widths(self.start), 2) ** 2
        self._cut_steps = 2 / np.sqrt(information[1:] + information[:-1])
        self._n_random = int(code_counts[RANDOM:].sum())

    def move_cuts(
        self,
        chain: Chain,
        log_likelihoods: LogLikelihoods,
        turn: int,
        rng: np.random.Generator,
        climbing: bool,
    ) -> None:
        """No rating touches two cut points of one parity, so each is accepted on its own."""
        cuts, widths = chain.cuts, _widths(chain.cuts)
        steps = self._cut_steps * _direction(rng, len(cuts), climbing)
        moving = np.arange(len(cuts)) % 2 == turn % min(2, len(cuts))
        moving &= (-widths[:-1] < steps) & (steps < widths[1:])
        proposed = np.where(moving, cuts + steps, cuts)
        before, after = log_likelihoods([chain, replace(chain, cuts=proposed)])
        by_level = after - before + _log_prior_masses(proposed) - _log_prior_masses(cuts)
        gains = by_level[:-1] + by_level[1:] - (proposed**2 - cuts**2) / (2 * _SPREAD**2)
        if climbing:
            room = _LONGEST_CLIMB * np.minimum(widths, 1)
            cuts += moving * _newton(gains, steps).clip(-room[:-1], room[1:])
        else:
            np.copyto(cuts, proposed, where=gains > -rng.exponential(size=len(cuts)))

    def move_shift(
        self,
        chain: Chain,
        log_likelihoods: LogLikelihoods,
        rng: np.random.Generator,
        climbing: bool,
    ) -> None:
        """Its prior is the standard normal."""
        step = 2 / np.sqrt(self._n_random + 1) * _direction(rng, 1, climbing)
        proposed = chain.shift + step
        before, after = log_likelihoods([chain, replace(chain, shift=proposed)])
        gain = np.sum(after - before) - (proposed**2 - chain.shift**2) / 2
        if climbing:
            chain.shift[:] += _newton(gain, step).clip(-1, 1)
        elif gain[0] > -rng.exponential():
            chain.shift[:] = proposed


def _direction(rng: np.random.Generator, size: int, climbing: bool) -> np.ndarray:
    draws = rng.standard_normal(size)
    return np.copysign(1, draws) if climbing else draws


def _newton(gains: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A step is two standard errors, so its gain is slope * step - 2."""
    return (gains + 2) * steps / 4


def _widths(cuts: np.ndarray) -> np.ndarray:
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    return edges[1:] - edges[:-1]


def _log_prior_masses(cuts: np.ndarray) -> np.ndarray:
    below = np.concatenate([[0], ndtr(cuts / _SPREAD), [1]])
    return np.log(np.maximum(below[1:] - below[:-1], 1e-300))
