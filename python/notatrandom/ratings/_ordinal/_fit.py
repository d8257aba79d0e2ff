"""A fit of ordinal factors, from its settings to what is kept of the chains."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.checks import check_choice, check_integer, check_number, draw_seed, require_memory
from ..._base.loop import Callback, run_steps
from ..._base.warnings import ConvergenceWarning, warn
from .._chains import check_sweeps, sweeps_run
from .._data._training import Training
from ._chain import Design
from ._features import Features, ResponsePattern
from ._posterior import Posterior, Rows
from ._sampling import Sampling

_ENOUGH_SAMPLES = 20
_BYTES_PER_CHAIN = 4096  # beside its users and items
_PATTERN_BYTES = 500  # of a user or an item, while the response pattern is found


@dataclass(frozen=True)
class Settings:
    """Those of `OrdinalFactors`, checked."""

    n_factors: int
    ignore: bool
    tilt: str
    n_sweeps: int
    burn_in: int
    n_chains: int
    max_samples: int
    max_megabytes: float
    callback: Callback | None
    seed: int
    verbose: bool
    n_threads: int

    @classmethod
    def of(cls, model: Any, n_threads: int) -> "Settings":
        selection = check_choice("selection", model.selection, ("auto", "pattern", "ignore"))
        n_sweeps = model.n_sweeps
        if n_sweeps is None:
            warm_up = 100 if model.burn_in is None else model.burn_in
            n_sweeps = check_integer("burn_in", warm_up, minimum=0) + 400
        return cls(
            check_integer("n_factors", model.n_factors),
            selection == "ignore",
            check_choice("tilt", model.tilt, ("auto", "cautious", "full", "off")),
            *check_sweeps(n_sweeps, model.burn_in, burn_in_share=0.2),
            check_integer("n_chains", model.n_chains),
            check_integer("max_samples", model.max_samples),
            check_number("max_megabytes", model.max_megabytes, strict=True),
            model.callback,
            draw_seed(model.random_state),
            model.verbose,
            n_threads,
        )


@dataclass(frozen=True)
class OrdinalFit:
    pattern: ResponsePattern | None
    posterior: Posterior
    users: Rows
    n_samples: int
    value_effects: np.ndarray
    trace: np.ndarray  # the log-likelihood, as chains x sweeps
    burn_in: int


def fit_factors(training: Training, settings: Settings) -> OrdinalFit:
    pattern, design = _design(training, settings)
    sampling = Sampling(
        design,
        settings.seed,
        settings.n_chains,
        settings.n_sweeps,
        settings.burn_in,
        _samples_per_chain(design, settings),
    )
    run = run_steps(
        sampling.sweeps(),
        max_iter=settings.n_sweeps,
        label="OrdinalFactors",
        verbose=settings.verbose,
        callback=settings.callback,
    )
    _, burn_in = sweeps_run(run, settings.burn_in)
    return OrdinalFit(
        pattern,
        *sampling.averaged(),
        sampling.kept()[1].shape[2],
        sampling.tilt(),
        np.transpose(sampling.trace),
        burn_in,
    )


def _design(training: Training, settings: Settings) -> tuple[ResponsePattern | None, Design]:
    cells, n_chains = training.cells, settings.n_chains
    n_factors = min(settings.n_factors, cells.n_users, cells.n_items)
    # Each chain's state and one sample of it, and the features that all chains share.
    n_rows, row_bytes = cells.n_users + cells.n_items, 12 * (n_factors + 2)
    require_memory(
        n_chains * (row_bytes * n_rows + _BYTES_PER_CHAIN)
        + n_rows * (2 * row_bytes + (0 if settings.ignore else _PATTERN_BYTES))
        + 32 * n_factors**2
        + 24 * len(cells.codes),
        f"{n_chains:,} chain(s) of {n_factors:,} factors for {cells.n_users:,} users and "
        f"{cells.n_items:,} items",
        "Lower n_factors or n_chains, or use a MultinomialMixture.",
    )
    pattern = None
    if settings.ignore:
        user_pattern, item_pattern = np.empty((cells.n_users, 0)), np.empty((cells.n_items + 1, 0))
        cells = cells.as_chosen()
    else:
        pattern, item_pattern = ResponsePattern.fit(cells, settings.seed)
        user_pattern = pattern.of_users(cells, True)
    user_side, item_side = training.side_features()
    users = Features.of(user_pattern, user_side)
    items = Features.of(item_pattern, np.pad(item_side, [(0, 1), (0, 0)]))
    return pattern, Design(cells, users, items, n_factors, settings.n_threads)


def _samples_per_chain(design: Design, settings: Settings) -> int:
    n_chains, n_usable = settings.n_chains, settings.n_sweeps - settings.burn_in
    wanted = min(n_usable * n_chains, settings.max_samples)
    budget = 1e6 * settings.max_megabytes
    size = 4 * (design.n_factors + 2) * (design.cells.n_users + design.cells.n_items + 1)
    per_chain = max(1, min(wanted, int(budget // size)) // n_chains)
    count = per_chain * n_chains
    require_memory((count + 2 * n_chains) * size, f"{count:,} samples", "Lower max_megabytes.")
    if budget // size < min(wanted, _ENOUGH_SAMPLES):
        warn(
            f"max_megabytes={settings.max_megabytes:g} holds only {count} samples, which makes "
            f"predictions noisy. Raise it to {np.ceil(_ENOUGH_SAMPLES * size / 1e6):.0f}.",
            ConvergenceWarning,
        )
    return per_chain
