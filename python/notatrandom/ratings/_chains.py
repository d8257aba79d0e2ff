"""Whether Markov chains have settled: R-hat and effective sample size.

Both are the split, rank-normalised forms of Vehtari, Gelman, Simpson, Carpenter and Buerkner
(2021). Draws come as (chains, sweeps), with the burn-in left out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from .._base.checks import check_integer
from .._base.errors import InputError
from .._base.loop import Run
from .._base.warnings import ConvergenceWarning, warn

LARGEST_R_HAT = 1.2
_FEWEST_SWEEPS = 4


def check_sweeps(n_sweeps: Any, burn_in: Any, burn_in_share: float = 0.5) -> tuple[int, int]:
    """`n_sweeps` counts the burn-in too, which is `burn_in_share` of them if it is None."""
    total = check_integer("n_sweeps", n_sweeps)
    discarded = (
        int(total * burn_in_share)
        if burn_in is None
        else check_integer("burn_in", burn_in, minimum=0)
    )
    if discarded >= total:
        raise InputError(
            f"`burn_in={discarded!r}` leaves none of `n_sweeps={total!r}` to keep.",
            "Raise `n_sweeps`, which counts the burn-in too.",
        )
    return total, discarded


def sweeps_run(run: Run[Any], burn_in: int) -> tuple[int, int]:
    """The sweeps that ran and their burn-in, which is half if a callback ended them within it."""
    n_sweeps = len(run.trace)
    return n_sweeps, burn_in if burn_in < n_sweeps else n_sweeps // 2


def r_hat(draws: np.ndarray) -> float:
    """Near 1 if the chains' halves agree in level and in spread. NaN if they are too short."""
    if draws.shape[1] < _FEWEST_SWEEPS:
        return np.nan
    ratios = []
    for values in (draws, np.abs(draws - np.median(draws))):
        within, overall = _variances(_scored_halves(values))
        ratios.append(overall / within if within > 1e-20 else np.inf if overall > 1e-20 else 1.0)
    return float(np.sqrt(max(ratios)))


def effective_sample_size(draws: np.ndarray) -> float:
    """How many independent draws would be as informative. NaN if the chains are too short."""
    if draws.shape[1] < _FEWEST_SWEEPS:
        return np.nan
    halves = _scored_halves(draws)
    length = halves.shape[1]
    within, overall = _variances(halves)
    if np.ptp(halves) == 0:
        return float(halves.size)
    spectrum = np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / (length - 1)
    correlations = 1 - (within - covariances) / overall
    # Geyer (1992): sums of neighbouring lags are positive and fall, so the rest is noise.
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    sweeps_per_draw = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(halves.size / max(sweeps_per_draw, 1 / np.log10(halves.size)))


def summarise_chains(traces: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A row for each named quantity, with the columns mean, std, r_hat and ess."""
    rows = [(x.mean(), x.std(), r_hat(x), effective_sample_size(x)) for x in traces.values()]
    return pd.DataFrame(rows, index=list(traces), columns=["mean", "std", "r_hat", "ess"])


def warn_if_chains_disagree(summary: pd.DataFrame, model: str) -> None:
    """One warning that names the worst row of `summary`, if its R-hat is too large."""
    doubtful = summary["r_hat"][summary["r_hat"] > LARGEST_R_HAT]
    if len(doubtful):
        warn(
            f"{model}'s chains disagree or still drift: R-hat is {doubtful.max():.2f} for "
            f"{doubtful.idxmax()}, and should be near 1.",
            ConvergenceWarning,
            "Raise `n_sweeps`, or raise `n_chains` to average over more of them.",
        )


def _scored_halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return ndtri((rankdata(halves).reshape(halves.shape) - 3 / 8) / (halves.size + 1 / 4))


def _variances(halves: np.ndarray) -> tuple[float, float]:
    """The variance within a chain, and an estimate of the target's that counts their distance."""
    within = halves.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / halves.shape[1]) + halves.mean(axis=1).var(ddof=1)
