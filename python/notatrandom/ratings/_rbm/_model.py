"""`ConditionalRBM`: binary tastes that explain the ratings a user gave, with the E-v model."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.cells import Cells
from ..._base.checks import Seed, check_integer, check_memory, check_number, draw_seed
from ..._base.errors import InputError
from ..._base.loop import Callback, Run, progress_bar, run_steps
from ..._base.native import core
from ..._stats.multinomial import Margins
from .._data._training import Training
from .._model import RatingModel
from .._request import UserBatch
from .._response import fit_responses
from .._scores import mixed
from ._training import RBMParameters, ValidationSample, epochs, start

if TYPE_CHECKING:
    from ..._core import rbm

_ROUGHNESS = 0.07  # the prior variance of weights that bend over the levels, against a slope's
_DAMPING = 5.0  # pseudo-counts, which shorten the steps of an item that is rare in the batch
_MOST_STEPS = 10_000  # of a chain, since Ctrl-C cannot break into an epoch
_LEAST_GAIN = 1e-4  # in the held-out log score, for an epoch to count as better


class ConditionalRBM(RatingModel):
    """A restricted Boltzmann machine over each user's known ratings (Marlin 2008).

    It is trained by contrastive divergence on minibatches of users, and predicts with the hidden
    units summed out exactly.

    Parameters
    ----------
    n_hidden : int
        The number of binary hidden units.
    selection : {"auto", "tilt", "ignore", "e-v"}
        "tilt" models the chosen ratings, and corrects them by the tilt that all rating models
        share. The thesis's "e-v" gives the cells that users did not choose a bias of their own for
        each value, which only random ratings can teach. "auto" always predicts with the shared
        tilt, and is trained as "e-v" if there are random ratings.
    tilt : {"auto", "cautious", "full", "off"}
        How far to correct for a rating's own effect on whether it is given. "auto" is the mean of
        the tilt's posterior, and "cautious" and "full" are the ends of its central half. "off"
        takes no tilt from the chosen ratings; random ratings still give one.
    cd_steps : int
        The Gibbs steps of each user's chain, the T of CD-T, up to 10,000.
    learning_rate : float
        The step along a gradient that is averaged over the batch's ratings of each item. It must
        be below 2, where weight decay would diverge.
    momentum : float
        The share of each step that is carried into the next.
    weight_decay : float
        The precision of the Gaussian prior that ties an item's weights to those of all items. It
        counts once for each item, so it matters most for items with few ratings.
    batch_size : int or "auto"
        The users in a minibatch. "auto" is a thirtieth of them, from 16 to 4,096.
    max_iter : int
        The most epochs.
    early_stopping : bool
        Hold ratings out, and stop when their log score stops rising. The best epoch's weights then
        settle on all the ratings, for half as many epochs as have run, at a falling rate. Without
        it exactly `max_iter` epochs run, and the rate falls over the last quarter.
    validation_fraction : float
        The share of the ratings that is held out, up to 10,000 of them.
    n_iter_no_change : int
        How many epochs to wait for a better score.
    callback : callable, optional
        Called as `callback(epoch, objective)` after each epoch. A true result ends the run.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads, by default all that are allowed. It never changes the result.

    Attributes
    ----------
    selection_ : str
        The model of selection that was fitted.
    anchored_ : bool
        Whether random ratings anchored it.
    components_ : ndarray (hidden, items, levels)
        The weight between each hidden unit and each value of each item.
    intercept_hidden_ : ndarray (hidden,)
    intercept_visible_ : ndarray (items, levels)
        The biases of chosen cells.
    tilt_, unrated_mean_
        The correction for selection, with its uncertainty.
    value_effects_ : ndarray (levels,)
        How much each value adds to the log odds of being rated. A cell that was not chosen has the
        biases less these. Zeros if selection was ignored.
    n_iter_, objective_trace_, converged_
        The epochs before the settling ones, the mean log score of the held-out ratings after each,
        and whether it stopped rising. Without early stopping the trace scores training ratings.
    users_, items_, scale_, scale_labels_ : ndarray

    See Also
    --------
    OrdinalFactors : The recommended model of ratings.
    MultinomialMixture : Groups of users, in place of hidden units.

    References
    ----------
    Marlin, B. M. (2008). Missing Data Problems in Machine Learning. PhD thesis, University of
    Toronto.

    Salakhutdinov, R., Mnih, A. and Hinton, G. (2007). Restricted Boltzmann machines for
    collaborative filtering. ICML.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(300, 20, random_state=0)
    >>> model = nar.ConditionalRBM(8, random_state=0).fit(chosen, random_ratings=random)
    >>> model.selection_, model.components_.shape
    ('e-v', (8, 20, 5))
    """

    _parameters: RBMParameters

    def __init__(
        self,
        n_hidden: int = 20,
        *,
        selection: str = "auto",
        tilt: str = "auto",
        cd_steps: int = 1,
        learning_rate: float = 0.1,
        momentum: float = 0.8,
        weight_decay: float = 3.0,
        batch_size: int | str = "auto",
        max_iter: int = 500,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 15,
        callback: Callback | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.selection = selection
        self.tilt = tilt
        self.cd_steps = cd_steps
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _learn(self, training: Training) -> np.ndarray:
        self._choose_selection(("e-v",), training.has_random)
        if self.selection == "auto" and training.has_random:
            self.selection_ = "e-v"  # so that they teach the weights too
        cells, is_e_v = self._fitted_cells(training.cells), self.selection_ == "e-v"
        if is_e_v and not training.has_random:
            raise InputError(
                "`selection='e-v'` needs `random_ratings`: nothing else can teach it the "
                "biases of cells that users did not choose.",
                "Pass them, or use `selection='auto'`, which needs none.",
            )
        n_hidden = check_integer("n_hidden", self.n_hidden)
        check_memory(
            4 * (n_hidden + 8) * (8 * cells.n_items * cells.n_levels + 2 * cells.n_users),
            f"{n_hidden:,} hidden units for {cells.n_items:,} items and {cells.n_users:,} users",
            "Lower `n_hidden`.",
        )
        if not is_e_v:
            cells = cells.as_chosen()
        margins = Margins.of(cells)
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._parameters = self._train(cells, start(margins, n_hidden, rng), rng)
        self._response_model = (
            fit_responses(cells, draw_seed(rng), self._threads) if is_e_v else None
        )
        return self._fold_in(cells, True)

    @property
    def _is_tilted(self) -> bool:
        return self.selection_ == "tilt" or (self.selection, self.selection_) == ("auto", "e-v")

    def _train(self, cells: Cells, first: RBMParameters, rng: np.random.Generator) -> RBMParameters:
        rate = check_number("learning_rate", self.learning_rate, high=2, strict=True)
        share = check_number("validation_fraction", self.validation_fraction, high=1, strict=True)
        max_iter = check_integer("max_iter", self.max_iter)
        train = partial(epochs, settings=self._settings(cells), rng=rng, n_threads=self._threads)
        validation, visible = ValidationSample.draw(cells, share, self.early_stopping, rng)
        if not self.early_stopping:
            rates = (rate * min(1, 4 * (1 - epoch / max_iter)) for epoch in range(max_iter))
            steps = train(cells, first, learning_rates=rates)
            run = self._run((validation.log_score(step, self._threads), step) for step in steps)
            run.report_to(self)
            return run.state

        patience = check_integer("n_iter_no_change", self.n_iter_no_change)
        steps = train(visible, first, learning_rates=repeat(rate))
        run = self._run(self._until_no_better(steps, validation, patience))
        best_epoch, parameters = run.state
        stalled = len(run.trace) - best_epoch >= patience
        cut_short = not stalled and len(run.trace) == max_iter
        Run(parameters, run.trace, stalled, cut_short).report_to(self)
        n_settling = math.ceil(len(run.trace) / 2)
        settling = train(
            cells, parameters, learning_rates=np.linspace(rate, 0, n_settling + 2)[1:-1]
        )
        with progress_bar(n_settling, "settling", self.verbose) as bar:
            for parameters in settling:  # noqa: B007  (the last are kept)
                bar.update()
        return parameters

    def _settings(self, cells: Cells) -> "rbm.Settings":
        if isinstance(self.batch_size, str) and self.batch_size == "auto":
            batch_size = min(max(cells.n_users // 30, 16), 4096)
        else:
            batch_size = min(check_integer("batch_size", self.batch_size), cells.n_users)
        cd_steps = check_integer("cd_steps", self.cd_steps)
        check_number("cd_steps", cd_steps, low=1, high=_MOST_STEPS)
        return core().rbm.Settings(
            batch_size=batch_size,
            cd_steps=cd_steps,
            momentum=check_number("momentum", self.momentum, high=0.999),
            weight_decay=check_number("weight_decay", self.weight_decay, high=1e9),
            roughness=_ROUGHNESS,
            damping=_DAMPING,
        )

    def _run(self, steps: Iterator[tuple[float, Any]]) -> Run[Any]:
        return run_steps(
            steps,
            max_iter=self.max_iter,
            label="ConditionalRBM",
            verbose=self.verbose,
            callback=self.callback,
        )

    def _until_no_better(
        self, steps: Iterator[RBMParameters], validation: ValidationSample, patience: int
    ) -> Iterator[tuple[float, tuple[int, RBMParameters]]]:
        """Each epoch's score, with the best epoch so far and its parameters."""
        best_score = -math.inf
        for epoch, parameters in enumerate(steps, 1):
            score = validation.log_score(parameters, self._threads)
            if epoch == 1 or score > best_score + _LEAST_GAIN:
                best_score, best = score, (epoch, parameters)
            yield score, best
            if epoch - best[0] >= patience:
                return

    def _fitted(self, name: str) -> np.ndarray:
        self._require_fit()
        return getattr(self._parameters, name).astype(float)

    def _item_weights(self) -> np.ndarray:
        """(items, levels, hidden + 1), with the shared weights added in."""
        weights = self._fitted("weights").reshape(len(self._items) + 1, len(self._scale), -1)
        return weights[:-1] + weights[-1]

    @property
    def components_(self) -> np.ndarray:
        return np.moveaxis(self._item_weights()[:, :, :-1], 2, 0)

    @property
    def intercept_hidden_(self) -> np.ndarray:
        return self._fitted("hidden_bias")

    @property
    def intercept_visible_(self) -> np.ndarray:
        weights = self._item_weights()
        return weights[:, :, -1] - weights[:, :, :-1].sum(axis=2) / 2  # the core centres its units

    @property
    def value_effects_(self) -> np.ndarray:
        tilt = self._fitted("tilt")
        return super().value_effects_ if self._is_tilted else tilt.mean() - tilt

    @cached_property
    def _predictor(self) -> "rbm.Predictor":
        return self._parameters.predictor(n_threads=1)

    def _fold_in(self, cells: Cells, complete: bool) -> np.ndarray:
        return self._predictor.infer_hidden(self._fitted_cells(cells).native(), self._threads)

    def _probabilities(
        self, batch: UserBatch, rows: np.ndarray, items: np.ndarray, given: str
    ) -> np.ndarray:
        def predict(chosen: bool) -> np.ndarray:
            threads = self._threads_for(rows)
            return self._predictor.predict(batch.states, rows, items, chosen, threads)

        if given == "rated" or not self._models_selection:
            return self._with_tilt(predict(True), batch, rows, items, given)
        if given == "unrated":
            return predict(False)
        responses = self._responses(batch, rows, items)
        return mixed(responses, rated=predict(True), unrated=predict(False))
