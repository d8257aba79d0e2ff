"""Weak and strong generalisation over folds of users."""

from typing import Any

import pandas as pd

from ..._base.checks import Seed, draw_seed
from ..._base.errors import InputError
from ..._base.loop import progress_bar
from .._model import RatingModel, check_model
from .._scores import METRICS
from ._folds import separate, user_folds


def cross_validate_users(
    model: RatingModel,
    ratings: Any,
    random_ratings: Any = None,
    *,
    n_folds: int = 5,
    test_size: float = 0.2,
    anchor_size: float = 0.1,
    random_state: Seed = 0,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Score a model under the weak and strong protocols, with standard errors.

    A copy of the model is fitted to all folds of users but one. The weak protocol tests it on the
    users that it was fitted to, and the strong one on the other fold, given their own histories.

    Parameters
    ----------
    model : a rating model
        It is not changed.
    ratings : Ratings or frame
        The ratings that users chose to give.
    random_ratings : Ratings or frame, optional
        Without them only chosen ratings are tested, which cannot judge a model of selection.
    n_folds : int
        The number of folds of users.
    test_size : float
        The share of the chosen ratings that is withheld and tested.
    anchor_size : float
        The share of the training users' random ratings that the model is given. It is tested on
        the others.
    random_state : int, Generator, RandomState or None
        Decides the splits, and seeds the model if it has no seed of its own.
    verbose : bool
        Show a progress bar.
    n_jobs : int, optional
        The number of threads, if the model sets none of its own.

    Returns
    -------
    DataFrame
        A row for each protocol and kind of test rating. The columns are the metrics of `evaluate`,
        as means over the folds, and their standard errors, such as mae_se.

    Examples
    --------
    >>> import notatrandom as nar
    >>> chosen, random = nar.simulate_ratings(200, 20, random_state=0)
    >>> model = nar.MultinomialMixture(3, selection="cpt-v")
    >>> table = nar.cross_validate_users(model, chosen, random, n_folds=2)
    >>> table.loc["strong"].index.tolist()
    ['chosen', 'random']
    """
    check_model(model, "cross_validate_users")
    seed = draw_seed(random_state)
    folds = user_folds(
        *separate(ratings, random_ratings),
        n_folds=n_folds,
        test_size=test_size,
        anchor_size=anchor_size,
        seed=seed,
    )
    rows = []
    with progress_bar(n_folds, "folds", verbose) as bar:
        for fold in folds:
            fitted = model._seeded_copy(seed, n_jobs).fit(fold.train, random_ratings=fold.anchor)
            for (protocol, kind), scores in fold.scores(fitted).items():
                rows.append({"protocol": protocol, "tested_on": kind, **scores})
            bar.update()
    if not rows:
        raise InputError("No rating was held out to test on.", ("Raise `test_size`."))
    return with_standard_errors(pd.DataFrame(rows), ["protocol", "tested_on"])


def with_standard_errors(by_fold: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Each metric's mean over the rows that share `keys`, and beside it its standard error."""
    groups = by_fold.groupby(keys, sort=False)[list(METRICS)]
    table = groups.mean().join(groups.sem().add_suffix("_se"))
    return table[[name + suffix for name in METRICS for suffix in ("", "_se")]]
