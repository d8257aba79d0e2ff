"""The thesis's splits: folds of users, and ratings held out from each user."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.cells import RANDOM, WITHHELD
from ..._base.checks import check_integer, check_number
from ..._base.errors import InputError
from .._data import Ratings
from .._data._training import Training
from .._model import RatingModel
from ._evaluation import evaluate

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
