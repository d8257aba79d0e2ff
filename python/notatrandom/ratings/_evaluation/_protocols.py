"""The thesis's protocols: weak and strong generalisation, over folds of users."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._base.cells import RANDOM, WITHHELD
from ..._base.checks import Seed, check_integer, check_number, draw_seed
from ..._base.errors import InputError
from ..._base.loop import progress_bar
from .._data import Ratings
from .._data._training import Training
from .._model import RatingModel, check_model
from .._scores import METRICS
from ._metrics import evaluate

GIVEN_FOR = {"chosen": "rated", "random": "unrated"}


def separate(ratings: Any, random_ratings: Any) -> tuple[Ratings, Ratings | None]:
    """Chosen and random ratings on one population, less the random ones that were also chosen."""
    training = Training.gather(ratings, random_ratings)
    cells = training.cells
    chosen = Ratings._of(training.users, training.items, training.scale, cells)
    if not training.has_random:
        return chosen, None
    random = cells.where(cells.codes >= RANDOM).as_chosen()
    return chosen._with(cells.where(cells.codes < RANDOM)), chosen._with(random)


@dataclass(frozen=True)
class Fold:
    """One fold's data. No rating is in two of its parts.

    `tests` has the keys (protocol, kind) and `validation` the keys kind, where the protocol is
    "weak" or "strong" and the kind "chosen" or "random".
    """

    train: Ratings
    anchor: Ratings | None  # random ratings of the training users
    history: Ratings  # of the test users
    tests: dict[tuple[str, str], Ratings]
    validation: dict[str, Ratings]  # of the training users

    def scores(self, model: RatingModel) -> dict[tuple[str, str], dict[str, float]]:
        """The metrics of a model that was fitted to `train`, on each test that has ratings."""
        return {
            (protocol, kind): evaluate(
                model,
                test,
                given=GIVEN_FOR[kind],
                history=self.history if protocol == "strong" else None,
                history_complete=True,
            )
            for (protocol, kind), test in self.tests.items()
            if len(test)
        }


def user_folds(
    chosen: Ratings,
    random: Ratings | None,
    *,
    n_folds: int,
    test_size: float,
    anchor_size: float,
    validation_size: float = 0.0,
    seed: int,
) -> Iterator[Fold]:
    """Folds of the output of `separate`. The sizes are shares of the ratings of their kind."""
    if check_integer("n_folds", n_folds, minimum=2) > chosen.n_users:
        raise InputError(
            f"{chosen.n_users} users cannot make {n_folds} folds.", ("Lower `n_folds`.")
        )
    check_number("test_size", test_size, high=1 - validation_size, strict=True)
    check_number("anchor_size", anchor_size, high=0.99 - validation_size)
    rng = np.random.default_rng(seed)
    fold_of = rng.permutation(chosen.n_users) % n_folds

    def part(ratings: Ratings, keep: np.ndarray, users: np.ndarray) -> Ratings:
        return ratings._with(ratings._cells.where(keep))._of_users(users)

    for fold in range(n_folds):
        inside, outside = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        draw = np.where(chosen._cells.codes == WITHHELD, 1.0, rng.random(len(chosen._cells.codes)))
        tested, hidden = draw < test_size, draw < test_size + validation_size
        visible = chosen._withholding(hidden)
        tests = {
            ("weak", "chosen"): part(chosen, tested, inside),
            ("strong", "chosen"): part(chosen, tested, outside),
        }
        validation = {"chosen": part(chosen, hidden & ~tested, inside)}
        anchor = None
        if random is not None:
            draw = rng.random(len(random))
            anchoring, spent = draw < anchor_size, draw < anchor_size + validation_size
            anchor = part(random, anchoring, inside) or None
            validation["random"] = part(random, spent & ~anchoring, inside)
            tests["weak", "random"] = part(random, ~spent, inside)
            tests["strong", "random"] = random._of_users(outside)
        yield Fold(visible._of_users(inside), anchor, visible._of_users(outside), tests, validation)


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
        raise InputError("No rating was held out to test on.", "Raise `test_size`.")
    return with_standard_errors(pd.DataFrame(rows), ["protocol", "tested_on"])


def with_standard_errors(by_fold: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Each metric's mean over the rows that share `keys`, and beside it its standard error."""
    groups = by_fold.groupby(keys, sort=False)[list(METRICS)]
    table = groups.mean().join(groups.sem().add_suffix("_se"))
    return table[[name + suffix for name in METRICS for suffix in ("", "_se")]]
