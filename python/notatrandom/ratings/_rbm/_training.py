"""Training a conditional RBM: its start, its epochs, and the ratings that tell it when to stop."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._base.cells import RANDOM, WITHHELD, Cells
from ..._base.native import core
from ..._stats.multinomial import Margins

if TYPE_CHECKING:
    from ..._core import rbm

_FIRST_SPREAD = 0.05  # of the weights at the ends of the scale
_MOST_SCORED = 10_000


@dataclass(frozen=True, eq=False)
class RBMParameters:
    """As cpp/rbm/parameters.hpp describes them, in single precision."""

    weights: np.ndarray
    hidden_bias: np.ndarray
    tilt: np.ndarray

    def predictor(self, n_threads: int) -> "rbm.Predictor":
        return core().rbm.Predictor(
            weights=self.weights, hidden_bias=self.hidden_bias, tilt=self.tilt, n_threads=n_threads
        )


def start(margins: Margins, n_hidden: int, rng: np.random.Generator) -> RBMParameters:
    """Small weights that rise or fall over the levels, and the histograms of the ratings."""
    shares = margins.chosen_shares()
    line = np.linspace(-_FIRST_SPREAD, _FIRST_SPREAD, len(shares), dtype=np.float32)[:, None]
    weights = line * rng.standard_normal((margins.n_items + 1, 1, n_hidden + 1), np.float32)
    weights[:-1][margins.by_item(margins.chosen + margins.random).sum(axis=1) == 0] = 0
    weights[:, :, -1] = 0
    weights[-1, :, -1] = np.log(shares)
    tilt = (
        np.log(margins.random_shares() / shares) if margins.random.any() else np.zeros(len(shares))
    )
    return RBMParameters(
        weights.reshape(-1, n_hidden + 1), np.zeros(n_hidden, np.float32), tilt.astype(np.float32)
    )


def epochs(
    cells: Cells,
    parameters: RBMParameters,
    settings: "rbm.Settings",
    learning_rates: Iterable[float],
    rng: np.random.Generator,
    n_threads: int,
) -> Iterator[RBMParameters]:
    """The parameters after an epoch at each of the rates."""
    if cells.code_counts[WITHHELD]:
        cells = cells.where(cells.codes != WITHHELD)
    trainer = core().rbm.Trainer(
        cells.native(),
        settings,
        weights=parameters.weights,
        hidden_bias=parameters.hidden_bias,
        tilt=parameters.tilt,
    )
    for rate in learning_rates:
        yield RBMParameters(**trainer.run_epoch(rate, int(rng.integers(2**63)), n_threads))


@dataclass(frozen=True)
class ValidationSample:
    """A sample of the ratings, which is scored after each epoch."""

    histories: Cells  # of the users in the sample
    rows: np.ndarray  # in `histories`
    items: np.ndarray
    codes: np.ndarray

    @classmethod
    def draw(
        cls, cells: Cells, share: float, hold_out: bool, rng: np.random.Generator
    ) -> tuple["ValidationSample", Cells]:
        """The sample, and the cells to train on."""
        size = min(max(round(share * len(cells.codes)), 1), _MOST_SCORED)
        picked = np.sort(rng.choice(len(cells.codes), size, replace=False, shuffle=False))
        picked = picked[cells.codes[picked] != WITHHELD]
        users, rows = np.unique(
            np.searchsorted(cells.offsets, picked, side="right") - 1, return_inverse=True
        )
        items, codes = cells.items[picked], cells.codes[picked]
        if hold_out:
            hidden = np.zeros(len(cells.codes), bool)
            hidden[picked] = True
            cells = cells.hiding(hidden)
        return cls(cells.take_users(users), rows.astype(np.int32), items, codes), cells

    def log_score(self, parameters: RBMParameters, n_threads: int) -> float:
        predictor = parameters.predictor(n_threads)
        hidden = predictor.infer_hidden(self.histories.native(), n_threads)
        total = 0.0
        for chosen in (True, False):
            part = np.flatnonzero((self.codes < RANDOM) == chosen)
            table = predictor.predict(hidden, self.rows[part], self.items[part], chosen, n_threads)
            total += np.log(table[np.arange(len(part)), self.codes[part] % RANDOM]).sum()
        return total / max(len(self.codes), 1)
