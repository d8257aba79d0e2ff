"""`estimate_error`: anyone's mean loss over all pairs, from chosen ratings alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit, logit
from sklearn.base import clone

from ..._base.cells import WITHHELD
from ..._base.checks import Seed, check_choice, draw_seed
from ..._base.errors import InputError, InputTypeError
from ..._base.warnings import DataWarning, warn
from .._correction import all_unrated
from .._data import Ratings
from .._data._training import Training, as_ratings, known_only, no_ratings, read_extras
from .._model import RatingModel, check_model, executor_of
from .._ordinal import OrdinalFactors
from .._scores import mixed
from .._selection import Exposures, tilted, with_exposures
from ._population import Population

Predictor = Callable[[np.ndarray, np.ndarray], Any]
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]
Losses = tuple[np.ndarray, np.ndarray]  # of the chosen pairs and of any, for each level

_LOSSES: dict[str, Loss] = {
    "squared": lambda guesses, values: (guesses - values) ** 2,
    "absolute": lambda guesses, values: np.abs(guesses - values),
}
_ROWS = ("naive", "snips", "direct", "doubly robust")
_MOST_PAIRS, _MOST_PROBABILITIES = 200_000, 4_000_000
_N_FOLDS, _FOLD_SWEEPS = 5, 100
_ENOUGH_RATINGS = 200_000  # no more folds are fitted once so many have been predicted
_FEWEST_USERS = 5


def estimate_error(
    predict: Predictor,
    ratings: Any,
    random_ratings: Any = None,
    *,
    exposures: Any = None,
    loss: str | Loss = "squared",
    model: RatingModel | None = None,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate a predictor's mean loss over all pairs, rated or not.

    Parameters
    ----------
    predict : callable
        `predict(users, items)` takes two arrays of ids, and returns a rating for each pair.
    ratings : Ratings or frame
        Ratings that users chose to give, and that `predict` was not trained on.
    random_ratings : Ratings or frame, optional
        They settle how a rating's value bears on whether it is given.
    exposures : frame with the columns user and item, or Series of counts by item, optional
        Who could have rated what, as in `fit`. The mean is then over those pairs.
    loss : {"squared", "absolute"} or callable
        Your own is called as `loss(predicted, true)`, on two arrays of one shape, and returns a
        loss for each of their elements.
    model : a fitted rating model, optional
        It supplies the propensity of each rating, and predicts the others. Its users and
        items make up the pairs. Fit it to the training ratings, which are many and do not hold
        these. By default `OrdinalFactors` is fitted to `ratings`, in folds.
    random_state, verbose, n_jobs
        As for `OrdinalFactors`.

    Returns
    -------
    DataFrame
        The estimate and its std_error, which takes users as clusters and counts the doubt about
        the tilt. "naive" is the mean over `ratings`. "snips" weights each by one over its
        propensity. "direct" is the loss that the model expects over all pairs. "doubly robust"
        corrects that by the model's weighted error on `ratings`, and is the one to report.

    References
    ----------
    Schnabel et al. (2016). Recommendations as treatments: debiasing learning and evaluation.

    Wang, Zhang, Sun and Qi (2019). Doubly robust joint learning for recommendation on data missing
    not at random.

    Examples
    --------
    >>> import numpy as np
    >>> import notatrandom as nar
    >>> chosen, _ = nar.simulate_ratings(300, 30, random_state=0)
    >>> errors = nar.estimate_error(lambda users, items: np.full(len(users), 4.0), chosen)
    >>> bool(errors.loc["doubly robust", "estimate"] > 1.5 * errors.loc["naive", "estimate"])
    True
    """
    if not callable(predict):
        raise InputTypeError(
            f"predict must be a function of users and items, not {type(predict).__name__}.",
            "For a model, pass its method: model.predict.",
        )
    loss_of = loss if callable(loss) else _LOSSES[check_choice("loss", loss, _LOSSES)]
    seed = draw_seed(random_state)
    if model is None:
        factors = OrdinalFactors(random_state=seed, verbose=verbose, n_jobs=n_jobs)
        training, exposed = with_exposures(Training.gather(ratings, random_ratings), exposures)
        estimator = DoublyRobust.cross_fitted(training, exposed, factors, seed)
    else:
        check_model(model, "estimate_error")
        estimator = DoublyRobust.of(model, ratings, random_ratings, exposures, seed)
    warn_of_few_users(estimator.chosen.users, "ratings")
    return estimator.errors(estimator.losses(predict, loss_of))


def warn_of_few_users(users: np.ndarray, argument: str) -> None:
    """`users` has the user of each rating."""
    if (count := len(pd.unique(users))) < _FEWEST_USERS:
        warn(
            f"`{argument}` holds the ratings of only {count} user(s). Standard errors are "
            "measured by how users differ, so these may be far too small.",
            DataWarning,
            "Gather ratings from more users.",
        )


@dataclass(frozen=True)
class _Forecast:
    """What a model says of some pairs."""

    users: np.ndarray
    items: np.ndarray
    responses: np.ndarray
    rated: np.ndarray
    unrated: np.ndarray

    @classmethod
    def of(
        cls, population: Population, rows: np.ndarray, items: np.ndarray, *, rated: bool
    ) -> "_Forecast":
        return cls(
            *population.ids(rows, items),
            population.responses(rows, items, rated=rated),
            population.predict(rows, items, "rated"),
            tilted(population.untilted(rows, items), population.tilt.effects),
        )

    def overall(self, change: np.ndarray) -> np.ndarray:
        """P(level), after that change in the tilt."""
        return mixed(self.responses, rated=self.rated, unrated=tilted(self.unrated, change))


@dataclass(frozen=True)
class DoublyRobust:
    """Scores predictors by some chosen ratings, and by a model that has not seen their values."""

    scale: np.ndarray
    levels: np.ndarray
    chosen: _Forecast
    anywhere: _Forecast
    is_sample: bool  # whether `anywhere` has only some of the pairs
    doubts: np.ndarray  # changes in the tilt of one standard deviation, along its principal axes

    @classmethod
    def of(
        cls, model: RatingModel, ratings: Any, random_ratings: Any, exposures: Any, seed: int
    ) -> "DoublyRobust":
        model._require_fit()
        if exposures is None:
            model._require_response_model()
        if not len(model.users_):
            raise InputError(
                "This model holds no users, so it has no pairs to average over.",
                "Pass one that was saved with its users, or leave out `model`.",
            )
        test = known_only(as_ratings(ratings, model._scale))
        if not len(test):
            raise no_ratings()
        fitted = Ratings._of(model._users, model._items, model._scale, model._cells.chosen)
        random, _ = read_extras(random_ratings, None, model._scale)
        training, exposed = with_exposures(Training.merge(fitted, random, test), exposures)
        population = Population(model, training, exposed)
        population.correct("auto", seed)
        rows, items = training.users.find(test.users), training.items.find(test.items)
        cells = test._cells
        estimator = cls._of(population, rows[cells.users()], items[cells.items], cells.codes, seed)
        return estimator._calibrated()

    @classmethod
    def _of(
        cls,
        population: Population,
        rows: np.ndarray,
        items: np.ndarray,
        levels: np.ndarray,
        seed: int,
    ) -> "DoublyRobust":
        size = min(_MOST_PAIRS, _MOST_PROBABILITIES // len(population.scale))
        pairs, draws = population.sample(size, np.random.default_rng(seed)), population.tilt.draws
        doubts = draws
        if len(draws):
            _, sizes, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
            doubts = (axes * sizes[:, None])[:2] / np.sqrt(len(draws))
        return cls(
            population.scale,
            levels,
            _Forecast.of(population, rows, items, rated=True),
            _Forecast.of(population, *pairs, rated=False),
            size < population.n_exposed.sum(),
            doubts,
        )

    @classmethod
    def cross_fitted(
        cls, training: Training, exposures: Exposures | None, factors: OrdinalFactors, seed: int
    ) -> "DoublyRobust":
        """The tilt and the probabilities of a response come from all the ratings."""
        cells = training.cells
        known = np.flatnonzero(cells.codes < WITHHELD)
        if len(known) < 2:
            raise InputError(
                "One rating is too few both to fit a model and to check it.",
                "Pass more, or pass a fitted `model`.",
            )
        evidence = factors._evidence(executor_of(training, factors._threads), exposures)
        model = factors._copy_fitted_to(training, evidence)
        model._tilt.warn_if_weak(model.scale_.astype(float))
        folds = np.full(len(cells.codes), _N_FOLDS)
        folds[known] = np.random.default_rng(seed).permutation(len(known)) % _N_FOLDS
        tested = folds < min(_N_FOLDS, _ENOUGH_RATINGS * _N_FOLDS // len(known) + 1)
        test, population = cells.where(tested), Population(model, training, exposures)
        estimator = cls._of(population, test.users(), test.items, test.codes, seed)
        chosen, rated = estimator.chosen, estimator.chosen.rated.copy()
        blind = clone(factors).set_params(n_sweeps=min(_FOLD_SWEEPS, model.n_sweeps_))
        for fold in np.unique(folds[tested]):
            rest = replace(training, cells=cells.hiding(tested & (folds == fold)))
            own = folds[tested] == fold
            rated[own] = blind._copy_fitted_to(rest).predict_proba(
                chosen.users[own], chosen.items[own], given="rated"
            )
        unrated = tilted(rated, model.value_effects_)
        return replace(
            estimator, chosen=replace(chosen, rated=rated, unrated=unrated)
        )._calibrated()

    def _calibrated(self) -> "DoublyRobust":
        """Bayes' rule needs P(rated) given all that the prediction knows. So the log odds get a
        term in the predicted mean, which makes the expected chosen pairs like the real ones.
        """
        means = [pairs.rated @ self.scale for pairs in (self.chosen, self.anywhere)]
        chosen, anywhere = ((x - means[0].mean()) / (means[1].std() + 1e-9) for x in means)
        rate = self.anywhere.responses.mean()

        def responses(pairs: _Forecast, scores: np.ndarray, terms: np.ndarray) -> np.ndarray:
            return expit(
                logit(pairs.responses.clip(1e-12, 1 - 1e-12)) + terms[0] + terms[1] * scores
            )

        def misfit(terms: np.ndarray) -> list[float]:
            expected = responses(self.anywhere, anywhere, terms) / rate
            # The slope has a standard normal prior.
            return [expected.mean() - 1, np.mean(expected * anywhere) + terms[1] / len(chosen)]

        terms = least_squares(misfit, np.zeros(2)).x
        return replace(
            self,
            chosen=replace(self.chosen, responses=responses(self.chosen, chosen, terms)),
            anywhere=replace(self.anywhere, responses=responses(self.anywhere, anywhere, terms)),
        )

    @property
    def mean_rating(self) -> float:
        """Over all pairs."""
        return float(self.anywhere.overall(0 * self.scale).mean(axis=0) @ self.scale)

    def losses(self, predict: Predictor, loss: Loss = _LOSSES["squared"]) -> Losses:
        with all_unrated():
            return self._losses(predict, loss, self.chosen), self._losses(
                predict, loss, self.anywhere
            )

    def errors(self, losses: Losses) -> pd.DataFrame:
        """They are linear in `losses`, so a difference of two has its own standard errors."""
        estimates, variances = self._estimates(*losses, 0 * self.scale)
        for step in self.doubts:
            ends = (self._estimates(*losses, change)[0] for change in (step, -step))
            variances += (np.subtract(*ends) / 2) ** 2
        columns = {"estimate": estimates, "std_error": np.sqrt(variances)}
        return pd.DataFrame(columns, pd.Index(_ROWS, name="estimator"))

    def _losses(self, predict: Predictor, loss: Loss, pairs: _Forecast) -> np.ndarray:
        """Of each pair's prediction, were the truth each level."""
        guesses = _numbers("predict", predict(pairs.users.copy(), pairs.items.copy()))
        if guesses.size not in (1, len(pairs.users)) or not np.isfinite(guesses).all():
            raise InputError(
                f"predict returned {np.isfinite(guesses).sum():,} finite numbers for "
                f"{len(pairs.users):,} pairs.",
                "It must return one for each, also for users and items that it does not know.",
            )
        shape = pairs.rated.shape
        both = (np.broadcast_to(x, shape).copy() for x in (guesses.reshape(-1, 1), self.scale))
        losses = _numbers("loss", loss(*both))
        if losses.shape != shape or not np.isfinite(losses).all():
            raise InputError(
                f"loss returned {np.isfinite(losses).sum():,} finite numbers, in the shape "
                f"{losses.shape}, for two arrays of the shape {shape}.",
                "It must return the loss of each prediction, and not their mean: "
                "lambda predicted, true: abs(predicted - true).",
            )
        return losses

    def _estimates(
        self, of_chosen: np.ndarray, of_any: np.ndarray, change: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The four rows, and their variances were the tilt known."""
        chosen, truth = self.chosen, (np.arange(len(self.levels)), self.levels)
        overall = chosen.overall(change)
        # One over P(rated | v), by Bayes' rule.
        weights = overall[truth] / np.maximum(chosen.responses * chosen.rated[truth], 1e-300)
        losses, users = of_chosen[truth], pd.factorize(chosen.users)[0]
        naive = _weighted_mean(losses, np.ones(len(losses)), users)
        snips = _weighted_mean(losses, weights, users)
        correction = _weighted_mean(losses - np.sum(overall * of_chosen, axis=1), weights, users)
        expected = np.sum(self.anywhere.overall(change) * of_any, axis=1)
        drawn = expected.mean(), self.is_sample * expected.var() / len(expected)
        # The model is known about as well as the check on it.
        direct, robust = np.add(drawn, (0, correction[1])), np.add(drawn, correction)
        estimates, variances = np.transpose([naive, snips, direct, robust])
        return estimates, variances


def _numbers(function: str, returned: Any) -> np.ndarray:
    try:
        return np.asarray(returned, float)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"{function} returned something other than numbers ({error}).",
            "On a scale of words, the levels count as 1, 2, 3 and so on.",
        ) from None


def _weighted_mean(
    values: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> tuple[float, float]:
    """And its variance."""
    shares = weights / weights.sum()
    mean = np.sum(shares * values)
    return float(mean), float(np.sum(np.bincount(clusters, shares * (values - mean)) ** 2))
